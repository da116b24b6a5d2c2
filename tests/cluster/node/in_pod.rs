//! appctl itself in a Pod, with the token and the authority that the kubelet mounts.

use serde_json::json;

use super::{container, job};
use crate::support::Sandbox;
use crate::support::manifests::{ALL_RIGHTS, access, config_map, service_account};

#[test]
#[ignore = "needs tests/with-node"]
fn a_pod_deploys_and_deletes_as_its_service_account() {
    let sandbox = Sandbox::on_node();
    let input = sandbox.write("inner.yaml", config_map("first") + config_map("second"));
    let script = "appctl deploy -a inner -f /inner.yaml -y && appctl delete -a inner --filter-name first -y";
    // The image has no C library, and the API server listens only on the node's loopback.
    let files =
        [(env!("CARGO_BIN_EXE_appctl"), "/bin/appctl"), (input.to_str().unwrap(), "/inner.yaml"), ("/lib", "/lib")];
    let files =
        files.into_iter().chain(std::path::Path::new("/lib64").exists().then_some(("/lib64", "/lib64"))).enumerate();
    let (volumes, mounts): (Vec<_>, Vec<_>) = files
        .map(|(index, (outside, inside))| {
            (
                json!({"name": format!("file{index}"), "hostPath": {"path": outside}}),
                json!({"name": format!("file{index}"), "mountPath": inside, "readOnly": true}),
            )
        })
        .unzip();
    let mut main = container("main", script);
    main["volumeMounts"] = json!(mounts);
    main["env"] = json!([
        {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
        {"name": "KUBERNETES_SERVICE_PORT", "value": sandbox.plane().port().to_string()},
    ]);
    let pod = json!({"hostNetwork": true, "serviceAccountName": "deployer", "containers": [main], "volumes": volumes});
    let rights = access("Role", "deployer", "system:serviceaccount:$NS:deployer", ALL_RIGHTS);

    sandbox.deploy("outer", service_account("deployer") + rights + job("deploy", "").with_pod_spec(pod));

    assert_eq!(sandbox.kube.plain_config_maps(), ["second"]);
    assert!(sandbox.record("inner").is_some());
}
