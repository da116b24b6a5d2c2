//! Which objects are an app's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::object::json::{fingerprint, put};
use crate::object::{Object, ObjectId, Selector, keys};
use crate::rules::hooks::is_hook;

#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub selector: Selector,
    /// The value of the `appctl/app` label.
    pub digest: String,
    /// For a `label:` app, whose label any manifest may have.
    pub is_by_selector: bool,
    /// If records that were copied share the label: all of them, this app's included.
    pub claimants: Vec<Claimant>,
    /// Set if its members are known by name, as those of a release or of some files are.
    pub named: Option<Arc<Named>>,
}

/// The manifests that name an app's members.
#[derive(Debug, Default)]
pub(crate) struct Named {
    pub manifests: HashMap<ObjectId, Object>,
    /// The namespace and name of the release. `None` for files, which name an object whoever has it.
    pub release: Option<(String, String)>,
    /// The hooks that another release names too.
    pub contested: HashSet<ObjectId>,
}

impl Named {
    fn has(&self, object: &Object) -> bool {
        let (Some(manifest), Some((namespace, name))) = (self.manifests.get(object.id()), &self.release) else {
            return self.manifests.contains_key(object.id());
        };
        // Helm leaves its hooks unmarked, so only a label of the chart's can show that one is another release's.
        let is_own_hook = || {
            is_hook(manifest)
                && !self.contested.contains(object.id())
                && is_hook(object)
                && ["app.kubernetes.io/instance", "release"].iter().all(|key| manifest.label(key) == object.label(key))
        };
        let is_released = object.label(keys::ORPHANED).is_some();
        let is_an_apps = object.identified_version().is_some() && !is_released;
        !is_an_apps
            && object.release().map_or_else(|| !is_released && is_own_hook(), |marks| marks == (namespace, name))
    }
}

/// An app whose record names some label.
#[derive(Clone, Debug)]
pub(crate) struct Claimant {
    pub digest: String,
    pub namespace: String,
    pub created: Option<Timestamp>,
}

impl Membership {
    pub fn digest_of(namespace: &str, name: &str) -> String {
        fingerprint(&format!("{namespace}/{name}"))
    }

    pub fn new(selector: Selector, digest: String) -> Self {
        Self { selector, digest, is_by_selector: false, claimants: Vec::new(), named: None }
    }

    pub fn by_selector(selector: Selector) -> Self {
        let digest = Self::digest_of("label:", &selector.to_string());
        Self { is_by_selector: true, ..Self::new(selector, digest) }
    }

    pub fn by_name(named: Named) -> Self {
        let digest = named.release.as_ref().map_or(Self::digest_of("files:", ""), |(namespace, name)| {
            Self::digest_of(namespace, &format!("helm:{name}"))
        });
        Self { named: Some(Arc::new(named)), ..Self::new(Selector::equal(keys::MANAGED_BY, "Helm"), digest) }
    }

    /// The manifest that names this member, if that is how it is known.
    pub fn manifest_of(&self, object: &Object) -> Option<&Object> {
        self.named.as_ref()?.manifests.get(object.id())
    }

    /// Whether a listing of the app has it, although another app may have deployed it.
    pub fn selects(&self, object: &Object) -> bool {
        self.named.as_ref().map_or_else(|| self.selector.matches(object), |named| named.has(object))
    }

    /// Has the app's label, as members and the objects that controllers make from them do.
    pub fn is_labelled(&self, object: &Object) -> bool {
        if let Some(named) = &self.named {
            return named.has(object);
        }
        let of_named_app = || object.label(keys::APP).is_some() || object.label(keys::IS_APP).is_some();
        self.selector.matches(object)
            && (self.selector.pins(keys::APP) || !of_named_app())
            && !self.was_deployed_by_another(object)
    }

    /// Two apps can select the same object. Then `appctl/app` tells which of them deployed it.
    fn was_deployed_by_another(&self, object: &Object) -> bool {
        let stamp = object.label(keys::APP_DIGEST);
        let is_anothers = match stamp {
            Some(stamp) if stamp == self.digest => false,
            // A wider selector takes in the apps whose own label it asks for.
            Some(stamp) if self.is_by_selector => {
                let is_its_label = |key| {
                    Self::by_selector(Selector::equal(key, object.label(key).unwrap_or_default())).digest == stamp
                };
                !self.selector.pins(keys::APP) && !self.selector.required_keys().any(is_its_label)
            }
            // What kapp deployed has no stamp. It falls to the record beside it, or else to the original.
            _ => {
                let rank =
                    |app: &&Claimant| (Some(&*app.digest) != stamp, app.namespace != object.namespace(), app.created);
                self.claimants.iter().min_by_key(rank).is_some_and(|app| app.digest != self.digest)
            }
        };
        is_anothers && object.identified_version().is_some()
    }

    pub fn is_member(&self, object: &Object) -> bool {
        self.is_labelled(object) && (self.named.is_some() || object.identified_version().is_some())
    }

    /// A member or the record of some other app.
    pub fn is_another_apps(&self, object: &Object) -> bool {
        let labelled = object.label(keys::APP).is_some()
            || (object.label(keys::APP_DIGEST).is_some() && object.label(keys::ORPHANED).is_none());
        object.label(keys::IS_APP).is_some()
            || (labelled && object.identified_version().is_some() && !self.is_member(object))
    }

    pub fn has_released(&self, object: &Object) -> bool {
        object.label(keys::ORPHANED_BY) == Some(&self.digest) && object.identified_version().is_some()
    }

    /// The merge patch of labels that turns a member into an orphan.
    pub fn release_labels(&self) -> Value {
        let mut labels = Value::Null;
        for key in self.selector.required_keys().chain([keys::APP_DIGEST]) {
            put(&mut labels, &[key], Value::Null);
        }
        put(&mut labels, &[keys::ORPHANED], "");
        put(&mut labels, &[keys::ORPHANED_BY], self.digest.as_str());
        labels
    }
}
