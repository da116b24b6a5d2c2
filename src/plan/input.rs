//! Documents into the objects that a deploy wants, and the rules that came with them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde_json::Value;

use super::Problem;
use super::normalise::normalise;
use crate::manifest::{self, Document, Origin};
use crate::object::json::{put, take, text};
use crate::object::{Catalog, Object, ObjectId, is_dns_label, keys, random_suffix};
use crate::rules::annotations::{self, Directives};
use crate::rules::{Rules, UpdateStrategy};

/// Which namespaces the objects go to. The steps apply in the order of the fields.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// For objects that name none. `None` is the record's namespace.
    pub default_namespace: Option<String>,
    /// Moves every namespaced object here.
    pub into: Option<String>,
    /// Renames namespaces. If not empty, an unmapped namespace is an error.
    pub map: BTreeMap<String, String>,
    /// If set, any other scope is an error.
    pub allowed: Option<AllowedScopes>,
}

/// Where a deploy may write, besides the namespaces that its [`Placement`] names.
#[derive(Clone, Debug, Default)]
pub struct AllowedScopes {
    /// These namespaces.
    pub namespaces: Vec<String>,
    /// Any namespace.
    pub all_namespaces: bool,
    /// Cluster-scoped objects.
    pub cluster: bool,
}

/// An object from the input.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub object: Object,
    pub origin: Origin,
    pub directives: Directives,
}

impl Wanted {
    /// Whether appctl writes it, as opposed to only naming it.
    pub fn is_written(&self) -> bool {
        !self.object.has_annotation(annotations::EXISTS) && !self.object.has_annotation(annotations::NOOP)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::about(&self.object, message).at(&self.origin)
    }
}

/// Takes the `Config` documents out of the input.
pub(crate) fn extract_rules(documents: &mut Vec<Document>, problems: &mut Vec<Problem>) -> Rules {
    let mut rules = Rules::default();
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

pub(crate) struct Preparer<'a> {
    /// Includes the CRDs of the input.
    pub catalog: &'a Catalog,
    pub rules: &'a Rules,
    pub placement: &'a Placement,
    pub default_namespace: &'a str,
    pub default_update: Option<UpdateStrategy>,
}

impl Preparer<'_> {
    /// The valid objects, each once. What is wrong with the others goes to `problems`.
    pub fn prepare(&self, input: Vec<(Object, Origin)>, problems: &mut Vec<Problem>) -> Vec<Wanted> {
        let mut wanted: Vec<Wanted> = Vec::with_capacity(input.len());
        let mut positions: HashMap<ObjectId, usize> = HashMap::with_capacity(input.len());
        for (mut object, origin) in input {
            let next = match self.prepare_one(&mut object) {
                Ok(directives) => Wanted { object, origin, directives },
                Err(message) => {
                    problems.push(Problem::about(&object, message).at(&origin));
                    continue;
                }
            };
            match positions.entry(next.object.id().clone()) {
                Entry::Vacant(position) => {
                    position.insert(wanted.len());
                    wanted.push(next);
                }
                Entry::Occupied(first) if wanted[*first.get()].object.value() != next.object.value() => {
                    let first = &wanted[*first.get()].origin;
                    problems.push(
                        next.problem(format!(
                            "found multiple times with different content, first at {first}: remove one"
                        )),
                    );
                }
                Entry::Occupied(_) => {}
            }
        }
        wanted
    }

    fn prepare_one(&self, object: &mut Object) -> Result<Directives, String> {
        if self.is_namespaced(object)? && object.namespace().is_empty() {
            object.edit(|value| put(value, &["metadata", "namespace"], self.default_namespace));
        }
        let namespace = self.namespace_for(object)?;
        object.edit(|value| {
            take(value, &["metadata", "namespace"]);
            if let Some(namespace) = namespace {
                put(value, &["metadata", "namespace"], namespace);
            }
            // The identity annotation has to hold the name, so the server cannot be left to pick it.
            if text(&value["metadata"]["name"]).is_empty() {
                let prefix: String = text(&value["metadata"]["generateName"]).chars().take(58).collect();
                put(value, &["metadata", "name"], prefix + &random_suffix());
            }
        });
        if object.name().contains(['/', '%']) || [".", ".."].contains(&object.name()) {
            return Err("metadata.name may not contain '/' or '%', nor be '.' or '..'".into());
        }
        if object.label(keys::IS_APP).is_some() {
            return Err(format!(
                "has the label {}, which marks an app's record: remove it from the input",
                keys::IS_APP
            ));
        }
        normalise(object, self.rules)?;
        self.rules.change_groups(object)?;
        self.rules.change_rules(object)?;
        Directives::of(object, self.default_update)
    }

    fn is_namespaced(&self, object: &Object) -> Result<bool, String> {
        let (kind, versions) = (object.kind(), self.catalog.versions(object.kind()));
        if let Some(resource) = self.catalog.resource_of(object) {
            Ok(resource.namespaced)
        } else if let Some(service) = self.catalog.unavailable_service(&kind.group) {
            Err(format!("its APIService {service} is unavailable: repair that first"))
        } else if object.has_annotation(annotations::EXISTS) || object.has_annotation(annotations::NOOP) {
            Ok(!object.namespace().is_empty())
        } else if versions.is_empty() {
            Err(format!(
                "the cluster has no kind {kind}: check kind and apiVersion, or add its CustomResourceDefinition to the input"
            ))
        } else {
            let served = versions.iter().map(|resource| resource.api_version()).join(" or ");
            Err(format!("the cluster does not serve {kind} in version {}: use {served}", object.version()))
        }
    }

    fn namespace_for(&self, object: &Object) -> Result<Option<String>, String> {
        let Placement { into, map, allowed, .. } = self.placement;
        if !self.is_namespaced(object)? {
            let refused = allowed.as_ref().is_some_and(|allowed| !allowed.cluster);
            return if refused {
                Err("cluster-scoped objects are not allowed: add --allow-cluster".into())
            } else {
                Ok(None)
            };
        }
        let mut namespace = into.as_deref().unwrap_or(object.namespace());
        if !map.is_empty() {
            namespace = map
                .get(namespace)
                .ok_or_else(|| format!("namespace '{namespace}' is not mapped: add --map-ns {namespace}=..."))?;
        }
        if !is_dns_label(namespace) {
            return Err(format!("'{namespace}' is not a namespace name: use lower-case letters, digits and '-'"));
        }
        let named = namespace == self.default_namespace || into.is_some() || !map.is_empty();
        match allowed {
            Some(allowed)
                if !named && !allowed.all_namespaces && !allowed.namespaces.iter().any(|name| name == namespace) =>
            {
                Err(format!("namespace '{namespace}' is not allowed: add --allow-ns {namespace}"))
            }
            _ => Ok(Some(namespace.to_owned())),
        }
    }
}
