//! Runs on one app happen one after the other.

use crate::support::Sandbox;
use crate::support::deploying::gate;
use crate::support::manifests::config_map;

/// Starts `args` while a deploy of the ConfigMap `first` is in progress, then lets both finish.
fn run_during_a_deploy(sandbox: &Sandbox, args: &str) {
    let first = sandbox.deploy_until_gate(config_map("first") + gate(), "");

    let mut second = sandbox.appctl(args).spawn();
    second.wait_for("Wait to:");
    assert_eq!(sandbox.kube.plain_config_maps(), ["first"]);

    sandbox.open_gate(first);
    second.finish().exits_with(0);
}

#[test]
fn a_second_deploy_waits_and_leaves_only_its_own_objects() {
    let sandbox = Sandbox::new();
    sandbox.write("second.yaml", config_map("second"));

    run_during_a_deploy(&sandbox, "deploy -a shop -f second.yaml -y");

    assert_eq!(sandbox.kube.plain_config_maps(), ["second"]);
    assert!(sandbox.kube.list("Service").is_empty());
}

#[test]
fn a_delete_waits_for_a_deploy_and_then_leaves_nothing() {
    let sandbox = Sandbox::new();

    run_during_a_deploy(&sandbox, "delete -a shop -y");

    sandbox.assert_nothing_deployed();
    assert!(sandbox.kube.list("Service").is_empty());
}
