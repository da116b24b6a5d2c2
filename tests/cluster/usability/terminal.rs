//! The plan and the prompt at a terminal.

use regex::Regex;
use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::{deployment_with, rbac, setting};
use crate::support::manifests::{claim, config_map, deployment, namespace, secret};

/// Without what differs from run to run.
fn steady(shown: &str, sandbox: &Sandbox) -> String {
    let filters =
        [(r"127\.0\.0\.1:\d+", "127.0.0.1:6443"), (r"(?m)  \d+s$", "  1s"), (&*sandbox.namespace, "test-0000")];
    filters
        .iter()
        .fold(shown.to_owned(), |text, (pattern, with)| Regex::new(pattern).unwrap().replace_all(&text, *with).into())
}

#[test]
fn a_delete_fits_the_width_and_has_the_dangers_next_to_the_prompt() {
    let sandbox = Sandbox::new();
    let inside = claim("data")
        + rbac("RoleBinding", "applicationset-controller-leader-election-binding")
            .with(json!({"roleRef": {"kind": "Role", "name": "x"}}))
        + config_map("kept").orphaned().in_namespace("$NS");
    sandbox.write("shop.yaml", namespace("$NS-app") + inside);
    sandbox.appctl("deploy -a shop -f shop.yaml -y --app-namespace $NS -n $NS-app").succeeds();
    sandbox.deploy("cart", secret("login", "x").in_namespace("$NS-app"));
    sandbox.kube.create_by_hand(config_map("notes").in_namespace("$NS-app"));

    for columns in [80, 200] {
        let flags = "--collateral=delete --dangerous-override-ownership-of-existing-resources";
        let mut terminal = sandbox.appctl(&format!("delete -a shop {flags}")).on_terminal(columns);
        let shown = terminal.wait_for("[yN]");
        assert!(shown.lines().all(|line| line.trim_end().len() <= columns.into()), "{shown}");
        insta::assert_snapshot!(format!("delete_at_{columns}"), steady(&shown, &sandbox));
        terminal.press("n\n");
        terminal.ends_with(1);
    }
    sandbox.kube.assert_alive("Namespace", "$NS-app");
}

#[test]
fn the_other_tables_fit_too_and_use_plain_words() {
    let sandbox = Sandbox::new();
    let name = "a-name-that-is-long-enough-to-fill-most-of-a-narrow-line";
    sandbox
        .deploy_with(deployment(name) + config_map(name), "")
        .arg("--message")
        .arg("a long note ".repeat(12))
        .succeeds();
    sandbox.kube.patch_as(
        "kubectl-edit",
        "Deployment",
        name,
        json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1}}}}),
    );

    let jargon = Regex::new(r"\b(Rs|Ri|Lcs|Lca|Op st|kapp)\b").unwrap();
    for args in [
        "inspect -a shop --tree",
        "list",
        "history -a shop",
        "drift -a shop",
        "app-change list -a shop",
        "delete -a shop --diff-run",
    ] {
        let shown = sandbox.appctl(args).on_terminal(80).ends_with(0).text();
        assert!(shown.lines().all(|line| line.len() <= 80), "{shown}");
        assert!(!jargon.is_match(&shown), "{shown}");
    }
    sandbox.appctl("inspect -a shop --tty").succeeds().mentions(&["Rs", "Ri: Reconcile information"]);
}

#[test]
fn with_manifests_on_stdin_the_terminal_answers() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1") + config_map("old"));
    let input = (setting("a", "2") + config_map("b") + config_map("c")).to_string();

    let mut terminal = sandbox.appctl("deploy -a shop -f -").stdin(input).on_terminal(120);
    terminal.wait_for("Create 2 objects, update 1 and delete 1 of 'shop' in context 'local'? [yN]");
    terminal.press("y\n");
    terminal.ends_with(0);
    assert_eq!(sandbox.kube.plain_config_maps(), ["a", "b", "c"]);

    sandbox.appctl("rollback -a shop").on_terminal(120).wait_for("Roll 'shop' back to revision 1: create 1 object");
}

#[test]
fn a_hunk_has_its_path_except_in_a_pipe() {
    let sandbox = Sandbox::new();
    let app = |value| deployment_with("web", json!({"env": [{"name": "MODE", "value": value}]}));
    sandbox.deploy("shop", app("old"));
    let path = "spec.template.spec.containers[main].env[MODE].value";

    sandbox.appctl_on(app("new"), "diff").on_terminal(80).wait_for(path);
    sandbox.diff(app("new"), "-o markdown").stdout_has(&format!("@@ {path} @@"));
    sandbox.diff(app("new"), "").stdout_has("\n  ...\n").never_mentions(path);
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let sandbox = Sandbox::private();
    let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/test-fixtures/demo");
    for (app, file) in [("shop", "v2.yaml"), ("billing", "billing.yaml")] {
        sandbox.appctl(&format!("deploy -a {app} -n default -y -f")).arg(format!("{demo}/{file}")).succeeds();
    }

    let shown = steady(&sandbox.appctl("delete -a shop -n default").on_terminal(100).ends_with(1).text(), &sandbox);
    let readme = include_str!("../../../README.md").split("$ appctl delete -a shop\n").nth(1).unwrap();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in readme.split("```").next().unwrap().split("...\n") {
        assert!(words(&shown).contains(&words(part)), "expected\n{part}\nin\n{shown}");
    }
}
