//! Checks on a whole plan that the user asks for.

use clap::ValueEnum;
use futures::future::try_join_all;

use super::{App, Error};
use crate::object::{Catalog, kinds};
use crate::plan::{Action, Change, Plan, Problem, crd_safety};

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

impl App {
    pub(super) async fn preflight(
        &self,
        plan: &Plan,
        catalog: &Catalog,
        chosen: Option<&[Preflight]>,
    ) -> Result<(), Error> {
        let unknown = |name: &str| {
            Error::Input(vec![Problem::new(format!(
                "Config: preflightRules names the unknown check '{name}': use PermissionValidation or CRDUpgradeSafety"
            ))])
        };
        let configured = plan
            .rules
            .config()
            .preflight_rules
            .iter()
            .map(|rule| Preflight::from_str(&rule.name, false).map_err(|_| unknown(&rule.name)));
        let configured: Vec<Preflight> = configured.collect::<Result<_, _>>()?;
        let checks = chosen.unwrap_or(&configured);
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
