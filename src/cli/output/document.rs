//! The documents of `-o json`. Within a version, fields are only ever added.

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::diff::DiffOptions;
use crate::object::{Gap, Object};
use crate::plan::{Adoption, Change, Plan};
use crate::{App, Drift, Operation, Revision};

const API_VERSION: &str = "appctl/v1";

pub fn new(kind: &str, mut fields: Value) -> Value {
    json_patch::merge(&mut fields, &json!({"apiVersion": API_VERSION, "kind": kind}));
    fields
}

pub fn app(app: &App) -> Value {
    json!({"name": app.name(), "namespace": app.namespace()})
}

pub fn object(object: &Object) -> Value {
    let namespace = Some(object.namespace()).filter(|namespace| !namespace.is_empty());
    json!({"apiVersion": object.api_version(), "kind": object.kind().kind, "namespace": namespace, "name": object.name()})
}

pub fn gaps(gaps: &[Gap]) -> Value {
    gaps.iter().map(|gap| json!({"what": gap.to_string(), "reason": gap.reason})).collect()
}

pub fn revision(revision: &Revision) -> Value {
    let Revision { number, time, user, outcome, summary, message, rollback_to, .. } = revision;
    json!({"number": number, "time": time, "user": user, "outcome": outcome, "summary": summary, "message": message, "rollbackTo": rollback_to})
}

pub fn drift(drift: &Drift) -> Value {
    let manager = Some(&drift.manager).filter(|name| !name.is_empty());
    json!({"path": drift.path, "kind": drift.kind.to_string(), "manager": manager, "time": drift.time})
}

/// Without `options`, the diffs are empty.
pub fn plan(operation: &Operation, options: Option<DiffOptions>) -> Value {
    let plan = operation.plan();
    let own: Vec<&Change> = plan.own_changes().collect();
    json!({
        "app": app(operation.app()),
        "digest": plan.digest(),
        "applied": false,
        "changes": own.par_iter().map(|one| change(one, plan, options)).collect::<Vec<_>>(),
        "dependents": plan.dependents().map(|one| consequence(one, plan)).collect::<Value>(),
        "collateral": plan.collateral().map(|one| consequence(one, plan)).collect::<Value>(),
        "kept": plan.kept.iter().map(|kept| json!({"object": object(&kept.object), "reason": kept.reason})).collect::<Value>(),
        "unsearched": gaps(&plan.unsearched),
        "warnings": plan.warnings,
        "addedByHand": plan.additions.iter().map(|(live, field)| json!({"object": object(live), "field": drift(field)})).collect::<Value>(),
        "rollbackTo": plan.rollback_to,
        "skippedHooks": plan.skipped_hooks.iter().map(|hook| json!({"object": object(&hook.object), "reason": hook.reason})).collect::<Value>(),
    })
}

fn change(change: &Change, plan: &Plan, options: Option<DiffOptions>) -> Value {
    let adopted_from = change.adoption().map(|adoption| match adoption {
        Adoption::Unowned => "no app",
        Adoption::FromApp(app) => app,
    });
    json!({
        "object": object(&change.object),
        "action": change.action.as_str(),
        "wait": change.wait.as_str(),
        "diff": options.map_or_default(|options| change.diff(&plan.rules, options).to_string()),
        "comparedLocally": change.compared_locally().is_some(),
        "restartsPods": change.restarts_pods(),
        "adoptedFrom": adopted_from,
        "hook": change.hook.as_ref().map(|hook| json!({"event": hook.event, "position": hook.position, "deletedOnSuccess": hook.goes_on_success, "deletedOnFailure": hook.goes_on_failure})),
        "drift": change.drift(&plan.rules).iter().map(drift).collect::<Value>(),
        "volume": volume(change, plan),
    })
}

fn consequence(change: &Change, plan: &Plan) -> Value {
    let owner = change.cause().and_then(|cause| cause.belongs_to.as_ref());
    json!({"object": object(&change.object), "belongsTo": owner, "goesWith": change.root().map(object), "volume": volume(change, plan)})
}

fn volume(change: &Change, plan: &Plan) -> Option<Value> {
    plan.volume(change).map(|volume| json!({"name": volume.name, "reclaimPolicy": volume.reclaim_policy}))
}
