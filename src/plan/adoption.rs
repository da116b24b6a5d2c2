//! Objects of the input that exist and are not members: whose they are, and whether they may be taken.

use super::snapshot::ask;
use super::takeover::claim_on;
use super::{Adoption, DeployOptions, Manifest, Question, Snapshot, Unplanned};
use crate::object::{Object, keys, kinds};
use crate::setting::{ADOPT, FROM_HELM, OTHER_APPS};

/// How the object of this manifest is taken, or why it may not be. `None` if there is nothing to take.
pub(super) fn adoption(
    one: &Manifest,
    options: &DeployOptions,
    snapshot: &Snapshot,
) -> Result<Option<Result<Adoption, String>>, Unplanned> {
    let membership = &snapshot.app.membership;
    let Some(live) = snapshot.live.get(one.object.id()).filter(|live| one.is_written() && !membership.is_member(live))
    else {
        return Ok(None);
    };
    let (has_app_label, overrides) = (live.label(keys::APP).is_some(), options.changes.consent.other_apps);
    let adoption = if live.label(keys::IS_APP).is_some() {
        Err("is the record of an app, and cannot be deployed over".to_owned())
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
    } else if let Some(release) =
        claim_on(live, snapshot)?.filter(|_| !live.is(kinds::NAMESPACE) && !membership.has_released(live))
    {
        let name = live.release().unwrap_or_default().1;
        overrides
            .then(|| Adoption::FromApp(release.clone()))
            .ok_or_else(|| format!("belongs to {release}: pass {FROM_HELM} {name} to take the whole release over"))
    } else {
        // Helm does not mark the CRDs of a chart's folder crds/.
        let is_charts = live.is(kinds::CRD) && options.from_helm.is_some();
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
                format!("already exists and belongs to no app: pass {ADOPT} to take it over ({})", one.origin)
            })
    };
    Ok(Some(adoption.map_err(|objection| format!("Resource '{live}' {objection}"))))
}

fn take_from_app(
    live: &Object,
    options: &DeployOptions,
    snapshot: &Snapshot,
) -> Result<Result<Adoption, String>, Unplanned> {
    let owner =
        ask!(snapshot, Question::Apps => Apps).iter().find(|app| live.label(&app.label.0) == Some(&app.label.1));
    let name = owner.map(|app| format!("'{}' namespace: {} ", app.name, app.namespace)).unwrap_or_default();
    let key = if live.label(keys::APP).is_some() { keys::APP } else { keys::APP_DIGEST };
    let app = format!("app {name}(label '{key}={}')", live.label(key).unwrap_or_default());
    let is_named =
        owner.is_some_and(|app| app.namespace == snapshot.app.namespace && options.adopt_from.contains(&app.name));
    Ok(match options.changes.consent.other_apps || is_named {
        true => Ok(Adoption::FromApp(app)),
        false => {
            Err(format!("is already associated with a different {app}\n  To take it from that app, pass {OTHER_APPS}"))
        }
    })
}
