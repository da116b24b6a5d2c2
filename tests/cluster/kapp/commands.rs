//! kapp's commands answer to all their names, and those that are left out say so.

use std::os::unix::fs::symlink;

use crate::support::Sandbox;
use crate::support::manifests::{config_map, deployment};

#[test]
fn every_alias_works() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));
    sandbox.write("apps/web/app.yaml", config_map("grouped"));

    for (aliases, args, expected) in [
        (&["d", "dep"][..], "-a shop -f shop.yaml --diff-run", "0 create"),
        (&["i", "is", "insp"], "-a shop", "settings"),
        (&["l", "ls"], "", "shop"),
        (&["ac l", "app-changes ls", "appchange list", "appchanges list"], "-a shop", "shop-change-"),
        (&["ac gc"], "-a shop -y --tty", "Succeeded"),
        (&["ag d", "appgroup dep"], "-g group -d apps --diff-run", "grouped"),
    ] {
        for alias in aliases {
            sandbox.appctl(&format!("{alias} {args}")).succeeds().stdout_has(expected);
        }
    }
}

#[test]
fn a_command_that_is_left_out_says_so_in_one_line() {
    let sandbox = Sandbox::new();

    for (command, named) in [
        ("tools diff -f new.yaml --file2 old.yaml", "tools"),
        ("t inspect -f new.yaml", "tools"),
        ("config-map list --values", "config-map"),
        ("cm list", "config-map"),
        ("service-account list", "service-account"),
        ("sa list", "service-account"),
    ] {
        let refused = sandbox.appctl(command).fails().stderr_has(named);
        assert_eq!(refused.stderr.trim().lines().count(), 1, "{refused}");
    }
}

#[test]
fn a_flag_that_is_left_out_says_so() {
    let sandbox = Sandbox::new();

    for (flags, named) in [("--diff-ui-alpha", "--diff-ui-alpha"), ("--profile cpu", "--profile")] {
        let outcome = sandbox.appctl_on(config_map("settings"), &format!("deploy --diff-run {flags}")).run();
        outcome.stderr_has(named).never_mentions("Usage");
    }
}

#[test]
fn the_version_is_printed_by_command_and_by_flag() {
    let sandbox = Sandbox::new();

    for args in ["version", "-v", "--version"] {
        sandbox.appctl(args).succeeds().has_line_with(&["appctl", env!("CARGO_PKG_VERSION")]);
    }
}

#[test]
fn errors_begin_with_the_name_that_the_program_was_called_by() {
    let sandbox = Sandbox::new();
    symlink(env!("CARGO_BIN_EXE_appctl"), sandbox.path("kapp")).unwrap();

    for args in ["inspect -a absent", "list positional", "list --no-such-flag", "deploy -a shop", "no-such-command"] {
        let failed = sandbox.command(sandbox.path("kapp"), args).fails();
        assert!(failed.stderr.starts_with("kapp: Error: "), "{failed}");
    }
    sandbox.command(sandbox.path("kapp"), "version").succeeds().stdout_has("kapp version ");
}

#[test]
fn help_has_examples_and_hides_the_flags_that_watches_make_pointless() {
    let help = Sandbox::new().appctl("deploy --help").succeeds();

    help.stdout_has("appctl deploy -a ")
        .prints_in_order("--file", "--dangerous-")
        .never_mentions("--wait-check-interval")
        .never_mentions("--wait-concurrency");
}

#[test]
fn label_prints_the_selector_with_no_newline() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));

    assert_eq!(sandbox.appctl("label -a shop").succeeds().stdout, sandbox.app_label("shop"));
    sandbox.appctl("label -a absent").fails().stderr_has("absent");
}

#[test]
fn list_covers_one_namespace_or_all_and_filters_by_age() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    for each in [&sandbox, &other] {
        each.deploy_with(config_map("settings"), &format!("--labels listed-by={}", sandbox.namespace)).succeeds();
    }
    let list = |flags: &str| sandbox.appctl(&format!("list --json --filter-labels listed-by=$NS {flags}")).succeeds();

    assert_eq!(list("").column("namespaces"), [sandbox.namespace.as_str()]);
    assert_eq!(list("-A").column("namespace"), [sandbox.namespace.as_str(), other.namespace.as_str()]);
    assert_eq!(list("--filter-age 1h-").column("name"), ["shop"]);
    assert!(list("--filter-age 1h+").column("name").is_empty());
}

#[test]
fn inspect_can_show_yaml_with_or_without_managed_fields_and_status() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));
    let inspect = |flags: &str| sandbox.appctl(&format!("inspect -a shop --filter-kind Deployment {flags}")).succeeds();

    let raw = inspect("--raw").never_mentions("managedFields").never_mentions("kapp.k14s.io/identity");
    let object: serde_json::Value = serde_saphyr::from_str(&raw.stdout).unwrap();
    assert_eq!(object["spec"], sandbox.kube.spec("Deployment", "web"));
    inspect("--raw --managed-fields").stdout_has("managedFields");
    inspect("--status").stdout_has("readyReplicas: 1");
}
