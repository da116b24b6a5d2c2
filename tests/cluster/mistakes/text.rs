//! Names stay on one line, commands stay as typed, and lists of errors end.

use crate::support::Sandbox;
use crate::support::deploy_manifests::rbac;
use crate::support::manifests::{Manifest, config_map, namespace};

#[test]
fn a_name_with_a_line_break_stays_on_one_line() {
    let (sandbox, role) = (Sandbox::new(), || rbac("Role", "x\nFORGED\n"));
    sandbox.deploy("space", namespace("$NS-own"));
    sandbox.kube.create(role().in_namespace("$NS-own"));
    sandbox.write("role.yaml", role());
    let reader = sandbox.user_with_role("[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]");

    let mut outcomes = vec![sandbox.appctl_as(&reader, "deploy -a one -f role.yaml -y").run()];
    for command in [
        "delete -a space -y -o markdown",
        "deploy -a one -f role.yaml -y -c --diff-changes-yaml --debug",
        "deploy -a two -f role.yaml -y",
        "inspect -a one",
        "inspect -a one --status",
        "inspect -a one --raw",
        "inspect -a one --tree",
        "delete -a one --graph=mermaid",
        "delete -a one -y -c",
    ] {
        outcomes.push(sandbox.appctl(command).run());
    }

    for outcome in outcomes {
        let output = outcome.output();
        let mut mentions = output.lines().filter(|line| line.contains("FORGED")).peekable();
        assert!(mentions.peek().is_some() && mentions.all(|line| line.contains('x')), "{outcome}");
    }
}

#[test]
fn a_suggested_command_is_the_one_that_was_typed() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("owner"));
    sandbox.kube.create_by_hand(config_map("strangers").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    let typed =
        "-a shop --collateral refuse delete -y --as system:serviceaccount:shop-http:x --as-group system:masters";

    sandbox.appctl(typed).fails().stderr_has(&format!("appctl {typed} --collateral=keep\n"));

    sandbox.appctl(&format!("{typed} --collateral=keep")).succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["owner", "strangers"]);
}

#[test]
fn a_list_of_errors_stops_at_fifty() {
    let sandbox = Sandbox::new();
    let input: Manifest = (0..70).map(|index| config_map(&format!("Bad_{index}"))).collect();

    let refused = sandbox.refuses(input, "").stderr_has("and 20 more");

    assert_eq!(refused.stderr.lines().filter(|line| line.contains("configmap/Bad_")).count(), 50);
}
