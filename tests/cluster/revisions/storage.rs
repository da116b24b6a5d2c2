//! Where revisions are kept, and for how long.

use serde_json::json;

use super::failing;
use crate::support::client::text;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{Manifest, deployment, namespace, secret};
use crate::support::{Sandbox, eventually};

#[test]
fn old_revisions_are_trimmed_but_never_the_last_success() {
    let sandbox = Sandbox::new();
    sandbox.deploy_with(setting("a", "0"), "--revisions-max-to-keep 0").succeeds();
    assert_eq!(sandbox.kube.names("Secret"), [""; 0]);
    (1..=11).for_each(|value| drop(sandbox.deploy("shop", setting("a", &value.to_string()))));
    assert_eq!((sandbox.outcomes().len(), &*sandbox.outcomes()[0]), (10, "2 succeeded"));

    for value in ["x", "y", "z"] {
        sandbox.deploy_with(setting("a", value) + failing(), "--revisions-max-to-keep 2").fails();
    }

    assert_eq!(sandbox.outcomes(), ["11 succeeded", "13 failed", "14 failed"]);
    assert_eq!(sandbox.kube.names("Secret").len(), 3);
}

#[test]
fn a_large_app_is_split_and_a_damaged_part_is_a_clear_error() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    let large: Manifest = (0..4)
        .map(|index| setting(&format!("c{index}"), &(0..700_000).map(|_| random.alphanumeric()).collect::<String>()))
        .collect();
    sandbox.deploy("shop", &large);
    let parts = sandbox.kube.names("Secret");
    assert!(parts.len() > 2, "{parts:?}");
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.roll_back("--diff-run").succeeds().stdout_has("4 create");

    sandbox.kube.patch("Secret", &parts[1], json!({"stringData": {"part": "other"}}));
    sandbox.roll_back("").fails().stderr_has("Revision 1 of app").stderr_has("damaged");
    sandbox.kube.delete("Secret", &parts[1]);
    sandbox.roll_back("").fails().stderr_has("is missing");

    // Parts without a first one are what a kill leaves.
    sandbox.kube.delete("Secret", &parts[0]);
    assert_eq!(sandbox.outcomes(), ["2 succeeded"]);
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.kube.assert_gone("Secret", &parts[2]);
}

#[test]
fn a_deploy_of_a_part_gives_a_revision_of_the_whole() {
    let sandbox = Sandbox::new();
    let app = |a, b, c| setting("a", a) + setting("b", b) + setting("c", c) + deployment("web");
    sandbox.deploy_with(app("1", "1", "1"), "--revisions-max-to-keep 0").succeeds();
    sandbox.deploy_with(setting("a", "2"), "--patch").succeeds();
    sandbox.deploy_with(app("3", "3", "3"), "--filter-name b").succeeds();
    sandbox.deploy_with(app("4", "4", "4"), r#"--diff-filter {"newResource":{"names":["c"]}}"#).succeeds();
    sandbox.deploy("shop", setting("other", "1"));

    for (number, expected) in [(1, app("2", "1", "1")), (2, app("2", "3", "1")), (3, app("2", "3", "4"))] {
        sandbox.roll_back(&format!("--to {number}")).succeeds();
        sandbox.assert_up_to_date(expected);
    }
}

#[test]
fn they_follow_a_rename_and_go_with_the_record() {
    let sandbox = Sandbox::new();
    let other = sandbox.neighbour();
    sandbox.deploy("first", secret("login", "old"));
    sandbox.deploy("first", secret("login", "new"));

    sandbox.appctl("rename -a first --new-name second -y").succeeds();
    sandbox.appctl(&format!("rename -a second --new-name shop --new-namespace {} -y", other.namespace)).succeeds();

    assert!(sandbox.kube.secrets_of("revision").is_empty());
    other.roll_back("").succeeds();
    assert_eq!(sandbox.kube.password("login"), "old");
    other.kube.delete("ConfigMap", "shop.apps.k14s.io");
    eventually("Kubernetes has taken them", || other.kube.names("Secret").is_empty());
    other.delete_app("shop", "");
    assert_eq!(sandbox.kube.names("Secret"), [""; 0]);
}

#[test]
fn they_are_no_collateral_of_the_apps_namespace() {
    let sandbox = Sandbox::new();
    for password in ["old", "new"] {
        sandbox.deploy_with(namespace("$NS-own") + secret("login", password), "-n $NS-own").succeeds();
    }

    sandbox.appctl("delete -a shop -n $NS-own -y").succeeds().never_mentions("revision");

    sandbox.kube.assert_gone("Namespace", "$NS-own");
}

#[test]
fn a_caller_without_secrets_deploys_and_the_revision_is_then_out_of_date() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role("[{apiGroups: [''], resources: [configmaps], verbs: ['*']}]");
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.write("shop.yaml", setting("a", "2"));

    let outcome = sandbox.appctl_as(&user, "deploy -a shop -f shop.yaml -y").succeeds();

    assert_eq!(outcome.output().matches("no revision was kept").count(), 1, "{outcome}");
    sandbox.appctl("drift -a shop").succeeds().mentions(&["out of date"]);
    sandbox.roll_back("--diff-run").succeeds().mentions(&["out of date", "revision 1"]);
    sandbox.deploy("shop", setting("a", "2"));
    sandbox.appctl("drift -a shop --diff-exit-status").run().exits_with(2).never_mentions("out of date");
    sandbox.appctl_as(&user, "delete -a shop -y").succeeds();
    eventually("Kubernetes has taken them", || sandbox.kube.names("Secret").is_empty());
}

#[test]
fn a_revision_that_cannot_be_read_is_not_passed_over() {
    let sandbox = Sandbox::new();
    ["1", "2", "3"].iter().for_each(|value| drop(sandbox.deploy("shop", setting("a", value))));
    let second = sandbox.kube.secrets_of("revision").remove(1);

    sandbox.kube.patch(
        "Secret",
        text(&second["metadata"]["name"]),
        json!({"metadata": {"annotations": {"appctl/revision": "{"}}}),
    );

    assert_eq!(sandbox.outcomes()[1], "2 damaged");
    sandbox.roll_back("").fails().stderr_has("damaged");
}
