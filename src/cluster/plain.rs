//! Writes by apply or patch and, where the server or the caller's rights do not allow that, by a plain create or update.

use http::Method;
use serde_json::Value;

use super::{Cluster, Guard, Mode, Reply};
use crate::object::json::put;
use crate::object::{ApiError, ApiErrorKind, Object, Reason, Resource, keys};
use crate::plan::fields::{Ownership, with_declared_fields};
use crate::rules::Rules;

impl Cluster {
    /// A POST, for appctl's own ConfigMaps and for validation.
    pub(crate) async fn post(&self, resource: &Resource, object: &Object, mode: Mode) -> Result<Reply, ApiError> {
        self.send_whole(Method::POST, resource, object, keys::FIELD_MANAGER, mode).await
    }

    /// Creates the object of a manifest. It is a conflict if that exists.
    pub(crate) async fn create(&self, resource: &Resource, desired: &Object, mode: Mode) -> Result<Reply, ApiError> {
        let plainly = async {
            self.send_whole(Method::POST, resource, &with_declared_fields(desired, desired), keys::PLAIN_MANAGER, mode)
                .await
        };
        if !resource.is_complete {
            return plainly.await;
        }
        match self.apply(resource, desired, Guard::Absent, mode).await {
            // A server without apply looks for the object first.
            Err(error) if error.is(ApiErrorKind::NotFound) && *error.missing == resource.plural => plainly.await,
            applied => or_plainly(applied, plainly).await,
        }
    }

    /// Makes `live` what its manifest declares, and leaves the fields of others. With `is_exact`, only this state of it.
    pub(crate) async fn update(
        &self,
        resource: &Resource,
        (desired, live): (&Object, &Object),
        rules: &Rules,
        is_exact: bool,
    ) -> Result<Reply, ApiError> {
        let guard = |live| if is_exact { Guard::Unchanged(live) } else { Guard::Same(live) };
        let prepared = match Ownership::of(live, desired, rules).preparation() {
            Some(patch) => match self.merge_patch(resource, live, patch, guard(live), Mode::Real).await {
                Ok(reply) => &reply.object().await?,
                Err(error) => {
                    return or_plainly(Err(error), self.put(resource, desired, live, rules, Mode::Real)).await;
                }
            },
            None => live,
        };
        let applied = self.apply(resource, desired, guard(prepared), Mode::Real).await;
        or_plainly(applied, self.put(resource, desired, prepared, rules, Mode::Real)).await
    }

    /// What [`update`](Self::update) would make of `live`.
    pub(crate) async fn dry_run_update(
        &self,
        resource: &Resource,
        desired: &Object,
        live: &Object,
        rules: &Rules,
    ) -> Result<Reply, ApiError> {
        let mut applied = self.apply(resource, desired, Guard::None, Mode::DryRun).await;
        let is_final = |error: &ApiError| {
            error.has(Reason::NeedsPlainWrite) || (error.is(ApiErrorKind::Invalid) && !error.has(Reason::InvalidFields))
        };
        let ownership = Ownership::of(live, desired, rules);
        if !applied.as_ref().is_err_and(is_final) && ownership.preparation().is_some() {
            // A dry run cannot show an apply that follows a preparing patch, so it is given the result of both.
            applied = self.preview_update(resource, live, &ownership.predict()).await;
        }
        or_plainly(applied, self.put(resource, desired, live, rules, Mode::DryRun)).await
    }

    /// It carries the UID and version of `live`, since it would undo whatever has changed since.
    async fn put(
        &self,
        resource: &Resource,
        desired: &Object,
        live: &Object,
        rules: &Rules,
        mode: Mode,
    ) -> Result<Reply, ApiError> {
        let object = with_declared_fields(&Ownership::of(live, desired, rules).replacement(), desired);
        self.send_whole(Method::PUT, resource, &object, keys::PLAIN_MANAGER, mode).await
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
        let patched = self.merge_patch(resource, live, patch.clone(), guard, mode).await;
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
            self.send_whole(Method::PUT, resource, &current, keys::FIELD_MANAGER, mode).await
        };
        or_plainly(patched, plainly).await
    }
}

/// A caller who may write in neither way hears about the first.
async fn or_plainly(
    first: Result<Reply, ApiError>,
    plainly: impl Future<Output = Result<Reply, ApiError>>,
) -> Result<Reply, ApiError> {
    match first {
        Err(error) if error.has(Reason::NeedsPlainWrite) => plainly.await.map_err(|second| {
            let lacks_both = [&error, &second].iter().all(|error| error.is(ApiErrorKind::Forbidden))
                && !second.has(Reason::Escalation);
            if lacks_both { error } else { second }
        }),
        outcome => outcome,
    }
}
