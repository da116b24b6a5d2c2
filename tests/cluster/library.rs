//! The library, used as a program that embeds it would.

use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use appctl::{
    App, Cluster, Code, ConnectOptions, DeleteOptions, DeployOptions, DiffOptions, Event, KubeconfigSource, RunOptions,
    manifest,
};
use tokio::runtime::Runtime;

use crate::support::Sandbox;
use crate::support::client::eventually;
use crate::support::deploy_manifests::setting;
use crate::support::deploying::gate;
use crate::support::manifests::{config_map, deployment, namespace};

pub fn app_in(sandbox: &Sandbox, runtime: &Runtime) -> App {
    let mut options = ConnectOptions::default();
    options.kubeconfig = KubeconfigSource::File(sandbox.path("kubeconfig"));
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
    assert_eq!(plan.changes.iter().map(|change| change.action.as_str()).collect::<Vec<_>>(), ["create"; 2]);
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
    sandbox.kube.create_by_hand(config_map("strangers").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    thread::sleep(Duration::from_millis(1100));

    let mut options = RunOptions::default();
    options.just_planned = true;
    let outcome = runtime.block_on(delete.run(&options));

    assert_eq!(outcome.unwrap_err().code(), Code::Blocked);
    assert_eq!(sandbox.kube.plain_config_maps(), ["owner", "strangers"]);
}

#[test]
fn a_listener_that_blocks_does_not_cost_the_lock() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    // On one thread, a listener that ran on the runtime would stop everything.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (release, released) = mpsc::channel::<()>();
    let (released, heard) = (Mutex::new(released), Arc::new(Mutex::new(Vec::new())));
    let events = Arc::clone(&heard);
    let app = app_in(&sandbox, &runtime).with_listener(Arc::new(move |event| {
        let _ = released.lock().unwrap().recv();
        events.lock().unwrap().push(matches!(event, Event::Completed(_)));
    }));
    let documents = manifest::parse("input", &gate().to_string()).unwrap();
    let deploy = runtime.block_on(app.plan_deploy(documents, &DeployOptions::default())).unwrap();

    let running = thread::spawn(move || runtime.block_on(deploy.run(&RunOptions::default())));
    eventually("the lock has been renewed twice", || {
        sandbox.record("shop").is_some() && sandbox.lock("shop").is_some_and(|lock| lock.contains(r#""renewals":3"#))
    });
    sandbox.make_gate_ready();
    eventually("the run has freed the lock", || sandbox.lock("shop").is_none());
    drop(release);

    running.join().unwrap().unwrap();
    assert_eq!(heard.lock().unwrap().last(), Some(&true), "the listener has had every event when the run returns");
}

#[test]
fn a_program_can_bring_its_own_kube_config() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    sandbox.deploy("shop", config_map("settings"));
    let file = appctl::kube::config::Kubeconfig::read_from(sandbox.path("kubeconfig")).unwrap();
    let config = runtime.block_on(appctl::kube::Config::from_custom_kubeconfig(file, &Default::default())).unwrap();
    let mut options = ConnectOptions::default();
    options.kubeconfig = KubeconfigSource::Config(Box::new(config));

    let cluster = runtime.block_on(Cluster::connect(options.clone())).unwrap();

    assert_eq!(runtime.block_on(App::list(&cluster, Some(cluster.default_namespace()))).unwrap()[0].name, "shop");
    options.context = Some("other".into());
    assert!(runtime.block_on(Cluster::connect(options)).is_err_and(|error| error.to_string().contains("'other'")));
}

#[test]
fn a_preview_needs_no_right_to_write() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    let reader = sandbox.user_with_role("[{apiGroups: [''], resources: [configmaps], verbs: [get, list]}]");
    sandbox.write("kubeconfig", sandbox.plane().kubeconfig(&reader, "$NS"));
    let (app, options) = (app_in(&sandbox, &runtime), DeployOptions::default());
    let documents = manifest::parse("input", &config_map("settings").to_string()).unwrap();

    let preview = runtime.block_on(app.preview_deploy(documents.clone(), &options)).unwrap();

    assert!(preview.changes[0].compared_locally().is_some());
    assert!(runtime.block_on(app.plan_deploy(documents, &options)).is_err());
}

#[test]
fn a_run_plans_again_by_itself_and_goes_on_only_with_the_same_plan() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    sandbox.deploy("shop", setting("a", "old"));
    let (app, options) = (app_in(&sandbox, &runtime), RunOptions::default());
    let plan = |value: &str| {
        let documents = manifest::parse("input", &setting("a", value).to_string()).unwrap();
        runtime.block_on(app.plan_deploy(documents, &DeployOptions::default())).unwrap()
    };

    let same = plan("new");
    sandbox.deploy_with(setting("a", "old"), "--labels team=x --app-changes-max-to-keep 1").succeeds();
    sandbox.appctl("delete -a shop -y --filter-name none").succeeds();
    runtime.block_on(same.run(&options)).unwrap();
    assert_eq!(sandbox.kube.data("a")["key"], "new");

    let outdated = plan("newer");
    sandbox.deploy("shop", setting("a", "new") + setting("b", "unseen"));
    assert_eq!(runtime.block_on(outdated.run(&options)).unwrap_err().code(), Code::Conflict);
    let new = runtime.block_on(outdated.run_or_replan(&options)).unwrap().expect("the new plan prunes");
    assert_eq!((sandbox.kube.data("a")["key"].as_str(), new.plan().changes.len()), (Some("new"), 2));
    runtime.block_on(new.run(&options)).unwrap();
    assert_eq!(sandbox.kube.plain_config_maps(), ["a"]);
}
