//! The installed binary is a good citizen of the shell.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use regex::Regex;
use serde_json::json;

use crate::support::deploy_manifests::setting;
use crate::support::manifests::{WIDGET, config_map, deployment, widget, widget_crd};
use crate::support::{Sandbox, terminal};

const APPCTL: &str = env!("CARGO_BIN_EXE_appctl");

fn link_as(sandbox: &Sandbox, name: &str) -> PathBuf {
    fs::create_dir(sandbox.path("bin")).unwrap();
    let link = sandbox.path("bin").join(name);
    symlink(APPCTL, &link).unwrap();
    link
}

/// Unlike [`Sandbox::appctl`], this leaves it to the test where the output goes.
fn unpiped_appctl(sandbox: &Sandbox, args: &str) -> Command {
    let mut command = Command::new(APPCTL);
    command.args(args.split(' ')).current_dir(sandbox.path("")).env_clear();
    command.env("HOME", sandbox.path("")).env("KUBECONFIG", sandbox.path("kubeconfig")).env("TERM", "xterm-256color");
    command
}

#[test]
fn linked_as_kubectl_appctl_it_is_a_kubectl_plugin() {
    let sandbox = Sandbox::new();
    link_as(&sandbox, "kubectl-appctl");
    sandbox.write("app.yaml", config_map("settings"));
    let kubectl = |args| sandbox.kubectl(args).env("PATH", sandbox.path("bin"));

    kubectl("appctl deploy -a app -f app.yaml -y --context local").succeeds();
    assert!(sandbox.kube.exists("ConfigMap", "settings"));

    kubectl("appctl delete -a app -y").succeeds();
    assert!(!sandbox.kube.exists("ConfigMap", "settings"));
}

#[test]
fn linked_as_kapp_it_works_and_goes_by_that_name() {
    let sandbox = Sandbox::new();
    let kapp = link_as(&sandbox, "kapp");
    sandbox.write("app.yaml", config_map("settings"));

    sandbox.command(&kapp, "deploy -a app -f app.yaml -y").succeeds();
    assert!(sandbox.kube.exists("ConfigMap", "settings"));

    sandbox.command(&kapp, "deploy -a app -f absent.yaml -y").fails().stderr_has("kapp: Error: ");
    sandbox.command(&kapp, "completion bash").succeeds().has_line_with(&["complete ", " kapp"]);
}

#[test]
fn each_shell_gets_completions_without_a_cluster() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let completion = sandbox.appctl("completion").arg(shell).env("KUBECONFIG", sandbox.path("absent"));
        completion.succeeds().stdout_has("deploy").stdout_has("diff-run");
    }
    sandbox.appctl("completion teletype").fails().stderr_has("teletype");
}

#[test]
fn man_prints_a_man_page_without_a_cluster() {
    let sandbox = Sandbox::new();

    let page = sandbox.appctl("man").env("KUBECONFIG", sandbox.path("absent")).succeeds();

    page.mentions(&[".TH ", ".SH NAME", ".SH \"APPCTL DELETE\"", "collateral"]).never_mentions("deploy(1)");
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", config_map("settings"));
    let diff = "diff -a app -f app.yaml";
    let colour = Regex::new("\x1b\\[([0-9]+;)*[349][0-9](;[0-9]+)*m").unwrap();

    let shown = terminal::show(unpiped_appctl(&sandbox, diff));
    assert!(colour.is_match(&shown), "{shown:?}");

    let mut plain = unpiped_appctl(&sandbox, diff);
    plain.env("NO_COLOR", "1");
    let shown = terminal::show(plain);
    assert!(shown.contains("settings") && !colour.is_match(&shown), "{shown:?}");

    sandbox.appctl(diff).env("TERM", "xterm-256color").succeeds().never_mentions("\x1b");
}

#[test]
fn control_characters_from_the_cluster_are_shown_as_text() {
    let sandbox = Sandbox::new();
    let text = "marker\x1b[2J\r\x07\u{9b}\u{202e}";
    sandbox.deploy("app", widget_crd() + widget("one"));
    let stalled = json!({"type": "Stalled", "status": "True", "reason": "Testing", "message": text});
    sandbox.kube.patch_status(WIDGET, "one", json!({"conditions": [stalled]}));
    sandbox.write("app.yaml", widget_crd() + widget("one"));

    for args in
        ["inspect -a app --tty", "inspect -a app --json", "inspect -a app --raw", "deploy -a app -f app.yaml -y"]
    {
        let shown = sandbox.appctl(args).run().mentions(&["marker"]).output();

        assert!(!shown.contains(['\x1b', '\r', '\x07', '\u{9b}', '\u{202e}']), "appctl {args}: {shown:?}");
    }
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    sandbox.write("next.yaml", config_map("other"));

    for args in ["--help", "completion bash", "man", "list", "inspect -a app -o json", "diff -a app -f next.yaml"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);

        let output = unpiped_appctl(&sandbox, args).stdout(writer).output().unwrap();

        let (status, stderr) = (output.status, String::from_utf8_lossy(&output.stderr));
        let as_sigpipe = status.signal() == Some(libc::SIGPIPE) || status.code() == Some(128 + libc::SIGPIPE);
        assert!(status.success() || as_sigpipe, "appctl {args}: {status}\n{stderr}");
        assert!(!stderr.contains("Error") && !stderr.contains("panicked"), "appctl {args}: {stderr}");
    }
}

#[test]
fn a_terminal_gets_marked_words_and_a_live_display_in_place_of_lines() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", setting("settings", "dark blue"));
    sandbox.write("app.yaml", setting("settings", "dark green") + deployment("web"));

    let shown = terminal::show(unpiped_appctl(&sandbox, "deploy -a app -f app.yaml -c -y"));

    assert!(shown.contains("\x1b[7mgreen") && !shown.contains("\x1b[7mdark"), "{shown:?}");
    assert!(shown.contains("/2 done, ") && !shown.contains("ok: reconcile"), "{shown:?}");
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", config_map("settings"));

    for args in
        ["man", "list --json", "list -o json", "deploy -y -a app -f app.yaml", "diff -a app -f app.yaml -o markdown"]
    {
        let output = unpiped_appctl(&sandbox, args).stdout(fs::File::create("/dev/full").unwrap()).output().unwrap();

        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && stderr.contains("Writing the output"), "appctl {args}: {stderr}");
    }
    sandbox.assert_nothing_deployed();
}
