//! `--app-selector`, `--older-than` and `-A`.

use std::thread::sleep;
use std::time::Duration;

use itertools::Itertools;
use serde_json::json;

use crate::support::Sandbox;
use crate::support::client::{items, text};
use crate::support::command::PROMPT;
use crate::support::manifests::{ALL_RIGHTS, Manifest, config_map, namespace};

impl Sandbox {
    fn deploy_labelled(&self, app: &str, manifests: Manifest, labels: &str) {
        self.write("app.yaml", manifests);
        self.appctl(&format!("deploy -a {app} -f app.yaml -y --labels {labels}")).succeeds();
    }

    fn listed(&self, flags: &str) -> Vec<String> {
        let list = self.appctl(&format!("list -o json {flags}")).succeeds().json();
        items(&list["apps"]).iter().map(|app| text(&app["name"]).to_owned()).collect()
    }
}

#[test]
fn apps_of_many_namespaces_get_one_search_one_plan_and_one_prompt() {
    let home = Sandbox::new();
    let (label, places) = (format!("env={}", home.namespace), (0..6).map(|_| home.neighbour()).collect_vec());
    places.iter().for_each(|place| place.deploy_labelled("web", config_map("a"), &label));
    home.deploy_labelled("web", config_map("a"), "env=live");
    let (user, args) = (home.user_with_cluster_role(ALL_RIGHTS), format!("delete -A --app-selector {label}"));

    let plan = home.appctl_as(&user, &format!("{args} --diff-run -o json")).succeeds().json();
    let searches = home.requests_by(&user).iter().filter(|event| event["objectRef"]["resource"] == "leases").count();
    assert_eq!((items(&plan["plans"]).len(), searches, home.writes_by(&user).len()), (6, 1, 0));
    home.appctl(&format!("{args} --diff-run -o markdown")).succeeds().mentions(&["6 apps", text(&plan["digest"])]);
    home.appctl(&args).on_terminal(100).wait_for("Delete 6 objects of 6 apps in context 'local'? [yN]");
    home.appctl(&format!("{args} -y --expect-plan sha256:other")).fails().stderr_has("not the one that was reviewed");

    let outcome = home.appctl(&format!("{args} --expect-plan {}", text(&plan["digest"]))).stdin("y\n").succeeds();
    assert_eq!(outcome.stdout.matches(PROMPT).count(), 1, "{outcome}");
    places.iter().for_each(Sandbox::assert_nothing_deployed);
    home.kube.assert_alive("ConfigMap", "a");
}

#[test]
fn one_that_is_refused_or_stuck_does_not_hold_up_the_rest() {
    let sandbox = Sandbox::new();
    sandbox.deploy_labelled("a-protected", config_map("protected").annotated("appctl/protect", "true"), "env=preview");
    sandbox.deploy_labelled("b-stuck", config_map("stuck"), "env=preview");
    sandbox.deploy_labelled("c-plain", config_map("plain"), "env=preview");

    let preview = sandbox.appctl("delete --older-than 1ms --diff-run").on_terminal(120).ends_with(1).text();
    assert!(preview.contains("2 to delete."), "{preview}");

    let mut run = sandbox.appctl_held_by("ConfigMap", "stuck", "delete --older-than 1ms -y -o json");
    run.wait_until("the plain app is gone", || sandbox.record("c-plain").is_none());
    run.signal(libc::SIGINT);
    let report = run.finish().exits_with(130).json();
    let codes =
        items(&report["plans"]).iter().map(|plan| json!([plan["applied"], plan["error"]["code"]])).collect_vec();
    assert_eq!(codes, [json!([false, "refused"]), json!([false, "cancelled"]), json!([true, null])]);

    sandbox.kube.clear_finalizers("ConfigMap", "stuck");
    sandbox.appctl("delete --app-selector env=preview -y").fails().mentions(&["1 of 2 apps", "appctl/protect"]);
    assert_eq!(sandbox.listed(""), ["a-protected"]);
}

#[test]
fn an_app_that_holds_the_objects_of_another_goes_after_it() {
    let sandbox = Sandbox::new();
    sandbox.deploy_labelled("ground", namespace("$NS-app"), "env=$NS");
    sandbox.write("web.yaml", config_map("a"));
    sandbox.appctl("deploy -a web -f web.yaml -y -n $NS-app --labels env=$NS").succeeds();

    sandbox.appctl("delete --app-selector env=$NS -y").fails().stderr_has("configmap/a");
    sandbox.appctl("delete -A --app-selector env=$NS -y").succeeds();
    sandbox.kube.assert_gone("Namespace", "$NS-app");
}

#[test]
fn age_counts_from_the_last_deploy_even_one_without_changes() {
    let sandbox = Sandbox::new();
    let deploy = |app| sandbox.deploy_labelled(app, config_map(app), "env=preview");
    ["active", "idle", "revived"].into_iter().for_each(deploy);
    sleep(Duration::from_secs(7));
    deploy("active");

    let mut run = sandbox.appctl("delete --older-than 6s").spawn_until_prompt();
    deploy("revived");
    run.answer("y");
    run.finish().exits_with(0).has_line_with(&["revived", "no longer matches"]);
    assert_eq!(sandbox.listed(""), ["active", "revived"]);
    assert_eq!(sandbox.listed("--older-than 7d"), [""; 0]);
}

