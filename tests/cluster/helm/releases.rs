//! `-a helm:RELEASE`, on releases that the real Helm made.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{Helm, task};
use crate::support::Sandbox;
use crate::support::checks::{assert_in_order, objects_in};
use crate::support::client::text;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{
    CRD, WIDGET, WIDGET_CRD, config_map, deployment, namespace, secret, widget, widget_crd,
};

const FIRST: &str = "sh.helm.release.v1.shop.v1";

impl Sandbox {
    fn store_release(&self, json: &[u8]) {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed.write_all(json).unwrap();
        self.kube.patch(
            "Secret",
            FIRST,
            json!({"stringData": {"release": BASE64_STANDARD.encode(packed.finish().unwrap())}}),
        );
    }

    fn edit_release(&self, edit: impl FnOnce(&mut Value)) {
        let once = BASE64_STANDARD.decode(text(&self.kube.get("Secret", FIRST)["data"]["release"])).unwrap();
        let mut json = String::new();
        GzDecoder::new(&BASE64_STANDARD.decode(once).unwrap()[..]).read_to_string(&mut json).unwrap();
        let mut release = serde_json::from_str(&json).unwrap();
        edit(&mut release);
        self.store_release(release.to_string().as_bytes());
    }
}

#[test]
fn a_delete_runs_the_hooks_takes_resources_before_their_operator_and_the_records_last() {
    for helm in Helm::both() {
        let sandbox = &helm.sandbox;
        sandbox.write("chart/crds/widgets.yaml", widget_crd());
        let kept = config_map("kept").annotated("helm.sh/resource-policy", "keep");
        let hooks = task("seed", "post-install") + task("drain", "pre-delete");
        helm.upgrade(deployment("operator") + widget("one") + kept + hooks, "--set password=hunter2").succeeds();
        sandbox.kube.await_pods(2);

        let plan =
            sandbox.appctl_without_writes("delete -a helm:shop --diff-run -o json").never_mentions("hunter2").json();
        assert_eq!(
            objects_in(&plan["kept"]),
            ["ConfigMap/kept".to_owned(), sandbox.kube.expand(&format!("{CRD}/{WIDGET_CRD}"))]
        );
        assert!(objects_in(&plan["dependents"]).iter().any(|object| object.starts_with("Pod/operator")), "{plan}");
        let mut run = sandbox.appctl_held_by(WIDGET, "one", "delete -a helm:shop -y");
        sandbox.kube.assert_alive("Deployment", "operator");
        run.signal(libc::SIGKILL);
        assert_eq!(helm.releases(), ["shop"]);

        sandbox.kube.clear_finalizers(WIDGET, "one");
        assert_eq!(sandbox.jobs_of("delete -a helm:shop -y"), [""; 0]);
        assert_eq!(["Pod", "Job", "Secret"].map(|kind| sandbox.kube.names(kind)).concat(), helm.releases());
        assert_eq!(sandbox.kube.plain_config_maps(), ["kept"]);
        sandbox.appctl("delete -a helm:shop -y").succeeds().stdout_has("does not exist");
        sandbox.kube.delete(CRD, WIDGET_CRD);
    }
}

#[test]
fn a_member_is_named_by_some_revision_and_still_has_the_marks() {
    let helm = Helm::newest();
    let sandbox = &helm.sandbox;
    helm.upgrade(
        config_map("a") + config_map("moved") + config_map("dropped") + config_map("hook").hook("pre-install"),
        "",
    )
    .succeeds();
    let dropped = sandbox.kube.get("ConfigMap", "dropped");
    helm.upgrade(config_map("a") + config_map("moved"), "").succeeds();
    sandbox.kube.create((config_map("dropped") + config_map("copy")).marked_like(&dropped));
    sandbox.kube.patch(
        "ConfigMap",
        "moved",
        json!({"metadata": {"annotations": {"meta.helm.sh/release-name": "other"}}}),
    );

    sandbox.appctl("delete -a helm:shop -y").succeeds().has_line_with(&["configmap/moved", "marks"]);
    assert_eq!(sandbox.kube.plain_config_maps(), ["copy", "moved"]);
}

