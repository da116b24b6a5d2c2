//! Writes by apply or patch and, where the server or the caller's rights do not allow that, by a plain create or update.

use futures::future::OptionFuture;
use http::Method;
use serde_json::Value;

use super::{Cluster, Guard, Mode, Reply};
use crate::diff::visible;
use crate::object::json::put;
use crate::object::{ApiError, ApiErrorKind, Object, Reason, Resource, keys};
use crate::plan::fields::{Ownership, with_declared_fields};
use crate::rules::{Location, Rules, Validation};

/// The field manager and the validation of a write that is not of a manifest.
const OWN_WRITE: (&str, Validation) = (keys::FIELD_MANAGER, Validation::Ignore);

/// The update of a live object to its manifest.
#[derive(Clone, Copy)]
pub(crate) struct Edit<'a> {
    pub resource: &'a Resource,
    pub desired: &'a Object,
    pub live: &'a Object,
    pub rules: &'a Rules,
    /// Fields of others that have to go, since the manifest makes them invalid.
    pub dropped: &'a [Location],
}

impl<'a> Edit<'a> {
    pub fn ownership(self) -> Ownership<'a> {
        Ownership::of(self.live, self.desired, self.rules).dropping(self.dropped)
    }
}

impl Cluster {
    /// A POST, for appctl's own ConfigMaps and for a look at an object's validity alone.
    pub(crate) async fn post(&self, resource: &Resource, object: &Object, mode: Mode) -> Result<Reply, ApiError> {
        self.send_whole(Method::POST, resource, object, OWN_WRITE, mode).await
    }

    /// Creates the object of a manifest. It is a conflict if that exists.
    pub(crate) async fn create(
        &self,
        resource: &Resource,
        desired: &Object,
        rules: &Rules,
        mode: Mode,
    ) -> Result<Reply, ApiError> {
        let plainly = async {
            let (object, manner) = (with_declared_fields(desired, desired), (keys::PLAIN_MANAGER, rules.validation));
            self.send_whole(Method::POST, resource, &object, manner, mode).await
        };
        if !resource.is_complete {
            return plainly.await;
        }
        match self.apply(resource, desired, Guard::Absent, mode).await {
            // A server without apply looks for the object first.
            Err(error) if error.is(ApiErrorKind::NotFound) && *error.missing == resource.plural => plainly.await,
            Err(error) => fall_back(error, plainly).await,
            applied => applied,
        }
    }

    /// Makes `live` what its manifest declares, and leaves the fields of others. With `is_exact`, only this state of it.
    pub(crate) async fn update(&self, edit: Edit<'_>, is_exact: bool) -> Result<Reply, ApiError> {
        let Edit { resource, desired, live, .. } = edit;
        let guard = |live| if is_exact { Guard::Unchanged(live) } else { Guard::Same(live) };
        let prepared = match edit.ownership().preparation() {
            Some(patch) => match self.merge_patch(resource, live, patch, guard(live), Mode::Real).await {
                Ok(reply) => &reply.object().await?,
                Err(error) => return self.put_after(error, edit, Mode::Real).await,
            },
            None => live,
        };
        match self.apply(resource, desired, guard(prepared), Mode::Real).await {
            Err(error) => self.put_after(error, Edit { live: prepared, ..edit }, Mode::Real).await,
            applied => applied,
        }
    }

    /// What [`update`](Self::update) would make of the object.
    pub(crate) async fn dry_run_update(&self, edit: Edit<'_>) -> Result<Reply, ApiError> {
        let (Edit { resource, desired, live, rules, .. }, ownership) = (edit, edit.ownership());
        let mut applied = self.apply(resource, desired, Guard::None, Mode::DryRun).await;
        let is_final = |error: &ApiError| {
            error.has(Reason::NeedsPlainWrite) || (error.is(ApiErrorKind::Invalid) && !error.has(Reason::InvalidFields))
        };
        if !applied.as_ref().is_err_and(is_final) && ownership.preparation().is_some() {
            // A dry run cannot show an apply that follows a preparing patch, so it is given the result of both.
            // Mostly the patch only passes fields on, and then the apply alone has come to that result.
            let (predicted, alone) =
                (ownership.predict(), OptionFuture::from(applied.clone().ok().map(Reply::object)).await);
            if alone.and_then(Result::ok).is_none_or(|alone| visible(&alone, rules) != visible(&predicted, rules)) {
                applied = self.preview_update(resource, live, &predicted, rules.validation).await;
            }
        }
        match applied {
            Err(error) => self.put_after(error, edit, Mode::DryRun).await,
            applied => applied,
        }
    }

    /// It carries the UID and version of the live object, since it would undo whatever has changed since.
    async fn put_after(&self, error: ApiError, edit: Edit<'_>, mode: Mode) -> Result<Reply, ApiError> {
        let renews_managers = error.has(Reason::StaleManagers);
        let put = async {
            let object = with_declared_fields(&edit.ownership().replacement(renews_managers), edit.desired);
            self.send_whole(Method::PUT, edit.resource, &object, (keys::PLAIN_MANAGER, edit.rules.validation), mode)
                .await
        };
        fall_back(error, put).await
    }

    /// A JSON merge patch on the guard's object.
    pub(crate) async fn merge(
        &self,
        resource: &Resource,
        live: &Object,
        patch: Value,
        guard: Guard<'_>,
        mode: Mode,
    ) -> Result<Reply, ApiError> {
        let error = match self.merge_patch(resource, live, patch.clone(), guard, mode).await {
            Err(error) => error,
            patched => return patched,
        };
        let plainly = async {
            let gone = || ApiError {
                missing: resource.plural.as_str().into(),
                ..ApiError::new(ApiErrorKind::NotFound, format!("{live} is gone"))
            };
            let mut current = self.get(resource, live.id()).await?.ok_or_else(gone)?;
            current.edit(|value| {
                json_patch::merge(value, &patch);
                guard
                    .preconditions()
                    .into_iter()
                    .for_each(|(field, expected)| put(value, &["metadata", field], expected));
            });
            self.send_whole(Method::PUT, resource, &current, OWN_WRITE, mode).await
        };
        fall_back(error, plainly).await
    }
}

/// Where the plain write fails too, the error that says more counts.
async fn fall_back(error: ApiError, plainly: impl Future<Output = Result<Reply, ApiError>>) -> Result<Reply, ApiError> {
    if !error.has(Reason::NeedsPlainWrite) {
        return Err(error);
    }
    plainly.await.map_err(|second| {
        let is_as_before = match second.kind {
            ApiErrorKind::Forbidden => error.is(ApiErrorKind::Forbidden) && !second.has(Reason::Escalation),
            _ => error.has(Reason::UnknownField) && second.has(Reason::UnknownField),
        };
        if is_as_before { error } else { second }
    })
}
