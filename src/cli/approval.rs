//! What deploy and delete share: show the plan, get consent, run it, and ask again if a new plan differs.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::json;

use super::exit::{Exit, Outcome};
use super::flags::{ApplyFlags, ChangeFlags};
use super::output::summary::Counts;
use super::output::{self, Progress, document, one_line};
use super::session::Session;
use crate::error::ERRORS_SHOWN;
use crate::{App, Code, Error, Ground, GroupKind, Object, Operation, Refusal, RunOptions};

pub struct Done {
    pub operation: Operation,
    pub has_changes: bool,
}

/// A delete asks even if its plan is empty, since the record goes.
pub async fn carry_out(
    session: &Session,
    app: App,
    flags: &ChangeFlags,
    apply: &ApplyFlags,
    always_asks: bool,
    plan: impl AsyncFnOnce(App) -> Result<Operation, Error>,
) -> Outcome<Done> {
    check_flags(flags, apply)?;
    let (ui, progress) = (&session.ui, Progress::new(&session.ui));
    let mut operation = session.interruptible(plan(app.with_listener(progress.listener()))).await?;
    let (mut has_changes, mut has_asked) = (false, false);
    loop {
        let plan = operation.plan();
        let runs_unasked =
            session.global.yes && !flags.is_preview(&session.global) && !plan.is_empty() && plan.check().is_ok();
        let holds_warnings = runs_unasked && !ui.is_terminal();
        progress.hold(if holds_warnings { &plan.warnings } else { &[] });
        ui.document("Plan", || document::plan(&operation, flags.diff.wanted()));
        output::show_plans(ui, &[&operation], &flags.diff, holds_warnings)?;
        match plan.check() {
            Err(Error::Refused(refusals)) => return Err(refusal(session, &operation, &refusals)),
            checked => checked?,
        }
        if flags.is_preview(&session.global) || operation.finds_nothing() {
            return Ok(Done { has_changes: !plan.is_empty(), operation });
        }
        if always_asks || !plan.is_empty() {
            if std::mem::replace(&mut has_asked, true) {
                session.confirm_again(&request(&operation)).await
            } else {
                session.confirm(&request(&operation)).await
            }?;
        }
        let outcome =
            operation.run_or_replan(&RunOptions { just_planned: session.global.yes, ..apply.run_options() }).await;
        has_changes |= progress.clear();
        let Some(changed) = outcome? else {
            ui.note_applied();
            return Ok(Done { has_changes: has_changes || !plan.is_empty(), operation });
        };
        operation = changed;
    }
}

pub fn check_flags(flags: &ChangeFlags, apply: &ApplyFlags) -> Outcome {
    let drawings = [
        (flags.diff.diff_ui_alpha, "--diff-ui-alpha"),
        (flags.diff.change_graph_file_output.is_some(), "--change-graph-file-output"),
    ];
    if let Some((_, flag)) = drawings.iter().find(|(is_given, _)| *is_given) {
        return Err(Exit::usage(format!("{flag} is not supported: --graph=dot or --graph=mermaid prints the order")));
    }
    if apply.force_finalizers_after.is_some() && !apply.wait {
        return Err(Exit::usage("--force-finalizers-after acts while waiting, so it does not go with --wait=false"));
    }
    Ok(())
}

