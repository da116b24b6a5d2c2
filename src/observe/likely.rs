//! The lists that planning is likely to want, as far as the request alone tells.

use std::sync::Arc;

use itertools::{Itertools, chain};

use super::surroundings::sweep_detail;
use crate::cluster::{Detail, FEW_NAMESPACES, Query, halves};
use crate::object::{Catalog, Resource, Selector, keys, kinds};
use crate::plan::Request;
use crate::store::Store;

/// The kinds of most apps that a delete reads in full, beyond those that its sweep does.
const COMMON: &[kinds::Kind] = &[kinds::DEPLOYMENT, kinds::SERVICE, kinds::JOB, kinds::CRON_JOB];

pub(super) fn likely_queries(store: &Store, request: &Request) -> Vec<Query> {
    let (catalog, digest, home) = (Catalog::likely(), store.digest(), &*store.namespace);
    let list = |resource: &Arc<Resource>, namespace: &str, detail| {
        Query::new(resource, if resource.namespaced { namespace } else { "" }, detail)
    };
    let (of_any_app, [stamp, rest]) = (Selector::exists(keys::APP), halves(&digest));
    let stamped = |resource, namespace| list(resource, namespace, Detail::Full).labelled(&stamp);
    let named = |kind: kinds::Kind| catalog.preferred(&kind.into());
    match request {
        _ if !store.is_named() => Vec::new(),
        Request::Deploy(input, options) => {
            let unstamped = of_any_app.and(rest);
            let placement = &options.placement;
            let places = input.places.iter().filter(|_| placement.map.is_empty()).filter_map(|(kind, namespace)| {
                let own = Some(namespace).filter(|namespace| !namespace.is_empty());
                let namespace = placement.into.as_ref().or(own).or(placement.default_namespace.as_ref());
                Some((catalog.preferred(kind)?, namespace.map_or(home, String::as_str)))
            });
            let places = places.unique().collect_vec();
            let is_few = places.iter().map(|(_, namespace)| namespace).unique().count() <= FEW_NAMESPACES;
            let members = places.into_iter().filter(|_| is_few).flat_map(|(resource, namespace)| {
                [stamped(resource, namespace), list(resource, namespace, Detail::Metadata).labelled(&unstamped)]
            });
            let revisions = named(kinds::SECRET).filter(|_| !options.preview && options.recalls.is_none());
            let revisions = revisions
                .map(|secrets| list(secrets, home, Detail::Metadata).labelled(&Selector::exists(keys::REVISION_OF)));
            members.chain(revisions).unique().collect()
        }
        Request::Delete(_) => {
            let sweep = catalog.searchable().map(|resource| match list(resource, home, sweep_detail(resource)) {
                query if resource.namespaced => query,
                query => query.labelled(&of_any_app),
            });
            let members = COMMON.iter().filter_map(|kind| Some(stamped(named(*kind)?, home)));
            let pods = named(kinds::POD).map(|pods| list(pods, home, Detail::Full).labelled(&of_any_app));
            chain!(sweep, members, pods).collect()
        }
    }
}
