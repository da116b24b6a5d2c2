//! A deploy's input: its manifests, and the rules that came with them.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use crate::error::Problem;
use crate::manifest::{self, Document, Origin};
use crate::object::json::text;
use crate::object::{GroupKind, Object};
use crate::rules::{Rules, annotations};

/// Manifests and the rules among them. Cloning is cheap, for planning the same input again.
#[derive(Clone)]
pub struct Input {
    /// As JSON text, which takes a tenth of the memory.
    objects: Arc<[(String, Origin)]>,
    pub(crate) kinds: Vec<GroupKind>,
    pub(crate) rules: Arc<Rules>,
    pub(super) problems: Vec<Problem>,
}

impl From<Vec<Document>> for Input {
    fn from(mut documents: Vec<Document>) -> Self {
        let mut problems = Vec::new();
        let rules = Arc::new(extract_rules(&mut documents, &mut problems));
        let types = documents.iter().map(|Document { value, .. }| (text(&value["apiVersion"]), text(&value["kind"])));
        let kinds = types.unique().map(|(api_version, kind)| GroupKind::of(api_version, kind)).collect();
        let objects: Vec<_> = documents.into_par_iter().map(|one| (one.value.to_string(), one.origin)).collect();
        Self { objects: objects.into(), kinds, rules, problems }
    }
}

impl Input {
    pub(super) fn objects(&self) -> Vec<(Object, Origin)> {
        let parse = |json: &str| Object::new(serde_json::from_str(json).unwrap_or_default());
        self.objects.par_iter().map(|(json, origin)| (parse(json), origin.clone())).collect()
    }
}

/// Takes the `Config` documents out of the input.
fn extract_rules(documents: &mut Vec<Document>, problems: &mut Vec<Problem>) -> Rules {
    let mut rules = Rules::built_in();
    documents.retain(|Document { value, origin }| {
        let is_config = Rules::is_config(value);
        let in_config_map =
            value["kind"] == "ConfigMap" && value["metadata"]["labels"].get(annotations::CONFIG_LABEL).is_some();
        let added = match (is_config, in_config_map) {
            (true, _) => rules.add(value),
            (_, true) => embedded_config(value).and_then(|config| rules.add(&config)),
            _ => Ok(()),
        };
        problems.extend(added.err().map(|message| Problem::new(format!("Config: {message}")).at(origin)));
        !is_config
    });
    rules
}

fn embedded_config(config_map: &Value) -> Result<Value, String> {
    let documents =
        manifest::parse("config.yml", text(&config_map["data"]["config.yml"])).map_err(|error| error.to_string())?;
    let config = documents.into_iter().map(|document| document.value).exactly_one().ok().filter(Rules::is_config);
    config.ok_or_else(|| {
        format!("a ConfigMap labelled {} needs one Config under data[\"config.yml\"]", annotations::CONFIG_LABEL)
    })
}
