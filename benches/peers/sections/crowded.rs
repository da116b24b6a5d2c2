//! What a small app pays for sharing its cluster. The crowd stays, so this section runs last.

use itertools::{Itertools, chain};
use serde_json::{Value, json};

use crate::app::{App, AppChoice};
use crate::bare::Bare;
use crate::report::{growth_row, growth_table, row, seconds};
use crate::rig::Rig;
use crate::slow_link::LOOPBACK;
use crate::tool::Operation;

const CRDS: usize = 1000;
const OBJECTS: usize = 20_000;

pub fn run(rig: &Rig) {
    let app = App::load(AppChoice::Small, &rig.options);
    // A cluster-scoped object can own anything, so its delete has to look at the whole crowd.
    let wide = app.with(
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "wide"}}),
    );
    let measure = || {
        let medians = rig.medians(&app, LOOPBACK, &Operation::ALL, rig.options.runs);
        let wide = rig.medians(&wide, LOOPBACK, &[Operation::Delete], rig.options.runs)[&Operation::Delete];
        let rows = Operation::ALL.map(|operation| (operation.to_string(), medians[&operation]));
        chain!(rows, [("delete, with a ClusterRole in the app".to_owned(), wide)]).collect_vec()
    };
    let (alone, site) = (measure(), rig.site());

    for (title, crowd) in [
        (format!("Among {CRDS} unrelated CRDs"), (0..CRDS).map(crd).collect_vec()),
        (format!("And {OBJECTS} unrelated objects"), (0..OBJECTS).map(unrelated_object).collect_vec()),
    ] {
        let bare = Bare::new(rig, &site, LOOPBACK);
        bare.time(vec![bare.apply(&crowd)]);
        // The server sets a custom kind up when it is first asked for, which a real cluster did long ago.
        rig.medians(&app, LOOPBACK, &[], 1);

        growth_table(&title, &format!("appctl and {} on loopback.", app.name), "Alone", "Crowded");
        alone.iter().zip(measure()).for_each(|((_, alone), (label, crowded))| growth_row(label, *alone, crowded));
        let empty = rig.site();
        let bare = Bare::new(rig, &empty, LOOPBACK);
        row(["one bare list of each kind", "", &seconds(bare.time(vec![bare.search()])), "", "", ""]);
    }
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
