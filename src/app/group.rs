//! Plans all the apps of a group before any of them changes.

use std::collections::HashMap;
use std::sync::Arc;

use super::{App, Operation};
use crate::error::Error;
use crate::object::{Catalog, ObjectId};
use crate::plan::{DeleteOptions, DeployOptions, Group, Home, Input, Intent, Request};
use crate::rules::annotations::VERSIONED;

/// The deploys in their order, and then the deletes. Each plan counts on the writes of those before it.
pub(crate) async fn plan_group(
    (deployed, options): (Vec<(App, Input)>, &DeployOptions),
    (deleted, delete_options): (&[App], &DeleteOptions),
) -> Result<Vec<Operation>, Error> {
    let mut group = Group::default();
    if let Some((first, _)) = deployed.first() {
        let catalog =
            first.0.cluster.discover().await.map_err(Error::while_doing("Discovering the cluster's kinds"))?;
        group.homes = Arc::new(homes(&deployed, options, catalog)?);
    }
    let mut options = options.clone();
    options.adopt_from.extend(deployed.iter().map(|(app, _)| app).chain(deleted).map(|app| app.name().to_owned()));
    let deploys = deployed.iter().map(|(app, input)| (app, Request::deploy_of(input.clone(), options.clone())));
    let mut operations = Vec::new();
    for (app, mut request) in deploys.chain(deleted.iter().map(|app| (app, Request::Delete(delete_options.clone())))) {
        request.options_mut().group = group.clone();
        let operation = Operation::plan_for(app, request).await?;
        group.earlier.extend(operation.plan().changes.iter().filter(|change| change.has_manifest()).cloned());
        operations.push(operation);
    }
    Ok(operations)
}

/// What is wrong with a manifest by itself is left for the plan of its app to say.
fn homes(
    deployed: &[(App, Input)],
    options: &DeployOptions,
    mut catalog: Catalog,
) -> Result<HashMap<ObjectId, Home>, Error> {
    let (mut homes, mut problems) = (HashMap::new(), Vec::new());
    let may_share = options.changes.consent.other_apps || !options.adopt_from.is_empty();
    for (app, input) in deployed {
        let request = Request::deploy_of(input.clone(), options.clone());
        let intent = Intent::new(&request, &catalog, app.namespace());
        for one in intent.manifests.iter().filter(|one| one.is_written()) {
            let id = one.object.id();
            let first_version = one
                .object
                .has_annotation(VERSIONED)
                .then(|| ObjectId { name: format!("{}-ver-1", id.name), ..id.clone() });
            for id in first_version.into_iter().chain([id.clone()]) {
                let home = Home { manifest: one.object.clone(), app: app.name().to_owned(), digest: app.0.digest() };
                let other = homes.insert(id, home).filter(|other: &Home| !may_share && other.app != app.name());
                problems.extend(
                    other.map(|other| one.problem(format!("is also in the input of app {}: remove one", other.app))),
                );
            }
        }
        catalog = intent.catalog;
    }
    problems.dedup();
    Error::check(problems).map(|()| homes)
}
