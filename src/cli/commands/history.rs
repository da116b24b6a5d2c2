//! `history`.

use clap::Args;
use console::Style;
use serde_json::{Value, json};

use crate::cli::exit::Outcome;
use crate::cli::flags::AppFlags;
use crate::cli::output::{Column, Progress, Table, document, show_diff, to_second};
use crate::cli::session::Session;
use crate::{PastChange, Revision, RevisionOutcome};

#[derive(Args)]
pub struct HistoryArgs {
    #[command(flatten)]
    app: AppFlags,
    /// Show what this revision changed, with secret values hidden
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    /// Unchanged lines around each change; negative shows all
    #[arg(long, requires = "revision", default_value_t = 2, allow_negative_numbers = true, value_name = "LINES")]
    diff_context: i64,
}

pub async fn run(session: &Session, arguments: &HistoryArgs) -> Outcome {
    let ui = &session.ui;
    let app = session.app(&arguments.app).await?.with_listener(Progress::new(ui).listener());
    let Some(number) = arguments.revision else {
        let revisions = session.interruptible(app.revisions()).await?;
        ui.document("RevisionList", || json!({"app": document::app(&app), "revisions": revisions.iter().map(document::revision).collect::<Value>()}));
        return ui.table(table(&revisions, "revisions"));
    };
    let (revision, changes) =
        session.interruptible(app.revision(number, usize::try_from(arguments.diff_context).ok())).await?;
    ui.document("Revision", || {
        let describe = |change: &PastChange| json!({"object": document::object(&change.object), "action": change.action, "diff": change.diff.to_string()});
        json!({"app": document::app(&app), "revision": document::revision(&revision), "changes": changes.iter().map(describe).collect::<Value>()})
    });
    ui.table(table(&[revision], ""))?;
    changes.iter().for_each(|change| show_diff(ui, &change.action, &change.object, &change.diff));
    Ok(())
}

fn table(revisions: &[Revision], content: &'static str) -> Table {
    let row = |revision: &Revision| {
        let rollback = revision.rollback_to.map_or_default(|number| format!("rollback to {number}: "));
        let cells = vec![
            revision.number.to_string(),
            to_second(revision.time),
            revision.user.clone(),
            revision.outcome.to_string(),
            format!("{rollback}{}", revision.summary),
            revision.message.clone(),
        ];
        (if revision.outcome == RevisionOutcome::Succeeded { Style::new() } else { Style::new().red() }, cells)
    };
    let columns = [("revision", "Revision"), ("time", "When"), ("user", "Who"), ("outcome", "Outcome")];
    let texts = [Column::new("changes", "Changes").prose(), Column::new("message", "Message").prose()];
    Table {
        content,
        columns: columns.map(|(key, title)| Column::new(key, title)).into_iter().chain(texts).collect(),
        rows: revisions.iter().map(row).collect(),
        ..Table::default()
    }
}
