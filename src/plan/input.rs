//! A deploy's input: its manifests, and the rules that came with them.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use rayon::prelude::*;
use serde_json::Value;

use super::restore::Restore;
use crate::error::Problem;
use crate::manifest::{self, Document, Documents, Origin};
use crate::object::json::{put, text, to_text};
use crate::object::{GroupKind, Object, ObjectId, name_suffix};
use crate::rules::{Rules, annotations};

/// Manifests and the rules among them. Cloning is cheap, for planning the same input again.
#[derive(Clone)]
pub struct Input {
    objects: Arc<[(Mutex<Held>, Origin)]>,
    /// Each kind with each namespace that the manifests name for it, which may be empty.
    pub(crate) places: Vec<(GroupKind, String)>,
    pub(crate) rules: Arc<Rules>,
    /// Gives generated names, so that a deploy that is planned again keeps those that it has shown.
    seed: u64,
    pub(super) problems: Vec<Problem>,
    pub(super) is_partial_backup: bool,
    pub(super) empty_files: Vec<Arc<str>>,
    /// The `Config` documents.
    pub(super) configs: Vec<Value>,
    /// Set if it is a stored revision, whose Secrets have no values.
    pub(super) recall: Option<Arc<Recall>>,
}

/// The first plan takes the parsed manifest. For later ones it stays as JSON text, which takes a tenth of the memory.
enum Held {
    Parsed(Value),
    Text(String),
}

impl Held {
    fn value(&mut self) -> Value {
        match self {
            Self::Text(json) => serde_json::from_str(json).unwrap_or_default(),
            Self::Parsed(value) => {
                let value = value.take();
                *self = Self::Text(to_text(&value));
                value
            }
        }
    }
}

impl From<Vec<Document>> for Input {
    fn from(documents: Vec<Document>) -> Self {
        Documents { documents, empty_files: Vec::new() }.into()
    }
}

impl From<Documents> for Input {
    fn from(Documents { mut documents, empty_files }: Documents) -> Self {
        let mut problems = Vec::new();
        let configs = documents.iter().map(|one| &one.value).filter(|value| Rules::is_config(value)).cloned().collect();
        let rules = Arc::new(extract_rules(&mut documents, &mut problems));
        let places = documents.iter().map(|Document { value, .. }| {
            [&value["apiVersion"], &value["kind"], &value["metadata"]["namespace"]].map(text)
        });
        let places = places
            .unique()
            .map(|[version, kind, namespace]| (GroupKind::of(version, kind), namespace.to_owned()))
            .collect();
        let is_partial_backup =
            documents.iter().any(|one| matches!(Restore::of(&one.value), Ok(Some(Restore { partial: true, .. }))));
        Self {
            objects: documents.into_iter().map(|one| (Held::Parsed(one.value).into(), one.origin)).collect(),
            places,
            rules,
            problems,
            empty_files,
            is_partial_backup,
            configs,
            recall: None,
            seed: 0,
        }
    }
}

/// Where the values of a revision's Secrets are.
#[derive(Debug, Default)]
pub(crate) struct Recall {
    pub number: u64,
    /// A Secret has its values of then, unless it has a copy. If not, all that is known is what it has now.
    pub knows_values: bool,
    /// A run that kept no revision may have set other values since.
    pub is_outdated: bool,
    /// For each Secret the nearest copy, with the revision whose values that holds.
    pub copies: HashMap<ObjectId, (u64, ObjectId)>,
    /// The version that each versioned object had.
    pub versions: HashMap<ObjectId, u64>,
    /// The revision is compared with the cluster, and not deployed.
    pub is_compared: bool,
}

impl Input {
    pub(crate) fn kinds(&self) -> Vec<GroupKind> {
        self.places.iter().map(|(kind, _)| kind).unique().cloned().collect()
    }

    /// With new generated names.
    pub(crate) fn reseeded(self) -> Self {
        Self { seed: fastrand::u64(..), ..self }
    }

    pub(super) fn objects(&self) -> Vec<(Object, Origin)> {
        let parse = |(index, (held, origin)): (usize, &(Mutex<Held>, Origin))| {
            let mut value = held.lock().value();
            // The identity annotation has to hold the name, so the server cannot be left to pick it.
            if text(&value["metadata"]["name"]).is_empty() {
                let prefix: String = text(&value["metadata"]["generateName"]).chars().take(58).collect();
                put(&mut value, &["metadata", "name"], prefix + &name_suffix(self.seed.wrapping_add(index as u64)));
            }
            (Object::new(value), origin.clone())
        };
        self.objects.par_iter().enumerate().map(parse).collect()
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
