//! The default order of writes.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{Orderer, is_write};
use crate::object::json::{items, text};
use crate::object::kinds::{self, Kind};
use crate::object::{Catalog, Object};
use crate::plan::graph::{Step, Strength};
use crate::plan::render::selects;
use crate::plan::{Action, Change};
use crate::rules::Side;
use crate::rules::annotations::DISABLE_DEFAULT_ORDER;

impl Orderer<'_> {
    /// The writes of these kinds. With `following`, only those that take the default order.
    fn writes(&self, following: bool, test: impl Fn(&Object) -> bool) -> Vec<usize> {
        self.select(|change| {
            is_write(change)
                && test(&change.object)
                && !(following && change.object.has_annotation(DISABLE_DEFAULT_ORDER))
        })
    }

    pub(super) fn order_upserts(&mut self) {
        let mut by_namespace: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        let mut by_kind = HashMap::new();
        for index in self.writes(true, |_| true) {
            by_namespace.entry(self.changes[index].object.namespace()).or_default().push(index);
            by_kind.entry(self.changes[index].object.kind()).or_insert_with(Vec::new).push(index);
        }
        for index in
            self.select(|change| change.hook.is_none() && change.side() == Side::Upsert && change.object.is_container())
        {
            let container = &self.changes[index].object;
            let contents =
                container.defined_kind().map_or(by_namespace.get(container.name()), |kind| by_kind.get(&kind));
            self.builder.order(&[index], contents.map_or(&[], Vec::as_slice), Strength::Required, "");
        }

        let of = |kinds: &'static [Kind]| move |object: &Object| object.is_any(kinds);
        let is_prerequisite = |object: &Object| {
            [kinds::POD_RELATED, kinds::ROLES, kinds::BINDINGS, kinds::STORAGE, &[kinds::STORAGE_CLASS]]
                .iter()
                .any(|kinds| object.is_any(kinds))
        };
        let prerequisites = self.writes(false, is_prerequisite);
        let users = self.writes(true, |object| !object.namespace().is_empty() && !is_prerequisite(object));
        for (earlier, later, name) in [
            (self.writes(false, of(kinds::ROLES)), self.writes(true, of(kinds::BINDINGS)), "roles"),
            (self.writes(false, of(&[kinds::STORAGE_CLASS])), self.writes(true, of(kinds::STORAGE)), "storage classes"),
            (self.writes(false, of(&[kinds::PV])), self.writes(true, of(&[kinds::PVC])), "volumes"),
            (self.writes(false, of(&[kinds::SERVICE_ACCOUNT])), self.writes(true, is_token), "service accounts"),
            (prerequisites, users, "what Pods need"),
        ] {
            self.builder.order(&earlier, &later, Strength::Preferred, name);
        }
    }

    /// A retained volume is ready for its claim before anything makes that, and an owner exists before it is referred to.
    pub(super) fn order_restore(&mut self, catalog: &Catalog) {
        let (rebinds, writes) =
            (self.select(|change| matches!(change.action, Action::Rebind(_))), self.select(is_write));
        self.builder.order(&rebinds, &writes, Strength::Required, "binding retained volumes");
        let by_id: HashMap<_, usize> = writes.iter().map(|index| (self.changes[*index].object.id(), *index)).collect();
        for index in writes {
            let change = &self.changes[index];
            let Some(restore) = &change.restore else { continue };
            let owners = restore.owner_ids(&change.object, catalog).filter_map(|id| by_id.get(&id).copied());
            let (earlier, step) =
                (self.builder.applies(&owners.chain([index]).collect_vec()), self.builder.add(Step::Restore(index)));
            self.builder.link(&earlier, &[step], Strength::Required, "");
        }
    }

    /// A new webhook or APIService follows what it could block. It need not be ready first, because
    /// a backend often cannot start before it finds its own configuration.
    pub(super) fn order_webhooks(&mut self) {
        let is_extension = |object: &Object| object.is_any(kinds::WEBHOOKS) || object.is(kinds::API_SERVICE);
        let hooks = self.select(|change| {
            is_write(change)
                && matches!(change.action, Action::Create(_))
                && is_extension(&change.object)
                && !change.object.has_annotation(DISABLE_DEFAULT_ORDER)
        });
        let others = self.select(|change| {
            is_write(change) && !matches!(change.action, Action::Exists) && !is_extension(&change.object)
        });
        let (written, writes) = (self.builder.applies(&others), self.builder.applies(&hooks));
        self.builder.link(&written, &writes, Strength::Preferred, "writing the backends");
        // One that guards Pods would keep its own backend from being created.
        for hook in hooks.into_iter().filter(|hook| guards_pods(&self.changes[*hook].object)) {
            let services = self.select(|change| serves(&change.object, &self.changes[hook].object));
            let is_backend = |change: &Change| {
                let mut services = services.iter().map(|index| &self.changes[*index].object);
                change.side() == Side::Upsert
                    && services.any(|service| selects(service, &service.spec()["selector"], &change.object))
            };
            self.builder.order(&self.select(is_backend), &[hook], Strength::Preferred, "");
        }
    }
}

/// The token controller deletes such a Secret if its ServiceAccount does not exist.
fn is_token(object: &Object) -> bool {
    object.is(kinds::SECRET) && object.has_annotation("kubernetes.io/service-account.name")
}

fn guards_pods(configuration: &Object) -> bool {
    let rules = items(&configuration.value()["webhooks"]).iter().flat_map(|webhook| items(&webhook["rules"]));
    rules
        .flat_map(|rule| items(&rule["resources"]))
        .any(|resource| ["pods", "replicasets", "*", "*/*"].contains(&text(resource)))
}

/// The namespace and name of each Service that a webhook configuration calls.
pub(crate) fn backends(configuration: &Object) -> impl Iterator<Item = (&str, &str)> {
    let services =
        items(&configuration.value()["webhooks"]).iter().filter_map(|webhook| webhook["clientConfig"].get("service"));
    services.map(|service| (text(&service["namespace"]), text(&service["name"]))).unique()
}

fn serves(service: &Object, configuration: &Object) -> bool {
    service.is(kinds::SERVICE) && backends(configuration).contains(&(service.namespace(), service.name()))
}
