//! What kapp or kubectl deploys, appctl deploys.

mod intent;
mod plain_writes;
mod validation;

use serde_json::{Value, json};

use crate::support::manifests::{Manifest, crd_version, widget_crd};

/// The CRD of Widgets whose `spec` has these properties and no others. The last version is the stored one.
fn typed_widgets(versions: &[&str], properties: Value) -> Manifest {
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    let version = |name: &&str| {
        let mut version = crd_version(name, true, versions.last() == Some(name));
        version["schema"]["openAPIV3Schema"] = schema.clone();
        version
    };
    widget_crd().with_spec(json!({"versions": versions.iter().map(version).collect::<Value>()}))
}
