//! Plans all the apps of a group before any of them changes.

use std::collections::HashMap;
use std::sync::Arc;

use super::{App, Operation};
use crate::error::Error;
use crate::object::ObjectId;
use crate::plan::{DeleteOptions, DeployOptions, Group, Home, Input, Intent, Request};

/// One app's part in the run of a group.
pub(crate) struct Turn {
    pub app: App,
    request: Request,
    /// `None` if it can be planned only once the earlier apps are there, as when their operator installs its CRDs.
    pub planned: Option<Operation>,
}

impl Turn {
    /// For `app`, which has a listener now. If the earlier apps `have_changed`, it is planned again.
    pub async fn take(self, app: App, have_changed: bool) -> Result<Operation, Error> {
        match self.planned.filter(|_| !have_changed) {
            Some(operation) => Ok(operation.reporting_to(app)),
            None => Operation::plan_for(&app, self.request).await,
        }
    }
}

/// The deploys in their order, and then the deletes. Each plan counts on the changes of those before it.
pub(crate) async fn plan_group(
    deploy: Option<(Vec<(App, Input)>, &DeployOptions)>,
    (deleted, delete_options): (&[App], &DeleteOptions),
) -> Result<Vec<Turn>, Error> {
    let mut group = Group { is_deployed: deploy.is_some(), ..Group::default() };
    let mut requests = Vec::new();
    if let Some((deployed, options)) = deploy {
        group.homes = Arc::new(homes(&deployed, options).await?);
        let mut options = options.clone();
        options.adopt_from.extend(deployed.iter().map(|(app, _)| app).chain(deleted).map(|app| app.name().to_owned()));
        requests.extend(deployed.into_iter().map(|(app, input)| (app, Request::deploy_of(input, options.clone()))));
    }
    requests.extend(deleted.iter().map(|app| (app.clone(), Request::Delete(delete_options.clone()))));
    let mut turns = Vec::new();
    for (app, mut request) in requests {
        request.options_mut().group = group.clone();
        let planned = match Operation::plan_for(&app, request.clone()).await {
            Err(Error::Input(problems)) if !group.earlier.is_empty() && problems.iter().all(|one| one.may_pass) => None,
            planned => Some(planned?),
        };
        group.earlier.extend(planned.iter().flat_map(|operation| operation.plan().changes.clone()));
        group.passed.push(app.name().to_owned());
        request.options_mut().group.earlier.clear();
        turns.push(Turn { app, request, planned });
    }
    Ok(turns)
}

/// What is wrong with a manifest by itself is left for the plan of its app to say.
async fn homes(deployed: &[(App, Input)], options: &DeployOptions) -> Result<HashMap<ObjectId, Home>, Error> {
    let (mut homes, mut problems) = (HashMap::new(), Vec::new());
    let Some((first, _)) = deployed.first() else { return Ok(homes) };
    let mut catalog =
        first.0.cluster.discover().await.map_err(Error::while_doing("Discovering the cluster's kinds"))?;
    let may_share = options.changes.consent.other_apps || !options.adopt_from.is_empty();
    for (app, input) in deployed {
        let request = Request::deploy_of(input.clone(), options.clone());
        let intent = Intent::new(&request, &catalog, app.namespace(), true);
        for one in intent.manifests.iter().filter(|one| one.is_written()) {
            let home = Home { manifest: one.object.clone(), app: app.name().to_owned(), digest: app.0.digest() };
            let other = homes.insert(one.object.id().clone(), home).filter(|_| !may_share);
            problems.extend(
                other.map(|other| one.problem(format!("is also in the input of app {}: remove one", other.app))),
            );
        }
        catalog = intent.catalog;
    }
    Error::check(problems).map(|()| homes)
}
