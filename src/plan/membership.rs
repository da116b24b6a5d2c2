//! Which objects are an app's.

use serde_json::Value;

use crate::object::json::{fingerprint, put};
use crate::object::{Object, Selector, keys};

#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub selector: Selector,
    /// The value of the `appctl/app` label.
    pub digest: String,
}

impl Membership {
    pub fn digest_of(namespace: &str, name: &str) -> String {
        fingerprint(&format!("{namespace}/{name}"))
    }

    pub fn by_selector(selector: Selector) -> Self {
        Self { digest: Self::digest_of("label:", &selector.to_string()), selector }
    }

    /// Has the app's label, as members and the objects that controllers make from them do.
    pub fn is_labelled(&self, object: &Object) -> bool {
        let of_named_app = object.label(keys::APP).is_some() || object.label(keys::IS_APP).is_some();
        self.selector.matches(object) && (!of_named_app || self.selector.pins(keys::APP))
    }

    pub fn is_member(&self, object: &Object) -> bool {
        self.is_labelled(object) && object.identified_version().is_some()
    }

    /// A member or the record of some other app.
    pub fn is_another_apps(&self, object: &Object) -> bool {
        let labelled = object.label(keys::APP).is_some()
            || (object.label(keys::APP_DIGEST).is_some() && object.label(keys::ORPHANED).is_none());
        object.label(keys::IS_APP).is_some()
            || (labelled && object.identified_version().is_some() && !self.is_member(object))
    }

    pub fn has_released(&self, object: &Object) -> bool {
        object.label(keys::ORPHANED_BY) == Some(&self.digest)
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
