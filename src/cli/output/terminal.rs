//! The table of a plan, for a person at a terminal.

use std::collections::HashMap;

use console::Style;
use itertools::Itertools;

use super::summary::{only_follows, verb};
use super::{Column, Table, age, notes};
use crate::object::Object;
use crate::plan::{Change, Plan};
use crate::status::{Readiness, State};

/// Each dependent comes below what it goes with. Collateral is left to the notes, so that it cannot pass for the app's.
pub(super) fn table(plan: &Plan, lists_dependents: bool) -> Table {
    let is_listed = |change: &&Change| lists_dependents || !only_follows(change, plan);
    let mut dependents: HashMap<_, _> =
        plan.dependents().filter(is_listed).into_group_map_by(|change| change.root().map(Object::id));
    let mut rows = Vec::new();
    for change in plan.own_changes() {
        rows.push(row(change, verb(change), plan));
        let following = dependents.remove(&Some(change.object.id())).into_iter().flatten();
        rows.extend(following.map(|dependent| row(dependent, "with it", plan)));
    }
    let ownerless = dependents.into_values().flatten().sorted_by_key(|change| change.object.sort_key());
    rows.extend(ownerless.map(|change| row(change, verb(change), plan)));
    let columns =
        vec![Column::NAMESPACE, Column::new("action", "Action"), Column::KIND, Column::NAME, Column::AGE, Column::INFO];
    Table { columns, rows, ..Table::default() }
}

fn row(change: &Change, action: &str, plan: &Plan) -> (Style, Vec<String>) {
    let style = match action {
        _ if only_follows(change, plan) => Style::new().dim(),
        "create" => Style::new().green(),
        "update" => Style::new().yellow(),
        "delete" | "replace" | "with it" => Style::new().red(),
        _ => Style::new(),
    };
    // How well something is doing is of no account when it is about to go.
    let live = change.live().filter(|live| change.deleted().is_none() || live.is_terminating());
    let trouble = live.map(|live| Readiness::of(live, &plan.rules)).filter(|readiness| readiness.state != State::Ready);
    let object = &change.object;
    let cells = [notes::namespace_of(object), action, &object.kind().kind, object.name()].map(str::to_owned);
    let state = [age(change.live().and_then(Object::created)), trouble.map_or_default(|readiness| readiness.message)];
    (style, cells.into_iter().chain(state).collect())
}
