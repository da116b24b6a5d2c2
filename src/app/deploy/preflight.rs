//! Checks on a whole plan that the user asks for.

use clap::ValueEnum;
use futures::future::try_join_all;

use crate::app::{App, Error};
use crate::object::{Catalog, kinds};
use crate::plan::{Action, Change, Plan, Problem, crd_safety};
use crate::rules::Rules;

/// A check that fails a deploy before its first write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Preflight {
    /// The caller may make every write of the plan
    PermissionValidation,
    /// No CRD changes so that stored objects become unreadable or invalid
    #[value(name = "CRDUpgradeSafety")]
    CrdUpgradeSafety,
}

impl Preflight {
    /// The checks that the options name, else those that the `Config` names.
    pub(super) fn chosen(named: Option<&[Self]>, rules: &Rules) -> Result<Vec<Self>, Error> {
        let unknown = |name: &str| {
            let message = format!(
                "Config: preflightRules names the unknown check '{name}': use PermissionValidation or CRDUpgradeSafety"
            );
            Error::Input(vec![Problem::new(message)])
        };
        let configured = rules
            .config()
            .preflight_rules
            .iter()
            .map(|rule| Self::from_str(&rule.name, false).map_err(|_| unknown(&rule.name)));
        let configured: Vec<Self> = configured.collect::<Result<_, _>>()?;
        Ok(named.map_or(configured, <[Self]>::to_vec))
    }
}

impl App {
    pub(super) async fn preflight(&self, plan: &Plan, catalog: &Catalog, checks: &[Preflight]) -> Result<(), Error> {
        let mut problems = Vec::new();
        if checks.contains(&Preflight::PermissionValidation) {
            let denials = try_join_all(plan.changes.iter().map(|change| self.denials(change, catalog))).await?;
            problems.extend(denials.into_iter().flatten());
        }
        if checks.contains(&Preflight::CrdUpgradeSafety) {
            for (change, live) in plan
                .changes
                .iter()
                .filter(|change| change.predicted.is_some())
                .filter_map(|change| Some((change, change.live.as_ref().filter(|live| live.is(kinds::CRD))?)))
            {
                let hazards = crd_safety::hazards(live, &change.object);
                problems.extend(
                    hazards
                        .iter()
                        .map(|hazard| Problem::about(live, format!("preflight check CRDUpgradeSafety: {hazard}"))),
                );
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(Error::Input(problems)) }
    }

    async fn denials(&self, change: &Change, catalog: &Catalog) -> Result<Vec<Problem>, Error> {
        let verbs: &[&str] = match change.action {
            Action::Create => &["create", "patch"],
            Action::Replace => &["delete", "create", "patch"],
            Action::Update | Action::Orphan | Action::Detach | Action::Wake => &["patch"],
            Action::Delete => &["delete"],
            Action::Skip | Action::Await | Action::Exists | Action::Cascade => &[],
        };
        let problem = |message: String| {
            Problem::about(&change.object, format!("preflight check PermissionValidation: {message}"))
        };
        // Whether a role grants more than the caller has is what the dry run found out.
        let mut problems: Vec<Problem> = change
            .compared_locally
            .iter()
            .filter(|reason| reason.contains("attempting to grant RBAC"))
            .cloned()
            .map(problem)
            .collect();
        let Some(resource) = catalog.preferred(change.object.kind()) else { return Ok(problems) };
        for verb in verbs {
            if !self
                .cluster
                .is_allowed(verb, resource, change.object.id())
                .await
                .map_err(Error::while_doing("Checking permissions"))?
            {
                problems.push(problem(format!("not permitted to \"{verb}\" {}", resource.plural)));
            }
        }
        Ok(problems)
    }
}
