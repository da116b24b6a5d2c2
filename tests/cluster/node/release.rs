//! What `packaging/release` has built, in the folder that `APPCTL_RELEASE` names.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::job;
use crate::support::Sandbox;
use crate::support::deploy_manifests::config_map_of;
use crate::support::manifests::{ALL_RIGHTS, access, config_map, service_account};

fn artifact(ending: &str) -> PathBuf {
    let folder =
        std::env::var_os("APPCTL_RELEASE").expect("APPCTL_RELEASE names the folder that packaging/release filled");
    let mut files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| path.to_string_lossy().ends_with(ending)).expect("the release has such a file")
}

#[test]
#[ignore = "needs tests/with-node and packaging/release"]
fn the_archive_is_whole_and_its_binary_works_in_an_empty_root() {
    let sandbox = Sandbox::on_node();
    let shell = |script: &str| sandbox.command("/bin/sh", "-ec").arg(script).env("PATH", "/usr/bin:/usr/sbin");
    shell(r#"cd "${0%/*}"; sha256sum -c "$0""#).arg(artifact(".sha256")).succeeds().stdout_has("tar.gz: OK");
    let unpacked = shell(r#"tar -xvf "$0" --strip-components 1"#).arg(artifact(".tar.gz")).succeeds();
    unpacked.mentions(&["/appctl.1", "completions/_appctl", "completions/appctl.bash", "LICENSE"]);

    sandbox.write("root/app.yaml", config_map("settings"));
    shell("cp appctl kubeconfig root").succeeds();
    shell("chroot root /appctl deploy -a shop -f /app.yaml -y --kubeconfig /kubeconfig").succeeds();
    sandbox.kube.assert_alive("ConfigMap", "settings");
    shell("chroot root /appctl delete -a shop -y --kubeconfig /kubeconfig").succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
#[ignore = "needs tests/with-node and packaging/release"]
fn the_image_deploys_from_a_pod_as_its_service_account() {
    let sandbox = Sandbox::on_node();
    sandbox
        .command("/usr/bin/ctr", "-n k8s.io images import --snapshotter native")
        .arg(artifact(".image.tar"))
        .succeeds();
    let main = json!({
        "name": "main",
        "image": format!("appctl:{}", env!("CARGO_PKG_VERSION")),
        "args": ["deploy", "-a", "inner", "-f", "/input/app.yaml", "-y"],
        "securityContext": {"runAsNonRoot": true, "readOnlyRootFilesystem": true},
        "volumeMounts": [{"name": "input", "mountPath": "/input"}],
        // The API server listens only on the node's loopback.
        "env": [
            {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
            {"name": "KUBERNETES_SERVICE_PORT", "value": sandbox.plane().port().to_string()},
        ],
    });
    let volumes = json!([{"name": "input", "configMap": {"name": "input"}}]);
    let pod = json!({"hostNetwork": true, "serviceAccountName": "deployer", "containers": [main], "volumes": volumes});
    let input = config_map_of("input", json!({"app.yaml": config_map("made").to_string()}));
    let rights = access("Role", "deployer", "system:serviceaccount:$NS:deployer", ALL_RIGHTS);

    sandbox.deploy("outer", input + service_account("deployer") + rights + job("deploy", "").with_pod_spec(pod));
    assert_eq!(sandbox.kube.plain_config_maps(), ["input", "made"]);
}
