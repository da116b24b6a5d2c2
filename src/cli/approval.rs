//! What deploy and delete share: show the plan, get consent, run it, and plan again if it was overtaken.

use itertools::Itertools;

use super::exit::{Exit, Outcome};
use super::flags::{ApplyFlags, ChangeFlags};
use super::output::{self, Progress};
use super::session::Session;
use crate::app::{App, Error, Operation};
use crate::plan::Refusal;
use crate::run::{Code, RunOptions};

/// How often a run starts over because objects changed under it. Queueing behind other runs does not count.
const RESTARTS: usize = 3;

/// The parts of the sequence in which a deploy and a delete differ.
pub trait Job {
    /// Whether to ask even if the plan is empty.
    const ALWAYS_ASKS: bool;

    async fn plan(&mut self, app: &App) -> Result<Operation, Error>;

    /// The last step before the first write.
    fn prepare(&mut self, _operation: &Operation) -> Outcome {
        Ok(())
    }

    /// Whether it may start over after a run that has changed something.
    fn may_restart(&self) -> bool {
        true
    }
}

pub struct Done {
    pub operation: Operation,
    pub has_changes: bool,
}

pub async fn carry_out<J: Job>(
    session: &Session,
    app: App,
    flags: &ChangeFlags,
    apply: &ApplyFlags,
    mut job: J,
) -> Outcome<Done> {
    if flags.diff.diff_ui_alpha {
        return Err(Exit::usage("--diff-ui-alpha is not supported: --graph=dot or --graph=mermaid prints the order"));
    }
    if apply.force_finalizers_after.is_some() && !apply.wait {
        return Err(Exit::usage("--force-finalizers-after acts while waiting, so it does not go with --wait=false"));
    }
    let (ui, progress) = (&session.ui, Progress::new(&session.ui));
    let app = app.with_listener(progress.listener());
    let (mut restarts, mut has_changed) = (0, false);
    loop {
        let operation = session.interruptible(job.plan(&app)).await;
        progress.clear();
        let operation = operation?;
        let plan = operation.plan();
        output::show_plan(ui, &operation, &flags.diff)?;
        if !plan.refusals.is_empty() {
            return Err(refusal(session, &plan.refusals));
        }
        if let Some((expected, actual)) = flags
            .diff
            .expect_plan
            .as_ref()
            .map(|expected| (expected, plan.digest()))
            .filter(|(expected, actual)| *expected != actual)
        {
            return Err(Exit::failure(
                Code::Conflict,
                format!(
                    "The plan is not the one that was reviewed: its digest is {actual}, not {expected}. Review it again"
                ),
            ));
        }
        if flags.is_preview(&session.global) || operation.finds_nothing() {
            return Ok(Done { has_changes: !plan.is_empty(), operation });
        }
        if J::ALWAYS_ASKS || !plan.is_empty() {
            session.confirm().await?;
        }
        job.prepare(&operation)?;
        let outcome = operation.run(&RunOptions { just_planned: session.global.yes, ..apply.run_options() }).await;
        progress.clear();
        match outcome {
            Ok(()) => {
                ui.amend_document("applied", true.into());
                return Ok(Done { has_changes: has_changed || !plan.is_empty(), operation });
            }
            Err(Error::Overtaken) => ui.line("Another run changed the app; planning again"),
            Err(error) if error.calls_for_new_plan() && restarts < RESTARTS && job.may_restart() => {
                (restarts, has_changed) = (restarts + 1, true);
                ui.line("An object changed after the plan was made; planning again");
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// kapp's exit statuses 2 and 3, where they were asked for.
pub fn exit_status(session: &Session, flags: &ChangeFlags, after_applying: bool, has_changes: bool) -> Outcome {
    match flags.is_preview(&session.global) {
        true if flags.diff.diff_exit_status => Err(Exit::reporting("diffing", "pending changes", has_changes)),
        false if after_applying => Err(Exit::reporting("applying", "changes", has_changes)),
        _ => Ok(()),
    }
}

fn refusal(session: &Session, refusals: &[Refusal]) -> Exit {
    let mut lines = vec![Error::Refused(refusals.to_vec()).to_string(), "Nothing in this app was changed.".to_owned()];
    if refusals.iter().all(|refusal| refusal.can_keep) {
        lines.push(format!("To keep them, and what holds them:\n  {}", session.command_with("--collateral=keep")));
    }
    match refusals.iter().map(|refusal| refusal.needs).collect::<Option<Vec<_>>>() {
        Some(needs) => {
            let flags = [
                (true, "--collateral=delete"),
                (needs.iter().any(|needs| needs.volumes), "--delete-volumes"),
                (needs.iter().any(|needs| needs.other_apps), "--dangerous-override-ownership-of-existing-resources"),
            ];
            let flags = flags.iter().filter(|(needed, _)| *needed).map(|(_, flag)| flag).join(" ");
            lines.push(format!("To delete them too:\n  {}", session.command_with(&flags)));
        }
        None => lines.push("No flag deletes them: change the appctl/collateral annotation, or the update strategy, of what holds them.".to_owned()),
    }
    Exit::failure(Code::Refused, lines.join("\n"))
}

impl Session {
    /// Asks on the terminal or the pipe, unless `-y` was given.
    pub async fn confirm(&self) -> Outcome {
        if self.ui.lost_output().is_some() {
            return Err(Exit::usage("The plan could not be shown, so it was not carried out"));
        } else if self.global.yes {
            return Ok(());
        }
        loop {
            self.ui.prompt("Continue? [yN]: ");
            let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
            let answer = self.interruptible(async { Ok(read.await.ok().flatten()) }).await?;
            match answer.map(|answer| answer.trim().to_lowercase()).as_deref() {
                Some("y" | "yes") => return Ok(()),
                Some("" | "n" | "no") => return Err(Exit::failure(Code::Refused, "Stopped")),
                Some(_) => {}
                None => {
                    return Err(Exit::usage(
                        "Asking for confirmation:\n  EOF: stdin has no answer, or -f - has used it up. Pass -y to go ahead without being asked",
                    ));
                }
            }
        }
    }
}