/// What the prompt asks for, such as `Delete 14 objects (1 volume) of 'shop'`.
fn request(operation: &Operation) -> String {
    let (plan, name) = (operation.plan(), operation.app().name());
    let changes = Counts::of(&[plan]).request();
    match plan.rollback_to {
        Some(number) => format!("Roll '{name}' back to revision {number}: {}", changes.to_lowercase()),
        None if operation.is_of_files() => changes,
        None => format!("{changes} of '{name}'"),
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

fn refusal(session: &Session, operation: &Operation, refusals: &[Refusal]) -> Exit {
    let app = operation.app();
    let place = if operation.is_of_files() { String::new() } else { format!(" in app {app}") };
    let mut lines = vec![Error::Refused(refusals.to_vec()).to_string(), format!("Nothing{place} was changed.")];
    if refusals.iter().all(|refusal| refusal.can_keep) {
        lines.push(format!("To keep them, and what holds them:\n  {}", session.command_with("--collateral=keep")));
    }
    if operation.plan().rollback_to.is_some() {
        let names = refusals
            .iter()
            .map(|refusal| format!("--except {}", one_line(&refusal.holder.short_name())))
            .unique()
            .join(" ");
        lines.push(format!("To leave them as they are, and roll back the rest:\n  {}", session.command_with(&names)));
    }
    let gravest = refusals.iter().map(|refusal| &refusal.ground).min();
    lines.push(match (gravest, refusals.iter().map(|refusal| refusal.needs).collect::<Option<Vec<_>>>()) {
        (Some(Ground::Protected), _) => {
            "No flag overrides that: first remove the annotation from the live object, and from its manifest."
                .to_owned()
        }
        (Some(Ground::EmptyFile(_)), _) => {
            "Fill the file or remove it. If it is meant to be empty, pass --dangerous-allow-empty-list-of-resources."
                .to_owned()
        }
        (Some(Ground::InUse), _) => {
            "Put it back in the input, or drop the reference to it. To hand it to someone else, annotate the live \
            object with kapp.k14s.io/delete-strategy=orphan."
                .to_owned()
        }
        (_, Some(needs)) => {
            let flags = [
                (needs.iter().any(|needs| needs.collateral.is_some()), "--collateral=delete"),
                (needs.iter().any(|needs| needs.volumes), "--delete-volumes"),
                (needs.iter().any(|needs| needs.other_apps), "--dangerous-override-ownership-of-existing-resources"),
            ];
            let flags = flags.iter().filter(|(needed, _)| *needed).map(|(_, flag)| flag).join(" ");
            let purpose =
                if gravest == Some(&Ground::Data) { "If the data may be lost for good" } else { "To delete them too" };
            format!("{purpose}:\n  {}", session.command_with(&flags))
        }
        (_, None) => {
            "No flag deletes them: change the appctl/collateral annotation, or the update strategy, of what holds them."
                .to_owned()
        }
    });
    lines.extend(
        expendable_entry(refusals)
            .filter(|_| gravest == Some(&Ground::Collateral) && operation.plan().app.membership.named.is_none()),
    );
    Exit::failure(Code::Refused, lines.join("\n"))
}

/// The `Config` that lets the collateral go for good. There is none for what is another app's.
fn expendable_entry(refusals: &[Refusal]) -> Option<String> {
    let may_help = |refusal: &Refusal| refusal.needs.is_some_and(|needs| !needs.other_apps);
    let objects =
        refusals.iter().filter(|refusal| may_help(refusal)).flat_map(|refusal| &refusal.objects).collect_vec();
    let uids: HashSet<&str> = objects.iter().map(|object| object.uid()).collect();
    let matcher = |object: &&Object| {
        let GroupKind { group, kind } = object.kind();
        // A generated name will be another one next time.
        match object.metadata()["generateName"].is_string() && object.kind().is_custom() {
            true => format!("apiGroupKindMatcher: {{apiGroup: {}, kind: {}}}", json!(group), json!(kind)),
            false => format!("kindNameMatcher: {{kind: {}, name: {}}}", json!(kind), json!(object.name())),
        }
    };
    let unowned =
        objects.iter().filter(|object| !object.owners().any(|owner| owner.controller && uids.contains(owner.uid)));
    let matchers = unowned.map(matcher).unique().collect_vec();
    (1..=ERRORS_SHOWN).contains(&matchers.len()).then(|| {
        format!(
            "If they may always go, deploy this with the app:\n  apiVersion: kapp.k14s.io/v1alpha1\n  kind: Config\n  \
             expendableResources:\n    - resourceMatchers:\n        - {}",
            matchers.join("\n        - ")
        )
    })
}
