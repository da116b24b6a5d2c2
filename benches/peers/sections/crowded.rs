//! What a small app pays for sharing its cluster. The crowd stays, so this section runs last.

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use crate::app::{App, AppChoice};
use crate::bare::{Bare, Write};
use crate::report::{growth_row, growth_table, seconds};
use crate::rig::Rig;
use crate::slow_link::LOOPBACK;
use crate::tool::Operation;

const CRDS: usize = 1000;
const OBJECTS: usize = 20_000;

pub fn run(rig: &Rig) {
    let app = App::load(AppChoice::Small, &rig.options);
    let note =
        format!("appctl and {} on loopback, among {CRDS} unrelated CRDs and {OBJECTS} unrelated objects.", app.name);
    growth_table("A crowded cluster", &note, "Alone", "Crowded");
    let medians = |runs| rig.medians(&app, LOOPBACK, &Operation::ALL, runs);
    // A cluster-scoped object can own anything, so its delete has to look at the whole crowd.
    let wide = app.with(
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "wide"}}),
    );
    let wide_delete = || rig.medians(&wide, LOOPBACK, &[Operation::Delete], rig.options.runs)[&Operation::Delete];
    let (alone, wide_alone) = (medians(rig.options.runs), wide_delete());

    let crowd = chain!((0..CRDS).map(crd), (0..OBJECTS).map(unrelated_object)).collect_vec();
    Bare::new(rig, &rig.site(), LOOPBACK).write(Write::Apply, &crowd);
    // The server sets a custom kind up when it is first asked for, which a real cluster did long ago.
    medians(1);

    let crowded = medians(rig.options.runs);
    for operation in Operation::ALL {
        growth_row(operation, alone[&operation], crowded[&operation]);
    }
    println!("| one bare list of each kind | | {} | | | |", seconds(Bare::new(rig, &rig.site(), LOOPBACK).search()));
    growth_row("delete, with a ClusterRole in the app", wide_alone, wide_delete());
}

fn crd(index: usize) -> Value {
    let group = format!("group-{}.example.com", index / 10);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("thing{index}s.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": format!("Thing{index}"), "plural": format!("thing{index}s")},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    })
}

/// Of kinds that the app has too, so that its own lists meet the crowd.
fn unrelated_object(index: usize) -> Value {
    let kind = ["ConfigMap", "ServiceAccount"][index % 2];
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": format!("unrelated-{index}")}})
}
