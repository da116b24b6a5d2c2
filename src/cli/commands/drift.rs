//! `drift`.

use clap::Args;
use console::Style;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::NamespaceFlags;
use crate::cli::output::{Column, Table, document, namespace_of, show_diff, to_second};
use crate::cli::session::Session;
use crate::{App, DriftReport, Drifted, Error, RevisionOutcome};

#[derive(Args)]
pub struct DriftArgs {
    /// The app's name, or helm:RELEASE
    #[arg(short, long, required_unless_present = "all_namespaces", value_name = "NAME")]
    app: Option<String>,
    /// Look at every app of every namespace
    #[arg(short = 'A', long, conflicts_with = "app")]
    all_namespaces: bool,
    #[command(flatten)]
    place: NamespaceFlags,
    /// Show the text of each difference, with secret values hidden
    #[arg(short = 'c', long)]
    diff_changes: bool,
    /// Exit 2 if nothing has drifted and 3 if something has
    #[arg(long)]
    diff_exit_status: bool,
}

pub async fn run(session: &Session, arguments: &DriftArgs) -> Outcome {
    let (ui, cluster) = (&session.ui, session.connect().await?);
    let (apps, reports) = match &arguments.app {
        Some(name) => {
            let app = session.app_named(&cluster, name, &arguments.place)?;
            let report = session.interruptible(app.drift()).await?;
            if report.revision.is_none() {
                return Err(Exit::usage(format!(
                    "App {app} has no revision to compare with: its next deploy stores one"
                )));
            }
            (vec![app], vec![Ok(report)])
        }
        None => {
            let listed = session.interruptible(App::list(&cluster, None)).await?;
            let apps: Vec<App> =
                listed.iter().map(|app| App::new(&cluster, &app.name, app.record.namespace())).try_collect()?;
            let reports = session.interruptible(App::drift_of_all(&apps)).await?;
            (apps, reports)
        }
    };
    ui.document("Drift", || json!({"apps": apps.iter().zip(&reports).map(describe).collect::<Value>()}));
    let found = apps.iter().zip(&reports).filter_map(|(app, report)| Some((app, report.as_ref().ok()?))).collect_vec();
    found
        .iter()
        .filter_map(|(app, report)| Some(format!("app {app}: {}", caveat(report)?)))
        .for_each(|line| ui.warn(&line));
    let drifted =
        found.iter().flat_map(|(app, report)| report.objects.iter().map(move |object| (*app, object))).collect_vec();
    for (_, one) in drifted.iter().filter(|(_, one)| arguments.diff_changes && !one.is_missing) {
        show_diff(ui, "drift", &one.object, &one.diff);
    }
    if drifted.is_empty() {
        ui.line("No drift.");
    } else {
        let columns = [("drift", "Drift"), ("field", "Field"), ("manager", "By"), ("time", "When")]
            .map(|(key, title)| if key == "field" { Column::new(key, title).prose() } else { Column::new(key, title) });
        let identity = [
            Column::new("app", "App").hidden(!arguments.all_namespaces),
            Column::NAMESPACE,
            Column::NAME,
            Column::KIND,
        ];
        ui.table(Table {
            columns: [identity, columns].concat(),
            rows: drifted.iter().flat_map(|(app, one)| rows(app, one)).collect(),
            ..Table::default()
        })?;
    }
    let errors =
        apps.iter().zip(&reports).filter_map(|(app, report)| Some((app, report.as_ref().err()?))).collect_vec();
    match errors.first() {
        Some((_, first)) => Err(Exit::failure(
            first.code(),
            format!(
                "Some apps could not be compared:{}",
                errors.iter().map(|(app, error)| format!("\n- {app}: {error}")).join("")
            ),
        )),
        None if arguments.diff_exit_status => Err(Exit::reporting("diffing", "drift", !drifted.is_empty())),
        None => Ok(()),
    }
}

fn caveat(report: &DriftReport) -> Option<String> {
    let Some(revision) = &report.revision else { return Some("it has no revision to compare with".to_owned()) };
    match revision.outcome {
        _ if report.is_out_of_date => {
            Some(format!("revision {} is out of date, so the changes of later runs count as drift", revision.number))
        }
        RevisionOutcome::Succeeded => None,
        outcome => {
            Some(format!("revision {} is {outcome}, so what it did not get to counts as drift", revision.number))
        }
    }
}

fn rows(app: &App, one: &Drifted) -> Vec<(Style, Vec<String>)> {
    let object = &one.object;
    let identity = [
        format!("{}/{}", app.namespace(), app.name()),
        namespace_of(object).to_owned(),
        object.name().to_owned(),
        object.kind().kind.clone(),
    ];
    let missing = one.is_missing.then(|| ["missing", "", "", ""].map(str::to_owned));
    let fields = one
        .fields
        .iter()
        .map(|field| [field.kind.to_string(), field.path.clone(), field.manager.clone(), to_second(field.time)]);
    missing.into_iter().chain(fields).map(|cells| (Style::new(), [identity.clone(), cells].concat())).collect()
}

fn describe((app, report): (&App, &Result<DriftReport, Error>)) -> Value {
    let object = |one: &Drifted| json!({"object": document::object(&one.object), "missing": one.is_missing, "fields": one.fields.iter().map(document::drift).collect::<Value>(), "diff": one.diff.to_string()});
    match report {
        Ok(report) => json!({
            "app": document::app(app),
            "revision": report.revision.as_ref().map(|revision| revision.number),
            "outOfDate": report.is_out_of_date,
            "objects": report.objects.iter().map(object).collect::<Value>(),
        }),
        Err(error) => json!({"app": document::app(app), "error": {"code": error.code(), "message": error.to_string()}}),
    }
}
