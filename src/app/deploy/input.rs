//! A deploy's input.

use std::sync::Arc;

use rayon::prelude::*;

use crate::manifest::{Document, Origin};
use crate::object::Object;
use crate::plan::Problem;
use crate::plan::input::extract_rules;
use crate::rules::Rules;

/// Manifests and the rules among them. Cloning is cheap, for planning the same input again.
#[derive(Clone)]
pub struct Input {
    /// As JSON text, which takes a tenth of the memory.
    objects: Arc<[(String, Origin)]>,
    pub(super) rules: Arc<Rules>,
    pub(super) problems: Vec<Problem>,
}

impl From<Vec<Document>> for Input {
    fn from(mut documents: Vec<Document>) -> Self {
        let mut problems = Vec::new();
        let rules = Arc::new(extract_rules(&mut documents, &mut problems));
        Self {
            objects: documents
                .into_par_iter()
                .map(|document| (document.value.to_string(), document.origin))
                .collect::<Vec<_>>()
                .into(),
            rules,
            problems,
        }
    }
}

impl Input {
    pub(super) fn objects(&self) -> Vec<(Object, Origin)> {
        self.objects
            .par_iter()
            .map(|(json, origin)| (Object::new(serde_json::from_str(json).unwrap_or_default()), origin.clone()))
            .collect()
    }
}
