//! The writes of a deploy: each manifest compared, its object adopted, and the server's objection judged.

use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::adoption::adoption;
use super::compare::{Comparer, Comparison};
use super::objections::{Fixes, explain};
use super::render::Renderer;
use super::schema::{self, Faults};
use super::select::Selection;
use super::snapshot::gather;
use super::{Action, Adoption, Change, DeployOptions, Intent, Manifest, Op, Preflight, Prune};
use super::{Snapshot, Unplanned, Wait, preflight};
use crate::error::{Error, Problem};
use crate::object::{ApiError, Object, ObjectId, Reason, kinds};
use crate::rules::Validation;
use crate::rules::annotations::CHANGE_RULE;
use crate::rules::hooks::is_hook;
use crate::setting::{ALLOW_EMPTY, INPUT, NO_HOOKS, VALIDATE};

#[derive(Default)]
pub(super) struct Upserts {
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
    /// The objects whose change the diff filter leaves out.
    pub unwritten: Vec<ObjectId>,
    /// The preflight checks that are still to run, and what the dry runs have already found for them.
    pub checks: Vec<Preflight>,
    pub failed_checks: Vec<Problem>,
}

impl Upserts {
    /// `comparisons` keeps the work of one call for the next. Objects that turn out to exist join the snapshot.
    pub fn of(
        intent: &Intent<'_>,
        options: &DeployOptions,
        selection: &Selection,
        snapshot: &mut Snapshot,
        comparisons: &mut Vec<Comparison>,
    ) -> Result<Self, Unplanned> {
        let (manifests, checks) = (&selection.manifests, preflight::chosen(options, &snapshot.app.rules)?);
        if manifests.is_empty()
            && selection.hooks.is_empty()
            && intent.problems.is_empty()
            && options.prune.is_some()
            && !options.allow_empty
        {
            return Err(Error::Usage(format!(
                "Trying to apply empty set of resources will result in deletion of resources on cluster. \
                 Refusing to continue unless {ALLOW_EMPTY} is specified. Check {INPUT} and the filters"
            ))
            .into());
        }
        let (adoptions, mut conflicts) = loop {
            Comparer { options, snapshot, selection, renderer: Renderer::new(intent.request, snapshot) }
                .compare(comparisons)?;
            let found = comparisons.iter().filter_map(|comparison| comparison.unlabelled.as_ref()).collect_vec();
            snapshot.live.extend(found.iter().map(|object| (object.id().clone(), (*object).clone())));
            let adoptions =
                gather(manifests.par_iter().map(|one| adoption(one, options, snapshot)).collect::<Vec<_>>())?;
            let conflicts = adoptions
                .iter()
                .flatten()
                .filter_map(|adoption| adoption.clone().err())
                .unique_by(|conflict| conflict.object.id().clone())
                .collect_vec();
            if found.is_empty() || !conflicts.is_empty() {
                break (adoptions, conflicts);
            }
            // What looked like a create is an update, and a Service's selector may depend on that.
            comparisons.clear();
        };

        let checks_rights = checks.contains(&Preflight::PermissionValidation);
        let changes = comparisons.iter().filter_map(|comparison| comparison.change.as_ref());
        let writes = changes.filter(|change| !matches!(change.action, Action::Await(_))).collect_vec();
        let prunes_first = prunes_first(&writes, options, selection, snapshot);
        let writes = writes.into_iter().chain(options.changes.group.earlier_writes()).collect_vec();
        let fixes = Fixes::among(&writes, snapshot, prunes_first, options.preview || checks_rights);
        let mut upserts = Self { checks, warnings: intent.warnings.clone(), ..Self::default() };
        let mut problems = intent.problems.clone();
        for (one, comparison, adoption) in izip!(manifests, comparisons.iter(), adoptions) {
            let change = finish(one, comparison, adoption.and_then(Result::ok), upserts.changes.len());
            let (change, left_out) = match change {
                Some(change) if !passes_diff_filter(&change, options) => (None, Some(one.object.id().clone())),
                change => (change, None),
            };
            upserts.unwritten.extend(left_out);
            // The server refuses some of what the check does, and scripts look for the check's words.
            if let Some(change) = change.as_ref().filter(|_| {
                comparison.objection.as_ref().is_some_and(ApiError::is_schema_error)
                    && upserts.checks.contains(&Preflight::CrdUpgradeSafety)
            }) {
                problems.extend(preflight::run(Preflight::CrdUpgradeSafety, change, snapshot, &intent.catalog)?);
            }
            match &comparison.objection {
                Some(error) if !fixes.may_overcome(error, &one.object)? => problems
                    .push(Problem { may_pass: !error.is_schema_error(), ..one.problem(explain(error, &one.object)) }),
                Some(error) if checks_rights && error.has(Reason::Escalation) => {
                    upserts.failed_checks.extend(change.iter().map(|change| preflight::escalation(change, error)));
                }
                _ => {}
            }
            if let Some((change, crd)) =
                change.as_ref().filter(|change| change.sends_manifest()).zip(fixes.new_definition_of(&one.object))
            {
                let Faults { mut invalid, missing, unknown } = schema::check(&change.object, change.live(), crd);
                // A webhook of the input may fill in what is required.
                invalid.extend(missing.into_iter().filter(|_| !fixes.writes_any(kinds::WEBHOOKS[0])));
                match intent.validation {
                    Validation::Strict => invalid.extend(
                        unknown.iter().map(|field| format!("{field} (correct it, or pass {VALIDATE} to leave it out)")),
                    ),
                    Validation::Warn => {
                        upserts.warnings.extend(unknown.iter().map(|field| format!("{}: {field}", one.object)))
                    }
                    Validation::Ignore => {}
                }
                problems.extend(invalid.into_iter().map(|fault| one.problem(format!("by the input's {crd}, {fault}"))));
            }
            upserts.changes.extend(change);
        }
        if intent.request.deploy().is_some() {
            problems.extend(preflight::record_problems(&selection.input, options, snapshot)?);
        } else {
            let advice = format!("To delete without hooks, pass {NO_HOOKS}");
            problems.iter_mut().for_each(|problem| problem.message += &format!(". {advice}"));
            conflicts.iter_mut().for_each(|conflict| conflict.advice.clone_from(&advice));
        }
        Error::check(problems)?;
        if !conflicts.is_empty() {
            return Err(Error::from(conflicts).into());
        }
        let warnings = comparisons.iter().flat_map(|comparison| &comparison.warnings).unique().cloned();
        upserts.warnings.extend(snapshot.app.rules.warnings().chain(warnings));
        Ok(upserts)
    }
}

