//! The rules of "Guards".

use super::*;

fn claim(name: &str) -> Object {
    object("PersistentVolumeClaim", name)
}

fn volume(policy: &str) -> Object {
    object("PersistentVolume", "v").with(&format!("spec: {{persistentVolumeReclaimPolicy: {policy}}}"))
}

fn with_consent(options: &mut DeployOptions) {
    options.changes.consent.volumes = true;
}

#[test]
fn a_deploy_loses_data_only_with_consent() {
    let (rest, bound) = ([config_map("a")], claim("c").with("spec: {volumeName: v}"));
    let with = |object: &Object| World::with_members(&[config_map("a"), object.clone()]);
    let (operator, set) = (object("Widget", "w"), workload("StatefulSet", "s", ""));
    let expendable = config("expendableResources: [{resourceMatchers: [{allMatcher: {}}]}]");
    let replaced = kapp(&set, "update-strategy", "always-replace");
    check([
        ("a prune", with(&bound).and(&[volume("Delete")]).deploy(&rest, |_| {}), "refuse PersistentVolumeClaim/c"),
        ("an unknown volume", with(&bound).deploy(&rest, |_| {}), "refuse PersistentVolumeClaim/c"),
        ("with consent", with(&bound).deploy(&rest, with_consent), "delete PersistentVolumeClaim/c"),
        ("retained", with(&bound).and(&[volume("Retain")]).deploy(&rest, |_| {}), "delete PersistentVolumeClaim/c"),
        ("expendable", with(&bound).deploy(&[config_map("a"), expendable], |_| {}), "delete PersistentVolumeClaim/c"),
        ("a delete", World::with_members(&[claim("c")]).delete(|_| {}), "delete PersistentVolumeClaim/c"),
        ("a volume", with(&volume("Delete")).deploy(&rest, |_| {}), "refuse PersistentVolume/v"),
        ("a retained volume", with(&volume("Retain")).deploy(&rest, |_| {}), "delete PersistentVolume/v"),
        (
            "an operator's",
            with(&operator).and(&[claim("c").owned_by(&operator, true)]).deploy(&rest, |_| {}),
            "refuse Widget/w",
        ),
        (
            "a retention policy",
            with(&set).and(&[claim("c").owned_by(&set, true)]).deploy(&rest, |_| {}),
            "cascade PersistentVolumeClaim/c, delete StatefulSet/s",
        ),
        (
            "a policy that the manifest has dropped",
            with(&set).and(&[claim("c").owned_by(&set, true)]).deploy(&[config_map("a"), replaced], |_| {}),
            "refuse StatefulSet/s",
        ),
    ]);
}

#[test]
fn each_mark_releases_in_its_scope() {
    let (both, flux) = ([true, true], "kustomize.toolkit.fluxcd.io/");
    let marked = |key: &str, value| config_map("a").annotated(key, value);
    let helm = marked("helm.sh/resource-policy", " Keep");
    for (object, [on_prune, on_delete]) in [
        (helm.clone(), both),
        (kapp(&helm, "delete-strategy", ""), [false, false]),
        (helm.annotated("werf.io/resource-policy", "skip-update"), [false, false]),
        (marked("werf.io/resource-policy", "skip-update,skip-delete"), both),
        (marked("werf.io/ownership", "anyone"), both),
        (marked("argocd.argoproj.io/sync-options", "Replace=true,Prune=false"), [true, false]),
        (marked("argocd.argoproj.io/sync-options", "Delete=false"), [false, true]),
        (marked("argocd.argoproj.io/sync-options", "Prune=confirm"), [false, false]),
        (config_map("a").labelled(&format!("{flux}prune"), "Disabled"), both),
        (marked(&format!("{flux}prune"), "enabled"), [false, false]),
        (marked(&format!("{flux}reconcile"), "disabled"), both),
        (marked(&format!("{flux}ssa"), "ignore"), both),
        (marked("cli-utils.sigs.k8s.io/on-remove", "keep"), both),
        (marked("client.lifecycle.config.k8s.io/deletion", "detach"), both),
        (marked("kluctl.io/skip-delete", "true"), both),
        (marked("kluctl.io/skip-delete-if-tags", "true"), [false, false]),
        (marked("action.timoni.sh/prune", "disabled"), both),
    ] {
        let (world, rule) = (World::with_members(std::slice::from_ref(&object)), object.metadata().to_string());
        let fate = |stays| if stays { "orphan ConfigMap/a, keep ConfigMap/a" } else { "delete ConfigMap/a" };
        let prune = world.deploy(&[], |options| options.allow_empty = true);
        check([(&rule, prune, fate(on_prune)), (&rule, world.delete(|_| {}), fate(on_delete))]);
    }
}

#[test]
fn what_is_protected_may_be_released_and_not_destroyed() {
    let protect = |value| config_map("a").annotated("appctl/protect", value);
    let live = |value| {
        World::with_members(&[config_map("a")])
            .editing("ConfigMap/a", move |live| live.annotated("appctl/protect", value))
    };
    let replaced = [kapp(&protect("true"), "update-strategy", "always-replace")];
    check([
        ("live", live("true").delete(|_| {}), "refuse ConfigMap/a"),
        ("a slip", live("yes").delete(|_| {}), "refuse ConfigMap/a"),
        ("turned off", live("false").delete(|_| {}), "delete ConfigMap/a"),
        ("in the manifest", World::with_members(&[config_map("a")]).deploy(&replaced, |_| {}), "refuse ConfigMap/a"),
        ("a slip in the manifest", World::default().deploy(&[protect("ture")], |_| {}), "error: unknown value 'ture'"),
        ("released", live("true").delete(|options| options.orphan_all = true), "orphan ConfigMap/a, keep ConfigMap/a"),
    ]);
}

#[test]
fn only_a_required_reference_holds_a_prune_back() {
    let prune = |pod: &str, used: Object| {
        let web = workload("Deployment", "web", pod);
        World::with_members(&[web.clone(), used]).deploy(&[web], |options| options.changes.wait = false)
    };
    let (secret, account) = (|| object("Secret", "s"), |name| object("ServiceAccount", name));
    check([
        (
            "a variable",
            prune("initContainers: [{env: [{valueFrom: {secretKeyRef: {name: s}}}]}]", secret()),
            "refuse Secret/s",
        ),
        (
            "optional",
            prune("containers: [{envFrom: [{secretRef: {name: s, optional: true}}]}]", secret()),
            "delete Secret/s",
        ),
        ("a pull secret", prune("imagePullSecrets: [{name: s}]", secret()), "refuse Secret/s"),
        ("another kind", prune("volumes: [{configMap: {name: s}}]", secret()), "delete Secret/s"),
        ("another namespace", prune("volumes: [{secret: {secretName: s}}]", secret().within("n")), "delete Secret/s"),
        ("an account", prune("serviceAccount: a", account("a")), "refuse ServiceAccount/a"),
        (
            "the default account",
            prune("serviceAccountName: default", account("default")),
            "delete ServiceAccount/default",
        ),
    ]);
}
