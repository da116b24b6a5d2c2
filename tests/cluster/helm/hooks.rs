//! The hooks of a deploy and of a rollback.

use serde_json::json;

use super::{failing_task, task};
use crate::support::Sandbox;
use crate::support::checks::assert_in_order;
use crate::support::deploy_manifests::{job, pod, setting};
use crate::support::deploying::gate;
use crate::support::manifests::{claim, config_map, secret, service_account};
use crate::support::storage::CLAIM;

#[test]
fn hooks_run_by_weight_and_name_around_the_rest_and_are_deleted_in_reverse() {
    let sandbox = Sandbox::new();
    let weighted = |name, weight| task(name, "pre-install").annotated("helm.sh/hook-weight", weight);
    let account = service_account("runner").hook("Pre-Install ").annotated("helm.sh/hook-weight", "-10");
    let passing =
        (account + weighted("b", "2") + weighted("c", "-1") + weighted("a", "10")).hook_policy("hook-succeeded");
    let unused =
        task("upgrade", "pre-upgrade") + task("uninstall", "pre-delete") + pod("probe", "example/app:1").hook("test");
    sandbox.write("shop.yaml", task("notify", "post-install") + config_map("settings") + passing + unused);

    let (outcome, writes) = sandbox.appctl_audited("deploy -a shop -f shop.yaml -y");
    outcome.exits_with(0).has_line_with(&["pre-install: job/c"]).has_line_with(&["pod/probe", "test hook"]);
    let created = ["serviceaccounts/runner", "jobs/c", "jobs/b", "jobs/a"].map(|name| format!("create {name}"));
    let deleted = created.iter().rev().map(|write| write.replace("create", "delete"));
    let last = ["create configmaps/settings", "create jobs/notify"].map(str::to_owned);
    assert_eq!(writes, created.iter().cloned().chain(deleted).chain(last).collect::<Vec<_>>());
    sandbox.appctl("diff -a shop -f shop.yaml --diff-exit-status").run().exits_with(2);
}

#[test]
fn a_failed_hook_stops_the_run_and_runs_again() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1"));
    let helper = config_map("helper").hook("pre-upgrade").hook_policy("hook-succeeded");
    let bad = setting("a", "2") + helper + failing_task("migrate", "pre-upgrade");

    sandbox.deploy_with(&bad, "").fails().mentions(&["pre-upgrade hook", "job/migrate", "exit code 1"]);
    assert_eq!((sandbox.kube.data("a"), sandbox.kube.plain_config_maps()), (json!({"key": "1"}), vec!["a".into()]));
    let first = sandbox.kube.uid("Job", "migrate");
    sandbox.deploy_with(&bad, "").fails();
    assert_ne!(sandbox.kube.uid("Job", "migrate"), first);

    let tidy = failing_task("migrate", "pre-upgrade").hook_policy("before-hook-creation,hook-failed");
    sandbox.deploy_with(setting("a", "2") + tidy, "").fails().stderr_has("exit code 1");
    sandbox.kube.assert_gone("Job", "migrate");
    assert_eq!(sandbox.jobs_of_deploy(bad, "--hooks=false"), [""; 0]);
    assert_eq!(sandbox.kube.data("a")["key"], "2");
}

#[test]
fn upgrade_hooks_run_for_a_change_for_their_own_and_after_their_failure() {
    let sandbox = Sandbox::new();
    let app = |value, image| {
        setting("a", value) + job("migrate", image).hook("pre-install,pre-upgrade") + task("notify", "post-upgrade")
    };
    assert_eq!(sandbox.jobs_of_deploy(app("1", "example/app:1"), ""), ["migrate"]);
    sandbox.assert_up_to_date(app("1", "example/app:1"));
    assert_eq!(sandbox.jobs_of_deploy(app("2", "example/app:1"), ""), ["migrate", "notify"]);
    assert_eq!(sandbox.jobs_of_deploy(app("2", "example/app:2"), ""), ["migrate"]);
    sandbox.assert_up_to_date(app("2", "example/app:2"));

    let with_check = || app("3", "example/app:2") + failing_task("verify", "post-upgrade");
    sandbox.deploy_with(with_check(), "").fails();
    let again = sandbox.diff(with_check(), "").has_line_with(&["post-upgrade: job/verify"]);
    again.never_mentions("pre-upgrade: job/migrate");
}

