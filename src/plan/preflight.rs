//! Checks on a whole deploy: those that its record needs, and those that the user asks for.

use std::sync::Arc;

use super::snapshot::{ask, gather};
use super::{Action, Change, DeployOptions, Preflight, Question, Snapshot, Unplanned, crd_safety};
use crate::error::Problem;
use crate::object::{ApiError, Catalog, Object, kinds};
use crate::rules::Rules;
use crate::rules::annotations::Choice;
use crate::setting::{NAMESPACE, RECORD_LABELS};

/// The checks that the options name, else those that the `Config` names.
pub(super) fn chosen(options: &DeployOptions, rules: &Rules) -> Result<Vec<Preflight>, Problem> {
    let named = |name: &str| {
        Preflight::named(name).ok_or_else(|| {
            Problem::new(format!("Config: preflightRules names the unknown check '{name}': use {}", Preflight::names()))
        })
    };
    let configured = rules.config().preflight_rules.iter().map(|rule| named(&rule.name)).collect::<Result<_, _>>()?;
    Ok(options.preflight.clone().unwrap_or(configured))
}

fn missing_rights(change: &Change, snapshot: &Snapshot, catalog: &Catalog) -> Result<Vec<String>, Unplanned> {
    let verbs: &[&'static str] = match change.action {
        Action::Create(_) => &["create"],
        Action::Replace(_) => &["delete", "create"],
        Action::Update(_)
        | Action::Orphan(_)
        | Action::Detach(_)
        | Action::Wake
        | Action::Rebind(_)
        | Action::Retire => &["update"],
        Action::Delete(_) => &["delete"],
        Action::Skip(_) | Action::Await(_) | Action::Exists | Action::Cascade(_) => &[],
    };
    let Some(resource) = catalog.preferred(change.object.kind()) else { return Ok(Vec::new()) };
    let denial = |verb: &&'static str| {
        let may = |verb| {
            Ok::<_, Unplanned>(
                *ask!(snapshot, Question::IsAllowed(verb, Arc::clone(resource), change.object.id().clone()) => YesOrNo),
            )
        };
        let is_allowed = may(verb)? || (*verb == "update" && may("patch")?);
        let (group, version, plural) = (&resource.kind.group, &resource.version, &resource.plural);
        Ok((!is_allowed).then(|| format!("not permitted to \"{verb}\" {group}/{version}, Resource={plural}")))
    };
    Ok(gather(verbs.iter().map(denial))?.into_iter().flatten().collect())
}

/// What the check finds wrong with one change.
pub(super) fn run(
    check: Preflight,
    change: &Change,
    snapshot: &Snapshot,
    catalog: &Catalog,
) -> Result<Vec<Problem>, Unplanned> {
    let faults = match (check, change.update()) {
        (Preflight::PermissionValidation, _) => missing_rights(change, snapshot, catalog)?,
        (Preflight::CrdUpgradeSafety, Some(update)) if change.object.is(kinds::CRD) => {
            crd_safety::hazards(&update.before, &change.object)
        }
        (Preflight::CrdUpgradeSafety, _) => Vec::new(),
    };
    Ok(faults.iter().map(|fault| failed(check, &change.object, fault)).collect())
}

/// A role or binding that would grant more than the caller has.
pub(super) fn escalation(change: &Change, error: &ApiError) -> Problem {
    let (object, verb) = (&change.object, change.op().as_str());
    let what = format!("{}, Kind={}", object.api_version(), object.kind().kind);
    let fault = format!("potential privilege escalation, not permitted to \"{verb}\" {what}: {error}");
    failed(Preflight::PermissionValidation, object, &fault)
}

/// Scripts match kapp's words here.
fn failed(check: Preflight, object: &Object, fault: &str) -> Problem {
    Problem::about(object, format!("running preflight check \"{}\": {fault}", <&str>::from(check)))
}

/// What would keep the record from being written.
pub(super) fn record_problems(
    input: &[Object],
    options: &DeployOptions,
    snapshot: &Snapshot,
) -> Result<Vec<Problem>, Unplanned> {
    let Some(record) = &snapshot.app.record else { return Ok(Vec::new()) };
    // One of these says which group the app is in, and two groups may come up with the same name for an app.
    let reserved = options.record_labels.iter().filter(|(key, _)| key.starts_with("kapp.k14s.io/"));
    let changed = reserved.filter(|(key, value)| record.label(key).is_some_and(|stored| stored != *value));
    let mut problems: Vec<Problem> = changed
        .map(|(key, _)| {
            Problem::new(format!("{RECORD_LABELS} may not change the value of '{key}' on the app's record"))
        })
        .collect();
    let namesake = input.iter().find(|object| object.id() == record.id());
    problems.extend(namesake.map(|object| Problem::about(object, "has the name of the app's record: rename it")));
    // Any object that goes to the record's namespace has already shown whether that exists.
    let namespace = record.namespace();
    let tells = |object: &Object| {
        object.namespace() == namespace || (object.is(kinds::NAMESPACE) && object.name() == namespace)
    };
    if record.uid().is_empty()
        && !input.iter().chain(options.changes.group.earlier_writes().map(|change| &change.object)).any(tells)
        && snapshot.try_get(kinds::NAMESPACE, namespace)? == Some(None)
    {
        problems.push(Problem::new(format!(
            "namespace '{namespace}' does not exist, and has to hold the app's record: create it, or pass another with {NAMESPACE}"
        )));
    }
    Ok(problems)
}
