//! The order of deploys and deletes.

use petgraph::algo::has_path_connecting;

use super::*;
use crate::plan::graph::{Node, Phase, Step};

/// The names of the objects in waves, with `|` between them: each wave is written only after some of the one before.
fn waves(plan: Result<Plan, Error>) -> String {
    let Plan { changes, graph, .. } = &plan.unwrap();
    let writes = graph
        .node_indices()
        .filter(|node| matches!(graph[*node].1, Step::Apply(index) if !changes[index].is_cascade()));
    let (mut remaining, mut waves) = (writes.collect_vec(), Vec::new());
    while !remaining.is_empty() {
        let precedes = |one: Node, other: Node| {
            (graph[one].0, graph[other].0) == (Phase::Main, Phase::Final)
                || (one != other && has_path_connecting(graph, one, other, None))
        };
        let (wave, later): (Vec<Node>, _) =
            remaining.iter().partition(|node| remaining.iter().all(|other| !precedes(*other, **node)));
        waves.push(wave.iter().map(|node| changes[graph[*node].1.change().unwrap()].object.name()).sorted().join(" "));
        remaining = later;
    }
    waves.join(" | ")
}

fn webhook() -> Object {
    object("ValidatingWebhookConfiguration", "hook")
}

fn ruled(object: &Object, rule: &str) -> Object {
    kapp(&kapp(object, "change-group", object.name()), "change-rule", rule)
}

#[test]
fn a_deploy_writes_what_is_needed_first_and_prunes_last() {
    let (web, settings) = (workload("Deployment", "web", ""), config_map("settings"));
    let new = |manifests: &[Object]| waves(World::default().deploy(manifests, |_| {}));
    let old = World::with_members(&[config_map("old")]);
    for (actual, expected) in [
        (new(&[web.clone().within("n"), settings.clone().within("n"), object("Namespace", "n")]), "n | settings | web"),
        (new(&[object("Gadget", "g"), crd("Gadget")]), "gadgets.example.com | g"),
        (new(&[object("RoleBinding", "binding"), object("Role", "role"), web.clone()]), "role | binding | web"),
        (new(&[webhook(), web.clone(), object("Service", "service")]), "service web | hook"),
        (new(&[kapp(&web, "disable-default-change-group-and-rules", ""), settings.clone()]), "settings web"),
        (
            new(&[ruled(&web, "upsert before upserting settings"), ruled(&settings, "delete after deleting web")]),
            "web | settings",
        ),
        (waves(old.deploy(&[web.clone(), settings.clone()], |_| {})), "settings | web | old"),
        (waves(old.deploy(std::slice::from_ref(&web), |options| options.prune = Some(Prune::Before))), "old | web"),
    ] {
        assert_eq!(actual, expected);
    }
}

#[test]
fn rules_that_contradict_each_other_are_an_error() {
    let input =
        [ruled(&config_map("a"), "upsert after upserting b"), ruled(&config_map("b"), "upsert after upserting a")];
    check([(
        "cycle",
        World::default().deploy(&input, |_| {}),
        "error: create configmap/a (v1) namespace: default -> create configmap/b",
    )]);
}

#[test]
fn a_delete_keeps_controllers_until_nothing_needs_them() {
    let (web, widget) =
        (workload("Deployment", "web", "volumes: [{persistentVolumeClaim: {claimName: data}}]"), object("Widget", "w"));
    let all = [web.clone(), widget.clone(), crd("Widget"), webhook(), object("Namespace", "n")];
    let delete = |members: &[Object]| waves(World::with_members(members).delete(|_| {}));
    let held = object("PersistentVolumeClaim", "data").with("metadata: {finalizers: [example.com/hold]}");
    let binding = object("RoleBinding", "binding")
        .with("{subjects: [{kind: User, name: caller}], roleRef: {kind: Role, name: role}}");
    for (actual, expected) in [
        (delete(&all), "w | hook widgets.example.com | web | n"),
        (
            waves(World { has_dead_backends: true, ..World::with_members(&all) }.delete(|_| {})),
            "hook | w | widgets.example.com | web | n",
        ),
        (delete(&[held, web.clone(), config_map("settings")]), "data web | settings"),
        (delete(&[ruled(&web, "delete before deleting w"), kapp(&widget, "change-group", "w")]), "web | w"),
        (delete(&[binding, object("Role", "role"), web.clone()]), "web | binding | role"),
        (
            waves(
                World::with_members(&[object("Namespace", "m"), object("Namespace", "n")])
                    .with_record_in("m")
                    .delete(|_| {}),
            ),
            "n | m",
        ),
    ] {
        assert_eq!(actual, expected);
    }
}

#[test]
fn without_waiting_only_the_waits_remain_that_a_later_step_needs() {
    let awaited = |plan: Result<Plan, Error>| {
        plan.unwrap()
            .changes
            .iter()
            .filter(|change| change.wait != Wait::None)
            .map(|change| change.object.name())
            .join(" ")
    };
    let input = [crd("Gadget"), object("Gadget", "g"), workload("Deployment", "web", "")];
    assert_eq!(awaited(World::default().deploy(&input, |options| options.changes.wait = false)), "gadgets.example.com");
    assert_eq!(
        awaited(World::with_members(&input).delete(|options| options.changes.wait = false)),
        "gadgets.example.com g"
    );
    assert_eq!(awaited(World::default().deploy(&[kapp(&input[2], "disable-wait", "")], |_| {})), "");
}

#[test]
fn the_namespace_of_the_record_is_created_before_the_lock() {
    let early = |world: World| {
        let plan = world.deploy(&[object("Namespace", "n")], |_| {}).unwrap();
        plan.graph.node_weights().filter(|(phase, _)| *phase == Phase::BeforeLock).count()
    };
    assert_eq!([early(World::default().with_record_in("n")), early(World::default())], [1, 0]);
}