#[test]
fn what_an_install_hook_made_outlasts_deploys_and_goes_with_the_app() {
    let sandbox = Sandbox::new();
    let login = |password| secret("login", password).hook("pre-install");
    sandbox.deploy("shop", setting("a", "1") + login("first") + task("seed", "post-install"));
    let seed = sandbox.kube.uid("Job", "seed");

    sandbox.deploy("shop", setting("a", "2") + login("generated anew") + task("seed", "post-install"));
    sandbox.deploy("shop", setting("a", "3"));
    assert_eq!((sandbox.kube.password("login"), sandbox.kube.uid("Job", "seed")), ("first".into(), seed));
    sandbox.delete_app("shop", "");
    assert_eq!([sandbox.kube.names("Secret"), sandbox.kube.names("Job")].concat(), [""; 0]);
}

#[test]
fn a_hooks_own_deletion_takes_no_data_and_nothing_of_others() {
    let sandbox = Sandbox::new();
    let app = |value| {
        let data = claim("data").hook("pre-install,pre-upgrade").hook_policy("before-hook-creation,hook-succeeded");
        setting("a", value) + data + config_map("owner").hook("pre-install,pre-upgrade")
    };
    sandbox.deploy("shop", app("1"));
    let data = sandbox.kube.uid(CLAIM, "data");
    sandbox.deploy("shop", app("2"));
    assert_eq!(sandbox.kube.uid(CLAIM, "data"), data);

    sandbox.kube.create_by_hand(secret("theirs", "x").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    sandbox.deploy_with(app("3"), "").fails().stderr_has("secret/theirs");
    sandbox.kube.assert_alive("Secret", "theirs");
}

#[test]
fn after_a_kill_a_hook_that_succeeded_does_not_run_again() {
    let sandbox = Sandbox::new();
    let once = pod("migrate", "example/app:1").with_spec(json!({"restartPolicy": "Never"}));
    let app = once.hook("pre-install,pre-upgrade").hook_policy("hook-succeeded")
        + gate()
        + config_map("after").hook("post-install");
    sandbox.keep_pods_pending();
    let run = sandbox.deploy_until_waiting(&app, "", "pod/migrate");
    let started = sandbox.kube.uid("Pod", "migrate");
    run.kill();

    let mut run = sandbox.deploy_until_waiting(&app, "", "pod/migrate");
    assert_eq!(sandbox.kube.uid("Pod", "migrate"), started);
    sandbox.kube.patch_status("Pod", "migrate", json!({"phase": "Succeeded"}));
    run.wait_for("ongoing: reconcile service/gate");
    run.kill();

    sandbox.make_gate_ready();
    sandbox.deploy("shop", app).never_mentions("pod/migrate");
    sandbox.kube.assert_alive("ConfigMap", "after");
}

#[test]
fn hooks_that_were_deployed_as_ordinary_objects_do_not_run_twice() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1") + job("seed", "example/app:1") + job("migrate", "example/app:1"));
    for (name, event) in [("seed", "pre-install"), ("migrate", "pre-upgrade")] {
        sandbox.kube.patch("Job", name, json!({"metadata": {"annotations": {"helm.sh/hook": event}}}));
    }
    let app = |value| setting("a", value) + task("seed", "pre-install") + task("migrate", "pre-upgrade");

    sandbox.assert_up_to_date(app("1"));
    assert_eq!(sandbox.jobs_of_deploy(app("2"), ""), ["migrate"]);
}

#[test]
fn a_rollback_runs_the_rollback_hooks_of_its_revision() {
    let sandbox = Sandbox::new();
    let hooks = || task("down", "pre-rollback") + task("up", "pre-upgrade") + task("tell", "post-rollback");
    for value in ["1", "2"] {
        sandbox.deploy("shop", setting("a", value) + hooks());
    }

    assert_eq!(sandbox.jobs_of("rollback -a shop -y"), ["down", "tell"]);
    sandbox.assert_up_to_date(setting("a", "1") + hooks());
}

