//! Looks at everything that a deletion could reach, labelled or not.

use futures::future::try_join_all;
use parking_lot::Mutex;

use super::Observer;
use crate::cluster::{Detail, Query, Search};
use crate::object::json::put;
use crate::object::{ApiError, Extent, GroupKind, Inventory, Object, Reach, Resource, Survey, keys, kinds};
use crate::plan::Membership;

impl Observer {
    pub async fn surroundings(&self, membership: &Membership, mut reach: Reach) -> Result<Survey, ApiError> {
        let mut survey = self.sweep(membership, &reach).await?;
        // A Namespace or CRD that has an owner can go with it, and then so do its contents.
        let owned = |kind| survey.objects.iter().filter(move |object| object.is(kind) && object.has_owners());
        let known = reach.namespaces.len();
        // One of the app's own may have an address that did not show it to be a Namespace.
        let may_go =
            |object: &&Object| object.has_owners() || (object.kind().is_custom() && membership.is_member(object));
        let namespaces = survey.objects.iter().filter(|object| object.is_namespace()).filter(may_go);
        reach.namespaces.extend(namespaces.map(|namespace| namespace.name().to_owned()));
        let crds = self.catalog.preferred(&kinds::CRD.into()).into_iter();
        let crds =
            try_join_all(crds.flat_map(|crds| owned(kinds::CRD).map(|crd| self.store.cluster.get(crds, crd.id()))))
                .await?;
        if reach.namespaces.len() > known {
            survey = self.sweep(membership, &reach).await?;
        }
        survey.refine(crds.into_iter().flatten().collect());
        survey.refine(self.tokens(&survey).await?);
        Ok(survey)
    }

    /// The Secrets that go with a ServiceAccount, with their type. Their metadata does not tell, since anyone can copy it.
    async fn tokens(&self, survey: &Survey) -> Result<Vec<Object>, ApiError> {
        let annotated =
            survey.objects.iter().filter(|one| one.is(kinds::SECRET) && one.has_annotation(keys::ACCOUNT_UID));
        let query = Query::new(&Resource::core(kinds::SECRET, "secrets"), "", Detail::Metadata);
        let search = Search::new(query.with_field("type", keys::TOKEN_TYPE), &Inventory::of(annotated).namespaces());
        let mut tokens = self.store.cluster.search(vec![search], &|_| true).await?.objects;
        tokens.iter_mut().for_each(|token| token.edit(|value| put(value, &["type"], keys::TOKEN_TYPE)));
        Ok(tokens)
    }

    async fn sweep(&self, membership: &Membership, reach: &Reach) -> Result<Survey, ApiError> {
        let (mut searches, mut complete) = (Vec::new(), Vec::new());
        for resource in self.catalog.searchable() {
            let (query, everywhere) = (
                Query::new(resource, "", sweep_detail(resource)),
                reach.everywhere || reach.kinds.contains(&resource.kind),
            );
            if everywhere || (resource.namespaced && !reach.namespaces.is_empty()) {
                complete.push(resource.kind.clone());
                searches.push(Search { everywhere, is_optional: true, ..Search::new(query, &reach.namespaces) });
            } else if reach.labelled && !resource.namespaced {
                let search = Search::new(query.labelled(&membership.selector), &reach.namespaces);
                searches.push(Search { is_optional: true, ..search });
            }
        }
        let could_be_reached = |object: &Object| {
            object.namespace().is_empty()
                || reach.namespaces.contains(object.namespace())
                || object.has_owners()
                || object.kind().is_custom()
                || membership.is_labelled(object)
        };
        let unchanged = Mutex::new(Vec::new());
        let is_news = |object: &Object| {
            let known = self.known.get(object.uid()).filter(|known| known.covers(object));
            known.inspect(|known| unchanged.lock().push((*known).clone())).is_none()
        };
        let mut survey = self.search_keeping(searches, &|object| could_be_reached(object) && is_news(object)).await?;
        let mut unchanged = unchanged.into_inner();
        if !unchanged.is_empty() {
            survey.objects.append(&mut unchanged);
            survey.keep_one_address();
        }
        let has_gap =
            |kind: &GroupKind| survey.gaps.iter().any(|gap| gap.kind == *kind && gap.extent != Extent::OtherNamespaces);
        survey.complete = complete.into_iter().filter(|kind| !has_gap(kind)).collect();
        survey.gaps.extend(self.catalog.gaps());
        survey.namespaces.clone_from(&reach.namespaces);
        Ok(survey)
    }
}

/// Which claim belongs to which StatefulSet, and to which volume, is in the specs.
pub(super) fn sweep_detail(resource: &Resource) -> Detail {
    if resource.kind.is_any(&[kinds::PVC, kinds::PV, kinds::STATEFUL_SET]) { Detail::Full } else { Detail::Metadata }
}
