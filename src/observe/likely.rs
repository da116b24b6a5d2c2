//! The lists that planning is likely to want, as far as the request, or an early look at the record, tells.

use std::sync::Arc;

use itertools::{Itertools, chain};

use super::surroundings::sweep_detail;
use crate::cluster::{Detail, FEW_NAMESPACES, Guesses, Query, halves};
use crate::object::{Catalog, GroupKind, Resource, Selector, keys, kinds};
use crate::plan::Request;
use crate::store::Store;

/// The kinds of most apps that a delete reads in full, beyond those that its sweep does.
const COMMON: &[kinds::Kind] = &[kinds::DEPLOYMENT, kinds::SERVICE, kinds::JOB, kinds::CRON_JOB];

/// Reads a large input, and meanwhile lists for the next plan what the record names. If the input is read before the
/// server is reached, its own kinds make the better guess.
#[cfg(feature = "cli")]
pub(crate) async fn look_ahead<T, E>(store: &Store, reading: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let mut reading = std::pin::pin!(reading);
    let handshakes = tokio::select! {
        biased;
        input = &mut reading => return input,
        handshakes = store.cluster.connected() => handshakes,
    };
    let mut listing = std::pin::pin!(async {
        // Planning reads the record again, and reports what is wrong with it.
        let Ok(Some(record)) = store.find_record().await else { return };
        let mut guesses = Guesses::new(store.digest(), Some(record.membership(store).selector));
        let places = record.inventory.0.iter().flat_map(|(kind, all)| all.iter().map(move |one| (kind, &**one)));
        let queries = members(&Catalog::likely(), places, &guesses);
        store.cluster.guess(&mut guesses, queries);
        *store.guesses.lock() = Some(guesses);
    });
    tokio::select! {
        () = &mut listing => reading.await,
        input = &mut reading => {
            // A record that is on its way is worth a short wait, and no more.
            let _ = tokio::time::timeout(handshakes, listing).await;
            input
        }
    }
}

pub(super) fn guess(store: &Store, request: &Request) -> Guesses {
    let mut guesses = store.guesses.lock().take().unwrap_or_else(|| Guesses::new(store.digest(), None));
    let (catalog, home) = (Catalog::likely(), &*store.namespace);
    let named = |kind: kinds::Kind| catalog.preferred(&kind.into());
    let queries = match request {
        _ if !store.is_named() => Vec::new(),
        Request::Deploy(input, options) => {
            let placement = &options.placement;
            let places = input.places.iter().filter(|_| placement.map.is_empty()).map(|(kind, namespace)| {
                let own = Some(namespace).filter(|namespace| !namespace.is_empty());
                let namespace = placement.into.as_ref().or(own).or(placement.default_namespace.as_ref());
                (kind, namespace.map_or(home, String::as_str))
            });
            let revisions = named(kinds::SECRET).filter(|_| !options.preview && options.recalls.is_none());
            let revisions = revisions
                .map(|secrets| list(secrets, home, Detail::Metadata).labelled(&Selector::exists(keys::REVISION_OF)));
            chain!(members(&catalog, places, &guesses), revisions).collect()
        }
        Request::Delete(_) => {
            let (of_any_app, [stamp, _]) = (Selector::exists(keys::APP), halves(&guesses.digest));
            let sweep = catalog.searchable().map(|resource| match list(resource, home, sweep_detail(resource)) {
                query if resource.namespaced => query,
                query => query.labelled(&of_any_app),
            });
            let in_full = |kind, labels| Some(list(named(kind)?, home, Detail::Full).labelled(labels));
            chain!(sweep, COMMON.iter().filter_map(|kind| in_full(*kind, &stamp)), in_full(kinds::POD, &of_any_app))
                .collect()
        }
    };
    store.cluster.guess(&mut guesses, queries);
    guesses
}

/// The lists of an app's objects of these kinds, in these namespaces. Without its label, each takes two.
fn members<'a>(
    catalog: &Catalog,
    places: impl Iterator<Item = (&'a GroupKind, &'a str)>,
    guesses: &Guesses,
) -> Vec<Query> {
    let all = places
        .filter_map(|(kind, namespace)| Some(list(catalog.preferred(kind)?, namespace, Detail::Full)))
        .collect_vec();
    if all.iter().map(|query| &query.namespace).filter(|name| !name.is_empty()).unique().count() > FEW_NAMESPACES {
        return Vec::new();
    }
    let [stamp, rest] = halves(&guesses.digest);
    let parts = match &guesses.label {
        Some(label) => vec![(Detail::Full, label.clone())],
        None => vec![(Detail::Full, stamp), (Detail::Metadata, Selector::exists(keys::APP).and(rest))],
    };
    let part = |(query, (detail, labels)): (&Query, &(Detail, Selector))| {
        list(&query.resource, &query.namespace, *detail).labelled(labels)
    };
    all.iter().cartesian_product(&parts).map(part).collect()
}

fn list(resource: &Arc<Resource>, namespace: &str, detail: Detail) -> Query {
    Query::new(resource, if resource.namespaced { namespace } else { "" }, detail)
}
