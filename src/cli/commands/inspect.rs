//! `inspect`.

use std::collections::HashSet;

use clap::Args;
use console::Style;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::exit::Outcome;
use crate::cli::flags::{AppFlags, FilterFlags};
use crate::cli::output::{Column, Table, age, document, namespace_of, printable, unsearched_line};
use crate::cli::session::Session;
use crate::diff::to_yaml;
use crate::object::kinds;
use crate::status::State;
use crate::{Item, OperationState};

#[derive(Args)]
pub struct InspectArgs {
    #[command(flatten)]
    app: AppFlags,
    /// Show each object under the one that it was made from
    #[arg(short, long)]
    tree: bool,
    /// Print each object's status
    #[arg(long)]
    status: bool,
    /// Print the objects as YAML
    #[arg(long)]
    raw: bool,
    /// With --raw, include metadata.managedFields
    #[arg(long)]
    managed_fields: bool,
    /// With --raw, hide Secret values
    #[arg(long, default_value_t = true)]
    diff_mask: bool,
    #[command(flatten)]
    filter: FilterFlags,
}

pub async fn run(session: &Session, arguments: &InspectArgs) -> Outcome {
    let (ui, app) = (&session.ui, session.app(&arguments.app).await?);
    let inspection = session.interruptible(app.inspect(session.global.dangerous_ignore_failing_api_services)).await?;
    let filter = arguments.filter.filter();
    let mut items = if arguments.tree {
        as_tree(&inspection.items)
    } else {
        inspection.items.iter().map(|item| (0, item)).collect()
    };
    items.retain(|(_, item)| filter.matches(&item.object));
    let missing = inspection.missing.iter().filter(|object| filter.matches(object)).collect_vec();
    let yaml = |item: &Item| inspection.yaml(&item.object, arguments.managed_fields, arguments.diff_mask);

    ui.document("Inspection", || {
        let describe = |(_, item): &(usize, &Item)| {
            json!({
                "object": document::object(&item.object),
                "member": item.is_member,
                "state": item.readiness.state.as_str(),
                "message": item.readiness.message,
                "created": item.object.created(),
                "parent": item.parent.map(|parent| document::object(&inspection.items[parent].object)),
                "status": item.object.value().get("status").filter(|_| arguments.status),
                "yaml": arguments.raw.then(|| yaml(item)),
            })
        };
        let objects: Value = items.iter().map(describe).collect();
        json!({"app": document::app(&app), "objects": objects, "missing": missing.iter().map(|object| document::object(object)).collect::<Value>(), "lastOperation": inspection.last_operation, "unsearched": document::gaps(&inspection.unsearched)})
    });
    if arguments.raw {
        if arguments.diff_mask && items.iter().any(|(_, item)| item.object.is(kinds::SECRET)) {
            ui.aside("Secret values are hidden; --diff-mask=false shows them");
        }
        items.iter().for_each(|(_, item)| ui.block(&printable(&format!("---\n{}", yaml(item)))));
    } else if arguments.status {
        let status = |item: &Item| item.object.value().get("status").map_or_default(to_yaml);
        items.iter().for_each(|(_, item)| ui.block(&printable(&format!("---\n# {}\n{}", item.object, status(item)))));
    } else {
        let columns = [
            Column::NAMESPACE,
            Column::NAME,
            Column::KIND,
            Column::VERSION,
            Column::new("owner", "Owner").plainly("Made by"),
            Column::STATE,
            Column::INFO,
            Column::AGE,
        ];
        ui.table(Table {
            title: format!("Resources in app '{}'", app.name()),
            content: "resources",
            columns: columns.into(),
            rows: items.iter().map(|(depth, item)| row(*depth, item, ui.is_terminal())).collect(),
            notes: vec!["Rs: Reconcile state".into(), "Ri: Reconcile information".into()],
            repeats_first: arguments.tree,
        })?;
    }
    if let Some(operation) =
        inspection.last_operation.as_ref().filter(|operation| operation.state != OperationState::Succeeded)
    {
        ui.line(&format!("Last operation: {operation}"));
    }
    if !missing.is_empty() {
        ui.notice(&format!(
            "Missing, although the last revision has them:{}",
            missing.iter().map(|object| format!("\n  {object}")).join("")
        ));
    }
    unsearched_line(&inspection.unsearched).iter().for_each(|line| ui.line(line));
    Ok(())
}

fn row(depth: usize, item: &Item, is_plain: bool) -> (Style, Vec<String>) {
    let object = &item.object;
    let branch = if depth == 0 { String::new() } else { format!(" L{} ", "..".repeat(depth - 1)) };
    let cells = vec![
        namespace_of(object).to_owned(),
        format!("{branch}{}", object.name()),
        object.kind().kind.clone(),
        object.api_version().to_owned(),
        if !item.is_member {
            "cluster"
        } else if is_plain {
            "app"
        } else {
            "kapp"
        }
        .to_owned(),
        item.readiness.state.as_str().to_owned(),
        item.readiness.message.clone(),
        age(object.created()),
    ];
    (if item.readiness.state == State::Failed { Style::new().red() } else { Style::new() }, cells)
}

/// Each item with its depth, after its parent.
fn as_tree(items: &[Item]) -> Vec<(usize, &Item)> {
    let children = items.iter().enumerate().map(|(index, item)| (item.parent, index)).into_group_map();
    let (mut ordered, mut seen) = (Vec::new(), HashSet::new());
    // Objects that own each other have no root, and come last.
    let roots = children.get(&None).into_iter().flatten().copied().chain(0..items.len());
    let mut pending = roots.rev().map(|index| (0, index)).collect_vec();
    while let Some((depth, index)) = pending.pop() {
        if seen.insert(index) {
            ordered.push((depth, &items[index]));
            pending.extend(children.get(&Some(index)).into_iter().flatten().rev().map(|child| (depth + 1, *child)));
        }
    }
    ordered
}
