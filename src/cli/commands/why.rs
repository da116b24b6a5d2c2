//! `why`.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::Explanation;
use crate::cli::exit::Outcome;
use crate::cli::flags::AppFlags;
use crate::cli::output::{document, one_line};
use crate::cli::session::Session;

pub async fn run(session: &Session, flags: &AppFlags) -> Outcome {
    let app = session.app(flags).await?;
    let Explanation { last_operation, diagnosis, missing } = session.interruptible(app.why()).await?;
    session.ui.document("Diagnosis", || {
        let stuck: Value = diagnosis.findings.iter().map(|finding| json!({"object": document::object(&finding.object), "reasons": finding.reasons})).collect();
        json!({"app": document::app(&app), "lastOperation": last_operation, "stuck": stuck, "missing": missing.iter().map(document::object).collect::<Value>(), "likelyCauses": diagnosis.suspects})
    });
    let mut lines: Vec<String> =
        last_operation.iter().map(|operation| format!("Last operation: {operation}")).collect();
    for finding in &diagnosis.findings {
        lines.push(format!(
            "{} is {}:",
            finding.object,
            if finding.object.is_terminating() { "terminating" } else { "not ready" }
        ));
        lines.extend(finding.reasons.iter().map(|reason| format!("  {reason}")));
    }
    lines.extend(diagnosis.suspects.iter().map(|suspect| format!("Likely cause: {suspect}")));
    lines.extend(missing.iter().map(|object| format!("{object} is missing: the last revision has it")));
    if diagnosis.is_empty() && missing.is_empty() {
        lines.push("Nothing is stuck at the moment.".to_owned());
        let error = last_operation.iter().flat_map(|operation| &operation.error);
        lines.extend(error.flat_map(|error| {
            ["The last run ended with:".to_owned()]
                .into_iter()
                .chain(error.message.lines().map(|line| format!("  {line}")))
        }));
    }
    session.ui.block(&lines.iter().map(|line| format!("{}\n", one_line(line))).join(""));
    Ok(())
}