/// Whether some of the prune may come before the writes, and make room for them.
fn prunes_first(writes: &[&Change], options: &DeployOptions, selection: &Selection, snapshot: &Snapshot) -> bool {
    let orders_deletes =
        |object: &Object| object.annotation_family(CHANGE_RULE).any(|(_, rule)| rule.contains("delet"));
    !selection.leaving.is_empty()
        && (options.prune == Some(Prune::Before)
            || !snapshot.app.rules.config().change_rule_bindings.is_empty()
            || writes.iter().map(|change| &change.object).chain(&selection.leaving).any(orders_deletes))
}

fn finish(one: &Manifest, comparison: &Comparison, adoption: Option<Adoption>, position: usize) -> Option<Change> {
    let mut change = Change {
        position: Some(position),
        restore: one.restore.clone(),
        hook: one.hook.clone(),
        ..comparison.change.clone()?
    };
    // What an earlier run of a hook has left may well have failed.
    if change.hook.is_none() && is_hook(&change.object) {
        change.wait = Wait::None;
    }
    let objection = comparison.objection.as_ref().map(ToString::to_string);
    match &mut change.action {
        Action::Create(create) => create.compared_locally = objection,
        Action::Update(update) | Action::Replace(update) => {
            (update.adoption, update.compared_locally) = (adoption, objection)
        }
        _ => {}
    }
    Some(change)
}

pub(super) fn passes_diff_filter(change: &Change, options: &DeployOptions) -> bool {
    let op = match change.op() {
        Op::Create => "add",
        Op::Noop => "keep",
        other => other.as_str(),
    };
    options.changes.diff_filter.matches(op, Some(&change.object), change.live())
}
