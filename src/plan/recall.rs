//! Gives the Secrets of a stored revision their values, which the revision does not hold.

use serde_json::{Map, Value};

use super::fields::Ownership;
use super::snapshot::{ask, gather};
use super::{Intent, Question, Recall, Snapshot, Unplanned};
use crate::error::Error;
use crate::object::json::{entries, put};
use crate::object::{Object, ObjectId, Resource, has_field, kinds};

/// Stands for a value that is known to have been changed, in base64.
const UNKNOWN: &str = "dW5rbm93biB0byBhcHBjdGw=";

/// What became of a Secret's values.
enum Values {
    Found(Map<String, Value>),
    /// Those that it has now have to do.
    Current(Map<String, Value>),
    Gone,
}

pub(super) fn fill_secrets(intent: &mut Intent<'_>, snapshot: &Snapshot) -> Result<(), Unplanned> {
    let Some(recall) = intent.request.recall() else { return Ok(()) };
    let has_values = |secret: &Object| secret.is(kinds::SECRET) && secret.value()["data"].is_object();
    let secrets: Vec<_> =
        intent.manifests.iter_mut().filter(|one| one.is_written() && has_values(&one.object)).collect();
    let found = gather(secrets.iter().map(|one| values_of(&one.object, recall, snapshot)))?;
    for (one, values) in secrets.into_iter().zip(found) {
        let (is_selected, number) = (intent.request.selects(&one.object), recall.number);
        // Planning may pass here more than once.
        let data = match values {
            Values::Found(data) => data,
            Values::Current(data) => {
                let warning = format!(
                    "{} keeps the values that it has now: those of revision {number} are no longer known",
                    one.object
                );
                intent.warnings.extend((is_selected && !intent.warnings.contains(&warning)).then_some(warning));
                data
            }
            Values::Gone => {
                let problem = one.problem("its values are gone, since they are kept for one step back only");
                intent.problems.extend((is_selected && !intent.problems.contains(&problem)).then_some(problem));
                continue;
            }
        };
        one.object.edit(|value| put(value, &["data"], data));
    }
    Ok(())
}

fn values_of(secret: &Object, recall: &Recall, snapshot: &Snapshot) -> Result<Values, Unplanned> {
    let version = recall.versions.get(secret.id());
    let id = ObjectId {
        name: version.map_or(secret.name().to_owned(), |number| format!("{}-ver-{number}", secret.name())),
        ..secret.id().clone()
    };
    let copy = recall.copies.get(&id).filter(|_| recall.knows_values && !recall.is_compared);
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
    } else if recall.knows_values || version.is_some() {
        Values::Found(with_values(&mut keys()))
    } else {
        Values::Current(declared_now.into_iter().chain(with_values(&mut keys())).collect())
    })
}
