//! The default order of removals, and the checks between them.

use std::collections::{HashMap, HashSet};

use super::tiers::{self, Tier};
use super::{Orderer, Prune, is_write, root_uid};
use crate::object::{Gap, Object, kinds};
use crate::plan::graph::{Graph, Strength};
use crate::plan::{Action, Change, Cycle, Timing};
use crate::rules::annotations::DISABLE_DEFAULT_ORDER;

impl Orderer<'_> {
    pub(super) fn build_final(mut self) -> Result<Graph, Cycle> {
        self.tie_cascades();
        let [anchors, rest] = [Timing::Anchor, Timing::Last]
            .map(|timing| self.builder.applies(&self.select(|change| change.timing == timing)));
        self.builder.link(&anchors, &rest, Strength::Required, "the caller's access");
        self.builder.finish()
    }

    /// These changes, and the dependents that need no other deletion in order to go.
    pub(super) fn with_cascades(&self, roots: &[usize]) -> Vec<usize> {
        let mut going: HashSet<&str> =
            roots.iter().filter_map(|index| self.changes[*index].doomed()).map(Object::uid).collect();
        let mut cascades = self.select(|change| {
            change.action == Action::Cascade && root_uid(change).is_some_and(|uid| going.contains(uid))
        });
        going.extend(cascades.iter().map(|index| self.changes[*index].object.uid()));
        let doomed: HashSet<&str> = self.changes.iter().filter_map(Change::doomed).map(Object::uid).collect();
        let waits_for_more = |index: &usize, going: &HashSet<&str>| {
            self.changes[*index].object.owners().any(|owner| doomed.contains(owner.uid) && !going.contains(owner.uid))
        };
        loop {
            let held: Vec<usize> = cascades.extract_if(.., |index| waits_for_more(index, &going)).collect();
            if held.is_empty() {
                return [roots, &cascades].concat();
            }
            held.iter().for_each(|index| _ = going.remove(self.changes[*index].object.uid()));
        }
    }

    /// A dependent is awaited once its root is deleted, and no owner is deleted before what stays has let go of it.
    pub(super) fn tie_cascades(&mut self) {
        let by_uid: HashMap<&str, usize> =
            self.included.iter().filter_map(|index| Some((self.changes[*index].doomed()?.uid(), *index))).collect();
        for index in self.select(|change| change.action == Action::Cascade) {
            let root: Vec<usize> =
                root_uid(&self.changes[index]).and_then(|uid| by_uid.get(uid)).copied().into_iter().collect();
            self.builder.link(&self.builder.applies(&root), &self.builder.applies(&[index]), Strength::Required, "");
        }
        let detaching = self.select(|change| !change.detach_from.is_empty());
        self.builder.order(&detaching, &self.select(destroys), Strength::Required, "detaching what stays");
    }

    pub(super) fn order_prune(&mut self, prune: Prune) {
        let upserts = self.select(|change| is_write(change) || matches!(change.action, Action::Await | Action::Skip));
        let removals = self
            .select(|change| matches!(change.action, Action::Delete | Action::Orphan) && change.detach_from.is_empty());
        let ruled_early = self.builder.before_any(&upserts);
        let (early, late): (Vec<usize>, Vec<usize>) = removals
            .into_iter()
            .partition(|index| upserts.is_empty() || prune == Prune::Before || ruled_early.contains(index));
        if prune == Prune::Before {
            self.builder.order(&early, &upserts, Strength::Preferred, "pruning");
        }
        let destroying = |indices: &[usize]| {
            indices.iter().copied().filter(|index| destroys(&self.changes[*index])).collect::<Vec<_>>()
        };
        let first = [destroying(&early), self.select(|change| change.action == Action::Replace)].concat();
        let guarded = if upserts.is_empty() { self.included.clone() } else { first.clone() };
        self.builder.check(first, false, &guarded);
        let check = self.builder.check(destroying(&late), false, &late);
        let after_upserts = [check, self.builder.applies(&late)].concat();
        self.builder.link(&self.builder.waits(&upserts), &after_upserts, Strength::Required, "applying");
    }

    pub(super) fn order_deletes(&mut self, unsearched: &[Gap]) {
        let is_grant = |object: &Object| {
            object.is_any(&[kinds::SERVICE_ACCOUNT, kinds::SECRET])
                || object.is_any(kinds::ROLES)
                || object.is_any(kinds::BINDINGS)
        };
        let installs = self.select(|change| change.action == Action::Delete && change.object.is_any(kinds::CARVEL));
        self.builder.order(
            &installs,
            &self.select(|change| change.action == Action::Delete && is_grant(&change.object)),
            Strength::Preferred,
            "packages",
        );

        let tiers = tiers::assign(self.changes);
        let in_tiers = |test: &dyn Fn(Tier) -> bool| {
            self.included.iter().copied().filter(|index| tiers[*index].is_some_and(test)).collect::<Vec<_>>()
        };
        let waves: Vec<(Tier, Vec<usize>, Vec<usize>)> = Tier::ALL
            .into_iter()
            .map(|tier| (tier, in_tiers(&|other| other == tier), in_tiers(&|other| other > tier)))
            .collect();
        let (mut checks, mut follows_a_wave) = (Vec::new(), false);
        for (tier, wave, _) in &waves {
            let roots: Vec<usize> = wave.iter().copied().filter(|index| destroys(&self.changes[*index])).collect();
            if follows_a_wave || roots.iter().any(|index| self.changes[*index].object.is_container()) {
                checks.extend(self.builder.check(roots.clone(), true, &roots).into_iter().map(|check| (*tier, check)));
            }
            follows_a_wave |= !wave.is_empty();
        }
        for (tier, wave, mut later) in waves {
            later.retain(|index| !self.changes[*index].object.has_annotation(DISABLE_DEFAULT_ORDER));
            let mut later = self.builder.applies(&later);
            later.extend(checks.iter().filter(|(checked, _)| *checked > tier).map(|(_, check)| *check));
            // The server can take seconds over a large CRD, and needs nothing of the app for it.
            let (unaided, aided): (Vec<usize>, Vec<usize>) = self
                .with_cascades(&wave)
                .into_iter()
                .partition(|index| goes_unaided(&self.changes[*index], unsearched));
            let earlier = [self.builder.applies(&unaided), self.builder.waits(&aided)].concat();
            self.builder.link(&earlier, &later, Strength::Preferred, tier.title());
        }
    }
}

/// Whether it is a CRD that needs no backend in order to go: its instances are known, and have gone before it.
fn goes_unaided(change: &Change, unsearched: &[Gap]) -> bool {
    let crd = &change.object;
    change.action == Action::Delete
        && !crd.is_terminating()
        && crd.defined_kind().is_some_and(|kind| unsearched.iter().all(|gap| !gap.hides_kind(&kind)))
        && crd.spec()["conversion"]["strategy"] != "Webhook"
        && crd.finalizers().next().is_none()
}

fn destroys(change: &Change) -> bool {
    matches!(change.action, Action::Delete | Action::Replace)
}