#[test]
fn argo_cds_hooks_run_in_their_waves_and_after_a_failure() {
    let sandbox = Sandbox::new();
    let argo = |name, hook, wave| {
        let marked = job(name, "example/app:1").annotated("argocd.argoproj.io/hook", hook);
        marked.annotated("argocd.argoproj.io/sync-wave", wave)
    };
    let generated = argo("x", "PreSync", "2").with(json!({"metadata": {"name": null, "generateName": "migrate-"}}));
    let passing = argo("smoke", "PostSync", "0").annotated("argocd.argoproj.io/hook-delete-policy", "HookSucceeded");
    let hooks =
        generated + argo("z", "PreSync", "1") + passing + argo("alarm", "SyncFail", "0") + argo("no", "Skip", "0");

    for value in ["1", "2"] {
        sandbox.write("shop.yaml", setting("a", value) + hooks.clone());
        let (outcome, writes) = sandbox.appctl_audited("deploy -a shop -f shop.yaml -y");
        outcome.exits_with(0);
        assert_in_order(&writes, &["create jobs/z", "create configmaps/a", "create jobs/smoke", "delete jobs/smoke"]);
        std::assert_matches!(&sandbox.kube.names("Job")[..], [first, _] if first.starts_with("migrate-"), "{writes:?}");
        sandbox.assert_up_to_date(setting("a", value) + hooks.clone());
    }
    sandbox.deploy_with(setting("a", "3") + hooks + job("broken", "example/broken:1"), "").fails();
    sandbox.kube.assert_alive("Job", "alarm");
}

#[test]
fn a_reviewed_plan_covers_its_hooks() {
    let sandbox = Sandbox::new();
    let app = |image| config_map("a") + job("migrate", image).hook("pre-install");
    let plan = sandbox.appctl_on(app("example/app:1"), "diff -o json").succeeds().json();
    assert_eq!(plan["changes"][1]["hook"]["event"], "pre-install");

    let flag = format!("--expect-plan {}", plan["digest"].as_str().unwrap());
    sandbox.deploy_with(app("example/app:2"), &flag).fails().stderr_has("not the one that was reviewed");
    assert_eq!(sandbox.jobs_of_deploy(app("example/app:1"), &flag), ["migrate"]);
}

#[test]
fn hooks_of_different_events_may_share_a_name() {
    let sandbox = Sandbox::new();
    let app = |value| setting("a", value) + task("j", "pre-upgrade") + job("j", "example/app:2").hook("post-upgrade");
    sandbox.deploy("shop", app("1"));
    assert_eq!(sandbox.jobs_of_deploy(app("2"), ""), ["j", "j"]);
    sandbox.assert_up_to_date(app("2"));
}

#[test]
fn a_filtered_first_deploy_leaves_the_rest_of_the_install_for_later() {
    let sandbox = Sandbox::new();
    let app = || config_map("a") + config_map("b") + task("first", "pre-install") + task("second", "pre-install");
    assert_eq!(sandbox.jobs_of_deploy(app(), "--filter-name a,first"), ["first"]);
    assert_eq!(sandbox.jobs_of_deploy(app(), ""), ["second"]);
    sandbox.assert_up_to_date(app());
}

#[test]
fn adoption_takes_the_objects_of_install_hooks_as_they_are() {
    let sandbox = Sandbox::new();
    let app = |password| config_map("a") + secret("login", password).hook("pre-install") + task("seed", "pre-install");
    sandbox.write("first.yaml", app("first"));
    sandbox.kubectl("apply -f first.yaml").succeeds();

    sandbox.deploy_with(app("generated anew"), "--adopt").succeeds();
    assert_eq!(sandbox.kube.password("login"), "first");
    sandbox.delete_app("shop", "");
    assert_eq!([sandbox.kube.names("Secret"), sandbox.kube.names("Job")].concat(), [""; 0]);
}

#[test]
fn a_rollback_says_which_upgrade_hook_it_leaves() {
    let sandbox = Sandbox::new();
    for password in ["1", "2"] {
        sandbox.deploy("shop", config_map("a") + secret("login", password).hook("pre-install,pre-upgrade"));
    }
    sandbox.appctl("rollback -a shop -y").succeeds().has_line_with(&["secret/login", "no rollback hook"]);
}

#[test]
fn a_hook_that_cannot_be_deleted_is_named_with_what_holds_it() {
    let held = |event| {
        let finalizer = json!({"metadata": {"finalizers": ["example.com/hold"]}});
        config_map("helper").with(finalizer).hook(event).hook_policy("hook-succeeded")
    };
    let reason = ["configmap/helper", "is still there", "finalizer example.com/hold"];

    Sandbox::new()
        .deploy_with(setting("a", "1") + held("pre-install"), "--wait-timeout 3s")
        .fails()
        .has_line_with(&reason);

    let failing = setting("a", "1") + held("pre-install") + failing_task("migrate", "pre-install");
    Sandbox::new()
        .deploy_with(failing, "--wait-timeout 8s")
        .fails()
        .mentions(&["was not deleted"])
        .has_line_with(&reason);
}
