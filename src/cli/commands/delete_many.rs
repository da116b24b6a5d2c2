//! `delete` of the apps that a selection finds.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::approval::{check_flags, exit_status};
use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::{ChangeFlags, SelectionFlags};
use crate::cli::output::summary::{Counts, counted};
use crate::cli::output::{Progress, document, show_plans};
use crate::cli::session::Session;
use crate::error::{ERRORS_SHOWN, abridged};
use crate::{App, AppSummary, Cluster, Code, DeleteOptions, Deletions, Error, RunOptions};

/// `namespace` is `None` for all.
pub async fn run(
    session: &Session,
    cluster: &Cluster,
    (namespace, selection): (Option<&str>, &SelectionFlags),
    flags: &ChangeFlags,
    options: &DeleteOptions,
) -> Outcome {
    check_flags(flags, &flags.apply)?;
    if flags.diff.graph.is_some() {
        return Err(Exit::usage("--graph draws the plan of one app: name it with --app"));
    }
    let (ui, progress, selection) = (&session.ui, Progress::new(&session.ui), selection.apps());
    let mut selected = session.interruptible(App::list(cluster, namespace)).await?;
    selected.retain(|app| selection.takes(&app.record, app.last_deployed));
    let open = |app: &AppSummary| {
        let app = session.app_in(cluster, &app.name, app.record.namespace())?;
        Outcome::Ok(app.with_listener(progress.listener()).selected_by(selection.clone()))
    };
    let apps: Vec<App> = selected.iter().map(open).try_collect()?;
    let deletions = session.interruptible(async { Ok(App::plan_delete_all(&apps, options).await) }).await?;
    let apps = deletions.planned.iter().map(|(app, _)| app).collect_vec();

    let planned = deletions.planned.iter().flat_map(|(_, operation)| operation).collect_vec();
    if apps.is_empty() {
        ui.line("No app matches");
    } else if let [only] = planned[..] {
        ui.line(&format!("--- deleting app {}", only.app()));
    }
    show_plans(ui, &planned, &flags.diff, false)?;
    let check = |(_, operation): &(App, Result<crate::Operation, Error>)| match operation {
        Ok(operation) => operation.plan().check().err().map(Exit::from),
        Err(error) => Some(Exit::failure(error.code(), error.to_string())),
    };
    // `None` for an app that has not been run, and is free to.
    let mut outcomes: Vec<Option<Outcome>> = deletions.planned.iter().map(|one| check(one).map(Err)).collect();
    describe(session, &deletions, &outcomes, flags);
    let free = planned.iter().filter(|operation| operation.plan().check().is_ok()).collect_vec();
    // Those that an earlier run has begun are finished, although the others need a new review.
    if free.is_empty()
        && planned.iter().any(|operation| matches!(operation.plan().check(), Err(Error::Unreviewed { .. })))
    {
        return Err(
            Error::Unreviewed { actual: deletions.digest(), expected: flags.diff.expect_plan.join(" or ") }.into()
        );
    }
    if !flags.is_preview(&session.global) && !free.is_empty() {
        let staying = apps
            .iter()
            .zip(&outcomes)
            .filter(|(_, outcome)| outcome.is_some())
            .map(|(app, _)| format!("\n  {app}"))
            .join("");
        if !staying.is_empty() {
            ui.notice(&format!("These apps cannot be deleted, and stay:{staying}"));
        }
        let whose = if let [only] = free[..] { only.app().to_string() } else { counted(free.len(), "app") };
        let plans = free.iter().map(|operation| operation.plan()).collect_vec();
        session.confirm(&format!("{} of {whose}", Counts::of(&plans).request())).await?;
        progress.count_together(plans.iter().map(|plan| plan.changes.len()).sum());
        let ran = deletions.run(&RunOptions { just_planned: session.global.yes, ..flags.apply.run_options() }).await;
        progress.clear();
        for ((app, outcome), ran) in
            apps.iter().zip(&mut outcomes).zip(ran).filter(|((_, outcome), _)| outcome.is_none())
        {
            match &ran {
                Some(Ok(())) => ui.flow(&format!("Done with app {app}"), &console::Style::new()),
                Some(Err(_)) => {}
                None => ui.warn(&format!("app {app} no longer matches, and is left as it is")),
            }
            *outcome = ran.map(|ran| ran.map_err(Exit::from));
        }
        if outcomes.iter().flatten().all(Result::is_ok) {
            ui.note_applied();
        }
        describe(session, &deletions, &outcomes, flags);
    }
    conclude(&apps, &outcomes)?;
    exit_status(session, flags, flags.apply.apply_exit_status, !apps.is_empty())
}

fn describe(session: &Session, deletions: &Deletions, outcomes: &[Option<Outcome>], flags: &ChangeFlags) {
    session.ui.document("Result", || {
        let plans = deletions.planned.iter().zip(outcomes).map(|((app, operation), outcome)| {
            let plan = operation.as_ref().map(|operation| document::plan(operation, flags.diff.wanted()));
            let mut plan = document::new("Plan", plan.unwrap_or_else(|_| json!({"app": document::app(app)})));
            plan["applied"] = matches!(outcome, Some(Ok(()))).into();
            if let Some(Err(exit)) = outcome {
                plan["error"] = json!({"code": exit.code, "message": exit.message});
            }
            plan
        });
        json!({"digest": deletions.digest(), "plans": plans.collect::<Value>()})
    });
}

fn conclude(apps: &[&App], outcomes: &[Option<Outcome>]) -> Outcome {
    let failures = apps
        .iter()
        .zip(outcomes)
        .filter_map(|(app, outcome)| Some((app, outcome.as_ref()?.as_ref().err()?)))
        .collect_vec();
    let codes = failures.iter().filter_map(|(_, exit)| exit.code);
    let Some(code) = codes.min_by_key(|code| *code != Code::Cancelled) else { return Ok(()) };
    let causes =
        failures.iter().map(|(app, exit)| format!("\n- app {app}: {}", exit.message.replace('\n', "\n    "))).join("");
    let advice = if code == Code::Refused {
        "\nTo see the ways round a refusal, delete that app by itself, with --app."
    } else {
        ""
    };
    let gone = apps.iter().zip(outcomes).filter(|(_, outcome)| matches!(outcome, Some(Ok(())))).collect_vec();
    let done = match gone.len() {
        0 => String::new(),
        count => format!(
            "Deleted {}: {}\n",
            counted(count, "app"),
            abridged(gone.iter().map(|(app, _)| app), ERRORS_SHOWN).join(", ")
        ),
    };
    let count = counted(apps.len(), "app");
    Err(Exit::failure(code, format!("{done}{} of {count} cannot be deleted:{causes}{advice}", failures.len())))
}
