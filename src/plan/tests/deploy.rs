//! The rules of "Deploying" and of "Annotations and Config".

use super::*;
use crate::diff::DiffOptions;
use crate::rules::{Filter, UpdateStrategy};

const IMMUTABLE: &str = "spec: field is immutable";

fn setting(value: &str) -> Object {
    config_map("a").with(&format!("data: {{key: {value}}}"))
}

fn deployed() -> World {
    World::with_members(&[setting("old")])
}

fn named(name: &str) -> Filter {
    format!(r#"{{"resource": {{"names": ["{name}"]}}}}"#).parse().unwrap()
}

#[test]
fn each_manifest_is_created_updated_or_left_alone() {
    let strategy = |name| [kapp(&setting("new"), "update-strategy", name)];
    let immutable = || deployed().objecting("ConfigMap/a", 422, IMMUTABLE);
    let unready = [workload("Deployment", "web", "")];
    let (nonce, renewed) = ([kapp(&setting("old"), "nonce", "")], [kapp(&setting("old"), "renew-duration", "1h")]);
    let aged = World::with_members(&renewed)
        .editing("ConfigMap/a", |live| live.with("metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}"));
    check([
        ("new", World::default().deploy(&[setting("old")], |_| {}), "create ConfigMap/a"),
        ("unchanged", deployed().deploy(&[setting("old")], |_| {}), ""),
        ("changed", deployed().deploy(&[setting("new")], |_| {}), "update ConfigMap/a"),
        ("a dropped field", deployed().deploy(&[config_map("a")], |_| {}), "update ConfigMap/a"),
        (
            "drift",
            deployed().editing("ConfigMap/a", |live| live.with("data: {key: x}")).deploy(&[setting("old")], |_| {}),
            "update ConfigMap/a",
        ),
        (
            "another's field",
            deployed().editing("ConfigMap/a", |live| live.with("data: {more: x}")).deploy(&[setting("old")], |_| {}),
            "",
        ),
        (
            "terminating",
            deployed().editing("ConfigMap/a", Object::terminating).deploy(&[setting("old")], |_| {}),
            "create ConfigMap/a",
        ),
        ("not ready", World::with_members(&unready).deploy(&unready, |_| {}), "await Deployment/web"),
        ("not awaited", World::with_members(&unready).deploy(&unready, |options| options.changes.wait = false), ""),
        ("immutable", immutable().deploy(&[setting("new")], |_| {}), "error: fallback-on-replace recreates"),
        ("fallback", immutable().deploy(&strategy("fallback-on-replace"), |_| {}), "replace ConfigMap/a"),
        ("no need to fall back", deployed().deploy(&strategy("fallback-on-replace"), |_| {}), "update ConfigMap/a"),
        (
            "invalid",
            deployed().objecting("ConfigMap/a", 422, "too long").deploy(&strategy("fallback-on-replace"), |_| {}),
            "error: too long",
        ),
        ("always", deployed().deploy(&strategy("always-replace"), |_| {}), "replace ConfigMap/a"),
        ("skip", immutable().deploy(&strategy("skip"), |_| {}), "skip ConfigMap/a"),
        (
            "default strategy",
            deployed()
                .deploy(&[setting("new")], |options| options.default_update_strategy = Some(UpdateStrategy::Skip)),
            "skip ConfigMap/a",
        ),
        ("exists", World::default().deploy(&[kapp(&setting("old"), "exists", "")], |_| {}), "exists ConfigMap/a"),
        (
            "exists already",
            World::default().and(&[setting("x")]).deploy(&[kapp(&setting("old"), "exists", "")], |_| {}),
            "",
        ),
        ("noop", deployed().deploy(&[kapp(&setting("new"), "noop", "")], |_| {}), ""),
        (
            "nonce",
            World::with_members(&nonce).editing("ConfigMap/a", |live| kapp(&live, "nonce", "1")).deploy(&nonce, |_| {}),
            "update ConfigMap/a",
        ),
        ("not due", World::with_members(&renewed).deploy(&renewed, |_| {}), ""),
        ("due", aged.deploy(&renewed, |_| {}), "update ConfigMap/a"),
    ]);
}

#[test]
fn bad_input_is_refused_with_its_next_step() {
    let plan = |manifests: &[Object]| World::default().deploy(manifests, |_| {});
    let confined = |options: &mut DeployOptions| options.placement.allowed = Some(AllowedScopes::default());
    check([
        ("empty", plan(&[]), "error: empty set of resources"),
        ("unknown kind", plan(&[object("Gadget", "a")]), "error: add its CustomResourceDefinition"),
        ("twice alike", plan(&[setting("x"), setting("x")]), "create ConfigMap/a"),
        (
            "twice different",
            plan(&[setting("x"), setting("y")]),
            "error: input:2: configmap/a (v1) namespace: default: found multiple times",
        ),
        ("annotation", plan(&[kapp(&setting("x"), "delete-strategy", "keep")]), "error: use orphan"),
        ("the record's name", plan(&[config_map("app.apps.k14s.io")]), "error: has the name of the app's record"),
        ("Config", plan(&[setting("x"), config("preflightRules: [{name: Nope}]")]), "error: unknown check 'Nope'"),
        (
            "cluster scope",
            World::default().deploy(&[object("Namespace", "a")], confined),
            "error: cluster-scoped objects are not allowed",
        ),
        (
            "other namespace",
            World::default().deploy(&[setting("x").within("b")], confined),
            "error: namespace 'b' is not allowed",
        ),
        (
            "unmapped",
            World::default()
                .deploy(&[setting("x")], |options| options.placement.map = [("a".into(), "b".into())].into()),
            "error: not mapped",
        ),
    ]);
}

#[test]
fn an_existing_object_is_taken_only_with_consent() {
    let with = |existing: Object| World::default().and(&[existing]);
    let (input, theirs) = ([setting("old")], || with(setting("old").member_of("theirs")));
    let adopted = "update ConfigMap/a adopted";
    check([
        ("nobody's", with(setting("old")).deploy(&input, |_| {}), "error: belongs to no app"),
        ("adopt", with(setting("old")).deploy(&input, |options| options.adopt = true), adopted),
        (
            "create strategy",
            with(setting("x")).deploy(&[kapp(&input[0], "create-strategy", "fallback-on-update")], |_| {}),
            adopted,
        ),
        (
            "its own orphan",
            with(
                setting("old")
                    .labelled(keys::ORPHANED_BY, "digest")
                    .annotated(keys::IDENTITY, &setting("old").identity()),
            )
            .deploy(&input, |_| {}),
            adopted,
        ),
        (
            "another's orphan",
            with(setting("old").labelled(keys::ORPHANED_BY, "other")).deploy(&input, |_| {}),
            "error: belongs to no app",
        ),
        ("made for the app", with(setting("old").labelled(keys::APP, "ours")).deploy(&input, |_| {}), adopted),
        (
            "a Namespace",
            with(object("Namespace", "a")).deploy(&[object("Namespace", "a")], |_| {}),
            "update Namespace/a adopted",
        ),
        (
            "another app's",
            theirs().deploy(&input, |options| options.adopt = true),
            "error: a different app 'other' namespace: default",
        ),
        ("override", theirs().deploy(&input, |options| options.changes.consent.other_apps = true), adopted),
        ("from that app", theirs().deploy(&input, |options| options.adopt_from = vec!["other".into()]), adopted),
        (
            "from a third",
            theirs().deploy(&input, |options| options.adopt_from = vec!["third".into()]),
            "error: a different app",
        ),
        (
            "a record",
            with(setting("x").labelled(keys::IS_APP, ""))
                .deploy(&input, |options| options.changes.consent.other_apps = true),
            "error: is the record of an app",
        ),
    ]);
}

#[test]
fn an_objection_is_forgiven_only_if_the_plan_can_overcome_it() {
    let (pod, quota) = (object("Pod", "p"), object("ResourceQuota", "q"));
    let refused = |code, message| World::default().objecting("Pod/p", code, message);
    let (no_namespace, no_right) = (r#"namespaces "new" not found"#, "pods is forbidden: User cannot create");
    let binding = |user| object("RoleBinding", "b").with(&format!("subjects: [{{kind: User, name: {user}}}]"));
    let taken = || deployed().objecting("Pod/p", 422, "port is already allocated");
    let alone = std::slice::from_ref(&pod);
    check([
        (
            "its CRD is new",
            World::default().deploy(&[crd("Gadget"), object("Gadget", "g")], |_| {}),
            "create CustomResourceDefinition/gadgets.example.com, create Gadget/g~",
        ),
        (
            "its Namespace is new",
            refused(404, no_namespace).deploy(&[object("Namespace", "new"), pod.clone().within("new")], |_| {}),
            "create Namespace/new, create Pod/p~",
        ),
        (
            "no such Namespace",
            refused(404, no_namespace).deploy(&[pod.clone().within("new")], |_| {}),
            "error: namespace 'new' does not exist",
        ),
        ("a webhook is down", refused(500, "failed calling webhook").deploy(alone, |_| {}), "create Pod/p~"),
        ("a webhook denies", refused(400, "denied the request").deploy(alone, |_| {}), "error: denied the request"),
        ("over quota", refused(403, "exceeded quota").deploy(alone, |_| {}), "error: exceeded quota"),
        (
            "a new quota",
            refused(403, "exceeded quota").deploy(&[pod.clone(), quota.clone()], |_| {}),
            "create Pod/p~, create ResourceQuota/q",
        ),
        (
            "a quota elsewhere",
            refused(403, "exceeded quota").deploy(&[pod.clone(), quota.within("b")], |_| {}),
            "error: exceeded quota",
        ),
        ("no right", refused(403, no_right).deploy(alone, |_| {}), "error: is forbidden"),
        ("a reviewer", refused(403, no_right).deploy(alone, |options| options.preview = true), "create Pod/p~"),
        (
            "the caller's binding",
            refused(403, no_right).deploy(&[pod.clone(), binding("caller")], |_| {}),
            "create Pod/p~, create RoleBinding/b",
        ),
        (
            "another's binding",
            refused(403, no_right).deploy(&[pod.clone(), binding("other")], |_| {}),
            "error: is forbidden",
        ),
        ("a taken port", taken().deploy(alone, |_| {}), "error: already allocated"),
        (
            "pruning frees it",
            taken().deploy(alone, |options| options.prune = Some(Prune::Before)),
            "create Pod/p~, delete ConfigMap/a",
        ),
    ]);
}

#[test]
fn what_left_the_input_is_pruned() {
    let world = || World::with_members(&[config_map("a"), config_map("b"), config_map("c")]);
    let (input, stray) = ([config_map("a")], [config_map("stray").labelled(keys::APP, "ours")]);
    let only_adds = |options: &mut DeployOptions| options.changes.diff_filter = r#"{"ops": ["add"]}"#.parse().unwrap();
    let home = World::with_members(&[object("Namespace", "n"), config_map("a").within("n")]);
    check([
        ("prune", world().and(&stray).deploy(&input, |_| {}), "delete ConfigMap/b, delete ConfigMap/c"),
        ("patch", world().deploy(&input, |options| options.prune = None), ""),
        (
            "filter",
            world().deploy(&[config_map("b").with("data: {a: b}")], |options| options.changes.filter = named("b")),
            "update ConfigMap/b",
        ),
        ("diff filter", world().deploy(&[config_map("new")], only_adds), "create ConfigMap/new"),
        ("all", deployed().deploy(&[], |options| options.allow_empty = true), "delete ConfigMap/a"),
        (
            "labelled too",
            World::with_members(&input).and(&stray).deploy(&input, |options| options.changes.delete_labelled = true),
            "delete ConfigMap/stray",
        ),
        (
            "a Namespace in use",
            home.deploy(&[config_map("a").within("n")], |_| {}),
            "orphan Namespace/n, keep Namespace/n",
        ),
        (
            "collateral",
            world().and_by_hand(&config_map("x").owned_by(&config_map("b"), false)).deploy(&input, |_| {}),
            "refuse ConfigMap/b",
        ),
    ]);
}

#[test]
fn a_versioned_object_gets_a_new_name_for_each_change() {
    let versioned = |value| kapp(&setting(value), "versioned", "");
    let web = workload("Deployment", "web", "volumes: [{name: v, configMap: {name: a}}]");
    let quiet = |options: &mut DeployOptions| options.changes.wait = false;
    let world = World::with_members(&[versioned("old"), web.clone()]);
    check([
        ("same", world.deploy(&[versioned("old"), web.clone()], quiet), ""),
        (
            "changed",
            world.deploy(&[versioned("new"), web.clone()], quiet),
            "create ConfigMap/a-ver-2, update Deployment/web",
        ),
        (
            "trimmed",
            world.deploy(&[kapp(&versioned("new"), "num-versions", "1"), web.clone()], quiet),
            "create ConfigMap/a-ver-2, delete ConfigMap/a-ver-1, update Deployment/web",
        ),
        (
            "original",
            World::default().deploy(&[kapp(&versioned("old"), "versioned-keep-original", "")], quiet),
            "create ConfigMap/a, create ConfigMap/a-ver-1",
        ),
    ]);
    let plan = world.deploy(&[versioned("new"), web], quiet).unwrap();
    let diffs = plan.changes.iter().map(|change| change.diff(&plan.rules, DiffOptions::default())).join("");
    assert!(["-   key: old", "+   key: new", "name: a-ver-2"].iter().all(|line| diffs.contains(line)), "{diffs}");
    assert!(plan.changes[1].restarts_pods());
}

#[test]
fn preflight_checks_run_on_request() {
    let rights = |options: &mut DeployOptions| options.preflight = Some(vec![Preflight::PermissionValidation]);
    let may_not = |denied_verb| World { denied_verb, ..deployed() };
    let rescoped = [crd("Gadget").with("spec: {scope: Cluster}"), config("preflightRules: [{name: CRDUpgradeSafety}]")];
    check([
        (
            "no right to prune",
            may_not("delete").deploy(&[config_map("b")], rights),
            r#"error: not permitted to "delete" /v1, Resource=configmaps"#,
        ),
        ("no need of it", may_not("delete").deploy(&[setting("new")], rights), "update ConfigMap/a"),
        ("not asked for", may_not("patch").deploy(&[setting("new")], |_| {}), "update ConfigMap/a"),
        ("CRD", World::with_members(&[crd("Gadget")]).deploy(&rescoped, |_| {}), "error: scope changed"),
    ]);
}

#[test]
fn labels_go_into_templates_and_into_selectors_only_as_kapp_had_them() {
    let has_label = |world: World, place: &str| {
        let plan = world.deploy(&[workload("Deployment", "web", "")], |_| {}).unwrap();
        plan.changes[0].object.value().pointer(place).unwrap().get(keys::APP).is_some()
    };
    assert!(has_label(World::default(), "/spec/template/metadata/labels"));
    assert!(!has_label(World::default(), "/spec/selector/matchLabels"));
    assert!(has_label(World { made_by_kapp: true, ..World::default() }, "/spec/selector/matchLabels"));
}

#[test]
fn a_rebase_rule_keeps_the_live_value() {
    let rule = "rebaseRules: [{path: [data, key], type: copy, sources: [existing, new], resourceMatchers: [{allMatcher: {}}]}]";
    check([("existing wins", deployed().deploy(&[setting("new"), config(rule)], |_| {}), "")]);
}

#[test]
fn questions_come_in_few_rounds_and_none_about_what_is_proved_unchanged() {
    let input = (0..50).map(|index| config_map(&format!("c{index}"))).collect_vec();
    let sizes = |world: World| {
        world.deploy(&input, |options| options.adopt = true).unwrap();
        world.rounds.into_inner().iter().map(Vec::len).collect_vec()
    };
    assert_eq!(sizes(World::default()), [50]);
    assert_eq!(sizes(World::with_members(&input)), [0; 0]);
    assert_eq!(sizes(World::default().and(&input[..10])), [50, 10, 10]);
}

#[test]
fn a_change_keeps_its_masks_whatever_rules_are_passed() {
    let masks = config("diffMaskRules: [{path: [data], resourceMatchers: [{allMatcher: {}}]}]");
    let masked = World::default().deploy(&[setting("hunter2"), masks], |_| {}).unwrap();
    let plain = World::default().deploy(&[setting("hunter2")], |_| {}).unwrap();
    let shows =
        |plan: &Plan| plan.changes[0].diff(&plain.rules, DiffOptions::default()).to_string().contains("hunter2");
    assert_eq!((shows(&masked), shows(&plain)), (false, true));
    assert!(!format!("{masked:?}{:?}", masked.changes[0].manifest(true)).contains("hunter2"));
}

#[test]
fn an_approval_covers_the_same_plan_and_what_remains_of_it() {
    let input = [setting("new"), config_map("b")];
    let plan = |world: World| world.deploy(&input, |_| {}).unwrap();
    let approved = plan(deployed());
    let covers = |world: World| {
        let new = plan(world);
        [false, true].map(|has_started| new.is_covered_by(&approved, has_started))
    };
    assert_eq!(covers(deployed().editing("ConfigMap/a", |live| live.with("data: {more: x}"))), [true, true]);
    assert_eq!(covers(World::with_members(&[setting("old"), config_map("b")])), [false, true]);
    assert_eq!(covers(deployed().editing("ConfigMap/a", |live| live.with("data: {key: x}"))), [false, false]);
    assert_eq!(covers(World::with_members(&[setting("old"), config_map("pruned")])), [false, false]);
}
