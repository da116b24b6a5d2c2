//! The app `shop` of test-fixtures/kapp, as kapp itself stored it, moved into a sandbox.

use md5::{Digest, Md5};

use super::client::eventually;
use super::sandbox::Sandbox;

pub const V1: &str = include_str!("../../../test-fixtures/kapp/v1.yaml");
pub const V2: &str = include_str!("../../../test-fixtures/kapp/v2.yaml");
const STORED: &str = include_str!("../../../test-fixtures/kapp/stored.yaml");
const STORED_LABEL_VALUE: &str = "1798879129819402090";
const MEMBER_KEYS: [&str; 6] = [
    "default//ConfigMap/keepsake",
    "default//ConfigMap/settings",
    "default//Secret/login",
    "default//Service/web",
    "default/apps/Deployment/web",
    "/rbac.authorization.k8s.io/ClusterRole/shop-reader",
];

/// kapp's `association` label for the object with the key `<namespace>/<group>/<Kind>/<name>`.
pub fn association(key: &str) -> String {
    format!("v1.{}", hex::encode(Md5::digest(key)))
}

/// Moves the sample's text into the sandbox. Its ClusterRole becomes `$NS-reader`.
pub fn relocated(sample: &str) -> String {
    sample.replace("default", "$NS").replace("shop-reader", "$NS-reader")
}

/// Creates the app as kapp would have, waits until it is ready, and returns the value of its label.
pub fn install(sandbox: &Sandbox) -> String {
    let number: String = sandbox.namespace.chars().filter(char::is_ascii_digit).collect();
    let label_value = format!("1{number:0>18}");
    let mut stored = relocated(STORED).replace(STORED_LABEL_VALUE, &label_value);
    for key in MEMBER_KEYS {
        assert!(stored.contains(&association(key)), "kapp stored another association for {key}");
        stored = stored.replace(&association(key), &association(&sandbox.kube.expand(&relocated(key))));
    }
    sandbox.kube.create_as("kapp", stored);
    eventually("the app is ready", || sandbox.kube.get("Deployment", "web")["status"]["availableReplicas"] == 1);
    label_value
}
