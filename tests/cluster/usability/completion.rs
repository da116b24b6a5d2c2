//! Completion, loaded into real shells and tried with the tab key.

use std::path::Path;

use crate::support::Sandbox;
use crate::support::manifests::config_map;

fn tab_completes_in(shell: &str, flags: &str, setup: &str) {
    let sandbox = Sandbox::new();
    sandbox.deploy("checkout", config_map("a"));
    sandbox.kube.create(crate::support::manifests::namespace("only-$NS-here"));
    sandbox.appctl("deploy -a mailer -f checkout.yaml -y -n only-$NS-here").succeeds();
    std::fs::copy(sandbox.path("kubeconfig"), sandbox.path("other")).unwrap();
    sandbox.kubectl("config set-context arn:aws:prod --cluster local --kubeconfig other").succeeds();
    let folder = Path::new(env!("CARGO_BIN_EXE_appctl")).parent().unwrap();
    let mut terminal =
        sandbox.command(shell, flags).env("PATH", format!("{}:/usr/bin:/bin", folder.display())).on_terminal(200);

    terminal.press(&format!("{setup} source <(appctl completion {shell}); echo LOADED $((1 + 1))\n"));
    terminal.wait_for("LOADED 2");
    let lines = [
        ("appctl rollb", "appctl rollback"),
        ("appctl deploy --rollback-on", "deploy --rollback-on-failure"),
        ("appctl delete -a che", "delete -a checkout"),
        ("appctl why --app=che", "why --app=checkout"),
        ("appctl list -n only-$NS", "list -n only-$NS-here"),
        ("appctl logs -n only-$NS-here -a m", "here -a mailer"),
        ("appctl why -nonly-$NS-here -a m", "why -nonly-$NS-here -a mailer"),
        ("appctl list --kubeconfig other --context arn:a", "--context arn:aws:prod"),
    ];
    for (typed, completed) in lines {
        // The completed line is echoed in place of being run.
        terminal.press(&format!("{}\t\x01echo GOT \n", sandbox.kube.expand(typed)));
        terminal.wait_for(&format!("{}\n", sandbox.kube.expand(completed)));
    }
}

#[test]
fn bash_completes_commands_apps_namespaces_and_contexts() {
    tab_completes_in("bash", "--norc -i", "");
}

#[test]
#[ignore = "needs zsh"]
fn zsh_completes_them_too() {
    tab_completes_in("zsh", "-f -i", "bindkey -e; autoload -U compinit; compinit -u -D;");
}
