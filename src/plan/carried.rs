//! Live values that a manifest does not mean to undo, although an apply of it would.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::Value;

use super::fields::Ownership;
use super::snapshot::{ask, gather};
use super::{Manifest, Question, Snapshot, Unplanned};
use crate::object::json::{entries, items, put, text};
use crate::object::{GroupKind, Object, has_field, kinds};

/// A `caBundle` is a placeholder if it holds no certificate, or if the object asks an injector for one.
pub(super) fn keep_injected_authorities(desired: &mut Object, live: &Object) {
    if !desired.is_any(kinds::WEBHOOKS) && !desired.is_any(&[kinds::CRD, kinds::API_SERVICE]) {
        return;
    }
    let asks_for_one = entries(&desired.metadata()["annotations"])
        .any(|(key, _)| key.contains("/inject-ca") || key.ends_with("/inject-apiserver-ca"));
    let webhooks = items(&desired.value()["webhooks"]).iter().enumerate().map(|(index, webhook)| {
        let twin = items(&live.value()["webhooks"]).iter().find(|twin| twin["name"] == webhook["name"]);
        (format!("/webhooks/{index}/clientConfig/caBundle"), twin.map(|twin| &twin["clientConfig"]["caBundle"]))
    });
    let others = ["/spec/caBundle", "/spec/conversion/webhook/clientConfig/caBundle"];
    let places = webhooks.chain(others.map(|place| (place.to_owned(), live.value().pointer(place)))).collect_vec();
    let is_placeholder = |bundle: &Value| {
        let pem = BASE64_STANDARD.decode(text(bundle).split_whitespace().collect::<String>()).unwrap_or_default();
        asks_for_one || !String::from_utf8_lossy(&pem).contains("-----BEGIN")
    };
    for (place, injected) in places {
        if let Some(injected) = injected.filter(|bundle| !text(bundle).is_empty())
            && desired.value().pointer(&place).is_some_and(is_placeholder)
        {
            desired.edit(|value| value.pointer_mut(&place).into_iter().for_each(|bundle| bundle.clone_from(injected)));
        }
    }
}

/// A workload that drops `replicas` for an autoscaler goes on declaring its count, until the autoscaler takes the field.
pub(super) fn keep_scaled_replicas(manifests: &mut [Manifest], snapshot: &Snapshot) -> Result<(), Unplanned> {
    let declared: Vec<Object> = manifests
        .iter()
        .map(|one| &one.object)
        .filter(|object| object.spec()["scaleTargetRef"].is_object())
        .cloned()
        .collect();
    let keep = |object: &mut Object| {
        let Some(live) = snapshot.live.get(object.id()).filter(|live| live.spec()["replicas"].is_i64()) else {
            return Ok(());
        };
        // Reading who owns what is costly, so it is left for a count that dropping the field would change.
        if live.spec()["replicas"] == 1
            || !has_field(Ownership::of(live, object, &snapshot.app.rules).declared(), &["spec", "replicas"])
        {
            return Ok(());
        }
        let targets_it = |scaler: &Object| {
            let target = &scaler.spec()["scaleTargetRef"];
            scaler.namespace() == live.namespace()
                && target["name"] == live.name()
                && target["kind"].as_str().unwrap_or("Deployment") == live.kind().kind
        };
        let is_scaled = declared.iter().any(targets_it) || {
            let Some(resource) = snapshot.catalog.preferred(&GroupKind::from(kinds::AUTOSCALER)) else { return Ok(()) };
            // One of the app's own that has left the input is about to go. What cannot be listed may well exist.
            let stays = |scaler: &&Object| !snapshot.app.membership.is_member(scaler);
            let found = ask!(snapshot, Question::List(Arc::clone(resource), live.namespace().to_owned()) => Objects);
            found.as_ref().is_none_or(|scalers| scalers.iter().filter(stays).any(targets_it))
        };
        if is_scaled {
            object.edit(|value| put(value, &["spec", "replicas"], live.spec()["replicas"].clone()));
        }
        Ok(())
    };
    gather(
        manifests.iter_mut().map(|one| &mut one.object).filter(|object| object.spec()["replicas"].is_null()).map(keep),
    )
    .map(drop)
}
