//! A delete destroys nothing unannounced, always finishes, and can be run again.

mod access;
mod backup;
mod collateral;
mod diagnosis;
mod lock;
mod membership;
mod order;
mod orphans;
mod owners;
mod preview;
mod record;
mod resume;
mod unstick;
mod volumes;

use crate::support::manifests::{Manifest, config_map, namespace};
use crate::support::{Client, Sandbox};

/// The Namespace that an app under test owns. Its record stays in the sandbox's.
const OWN: &str = "$NS-own";

/// The Namespace [`OWN`], and the ConfigMap `inside` in it.
fn namespace_app() -> Manifest {
    namespace(OWN) + config_map("inside").in_namespace(OWN)
}

/// A client for [`OWN`].
fn own_namespace(sandbox: &Sandbox) -> Client {
    sandbox.kube.in_namespace(&sandbox.kube.expand(OWN))
}
