//! What should exist afterwards: manifests for a deploy, and none for a delete.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::entry::Entry;
use super::normalise::normalise;
use super::restore::Restore;
use super::{ChangeOptions, DeleteOptions, DeployOptions, Hook, Input, Placement, Recall, secret};
use crate::error::Problem;
use crate::manifest::Origin;
use crate::object::json::{put, take};
use crate::object::{Catalog, Object, ObjectId, is_dns_label, keys, kinds};
use crate::rules::annotations::{self, Directives};
use crate::rules::hooks::{HookRule, is_hook};
use crate::rules::{Rules, Validation};
use crate::setting::{ALLOW_CLUSTER, ALLOW_NAMESPACE, MAP_NAMESPACE};

/// What the caller asked for. It can be planned any number of times.
#[derive(Clone)]
pub(crate) enum Request {
    Deploy(Input, Box<DeployOptions>),
    Delete(DeleteOptions),
}

impl Request {
    pub fn deploy_of(input: Input, mut options: DeployOptions) -> Self {
        options.prune = options.prune.filter(|_| !input.is_partial_backup);
        Self::Deploy(input.reseeded(), Box::new(options))
    }

    pub fn options(&self) -> &ChangeOptions {
        match self {
            Self::Deploy(_, options) => &options.changes,
            Self::Delete(options) => &options.changes,
        }
    }

    #[cfg(feature = "cli")]
    pub fn options_mut(&mut self) -> &mut ChangeOptions {
        match self {
            Self::Deploy(_, options) => &mut options.changes,
            Self::Delete(options) => &mut options.changes,
        }
    }

    pub fn deploy(&self) -> Option<&DeployOptions> {
        if let Self::Deploy(_, options) = self { Some(options) } else { None }
    }

    pub(super) fn recall(&self) -> Option<&Recall> {
        self.input()?.0.recall.as_deref()
    }

    /// The manifests, and how they are written. Those of a delete are its hooks.
    pub fn input(&self) -> Option<(&Input, &DeployOptions)> {
        match self {
            Self::Deploy(input, options) => Some((input, options)),
            Self::Delete(options) => options.hooks.as_deref().map(|(input, options)| (input, options)),
        }
    }

    /// Whether the filters let the object through.
    pub(super) fn selects(&self, object: &Object) -> bool {
        self.options().filter.matches(object) && !self.deploy().is_some_and(|options| options.excepts(object))
    }

    pub fn delete(&self) -> Option<&DeleteOptions> {
        if let Self::Delete(options) = self { Some(options) } else { None }
    }
}

/// A request as it applies to one cluster.
pub(crate) struct Intent<'a> {
    pub request: &'a Request,
    /// The valid manifests, each once and in its namespace.
    pub manifests: Vec<Manifest>,
    /// What is wrong with the others.
    pub problems: Vec<Problem>,
    /// What the cluster serves once the input's CRDs are written.
    pub catalog: Catalog,
    pub validation: Validation,
    pub warnings: Vec<String>,
    /// The manifests as a revision keeps them, if there may be one.
    pub entries: Vec<Entry>,
}

impl<'a> Intent<'a> {
    /// `namespace` is the app's own.
    pub fn new(request: &'a Request, served: &Catalog, namespace: &str, made_by_kapp: bool) -> Self {
        let usual = if made_by_kapp { Validation::Warn } else { Validation::Strict };
        let validation = request.input().and_then(|(_, options)| options.validation).unwrap_or(usual);
        let mut intent = Self {
            request,
            manifests: Vec::new(),
            problems: Vec::new(),
            catalog: served.clone(),
            validation,
            warnings: Vec::new(),
            entries: Vec::new(),
        };
        if let Some((input, options)) = request.input() {
            let mut objects = input.objects();
            // The server would quote them, and they may be misplaced values.
            for (secret, origin) in
                objects.iter_mut().filter(|(object, _)| object.is(kinds::SECRET) && validation != Validation::Strict)
            {
                if secret::drop_unknown_fields(secret) && validation == Validation::Warn {
                    intent.warnings.push(format!("{origin}: a Secret has unknown fields, which are left out"));
                }
            }
            let earlier = options.changes.group.earlier_writes().map(|change| &change.object);
            earlier
                .chain(objects.iter().map(|(object, _)| object))
                .for_each(|object| intent.catalog.add_definition(object));
            let default_namespace = options.placement.default_namespace.as_deref().unwrap_or(namespace);
            let preparer = Preparer { catalog: &intent.catalog, rules: &input.rules, options, default_namespace };
            intent.problems.clone_from(&input.problems);
            intent.manifests = preparer.prepare(objects, &mut intent.problems);
            if (!options.preview && options.revision_limit > 0)
                || intent.manifests.iter().any(|one| is_hook(&one.object))
            {
                intent.entries =
                    intent.manifests.par_iter().map(|one| Entry::of(&one.object, one.restore.is_some())).collect();
            }
        }
        intent
    }
}

