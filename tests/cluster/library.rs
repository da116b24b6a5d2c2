//! The library, used as a program that embeds it would.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use appctl::cluster::KubeconfigSource;
use appctl::run::Code;
use appctl::{
    Action, App, Cluster, ConnectOptions, DeleteOptions, DeployOptions, DiffOptions, Event, RunOptions, manifest,
};
use tokio::runtime::Runtime;

use crate::support::Sandbox;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{config_map, deployment, namespace};

pub fn app_in(sandbox: &Sandbox, runtime: &Runtime) -> App {
    let options =
        ConnectOptions { kubeconfig: KubeconfigSource::File(sandbox.path("kubeconfig")), ..ConnectOptions::default() };
    App::new(&runtime.block_on(Cluster::connect(options)).unwrap(), "shop", &sandbox.namespace).unwrap()
}

#[test]
fn a_program_plans_looks_runs_and_hears_events_on_a_spawned_task() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    let done = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&done);
    let app = app_in(&sandbox, &runtime).with_listener(Arc::new(move |event| {
        if let Event::Done(change, _) = event {
            heard.lock().unwrap().push(change.object.name().to_owned());
        }
    }));
    let documents = manifest::parse("input", &(setting("settings", "blue") + deployment("web")).to_string()).unwrap();

    let planner = app.clone();
    let planning = runtime.spawn(async move { planner.plan_deploy(documents, &DeployOptions::default()).await });
    let deploy = runtime.block_on(planning).unwrap().unwrap();
    let plan = deploy.plan();
    assert_eq!(plan.changes.iter().map(|change| change.action).collect::<Vec<_>>(), [Action::Create; 2]);
    assert!(plan.changes[0].diff(&plan.rules, DiffOptions::default()).to_string().contains("+   key: blue"));
    sandbox.assert_nothing_deployed();

    runtime.block_on(runtime.spawn(async move { deploy.run(&RunOptions::default()).await })).unwrap().unwrap();
    assert_eq!(*done.lock().unwrap(), ["settings", "web"]);
    assert_eq!(sandbox.kube.data("settings")["key"], "blue");

    let deleting = runtime.spawn(async move {
        assert_eq!(app.inspect(false).await?.items.iter().filter(|item| item.is_member).count(), 2);
        assert!(app.why().await?.diagnosis.is_empty());
        app.plan_delete(&DeleteOptions::default()).await?.run(&RunOptions::default()).await
    });
    runtime.block_on(deleting).unwrap().unwrap();
    sandbox.assert_nothing_deployed();
}

#[test]
fn a_plan_with_refusals_does_not_run() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    sandbox.deploy("shop", namespace("$NS-own"));
    sandbox.kube.create(config_map("strangers").in_namespace("$NS-own"));

    let delete = runtime.block_on(app_in(&sandbox, &runtime).plan_delete(&DeleteOptions::default())).unwrap();

    assert_eq!(delete.plan().refusals[0].objects[0].name(), "strangers");
    assert_eq!(runtime.block_on(delete.run(&RunOptions::default())).unwrap_err().code(), Code::Refused);
    assert!(sandbox.kube.get("Namespace", "$NS-own")["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_plan_that_has_aged_is_checked_again_whatever_the_caller_says() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    sandbox.deploy("shop", config_map("owner"));
    let delete = runtime.block_on(app_in(&sandbox, &runtime).plan_delete(&DeleteOptions::default())).unwrap();
    sandbox.kube.create(config_map("strangers").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    thread::sleep(Duration::from_millis(1100));

    let outcome = runtime.block_on(delete.run(&RunOptions { just_planned: true, ..RunOptions::default() }));

    assert_eq!(outcome.unwrap_err().code(), Code::Blocked);
    assert_eq!(sandbox.kube.plain_config_maps(), ["owner", "strangers"]);
}
