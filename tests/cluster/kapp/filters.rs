//! Filters and diff filters narrow what a command sees and does.

use crate::support::Sandbox;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{config_map, namespace, secret, service_account};

const ALL: &[&str] = &["login", "settings", "web-settings", "web"];

/// An app of four objects. The ServiceAccount `web` is in the namespace `$NS-far`.
fn sandbox_with_app() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.kube.create(namespace("$NS-far"));
    let input = secret("login", "password")
        + config_map("settings").labelled("tier", "front")
        + config_map("web-settings").labelled("tier", "back")
        + service_account("web").in_namespace("$NS-far");
    sandbox.deploy("shop", input);
    sandbox
}

#[track_caller]
fn assert_selects(sandbox: &Sandbox, cases: &[(&str, &[&str])]) {
    for (flags, expected) in cases {
        let inspected = sandbox.appctl(&format!("inspect -a shop --json {flags}")).succeeds();
        assert_eq!(inspected.column("name"), *expected, "{flags}");
    }
}

#[test]
fn each_filter_flag_selects_its_objects() {
    assert_selects(
        &sandbox_with_app(),
        &[
            ("", ALL),
            ("--filter-kind Secret", &["login"]),
            ("--filter-kind secret", &[]),
            ("--filter-kind !Secret", &[]),
            ("--filter-kind Se%", &["login", "web"]),
            ("--filter-kind %", ALL),
            ("--filter-name *settings", &["settings", "web-settings"]),
            ("--filter-name %b-s%", &["web-settings"]),
            ("--filter-ns $NS-far", &["web"]),
            ("--filter-kind-name ConfigMap/settings", &["settings"]),
            ("--filter-kind-ns ConfigMap/$NS", &["settings", "web-settings"]),
            ("--filter-kind-ns-name ServiceAccount/$NS-far/web", &["web"]),
            ("--filter-labels tier=front", &["settings"]),
            ("--filter-labels !tier", &["login", "web"]),
            ("--filter-age 1h-", ALL),
            ("--filter-age 1h+", &[]),
        ],
    );
}

#[test]
fn values_of_one_flag_are_alternatives_and_different_flags_must_all_hold() {
    assert_selects(
        &sandbox_with_app(),
        &[
            ("--filter-name login,web", &["login", "web"]),
            ("--filter-name login --filter-name web", &["login", "web"]),
            ("--filter-name web% --filter-kind ConfigMap", &["web-settings"]),
        ],
    );
}

#[test]
fn a_json_filter_combines_conditions_and_holds_beside_the_flags() {
    assert_selects(
        &sandbox_with_app(),
        &[
            ("--filter {}", &[]),
            (r#"--filter {"resource":{"kinds":["Secret"]}} --filter-name web,login"#, &["login"]),
            (r#"--filter {"resource":{"kinds":["Secret"]}} --filter-name web"#, &[]),
            (r#"--filter {"Resource":{"KindNames":["Secret/login"]}}"#, &["login"]),
            (r#"--filter {"not":{"resource":{"namespaces":["$NS"]}}}"#, &["web"]),
            (
                r#"--filter {"or":[{"resource":{"names":["web"]}},{"resource":{"labels":["tier=front"]}}]}"#,
                &["settings", "web"],
            ),
            (
                r#"--filter {"and":[{"resource":{"names":["web%"]}},{"resource":{"kinds":["ConfigMap"]}}]}"#,
                &["web-settings"],
            ),
            (r#"--filter {"resource":{"kindNamespaces":["Secret/$NS"]}}"#, &["login"]),
            (r#"--filter {"resource":{"kindNsNames":["Secret/$NS/login"]}}"#, &["login"]),
            (r#"--filter {"resource":{"createdAtAfterTime":"2020-01-01T00:00:00Z"}}"#, ALL),
            (r#"--filter {"resource":{"createdAtBeforeTime":"2020-01-01T00:00:00Z"}}"#, &[]),
        ],
    );
}

#[test]
fn a_filter_that_cannot_be_understood_is_an_error_and_deletes_nothing() {
    let sandbox = sandbox_with_app();

    for (flags, named) in [
        ("--filter {", "--filter"),
        ("--filter-age 5m", "--filter-age"),
        ("--filter-labels a==b==c", "--filter-labels"),
        (r#"--diff-filter {"opps":["delete"]}"#, "opps"),
        (r#"--diff-filter {"ops":["remove"]}"#, "remove"),
        (r#"--diff-filter {"existingResource":{"knids":["Secret"]}}"#, "knids"),
    ] {
        sandbox.appctl(&format!("delete -a shop -y {flags}")).fails().stderr_has(named);
    }

    assert_selects(&sandbox, &[("", ALL)]);
}

#[test]
fn a_filtered_deploy_neither_applies_nor_prunes_outside_the_filter() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("old") + secret("old", "password"));

    sandbox.deploy_with(config_map("new") + secret("new", "password"), "--filter-kind ConfigMap").succeeds();

    assert_eq!(sandbox.kube.plain_config_maps(), ["new"]);
    assert_eq!(sandbox.kube.plain_secrets(), ["old"]);
}

#[test]
fn a_filtered_delete_keeps_the_record_for_the_rest() {
    for flags in ["--filter-kind Secret", r#"--diff-filter {"existingResource":{"kinds":["Secret"]}}"#] {
        let sandbox = sandbox_with_app();

        sandbox.appctl(&format!("delete -a shop -y {flags}")).succeeds().mentions(&["will not be fully deleted"]);

        assert_selects(&sandbox, &[("", &ALL[1..])]);
    }
}

#[test]
fn a_diff_filter_selects_changes_by_operation_and_by_either_side() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("deleted") + setting("updated", "old").labelled("side", "old"));
    let input = config_map("created") + setting("updated", "new").labelled("side", "new");

    for (filter, expected) in [
        ("{}", &["created", "deleted", "updated"][..]),
        (r#"{"ops":["add"]}"#, &["created"]),
        (r#"{"ops":["update","delete"]}"#, &["deleted", "updated"]),
        (r#"{"not":{"ops":["delete"]}}"#, &["created", "updated"]),
        (r#"{"newResource":{"labels":["side=new"]}}"#, &["updated"]),
        (r#"{"existingResource":{"labels":["side=new"]}}"#, &[]),
        (r#"{"and":[{"ops":["update"]},{"existingResource":{"labels":["side=old"]}}]}"#, &["updated"]),
        (r#"{"or":[{"ops":["add"]},{"existingResource":{"names":["deleted"]}}]}"#, &["created", "deleted"]),
    ] {
        assert_eq!(
            sandbox.diff(&input, &format!("--json --diff-filter {filter}")).column("name"),
            expected,
            "{filter}"
        );
    }

    sandbox.deploy_with(&input, r#"--diff-filter {"ops":["add"]}"#).succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["created", "deleted", "updated"]);
    assert_eq!(sandbox.kube.data("updated")["key"], "old");
}
