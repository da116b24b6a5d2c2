//! Gives the Secrets of a stored revision their values, which the revision does not hold.

use serde_json::{Map, Value};

use super::entry::has_values;
use super::fields::Ownership;
use super::options::names;
use super::snapshot::{ask, gather};
use super::{Intent, Question, Recall, Snapshot, Target, Unplanned};
use crate::error::Error;
use crate::object::json::{entries, put};
use crate::object::{Object, ObjectId, Resource, has_field, kinds};
use crate::rules::hooks::is_hook;
use crate::setting::EXCEPT;

/// Stands for a value that is known to have been changed, in base64.
const UNKNOWN: &str = "dW5rbm93biB0byBhcHBjdGw=";

/// What became of a Secret's values.
enum Values {
    Found(Map<String, Value>),
    /// They may not be all of the revision's, or only those. The text says so.
    Doubtful(Map<String, Value>, String),
    Gone,
}

pub(super) fn fill_secrets(intent: &mut Intent<'_>, snapshot: &Snapshot) -> Result<(), Unplanned> {
    let Some(recall) = intent.request.recall() else { return Ok(()) };
    check_exceptions(intent, snapshot)?;
    let mut lost_hooks = Vec::new();
    let secrets: Vec<_> =
        intent.manifests.iter_mut().filter(|one| one.is_written() && has_values(&one.object)).collect();
    let found = gather(secrets.iter().map(|one| values_of(&one.object, recall, snapshot)))?;
    for (one, values) in secrets.into_iter().zip(found) {
        let is_selected = intent.request.selects(&one.object);
        // Planning may pass here more than once.
        let data = match values {
            Values::Found(data) => data,
            Values::Doubtful(data, doubt) => {
                let warning = format!("{} {doubt}", one.object);
                intent.warnings.extend((is_selected && !intent.warnings.contains(&warning)).then_some(warning));
                data
            }
            Values::Gone if is_hook(&one.object) => {
                intent.warnings.push(format!("the hook {} is left out, since its values were not stored", one.object));
                lost_hooks.push(one.object.id().clone());
                continue;
            }
            Values::Gone => {
                let problem = one.problem(
                    "its values are gone: they are kept for one step back, and only while its Namespace stays",
                );
                intent.problems.extend((is_selected && !intent.problems.contains(&problem)).then_some(problem));
                continue;
            }
        };
        one.object.edit(|value| put(value, &["data"], data));
    }
    intent.manifests.retain(|one| !lost_hooks.contains(one.object.id()));
    Ok(())
}

/// A mistyped name would let through the very change that it was to hold back.
fn check_exceptions(intent: &Intent<'_>, snapshot: &Snapshot) -> Result<(), Error> {
    let Some((input, options)) = intent.request.input().filter(|(_, options)| !options.except.is_empty()) else {
        return Ok(());
    };
    let stored = input.objects();
    let objects = || stored.iter().map(|(object, _)| object).chain(snapshot.live.values());
    // What a failed deploy was to adopt need not have become a member.
    let is_typed = options.recalls != Some(Target::LastSuccessful);
    match options.except.iter().find(|entry| is_typed && !objects().any(|object| names(entry, object))) {
        Some(entry) => Err(Error::Usage(format!(
            "{EXCEPT} {entry} names no object of the app or the revision: write the kind in full, as in secret/database"
        ))),
        None => Ok(()),
    }
}

fn values_of(secret: &Object, recall: &Recall, snapshot: &Snapshot) -> Result<Values, Unplanned> {
    let version = recall.versions.get(secret.id());
    let id = ObjectId {
        name: version.map_or(secret.name().to_owned(), |number| format!("{}-ver-{number}", secret.name())),
        ..secret.id().clone()
    };
    let (number, nearest) = (recall.number, recall.copies.get(&id).filter(|_| !recall.is_compared));
    let is_of_then = recall.knows_values && nearest.is_none_or(|(base, _)| *base >= number);
    let copy = nearest.filter(|_| is_of_then || !snapshot.live.contains_key(&id)).map(|(_, copy)| copy);
    let source = match snapshot.live.get(&id).filter(|_| copy.is_none()) {
        None if !recall.is_compared => {
            let found = ask!(snapshot, Question::Get(Resource::core(kinds::SECRET, "secrets"), copy.unwrap_or(&id).clone()) => Object);
            let found = found
                .as_ref()
                .map_err(|error| Error::while_doing(format!("Reading the values of {secret}"))(error.clone()))?;
            // A stranger that has taken its name does not have its values.
            found.as_ref().filter(|found| copy.is_some() || snapshot.app.membership.has_released(found))
        }
        live => live,
    };
    let Some(source) = source else {
        return Ok(if recall.is_compared { Values::Found(Map::new()) } else { Values::Gone });
    };
    let (data, ownership) = (&source.value()["data"], Ownership::of(source, source, &snapshot.app.rules));
    let is_declared = |key: &str| has_field(ownership.declared(), &["data", key]);
    let keys = || entries(&secret.value()["data"]).map(|(key, _)| key);
    let with_values = |keys: &mut dyn Iterator<Item = &String>| {
        keys.map(|key| (key.clone(), data[key].clone())).collect::<Map<_, _>>()
    };
    let declared_now = with_values(&mut entries(data).map(|(key, _)| key).filter(|key| is_declared(key)));
    Ok(if recall.is_compared {
        // Whoever changes a value takes its key over, and that is all there is to go by.
        let lost = keys().filter(|key| !declared_now.contains_key(*key)).map(|key| (key.clone(), UNKNOWN.into()));
        Values::Found(lost.chain(declared_now.clone()).collect())
    } else if keys().any(|key| data.get(key).is_none()) {
        Values::Gone
    } else if copy.is_some() && version.is_none() && (!is_of_then || recall.is_outdated) {
        let doubt =
            format!("gets the values that it had before its last change, which may not be those of revision {number}");
        Values::Doubtful(with_values(&mut keys()), doubt)
    } else if let Some(copy) =
        copy.filter(|_| !snapshot.live.contains_key(&id) && entries(data).count() > keys().count())
    {
        let doubt = format!(
            "comes back without the keys that people had added. The Secret {} has them until this succeeds",
            copy.name
        );
        Values::Doubtful(with_values(&mut keys()), doubt)
    } else if copy.is_some()
        || version.is_some()
        || (recall.knows_values && !recall.is_outdated && keys().all(|key| is_declared(key)))
    {
        Values::Found(with_values(&mut keys()))
    } else {
        let doubt = format!("keeps the values that it has now: those of revision {number} are no longer known");
        Values::Doubtful(declared_now.into_iter().chain(with_values(&mut keys())).collect(), doubt)
    })
}
