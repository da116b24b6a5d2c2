//! `app-change`.

use clap::Subcommand;
use console::Style;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::cli::exit::Outcome;
use crate::cli::flags::AppFlags;
use crate::cli::output::{Column, Table, document, to_second};
use crate::cli::session::Session;
use crate::{AppChange, DeployOptions, HistoryEntry};

#[derive(Subcommand)]
pub enum HistoryCommand {
    /// List the deploys that had changes, newest first
    #[command(visible_alias = "ls", alias = "l")]
    List {
        #[command(flatten)]
        app: AppFlags,
        /// Only those that began before this date or RFC 3339 time
        #[arg(long, value_parser = time, value_name = "TIME")]
        before: Option<Timestamp>,
        /// Only those that began after it
        #[arg(long, value_parser = time, value_name = "TIME")]
        after: Option<Timestamp>,
    },
    /// Delete the oldest entries
    #[command(visible_alias = "gc")]
    GarbageCollect {
        #[command(flatten)]
        app: AppFlags,
        /// How many to keep
        #[arg(long, default_value_t = DeployOptions::default().history_limit, value_name = "NUMBER")]
        max: usize,
    },
}

fn time(text: &str) -> Result<Timestamp, String> {
    let midnight = |_| jiff::tz::TimeZone::UTC.to_timestamp(text.parse::<Date>()?.into());
    text.parse().or_else(midnight).map_err(|_: jiff::Error| "write it as 2006-01-02 or 2006-01-02T15:04:05Z".to_owned())
}

pub async fn run(session: &Session, command: HistoryCommand) -> Outcome {
    let (HistoryCommand::List { app, .. } | HistoryCommand::GarbageCollect { app, .. }) = &command;
    let app = session.app(app).await?;
    let mut entries = session.interruptible(app.history()).await?;
    match command {
        HistoryCommand::List { before, after, .. } => {
            entries.retain(|entry| {
                before.is_none_or(|before| entry.change.started_at < Some(before)) && entry.change.started_at >= after
            });
            session.ui.document("History", || {
                let named = |entry: &HistoryEntry| {
                    let mut change = describe(&entry.change);
                    change["name"] = entry.object.name().into();
                    change
                };
                json!({"app": document::app(&app), "changes": entries.iter().map(named).collect::<Value>()})
            });
            session.ui.table(table(&entries))
        }
        HistoryCommand::GarbageCollect { max, .. } => {
            let surplus = entries.split_off(max.min(entries.len()));
            if !surplus.is_empty() {
                session.ui.table(table(&surplus))?;
                session
                    .confirm(&format!("Delete {} entries of the history of '{}'", surplus.len(), app.name()))
                    .await?;
                app.delete_history(&surplus).await?;
            }
            session.ui.line(&format!("Kept {} and deleted {} app changes", entries.len(), surplus.len()));
            session.ui.document("Result", || json!({"kept": entries.len(), "deleted": surplus.len()}));
            Ok(())
        }
    }
}

pub fn describe(change: &AppChange) -> Value {
    let AppChange { started_at, finished_at, successful, description, namespaces } = change;
    json!({"startedAt": started_at, "finishedAt": finished_at, "successful": successful, "description": description, "namespaces": namespaces})
}

fn table(entries: &[HistoryEntry]) -> Table {
    let row = |HistoryEntry { change, object }: &HistoryEntry| {
        let cells = vec![
            object.name().to_owned(),
            to_second(change.started_at),
            to_second(change.finished_at),
            change.successful.iter().join(""),
            change.description.clone(),
            change.namespaces.iter().flatten().join(","),
        ];
        (Style::new(), cells)
    };
    Table {
        title: "App changes".to_owned(),
        content: "app changes",
        columns: vec![
            Column::NAME,
            Column::new("started_at", "Started At"),
            Column::new("finished_at", "Finished At"),
            Column::new("successful", "Successful"),
            Column::new("description", "Description").prose(),
            Column::new("namespaces", "Namespaces").hidden(true),
        ],
        rows: entries.iter().map(row).collect(),
        ..Table::default()
    }
}
