//! `deploy --from-helm`.

use super::{Helm, failing_task, task};
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{CRD, WIDGET_CRD, claim, config_map, deployment, secret, service, widget_crd};

#[test]
fn it_reads_as_an_upgrade_and_then_helm_can_no_longer_uninstall_the_app() {
    for helm in Helm::both() {
        let sandbox = &helm.sandbox;
        sandbox.write("chart/crds/widgets.yaml", widget_crd());
        let hooks = task("seed", "post-install") + secret("login", "first").hook("pre-install");
        let app = deployment("web") + service("web") + hooks;
        helm.upgrade(app.clone() + config_map("dropped"), "").succeeds();
        let (template, app) = (sandbox.kube.pod_template("web"), app + widget_crd());

        sandbox.deploy_with(&app, "--adopt").fails().mentions(&["Helm release 'shop'", "--from-helm shop"]);
        sandbox.diff(&app, "--from-helm shop").has_line_with(&["hidden from Helm"]).never_mentions("restarts Pods");
        let seed = sandbox.kube.uid("Job", "seed");
        sandbox.deploy_with(&app, "--from-helm shop").succeeds();
        assert_eq!((sandbox.kube.uid("Job", "seed"), sandbox.kube.password("login")), (seed, "first".into()));
        assert_eq!((sandbox.kube.pod_template("web"), sandbox.kube.plain_config_maps()), (template, helm.releases()));
        sandbox.assert_up_to_date(&app);
        sandbox.deploy_with(&app, "--from-helm shop").succeeds();
        helm.run("uninstall shop").fails();

        sandbox.delete_app("shop", "");
        assert_eq!(["Pod", "Job", "Secret", "Service"].map(|kind| sandbox.kube.names(kind)).concat(), [""; 0]);
        sandbox.kube.assert_gone(CRD, WIDGET_CRD);
    }
}

#[test]
fn the_command_in_the_plan_gives_the_release_back_to_helm() {
    for helm in Helm::both() {
        let sandbox = &helm.sandbox;
        helm.upgrade(setting("a", "1"), "").succeeds();
        let shown = sandbox.deploy_with(setting("a", "1"), "--from-helm shop").succeeds().stdout;

        sandbox.delete_app("shop", "--noop");
        sandbox.kubectl(shown.split_once("kubectl ").unwrap().1.lines().next().unwrap()).succeeds();
        let is_3 = helm.run("version --short").succeeds().stdout.starts_with("v3");
        helm.upgrade(setting("a", "2"), if is_3 { "" } else { "--force-conflicts" }).succeeds();
        assert_eq!((helm.releases(), sandbox.kube.data("a")["key"].take()), (vec!["shop".into()], "2".into()));
        sandbox.appctl("delete -a helm:shop -y").succeeds();
        sandbox.assert_nothing_deployed();
    }
}

#[test]
fn the_guards_hold_and_a_failed_takeover_leaves_the_release_to_helm() {
    let helm = Helm::newest();
    let sandbox = &helm.sandbox;
    helm.upgrade(setting("a", "1") + claim("data"), "").succeeds();

    sandbox.deploy_with(setting("a", "1"), "--from-helm shpo").fails().stderr_has("no Helm release 'shpo'");
    sandbox.deploy_with(setting("a", "1"), "--from-helm shop --patch").fails().stderr_has("whole release");
    sandbox.deploy_with(setting("a", "1"), "--from-helm shop").fails().stderr_has("--delete-volumes");
    let app = setting("a", "2") + claim("data").kapp("disable-wait", "");
    sandbox.deploy_with(app.clone() + failing_task("verify", "post-upgrade"), "--from-helm shop").fails();
    assert_eq!(helm.releases(), ["shop"]);
    sandbox.deploy("shop", app).stdout_has("hidden from Helm");
    assert_eq!(helm.releases(), [""; 0]);
}

#[test]
fn an_install_that_failed_is_finished_and_a_failed_test_is_no_obstacle() {
    let helm = Helm::newest();
    let sandbox = &helm.sandbox;
    let rest = || task("a-done", "pre-install") + task("notify", "post-install") + config_map("a");
    helm.upgrade(rest() + failing_task("b-init", "pre-install"), "").fails();
    let done = sandbox.kube.uid("Job", "a-done");

    sandbox.deploy_with(rest() + task("b-init", "pre-install"), "--from-helm shop").succeeds();
    assert_eq!(sandbox.kube.uid("Job", "a-done"), done);
    assert_eq!(["b-init", "notify"].map(|job| sandbox.kube.get("Job", job)["status"]["succeeded"].take()), [1, 1]);

    let other = Helm::newest();
    let app = config_map("a") + failing_task("probe", "test");
    other.upgrade(&app, "").succeeds();
    other.run("test shop").fails();
    other.sandbox.deploy_with(app, "--from-helm shop").succeeds();
}
