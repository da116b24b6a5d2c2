//! Objects of the input that exist and are not members: whose they are, and whether they may be taken.

use super::takeover::claim_on;
use super::whose::app_of;
use super::{Adoption, DeployOptions, Manifest, Snapshot, Unplanned};
use crate::error::Conflict;
use crate::object::{Object, is_similar, keys, kinds};
use crate::setting::{ADOPT, FROM_HELM, NAMED_APPS, OTHER_APPS};

/// How the object of this manifest is taken, or why it may not be. `None` if there is nothing to take.
pub(super) fn adoption(
    one: &Manifest,
    options: &DeployOptions,
    snapshot: &Snapshot,
) -> Result<Option<Result<Adoption, Conflict>>, Unplanned> {
    let membership = &snapshot.app.membership;
    let Some(live) = snapshot.live.get(one.object.id()).filter(|live| one.is_written() && !membership.is_member(live))
    else {
        return Ok(None);
    };
    let (has_app_label, overrides) = (live.label(keys::APP).is_some(), options.changes.consent.other_apps);
    let conflict = |fact: &str, advice: String| Conflict { object: live.clone(), fact: fact.to_owned(), advice };
    let adoption = if live.label(keys::IS_APP).is_some() {
        Err(conflict("is the record of an app, and cannot be deployed over", String::new()))
    } else if let Some(release) = snapshot.app.release.as_ref().filter(|_| snapshot.app.is_handed_over(live)) {
        Ok(Adoption::FromApp(format!("the Helm release '{}'", release.name)))
    } else if !has_app_label
        && live.label(keys::APP_DIGEST) == Some(&membership.digest)
        && live.identified_version().is_some()
    {
        // Someone has taken only the app's label off a member.
        Ok(Adoption::Unowned)
    } else if membership.is_another_apps(live) || (has_app_label && !membership.is_labelled(live)) {
        take_from_app(live, options, snapshot)?
    } else if let Some((release, name)) =
        claim_on(live, snapshot)?.filter(|_| !live.is(kinds::NAMESPACE) && !membership.has_released(live))
    {
        overrides.then(|| Adoption::FromApp(release.clone())).ok_or_else(|| {
            conflict(
                &format!("belongs to {release}"),
                format!("To take the whole release over, pass {FROM_HELM} {name}"),
            )
        })
    } else {
        // Helm does not mark the CRDs of a chart's folder crds/.
        let is_charts = live.is(kinds::CRD) && snapshot.app.release.is_some();
        let was_made_for_the_app = has_app_label && !live.has_annotation(keys::IDENTITY);
        let has_moved = || snapshot.live.values().any(|other| other.uid() == live.uid() && membership.is_member(other));
        let is_allowed = (has_app_label && has_moved())
            || is_charts
            || options.adopt
            || overrides
            || one.directives.create.is_some();
        (is_allowed || was_made_for_the_app || membership.has_released(live) || live.is(kinds::NAMESPACE))
            .then_some(Adoption::Unowned)
            .ok_or_else(|| {
                conflict(
                    &format!("already exists and belongs to no app ({})", one.origin.file),
                    format!("To take over what belongs to no app, pass {ADOPT}"),
                )
            })
    };
    Ok(Some(adoption))
}

fn take_from_app(
    live: &Object,
    options: &DeployOptions,
    snapshot: &Snapshot,
) -> Result<Result<Adoption, Conflict>, Unplanned> {
    let (own, owner) = (&snapshot.app, app_of(live, snapshot)?);
    let name = owner.map_or_default(|app| format!("'{}' namespace: {} ", app.name, app.namespace));
    let key = if live.label(keys::APP).is_some() { keys::APP } else { keys::APP_DIGEST };
    let app = format!("app {name}(label '{key}={}')", live.label(key).unwrap_or_default());
    let neighbour = owner.filter(|app| app.namespace == own.namespace);
    if options.changes.consent.other_apps || neighbour.is_some_and(|app| options.adopt_from.contains(&app.name)) {
        return Ok(Ok(Adoption::FromApp(app)));
    }
    let is_new = own.record.as_ref().is_some_and(|record| record.uid().is_empty());
    let slip = owner.filter(|app| is_new && is_similar(&app.name, &own.name));
    let slip = slip.map(|app| format!("Did you mean app '{}' in namespace {}? ", app.name, app.namespace));
    let flag = neighbour.map_or(OTHER_APPS.to_owned(), |app| format!("{NAMED_APPS} {}", app.name));
    let advice = format!("{}To take objects from that app, pass {flag}", slip.unwrap_or_default());
    Ok(Err(Conflict { object: live.clone(), fact: format!("is already associated with a different {app}"), advice }))
}