#[test]
fn collateral_is_refused_and_a_backup_brings_the_objects_back() {
    let helm = Helm::newest();
    let (sandbox, inside) = (&helm.sandbox, helm.sandbox.kube.in_namespace(&helm.sandbox.kube.expand("$NS-app")));
    helm.upgrade(namespace("$NS-app") + secret("login", "password"), "").succeeds();
    inside.create_by_hand(config_map("theirs"));

    sandbox.appctl_without_writes("delete -a helm:shop -y").exits_with(1).stderr_has("configmap/theirs");
    sandbox.appctl("delete -a helm:shop -y --collateral=keep --backup backup.yaml").succeeds();
    inside.assert_alive("ConfigMap", "theirs");
    assert_eq!(sandbox.kube.names("Secret"), [""; 0]);
    sandbox.appctl("deploy -a shop -f backup.yaml -y").succeeds();
    assert_eq!(sandbox.kube.password("login"), "password");
}

#[test]
fn a_stuck_release_with_a_removed_api_can_be_deleted_and_the_plan_says_who_else_is_at_work() {
    let helm = Helm::newest();
    let sandbox = &helm.sandbox;
    let tracked = deployment("web").annotated("argocd.argoproj.io/tracking-id", "shop:apps/Deployment:shop/web");
    helm.upgrade(tracked + config_map("a").labelled("helm.toolkit.fluxcd.io/name", "shop"), "").succeeds();
    sandbox.edit_release(|release| {
        let gone = "\n---\n{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: old}}";
        release["manifest"] = (text(&release["manifest"]).replace("apps/v1", "extensions/v1beta1") + gone).into();
        release["info"]["status"] = "pending-upgrade".into();
    });

    sandbox.appctl("delete -a helm:shop -y").succeeds().mentions(&["may still be running", "Flux", "Argo CD"]);
    assert_eq!(["Deployment", "Secret"].map(|kind| sandbox.kube.names(kind)).concat(), helm.releases());
}

