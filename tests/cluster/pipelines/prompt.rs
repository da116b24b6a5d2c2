//! The prompt reads its answer from stdin.

use crate::support::Sandbox;
use crate::support::command::PROMPT;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::config_map;

#[test]
fn a_piped_yes_goes_ahead() {
    let sandbox = Sandbox::new();

    sandbox.appctl_on(config_map("settings"), "deploy").stdin("y\n").succeeds().mentions(&[PROMPT]);
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings"]);

    sandbox.appctl("delete -a shop").stdin("yes\n").succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
fn any_other_answer_changes_nothing() {
    let sandbox = Sandbox::new();

    for answer in ["n\n", "\n", "yesterday\n"] {
        sandbox.appctl_on(config_map("settings"), "deploy").stdin(answer).fails();
        sandbox.assert_nothing_deployed();
    }
}

#[test]
fn the_end_of_input_fails_and_names_the_flag_that_skips_the_prompt() {
    let sandbox = Sandbox::new();

    sandbox.appctl_on(config_map("settings"), "deploy").fails().stderr_has("-y");

    sandbox.assert_nothing_deployed();
}

#[test]
fn a_deploy_with_nothing_to_do_does_not_ask() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));

    sandbox.appctl_on(config_map("settings"), "deploy").succeeds().never_mentions(PROMPT);
}

#[test]
fn kapps_json_mode_shows_the_plan_on_stderr_before_it_asks() {
    let sandbox = Sandbox::new();

    let declined = sandbox.appctl_on(config_map("settings"), "deploy --json").stdin("n\n").fails();

    let (plan, _) = declined.stderr.split_once("Continue? [yN]: ").unwrap();
    assert!(plan.contains("settings") && plan.contains("1 create"), "{declined}");
    assert_eq!(declined.operations(), ["create settings"]);
}

#[test]
fn a_second_question_that_a_pipe_leaves_unanswered_ends_the_run() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1"));
    let mut run = sandbox.appctl_on(setting("a", "2"), "deploy").spawn_until_prompt();
    sandbox.kube.delete("ConfigMap", "a");

    run.answer("y");

    run.wait_for("approved diff no longer matches");
    run.finish().exits_with(1);
    sandbox.kube.assert_gone("ConfigMap", "a");
}