/// An object from the input.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub object: Object,
    pub origin: Origin,
    pub directives: Directives,
    /// Set if it comes from a backup.
    pub restore: Option<Arc<Restore>>,
    /// Set once it is known to run as a hook.
    pub hook: Option<Hook>,
}

impl Manifest {
    /// Whether appctl writes it, as opposed to only naming it.
    pub fn is_written(&self) -> bool {
        !self.object.has_annotation(annotations::EXISTS) && !self.object.has_annotation(annotations::NOOP)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::about(&self.object, message).at(&self.origin)
    }
}

/// Whether all manifests of this object are hooks, and no two of them share an event.
fn takes_turns(object: &Object, earlier: &[Manifest]) -> bool {
    let mut twins = earlier.iter().filter(|one| one.object.id() == object.id()).map(|one| HookRule::of(&one.object));
    HookRule::of(object).is_some_and(|own| twins.all(|twin| twin.is_some_and(|twin| !twin.has_any(&own.events))))
}

struct Preparer<'a> {
    catalog: &'a Catalog,
    rules: &'a Rules,
    options: &'a DeployOptions,
    default_namespace: &'a str,
}

impl Preparer<'_> {
    fn prepare(&self, input: Vec<(Object, Origin)>, problems: &mut Vec<Problem>) -> Vec<Manifest> {
        let mut wanted: Vec<Manifest> = Vec::with_capacity(input.len());
        let mut positions: HashMap<ObjectId, usize> = HashMap::with_capacity(input.len());
        let prepare = |(mut object, origin): (Object, Origin)| {
            let is_misindented = object.is(kinds::SECRET) && !secret::has_plain_name(object.value());
            let parts: Option<Result<_, String>> =
                (!is_misindented).then(|| Ok((Restore::of(object.value())?, self.prepare_one(&mut object)?)));
            (object, origin, parts)
        };
        for (object, origin, parts) in input.into_par_iter().map(prepare).collect::<Vec<_>>() {
            let Some(parts) = parts else {
                problems.push(
                    Problem::new(
                        "a Secret's name or namespace has a space, ':' or '=' in it: check the indentation of the next line",
                    )
                    .at(&origin),
                );
                continue;
            };
            let next = match parts {
                Ok((restore, directives)) => {
                    Manifest { object, origin, directives, restore: restore.map(Arc::new), hook: None }
                }
                // A hook that never runs may well be of a kind that the cluster lacks.
                Err(_)
                    if self.options.excepts(&object)
                        || HookRule::of(&object).is_some_and(|rule| rule.events.is_empty()) =>
                {
                    continue;
                }
                Err(message) => {
                    let may_pass = self.catalog.resource_of(&object).is_none();
                    problems.push(Problem { may_pass, ..Problem::about(&object, message).at(&origin) });
                    continue;
                }
            };
            match positions.entry(next.object.id().clone()) {
                Vacant(position) => {
                    position.insert(wanted.len());
                    wanted.push(next);
                }
                Occupied(_) if takes_turns(&next.object, &wanted) => wanted.push(next),
                Occupied(first) if wanted[*first.get()].object.value() != next.object.value() => {
                    let first = &wanted[*first.get()].origin;
                    problems.push(
                        next.problem(format!(
                            "found multiple times with different content, first at {first}: remove one"
                        )),
                    );
                }
                Occupied(_) => {}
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
        Directives::of(object, self.options.default_update_strategy)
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
        let Placement { into, map, allowed, .. } = &self.options.placement;
        if !self.is_namespaced(object)? {
            let refused = allowed.as_ref().is_some_and(|allowed| !allowed.cluster);
            return if refused {
                Err(format!("cluster-scoped objects are not allowed: add {ALLOW_CLUSTER}"))
            } else {
                Ok(None)
            };
        }
        let mut namespace = into.as_deref().unwrap_or(object.namespace());
        if !map.is_empty() {
            namespace = map
                .get(namespace)
                .ok_or_else(|| format!("namespace '{namespace}' is not mapped: add {MAP_NAMESPACE} {namespace}=..."))?;
        }
        if !is_dns_label(namespace) {
            return Err(format!("'{namespace}' is not a namespace name: use lower-case letters, digits and '-'"));
        }
        let named = namespace == self.default_namespace || into.is_some() || !map.is_empty();
        match allowed {
            Some(allowed)
                if !named && !allowed.all_namespaces && !allowed.namespaces.iter().any(|name| name == namespace) =>
            {
                Err(format!("namespace '{namespace}' is not allowed: add {ALLOW_NAMESPACE} {namespace}"))
            }
            _ => Ok(Some(namespace.to_owned())),
        }
    }
}
