//! Holds the planner to its first promise against a model of what Kubernetes removes by cascade.

use std::collections::{BTreeSet, HashSet};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::World;
use crate::object::json::put;
use crate::object::{Object, keys, kinds};
use crate::plan::graph::{Node, Step};
use crate::plan::{Change, Plan};
use crate::rules::{Collateral, Consent};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Member,
    OrphanMember,
    FilteredMember,
    /// A controller copied the app's label onto it.
    Labelled,
    Stranger,
    OtherApps,
}

#[derive(Clone, Debug)]
struct Sketch {
    kind: usize,
    namespace: usize,
    role: Role,
    /// Earlier objects, each with whether it is the controller.
    owners: Vec<(prop::sample::Index, bool)>,
}

const CONTAINERS: usize = 4;
const CONTENT_KINDS: [(&str, &str); 5] = [
    ("v1", "ConfigMap"),
    ("v1", "PersistentVolumeClaim"),
    ("apps/v1", "Deployment"),
    ("example.com/v1", "Kind0"),
    ("example.com/v1", "Kind1"),
];

fn any_sketch() -> impl Strategy<Value = Sketch> {
    let roles = [
        [Role::Member; 4].as_slice(),
        &[Role::OrphanMember, Role::FilteredMember, Role::Labelled, Role::Stranger, Role::Stranger, Role::OtherApps],
    ]
    .concat();
    (
        0..CONTENT_KINDS.len(),
        0..2usize,
        prop::sample::select(roles),
        prop::collection::vec(any::<(prop::sample::Index, bool)>(), 0..3),
    )
        .prop_map(|(kind, namespace, role, owners)| Sketch { kind, namespace, role, owners })
}

/// Two Namespaces, two CRDs, and then their contents. An object's UID is its index.
fn build(sketches: &[Sketch]) -> Vec<Object> {
    let mut objects: Vec<Object> = Vec::new();
    for (index, sketch) in sketches.iter().enumerate() {
        let mut value = match index {
            0 | 1 => json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("space{index}")}}),
            2 | 3 => json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("crd{index}")},
                "spec": {"group": "example.com", "names": {"kind": format!("Kind{}", index - 2)}},
            }),
            _ => {
                let (api_version, kind) = CONTENT_KINDS[sketch.kind];
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": format!("object{index}"), "namespace": format!("space{}", sketch.namespace)}})
            }
        };
        put(&mut value, &["metadata", "uid"], index.to_string());
        let may_own =
            |owner: &&Object| owner.namespace().is_empty() || value["metadata"]["namespace"] == owner.namespace();
        let owners: Value = (sketch.owners.iter().filter(|_| index > 0))
            .filter_map(|(which, controller)| Some((Some(which.get(&objects)).filter(may_own)?, controller)))
            .map(|(owner, controller)| json!({"apiVersion": owner.api_version(), "kind": owner.kind().kind, "uid": owner.uid(), "controller": controller}))
            .collect();
        put(&mut value, &["metadata", "ownerReferences"], owners);
        if sketch.role != Role::Stranger {
            put(
                &mut value,
                &["metadata", "labels", keys::APP],
                if sketch.role == Role::OtherApps { "other" } else { "ours" },
            );
        }
        if !matches!(sketch.role, Role::Stranger | Role::Labelled) {
            let identity = Object::new(value.clone()).identity();
            put(&mut value, &["metadata", "annotations", keys::IDENTITY], identity);
        }
        if sketch.role == Role::OrphanMember {
            put(&mut value, &["metadata", "annotations", "kapp.k14s.io/delete-strategy"], "orphan");
        }
        if sketch.role == Role::FilteredMember {
            put(&mut value, &["metadata", "labels", "filtered"], "");
        }
        objects.push(Object::new(value));
    }
    objects
}

