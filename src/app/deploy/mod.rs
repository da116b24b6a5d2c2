//! Planning a deploy: prepare the input, find the app, compare, and put the changes in order.

mod input;
mod objections;
mod observe;
mod options;
mod ownership;
mod planner;
mod preflight;
mod run;
mod validate;

use itertools::Itertools;
use tokio::time::Instant;

pub use self::input::Input;
pub use self::options::{DeployLogs, DeployOptions};
use self::planner::Planner;
pub use self::preflight::Preflight;
pub(super) use self::run::Deployment;
use super::operation::Job;
use super::record::Record;
use super::{App, Error, Operation};
use crate::object::Catalog;
use crate::plan::input::Preparer;

impl App {
    /// Works out what deploying `input` would change. Nothing is written.
    ///
    /// # Errors
    /// [`Error::Input`] with everything that is wrong with the input, [`Error::Ownership`] for objects that are
    /// not the app's to change, and others if the cluster cannot be read.
    pub async fn plan_deploy(&self, input: impl Into<Input>, options: &DeployOptions) -> Result<Operation, Error> {
        if self.selector.as_ref().is_some_and(|selector| selector.as_pair().is_none()) {
            return Err(Error::Usage(format!(
                "Deploying to '{}' needs exactly one label, as in label:key=value",
                self.name
            )));
        }
        let input = input.into();
        let patience = (!options.preview).then_some(options.lock_timeout);
        self.plan_undisturbed(patience, |catalog, record| Box::pin(self.draft_deploy(&input, options, catalog, record)))
            .await
    }

    async fn draft_deploy(
        &self,
        input: &Input,
        options: &DeployOptions,
        mut served: Catalog,
        record: Option<Record>,
    ) -> Result<Operation, Error> {
        let (record, moves_from) = self.record_to_deploy_on(record, options).await?;
        let (objects, rules, mut problems) = (input.objects(), &input.rules, input.problems.clone());
        let recorded = record.iter().flat_map(|record| record.inventory.kinds());
        let kinds = objects.iter().map(|(object, _)| object.kind()).chain(recorded).unique().collect();
        let gaps = self.complete_catalog(&mut served, kinds).await?;
        let mut catalog = served.clone();
        objects.iter().for_each(|(object, _)| catalog.add_definition(object));

        let preparer = Preparer {
            catalog: &catalog,
            rules,
            placement: &options.placement,
            default_namespace: options.placement.default_namespace.as_deref().unwrap_or(&self.namespace),
            default_update: options.default_update_strategy,
        };
        let mut wanted = preparer.prepare(objects, &mut problems);
        self.settle_nulls(&served, &mut wanted).await;
        let (standing, live) = self.find_standing(&served, record, &wanted, gaps, options).await?;

        let mut planner = Planner { app: self, options, rules, served: &served, standing: &standing, live };
        let selection = planner.select(wanted)?;
        let checks = Preflight::chosen(options.preflight.as_deref(), rules)?;
        let plan = planner.plan(&selection, problems, checks.contains(&Preflight::PermissionValidation)).await?;
        let surveyed = Instant::now();
        self.preflight(&plan, &catalog, &checks).await?;
        let deployment = Deployment {
            during: standing.record.clone().map(|record| planner.announce(record, &catalog)),
            after: planner.inventory_after(&plan, &selection),
            moves_from,
            history_limit: options.history_limit,
            logs: options.logs,
        };
        Ok(Operation {
            app: self.clone(),
            plan,
            catalog,
            record: standing.record,
            surveyed,
            job: Job::Deploy(Box::new(deployment)),
        })
    }
}
