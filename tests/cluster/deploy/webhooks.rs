//! An app's own admission webhook does not stand in the way of its deploy.

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::deploying::gate;
use crate::support::manifests::{dead_webhook, deployment, secret, service};
use crate::support::mock_webhook::StartingWebhook;

#[test]
fn the_apps_own_webhook_is_written_after_its_backend_without_awaiting_it() {
    let sandbox = Sandbox::new();
    let written =
        |kind, name| text(&sandbox.kube.get(kind, name)["metadata"]["resourceVersion"]).parse::<u64>().unwrap();

    let mut run = sandbox.deploy_until_gate(dead_webhook("gate", "CREATE", "secrets") + gate(), "");
    run.wait_for("ok: reconcile validatingwebhookconfiguration/");

    assert!(written("Service", "gate") < written("ValidatingWebhookConfiguration", "$NS-gate"));
    sandbox.open_gate(run);
}

#[test]
fn a_webhook_that_guards_pods_waits_until_its_backend_is_ready() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    let webhook_exists = || sandbox.kube.exists("ValidatingWebhookConfiguration", "$NS-web");
    let input = dead_webhook("web", "CREATE", "pods") + service("web") + deployment("web");

    let run = sandbox.deploy_until_waiting(input, "", "deployment/web");
    let pods = sandbox.kube.await_pods(1);
    assert!(!webhook_exists());

    sandbox.kube.make_pod_ready(&pods[0]);
    run.finish().exits_with(0);
    assert!(webhook_exists());
}

#[test]
fn the_apps_own_webhook_is_retried_while_it_starts() {
    let sandbox = Sandbox::new();
    let webhook = StartingWebhook::new(&sandbox);
    sandbox.deploy("shop", &webhook.configuration);
    webhook.await_in_force(&sandbox);

    let mut run = sandbox.deploy_with(webhook.configuration.clone() + secret("guarded", "password"), "").spawn();
    run.wait_for("Wait to:");
    let calls_while_planning = webhook.failed_calls();
    run.wait_until("a write has failed", || webhook.failed_calls() > calls_while_planning);
    webhook.finish_starting();

    run.finish().exits_with(0);
    assert!(sandbox.kube.exists("Secret", "guarded"));
}

#[test]
fn a_webhook_that_never_starts_is_named_at_the_deadline() {
    let sandbox = Sandbox::new();
    let webhook = StartingWebhook::new(&sandbox);
    sandbox.deploy("shop", &webhook.configuration);
    webhook.await_in_force(&sandbox);

    let input = webhook.configuration.clone() + secret("guarded", "password");
    sandbox.deploy_with(input, "--wait-timeout 2s").fails().stderr_has("guarded").stderr_has("starting.example.com");
}

#[test]
fn a_deploy_can_repair_the_apps_own_dead_webhook() {
    let sandbox = Sandbox::new();
    let (dead, repaired) = (StartingWebhook::new(&sandbox), StartingWebhook::new(&sandbox));
    repaired.finish_starting();
    sandbox.deploy("shop", &dead.configuration);
    dead.await_in_force(&sandbox);

    let input = repaired.configuration.clone() + secret("guarded", "password");
    sandbox.deploy_with(input, "-c").succeeds().mentions(&["compared locally"]);

    assert!(sandbox.kube.exists("Secret", "guarded"));
}
