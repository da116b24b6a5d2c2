//! Previews and prompts show what would change, and change nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::Sandbox;
use crate::support::command::PROMPT;
use crate::support::manifests::{ALL_RIGHTS, config_map, deployment, namespace};

const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/test-fixtures/demo");

#[test]
fn previewing_a_first_deploy_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .write("app.yaml", deployment("web") + namespace("$NS-own") + config_map("settings").in_namespace("$NS-own"));

    for command in ["deploy --diff-run", "deploy --diff-run -y", "diff"] {
        sandbox
            .appctl_without_writes(&format!("{command} -a app -f app.yaml"))
            .exits_with(0)
            .has_line_with(&["web", "Deployment", "create"])
            .has_line_with(&["settings", "ConfigMap", "create"]);
    }
}

#[test]
fn declining_the_prompt_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.deploy("existing", config_map("old"));
    sandbox.write("new.yaml", config_map("new"));
    let user = sandbox.user_with_cluster_role(ALL_RIGHTS);

    for command in ["deploy -a first -f new.yaml", "deploy -a existing -f new.yaml", "delete -a existing"] {
        for answer in ["n\n", "\n", ""] {
            sandbox.appctl_as(&user, command).stdin(answer).fails().stdout_has(PROMPT);
        }
    }

    assert_eq!(sandbox.writes_by(&user), [""; 0]);
}

#[test]
fn nothing_is_written_until_the_prompt_is_accepted() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", config_map("settings"));

    let mut deploy = sandbox.appctl("deploy -a app -f app.yaml").spawn_until_prompt();
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);

    deploy.answer("y");
    deploy.finish().exits_with(0);
    sandbox.kube.assert_alive("ConfigMap", "settings");
}

#[test]
fn a_diff_shows_changed_lines_and_prunes_but_no_secret_value() {
    let sandbox = Sandbox::new();
    for file in ["v1.yaml", "v2.yaml"] {
        std::fs::copy(format!("{DEMO}/{file}"), sandbox.path(file)).unwrap();
    }
    sandbox.appctl("deploy -a shop -f v1.yaml -y").succeeds();

    sandbox
        .appctl_without_writes("diff -a shop -f v2.yaml")
        .exits_with(0)
        .has_line_with(&["- ", "image: example.com/shop:1.0"])
        .has_line_with(&["+ ", "image: example.com/shop:1.1"])
        .has_line_with(&["+ ", "password:"])
        .has_line_with(&["winter-sale", "delete"])
        .never_mentions("sample-password")
        .never_mentions(&BASE64_STANDARD.encode("first-sample-password"))
        .never_mentions(&BASE64_STANDARD.encode("second-sample-password"))
        .never_mentions("service/web");
}

#[test]
fn changed_lines_are_shown_only_on_request() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings").with(json!({"data": {"colour": "blue"}})));
    sandbox.write("app.yaml", config_map("settings").with(json!({"data": {"colour": "green"}})));

    sandbox.appctl("deploy -a app -f app.yaml --diff-run").succeeds().never_mentions("green");
    sandbox.appctl("deploy -a app -f app.yaml --diff-run -c").succeeds().has_line_with(&["+ ", "colour: green"]);
    sandbox.appctl("delete -a app --diff-run").succeeds().never_mentions("blue");
    sandbox.appctl("delete -a app --diff-run -c").succeeds().has_line_with(&["- ", "colour: blue"]);
}

#[test]
fn the_exit_status_tells_whether_there_are_changes() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    sandbox.write("more.yaml", config_map("more"));
    let preview = |args: &str| sandbox.appctl_without_writes(&format!("{args} --diff-run --diff-exit-status"));

    preview("deploy -a app -f app.yaml").exits_with(2);
    preview("deploy -a app -f app.yaml -f more.yaml").exits_with(3);
    preview("delete -a app").exits_with(3);
    preview("delete -a absent").exits_with(0);
}
