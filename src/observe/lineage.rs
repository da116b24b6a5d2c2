//! Finds an app's Pods through their owners, since those of an adopted workload or of an operator lack its label.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use itertools::Itertools;
use serde_json::json;

use crate::cluster::{Cluster, Detail, Query};
use crate::object::{Catalog, Object, ObjectId, Resource, Selector, kinds};
use crate::plan::Membership;

/// No chain of controllers is longer, and references may form a loop.
const DEEPEST: usize = 8;

/// Where the Pods of these members are, among others: by the app's label in `namespaces`, and more widely where needed.
pub(crate) fn pod_queries<'a>(
    membership: &Membership,
    namespaces: &BTreeSet<String>,
    members: impl Iterator<Item = &'a Object>,
) -> Vec<Query> {
    let (selector, has_label) = (&membership.selector, membership.named.is_none());
    let pods = Resource::core(kinds::POD, "pods");
    let all_in = |namespace: &str| Query::new(&pods, namespace, Detail::Full);
    let wider = |member: &Object| match member.pod_template().map(|template| Object::new(template.clone())) {
        Some(template) if has_label && selector.matches(&template) => None,
        Some(template) => {
            let labels = json!({"matchLabels": template.metadata()["labels"]});
            let own = Selector::of_workload(&member.spec()["selector"]).or_else(|| Selector::of_workload(&labels));
            Some(own.iter().fold(all_in(member.namespace()), Query::labelled))
        }
        None if member.is(kinds::POD) && !has_label => {
            Some(all_in(member.namespace()).with_field("metadata.name", member.name()))
        }
        None => (member.kind().is_custom() && !member.namespace().is_empty()).then(|| all_in(member.namespace())),
    };
    namespaces
        .iter()
        .filter(|_| has_label)
        .map(|namespace| all_in(namespace).labelled(selector))
        .chain(members.filter_map(wider))
        .unique()
        .collect()
}

/// The owners that have been looked up so far.
pub(crate) struct Lineage<'a> {
    cluster: &'a Cluster,
    catalog: &'a Catalog,
    membership: &'a Membership,
    /// By UID. `None` for one that is gone, or cannot be read.
    owners: HashMap<String, Option<Object>>,
}

impl<'a> Lineage<'a> {
    pub fn new(cluster: &'a Cluster, catalog: &'a Catalog, membership: &'a Membership) -> Self {
        Self { cluster, catalog, membership, owners: HashMap::new() }
    }

    /// Those of `pods` that have the app's label, or descend from something that has it.
    pub async fn keep_own(&mut self, mut pods: Vec<Object>) -> Vec<Object> {
        let (mut generation, cluster, catalog) = (pods.clone(), self.cluster, self.catalog);
        for _ in 0..DEEPEST {
            let unlabelled = generation.iter().filter(|object| !self.membership.selects(object));
            let owners = unlabelled.flat_map(|object| {
                object
                    .owners()
                    .map(|owner| (owner.uid.to_owned(), ObjectId::new(owner.kind, object.namespace(), owner.name)))
            });
            let unknown = owners.filter(|(uid, _)| !self.owners.contains_key(uid)).unique().collect_vec();
            let look_up = |(uid, id): (String, ObjectId)| async move {
                let owner = async { cluster.get(catalog.preferred(&id.kind)?, &id).await.ok()? }.await;
                (uid.clone(), owner.filter(|owner| owner.uid() == uid))
            };
            let found = join_all(unknown.into_iter().map(look_up)).await;
            generation = found.iter().filter_map(|(_, owner)| owner.clone()).collect();
            self.owners.extend(found);
        }
        pods.retain(|pod| self.is_own(pod, DEEPEST));
        pods
    }

    /// The owners in between, such as ReplicaSets.
    pub fn own_owners(&self) -> impl Iterator<Item = &Object> {
        self.owners.values().flatten().filter(|owner| self.is_own(owner, DEEPEST))
    }

    fn is_own(&self, object: &Object, depth: usize) -> bool {
        let mut owners = object.owners().filter_map(|owner| self.owners.get(owner.uid)?.as_ref());
        self.membership.selects(object) || (depth > 0 && owners.any(|owner| self.is_own(owner, depth - 1)))
    }
}