#[test]
fn a_selection_that_is_empty_or_malformed_never_means_all() {
    let sandbox = Sandbox::new();
    sandbox.deploy_labelled("web", config_map("a"), "env=preview");

    for flags in [
        "",
        "-A",
        "--app-selector=",
        "--app-selector=,",
        "--app-selector=env=a=b",
        "--app-selector=env!=",
        "-A -n $NS --app-selector env",
        "--older-than=",
        "--older-than=0s",
        "--older-than=-1h",
        "--older-than=0d",
        "-a web -A",
        "--app-selector env --backup b.yaml",
    ] {
        sandbox.appctl(&format!("delete -y {flags}")).fails();
    }
    for flags in ["--app-selector env=", "--app-selector env=other --app-selector env"] {
        sandbox.appctl(&format!("delete -y {flags}")).succeeds().stdout_has("No app matches");
    }
    assert_eq!(sandbox.listed(""), ["web"]);
}

#[test]
fn a_list_has_labels_and_times_and_a_label_may_change() {
    let sandbox = Sandbox::new();
    sandbox.deploy_labelled("web", config_map("a"), "env=preview,team=blue");
    sandbox.deploy_labelled("web", config_map("a"), "env=live");

    let list = sandbox.appctl("list -o json --app-selector env=live").succeeds().json();
    let app = &list["apps"][0];
    assert_eq!(
        (&app["labels"], &list["cluster"]["context"]),
        (&json!({"env": "live", "team": "blue"}), &json!("local"))
    );
    let times = [&app["created"], &app["lastChange"]["startedAt"], &app["lastDeployed"]];
    assert!(times.map(|time| text(time).parse::<jiff::Timestamp>().unwrap()).is_sorted(), "{app}");
    assert_eq!(sandbox.listed("--app-selector env=preview"), [""; 0]);
}

#[test]
fn an_app_that_stops_matching_before_its_turn_stays() {
    for change in ["deploy -a web -f app.yaml -y --labels env=live", "deploy -a web -f other.yaml -y --labels env=live"]
    {
        let sandbox = Sandbox::new();
        sandbox.deploy_labelled("web", config_map("a"), "env=preview");
        sandbox.write("other.yaml", config_map("a").annotated("changed", "yes"));

        let mut run = sandbox.appctl("delete --app-selector env=preview").spawn_until_prompt();
        sandbox.appctl(change).succeeds().mentions(&["label env changes from 'preview' to 'live'"]);
        run.answer("y");
        run.finish().exits_with(0).stdout_has("deleting app 'web'").has_line_with(&["web", "no longer matches"]);
        sandbox.kube.assert_alive("ConfigMap", "a");
    }
}

#[test]
fn an_approved_delete_of_many_is_finished_by_the_same_command() {
    let sandbox = Sandbox::new();
    sandbox.deploy_labelled("plain", config_map("plain"), "env=preview");
    sandbox.deploy_labelled("stuck", config_map("stuck"), "env=preview");
    let plan = sandbox.appctl("delete --app-selector env=preview --diff-run -o json").succeeds().json();
    let args = format!("delete --app-selector env=preview -y -o markdown --expect-plan {}", text(&plan["digest"]));

    let mut run = sandbox.appctl_held_by("ConfigMap", "stuck", &args);
    run.wait_until("the plain app is gone", || sandbox.record("plain").is_none());
    run.signal(libc::SIGINT);
    run.finish().exits_with(130).stdout_has("Deleted 1 app: 'plain'");

    sandbox.kube.clear_finalizers("ConfigMap", "stuck");
    sandbox.appctl(&args).succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
fn a_chain_of_apps_that_hold_each_other_goes_from_its_end() {
    let sandbox = Sandbox::new();
    sandbox.deploy_labelled("a-ground", namespace("$NS-one"), "env=$NS");
    sandbox.write("middle.yaml", namespace("$NS-two"));
    sandbox.appctl("deploy -a b-middle -f middle.yaml -y -n $NS-one --labels env=$NS").succeeds();
    sandbox.write("top.yaml", config_map("a"));
    sandbox.appctl("deploy -a c-top -f top.yaml -y -n $NS-two --labels env=$NS").succeeds();

    sandbox.appctl("delete -A --app-selector env=$NS -y").succeeds().never_mentions("already gone");
    ["$NS-one", "$NS-two"].into_iter().for_each(|name| sandbox.kube.assert_gone("Namespace", name));
}

#[test]
fn a_malformed_label_fails_the_preview() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", config_map("a"));
    sandbox
        .appctl("diff -a web -f app.yaml --labels env=feature/x")
        .fails()
        .stderr_has("'env=feature/x' cannot be a label");
}

#[test]
fn an_app_that_an_approved_delete_never_began_needs_a_new_review_and_holds_up_no_other() {
    let sandbox = Sandbox::new();
    sandbox.deploy_labelled("stuck", config_map("stuck"), "env=preview");
    let plan = sandbox.appctl("delete --app-selector env=preview --diff-run -o json").succeeds().json();
    let args = format!("delete --app-selector env=preview -y --expect-plan {}", text(&plan["digest"]));
    sandbox.appctl_held_by("ConfigMap", "stuck", &args).kill();
    sandbox.kube.clear_finalizers("ConfigMap", "stuck");
    sandbox.deploy_labelled("late", config_map("late"), "env=preview");

    sandbox.appctl(&args).fails().mentions(&["Deleted 1 app: 'stuck'", "not the one that was reviewed"]);
    assert_eq!(sandbox.listed(""), ["late"]);
}