#[test]
fn a_damaged_or_huge_record_is_a_clear_error() {
    let helm = Helm::newest();
    helm.upgrade(config_map("a"), "").succeeds();
    for (content, cause) in [(br#"{"config": "hunter2"#.to_vec(), "not a release"), (vec![b' '; 65 << 20], "64 MiB")] {
        helm.sandbox.store_release(&content);
        helm.sandbox.appctl("delete -a helm:shop -y").fails().mentions(&[FIRST, cause]).never_mentions("hunter2");
    }
    helm.sandbox.kube.assert_alive("ConfigMap", "a");
}

#[test]
fn the_config_map_driver_is_read() {
    let helm = Helm::newest();
    helm.upgrade(secret("login", "x"), "--set password=hunter2").env("HELM_DRIVER", "configmap").succeeds();

    helm.sandbox.appctl("list --helm").succeeds().has_line_with(&["helm:shop", "deployed"]);
    let stored = helm.sandbox.kube.data(FIRST);
    helm.sandbox.write("record.yaml", config_map(FIRST));
    let preview =
        helm.sandbox.appctl("delete -f record.yaml --diff-run -c --dangerous-override-ownership-of-existing-resources");
    preview.succeeds().stdout_has("value not shown").never_mentions(&text(&stored["release"])[..60]);
    let (outcome, writes) = helm.sandbox.appctl_audited("delete -a helm:shop -y -c");
    outcome.exits_with(0).never_mentions(&text(&stored["release"])[..60]);
    assert_in_order(&writes, &["delete secrets/login"]);
    helm.sandbox.assert_nothing_deployed();
}

#[test]
fn the_verbs_that_read_work_on_a_release() {
    for helm in Helm::both() {
        let sandbox = &helm.sandbox;
        let app = |value| setting("a", value) + config_map("b") + secret("login", "old-password") + deployment("web");
        for value in ["1", "2"] {
            helm.upgrade(app(value), "").succeeds();
        }
        let pod = sandbox.kube.await_pods(1).remove(0);

        assert_eq!(sandbox.appctl("list -o json").succeeds().json()["apps"], json!([]));
        assert_eq!(sandbox.appctl("list --helm -o json").succeeds().json()["releases"][0]["revision"], 2);
        sandbox.appctl("inspect -a helm:shop").succeeds().mentions(&["login", &pod]);
        sandbox.appctl("logs -a helm:shop").run().never_mentions("has no Pods");
        sandbox.appctl("drift -a helm:shop --diff-exit-status").run().exits_with(2);
        sandbox.appctl("export -a helm:shop --revision 1 --to first.yaml").succeeds();
        sandbox.appctl("export -a helm:shop --to live.yaml").succeeds();

        sandbox.kube.patch_as("kubectl-edit", "ConfigMap", "a", json!({"data": {"key": "edited", "more": "x"}}));
        sandbox.kube.patch_as("kubectl-edit", "Secret", "login", json!({"stringData": {"password": "new"}}));
        sandbox.kube.delete("ConfigMap", "b");
        let drift =
            sandbox.appctl("drift -a helm:shop -c").succeeds().has_line_with(&["changed", "data.key", "kubectl-edit"]);
        drift
            .has_line_with(&["added", "data.more"])
            .mentions(&["missing", "data.password"])
            .never_mentions("b2xkLXBhc3");
        sandbox.appctl("why -a helm:shop").succeeds().has_line_with(&["configmap/b", "missing"]);
        sandbox.appctl("deploy -a helm:shop -f live.yaml -y").fails().stderr_has("--from-helm");

        for (file, value) in [("first", "1"), ("live", "2")] {
            for name in ["helm:shop", "shop"] {
                sandbox.appctl(&format!("delete -a {name} -y")).succeeds();
            }
            sandbox.appctl(&format!("deploy -a shop -f {file}.yaml -y")).succeeds();
            assert_eq!(
                (sandbox.kube.data("a"), sandbox.kube.password("login")),
                (json!({"key": value}), "old-password".into())
            );
        }
    }
}

#[test]
fn a_hook_object_that_another_release_names_or_that_is_marked_stays() {
    let helm = Helm::newest();
    let sandbox = &helm.sandbox;
    let marked = config_map("marked-{{.Release.Name}}")
        .hook("pre-install,post-delete")
        .annotated("helm.sh/resource-policy", "keep");
    sandbox.write("chart/charts/crds/Chart.yaml", "{apiVersion: v2, name: crds, version: 1.0.0}");
    sandbox.write("chart/charts/crds/crds/widgets.yaml", widget_crd());
    helm.upgrade(config_map("shared").hook("pre-install") + marked + widget("{{.Release.Name}}"), "").succeeds();
    helm.run("install cart chart").succeeds();
    sandbox.write("shared.yaml", config_map("shared"));

    let outcome = sandbox.appctl("delete -a helm:shop -y").succeeds();
    outcome
        .has_line_with(&["configmap/shared", "another release"])
        .has_line_with(&["customresourcedefinition/widgets", "crds/"]);
    assert_eq!(sandbox.kube.plain_config_maps(), ["marked-cart", "marked-shop", "shared"]);
    sandbox.appctl("delete -f shared.yaml -y").fails().stderr_has("Helm release 'cart'");
    sandbox.write("ns.yaml", namespace("$NS"));
    sandbox.appctl("delete -f ns.yaml -y --collateral=delete").fails().stderr_has("--dangerous-override-ownership");
    sandbox.kube.delete(CRD, WIDGET_CRD);
}