fn plan_for(objects: &[Object], consent: Consent) -> Plan {
    let filter = r#"{"resource": {"labels": ["!filtered"]}}"#.parse().unwrap();
    let world = World { objects: objects.to_vec(), ..World::default() };
    world.delete(|options| (options.changes.consent, options.changes.filter) = (consent, filter)).unwrap()
}

/// The UIDs that are gone once the plan's own writes are made and the cluster has settled.
fn destroyed(objects: &[Object], plan: &Plan) -> BTreeSet<String> {
    let mut gone: BTreeSet<String> =
        plan.changes.iter().filter(|change| change.is_delete()).map(|change| change.object.uid().to_owned()).collect();
    let detached: HashSet<(&str, &str)> = plan
        .changes
        .iter()
        .flat_map(|change| change.detached_owners().iter().map(|owner| (change.object.uid(), owner.as_str())))
        .collect();
    loop {
        let goes = |object: &&Object| {
            let owners: Vec<_> =
                object.owners().filter(|owner| !detached.contains(&(object.uid(), owner.uid))).collect();
            let holds = |holder: &Object| {
                holder.name() == object.namespace() || holder.defined_kind().as_ref() == Some(object.kind())
            };
            (!owners.is_empty() && owners.iter().all(|owner| gone.contains(owner.uid)))
                || objects.iter().any(|holder| gone.contains(holder.uid()) && holds(holder))
        };
        match objects.iter().filter(|object| !gone.contains(object.uid())).find(goes) {
            Some(next) => gone.insert(next.uid().to_owned()),
            None => return gone,
        };
    }
}

fn any_consent() -> impl Strategy<Value = Consent> {
    let choices = vec![None, Some(Collateral::Keep), Some(Collateral::Delete)];
    (prop::sample::select(choices), any::<bool>(), any::<bool>())
        .prop_map(|(collateral, volumes, other_apps)| Consent { collateral, volumes, other_apps })
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn exactly_what_the_plan_shows_disappears(sketches in prop::collection::vec(any_sketch(), CONTAINERS..12), consent in any_consent()) {
        let objects = build(&sketches);
        let plan = plan_for(&objects, consent);
        if !plan.refusals.is_empty() {
            prop_assert_ne!(consent.collateral, Some(Collateral::Keep));
            return Ok(());
        }

        let gone = destroyed(&objects, &plan);
        let shown: BTreeSet<String> = plan.changes.iter().filter_map(Change::deleted).map(|object| object.uid().to_owned()).collect();
        prop_assert_eq!(&gone, &shown);
        for (object, sketch) in objects.iter().zip(&sketches).filter(|(object, _)| gone.contains(object.uid())) {
            prop_assert!(!matches!(sketch.role, Role::OrphanMember | Role::FilteredMember), "{object} had to stay");
            prop_assert!(sketch.role != Role::OtherApps || consent.other_apps, "{object} is another app's");
        }
        for change in plan.collateral() {
            let is_consented_data = consent.volumes && plan.collateral().any(|change| change.object.is(kinds::PVC));
            prop_assert!(consent.collateral == Some(Collateral::Delete) || is_consented_data);
            prop_assert!(consent.volumes || !change.object.is(kinds::PVC));
        }
    }

    #[test]
    fn what_stays_lets_go_before_anything_is_deleted(sketches in prop::collection::vec(any_sketch(), CONTAINERS..12), consent in any_consent()) {
        let plan = plan_for(&build(&sketches), consent);
        let writes = |test: fn(&Change) -> bool| {
            let is_such = |node: &Node| matches!(plan.graph[*node].1, Step::Apply(index) if test(&plan.changes[index]));
            plan.graph.node_indices().filter(is_such).collect::<Vec<_>>()
        };
        for detach in writes(|change| !change.detached_owners().is_empty()) {
            for delete in writes(|change| change.is_delete()) {
                prop_assert!(petgraph::algo::has_path_connecting(&plan.graph, detach, delete, None));
            }
        }
    }
}
