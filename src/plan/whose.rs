//! Whose an object is, in words.

use super::snapshot::ask;
use super::{KnownApp, Question, Snapshot, Unplanned};
use crate::object::{Object, keys};

/// The named app whose label the object has, or whose record or history it is.
pub(super) fn app_of<'a>(object: &Object, snapshot: &'a Snapshot) -> Result<Option<&'a KnownApp>, Unplanned> {
    let is_of = |app: &&KnownApp| {
        let is_record = object.label(keys::IS_APP).is_some()
            && object.namespace() == app.namespace
            && object.name().trim_end_matches(".apps.k14s.io") == app.name;
        is_record || [&*app.label.0, keys::CHANGE_APP_LABEL].iter().any(|key| object.label(key) == Some(&app.label.1))
    };
    Ok(ask!(snapshot, Question::Apps => Apps).iter().find(is_of))
}

/// Completes "It belongs to".
pub(super) fn whose(object: &Object, snapshot: &Snapshot) -> Result<String, Unplanned> {
    let has_label = |keys: &[&str]| keys.iter().any(|key| object.label(key).is_some());
    let is_an_apps = has_label(&[keys::APP, keys::APP_DIGEST, keys::IS_APP, keys::IS_APP_CHANGE]);
    let writers = object.managers().iter().filter(|entry| entry.subresource.is_empty());
    Ok(
        match (
            object.annotation(keys::RELEASE_NAME).or(object.recorded_release()),
            writers.min_by_key(|entry| entry.time),
        ) {
            _ if is_an_apps => app_of(object, snapshot)?
                .map_or("an app".to_owned(), |app| format!("app '{}' (namespace: {})", app.name, app.namespace)),
            (Some(release), _) => format!("the Helm release '{release}'"),
            (None, Some(maker)) => format!("no app (written by {})", maker.manager),
            (None, None) => "no app".to_owned(),
        },
    )
}
