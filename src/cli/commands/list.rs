//! `list`.

use clap::Args;
use console::Style;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::exit::Outcome;
use crate::cli::flags::{AgeAndLabelFlags, NamespaceFlags, SelectionFlags};
use crate::cli::output::{Column, Table, age};
use crate::cli::session::Session;
use crate::object::json::entries;
use crate::object::keys;
use crate::{App, AppSummary, OperationState, ReleaseSummary};

#[derive(Args)]
pub struct ListArgs {
    #[command(flatten)]
    place: NamespaceFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// List Helm releases in place of apps
    #[arg(long)]
    helm: bool,
    #[command(flatten)]
    filter: AgeAndLabelFlags,
}

pub async fn run(session: &Session, arguments: &ListArgs) -> Outcome {
    let (ui, cluster) = (&session.ui, session.connect().await?);
    let namespace = (!arguments.selection.all_namespaces).then(|| session.record_namespace(&cluster, &arguments.place));
    if arguments.helm {
        let mut releases = session.interruptible(App::list_releases(&cluster, namespace.as_deref())).await?;
        releases.retain(|ReleaseSummary { record, .. }| {
            arguments.filter.tests().matches(record) && arguments.selection.apps().takes(record, record.created())
        });
        return show_releases(session, &releases, arguments.selection.all_namespaces);
    }
    let mut apps = session.interruptible(App::list(&cluster, namespace.as_deref())).await?;
    let filter = arguments.filter.tests();
    apps.retain(|app| filter.matches(&app.record) && arguments.selection.apps().takes(&app.record, app.last_deployed));

    ui.document("AppList", || {
        let describe = |app: &AppSummary| {
            let last_change = super::app_change::describe(&app.last_change);
            let labels: Value = entries(&app.record.metadata()["labels"]).filter(|(key, _)| *key != keys::IS_APP).map(|(key, value)| (key, value.clone())).collect();
json!({"name": app.name, "namespace": app.record.namespace(), "labels": labels, "created": app.record.created(), "lastDeployed": app.last_deployed, "label": app.label, "lastChange": last_change, "lastOperation": app.last_operation})
        };
        json!({"apps": apps.iter().map(describe).collect::<Value>()})
    });
    ui.table(Table {
        title: namespace
            .map_or("Apps in all namespaces".to_owned(), |namespace| format!("Apps in namespace '{namespace}'")),
        content: "apps",
        columns: vec![
            Column::NAMESPACE.hidden(!arguments.selection.all_namespaces),
            Column::NAME,
            Column::new("namespaces", "Namespaces").prose(),
            Column::new("last_change_successful", "Lcs").plainly("Succeeded"),
            Column::new("last_change_age", "Lca").plainly("Last change"),
            Column::new("last_deploy_age", "Last deploy").hidden(!ui.is_terminal()),
            Column::new("label", "Label").hidden(true),
            Column::new("last_operation", "Last operation").hidden(true),
        ],
        rows: apps.iter().map(row).collect(),
        notes: vec!["Lcs: Last Change Successful".into(), "Lca: Last Change Age".into()],
        repeats_first: false,
    })?;
    let unfinished = apps.iter().filter_map(|app| {
        Some((app, app.last_operation.as_ref().filter(|last| last.state != OperationState::Succeeded)?))
    });
    let lines = unfinished.map(|(app, operation)| format!("Last operation on '{}': {operation}", app.name)).join("\n");
    if !lines.is_empty() {
        ui.line(&lines);
    }
    Ok(())
}

fn show_releases(session: &Session, releases: &[ReleaseSummary], all_namespaces: bool) -> Outcome {
    session.ui.document("ReleaseList", || {
        let describe = |ReleaseSummary { name, revision, status, record }: &ReleaseSummary| {
            json!({"name": name, "namespace": record.namespace(), "revision": revision, "status": status, "updated": record.created()})
        };
        json!({"releases": releases.iter().map(describe).collect::<Value>()})
    });
    let row = |ReleaseSummary { name, revision, status, record }: &ReleaseSummary| {
        (
            Style::new(),
            vec![
                record.namespace().to_owned(),
                format!("helm:{name}"),
                revision.to_string(),
                status.clone(),
                age(record.created()),
            ],
        )
    };
    let columns = vec![
        Column::NAMESPACE.hidden(!all_namespaces),
        Column::NAME,
        Column::new("revision", "Revision"),
        Column::new("status", "Status"),
        Column::AGE,
    ];
    session.ui.table(Table {
        title: "Helm releases".to_owned(),
        content: "releases",
        columns,
        rows: releases.iter().map(row).collect(),
        ..Table::default()
    })
}

fn row(app: &AppSummary) -> (Style, Vec<String>) {
    let change = &app.last_change;
    let cells = vec![
        app.record.namespace().to_owned(),
        app.name.clone(),
        change.namespaces.iter().flatten().join(","),
        change.successful.iter().join(""),
        age(change.started_at),
        age(app.last_deployed),
        app.label.clone(),
        app.last_operation.iter().join(""),
    ];
    (if change.successful == Some(false) { Style::new().red() } else { Style::new() }, cells)
}
