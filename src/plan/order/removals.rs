//! The default order of removals, and the checks between them.

use std::collections::{HashMap, HashSet};

use super::tiers::{self, Tier};
use super::{Orderer, is_write, root_uid};
use crate::object::{Gap, Object, kinds};
use crate::plan::graph::{Node, Step, Strength};
use crate::plan::{Action, Change, Prune, Timing, Volume};
use crate::rules::annotations::DISABLE_DEFAULT_ORDER;

impl Orderer<'_> {
    /// A last look for collateral, then the hand-over, then the anchors, and then whatever the caller can still reach.
    pub(super) fn order_final(&mut self, hands_over: bool, records: &[Object]) {
        self.tie_cascades();
        let last = self.select(Change::is_last);
        let roots = self.select(|change| change.is_last() && !records.contains(&change.object));
        let check = self.builder.check(roots, true, &last);
        // The newest record of a release says how far its delete has come.
        let newest = self.select(|change| records.last() == Some(&change.object));
        let older = self.select(|change| records.iter().rev().skip(1).any(|record| *record == change.object));
        self.builder.order(&older, &newest, Strength::Preferred, "");
        let [anchors, rest] = [Timing::Anchor, Timing::Last]
            .map(|timing| self.builder.applies(&self.select(|change| change.timing() == timing)));
        let hand_over: Vec<_> = hands_over.then(|| self.builder.add(Step::HandOver)).into_iter().collect();
        self.builder.link(&check, &hand_over, Strength::Required, "");
        self.builder.link(&hand_over, &anchors, Strength::Required, "");
        self.builder.link(&anchors, &rest, Strength::Required, "the caller's access");
    }

    /// Helm keeps a release until all else has succeeded, so that it is still a way back if the takeover fails.
    pub(super) fn order_retirement(&mut self, end_of_hooks: &[Node]) {
        let records = self.select(|change| matches!(change.action, Action::Retire));
        let others = self.select(|change| !change.is_cascade() && !matches!(change.action, Action::Retire));
        self.builder.link(
            &[&self.builder.waits(&others), end_of_hooks].concat(),
            &self.builder.applies(&records),
            Strength::Required,
            "the takeover",
        );
    }

    /// These changes, and the dependents that need no other deletion in order to go.
    pub(super) fn with_cascades(&self, roots: &[usize]) -> Vec<usize> {
        let mut going: HashSet<&str> =
            roots.iter().filter_map(|index| self.changes[*index].deleted()).map(Object::uid).collect();
        let mut cascades =
            self.select(|change| change.is_cascade() && root_uid(change).is_some_and(|uid| going.contains(uid)));
        going.extend(cascades.iter().map(|index| self.changes[*index].object.uid()));
        let deleted: HashSet<&str> = self.changes.iter().filter_map(Change::deleted).map(Object::uid).collect();
        let waits_for_more = |index: &usize, going: &HashSet<&str>| {
            self.changes[*index].object.owners().any(|owner| deleted.contains(owner.uid) && !going.contains(owner.uid))
        };
        // A dependent with another owner that goes later cannot go yet, and nor can its own dependents.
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
            self.included.iter().filter_map(|index| Some((self.changes[*index].deleted()?.uid(), *index))).collect();
        for index in self.select(|change| change.is_cascade()) {
            let root: Vec<usize> =
                root_uid(&self.changes[index]).and_then(|uid| by_uid.get(uid)).copied().into_iter().collect();
            self.builder.link(&self.builder.applies(&root), &self.builder.applies(&[index]), Strength::Required, "");
        }
        let detaching = self.select(|change| !change.detached_owners().is_empty());
        self.builder.order(&detaching, &self.select(destroys), Strength::Required, "detaching what stays");
    }

    /// A claim was judged on its volume's planned policy, so that policy is written before the claim goes.
    pub(super) fn retain_first(&mut self, volumes: &HashMap<String, Volume>) {
        for update in self.select(|change| change.new_reclaim_policy().is_some()) {
            let name = self.changes[update].object.name();
            let is_bound = |change: &&Change| {
                volumes
                    .get(change.live().map_or("", Object::uid))
                    .is_some_and(|volume| volume.name.as_deref() == Some(name))
            };
            let causes: HashSet<_> =
                self.changes.iter().filter(is_bound).map(|claim| claim.root().unwrap_or(&claim.object).id()).collect();
            let causes = self.select(|change| {
                change.object.id() != self.changes[update].object.id() && causes.contains(change.object.id())
            });
            self.builder.link(&self.builder.applies(&[update]), &self.builder.applies(&causes), Strength::Required, "");
        }
    }

    pub(super) fn order_prune(&mut self, prune: Prune) {
        let upserts = self.select(|change| {
            is_write(change) || (change.hook.is_none() && matches!(change.action, Action::Await(_) | Action::Skip(_)))
        });
        let removals = self.select(|change| {
            matches!(change.action, Action::Delete(_) | Action::Orphan(_)) && change.detached_owners().is_empty()
        });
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
        let first = [destroying(&early), self.select(|change| matches!(change.action, Action::Replace(_)))].concat();
        let guarded = if upserts.is_empty() && self.select(|change| change.hook.is_some()).is_empty() {
            self.included.clone()
        } else {
            first.clone()
        };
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
        let installs = self.select(|change| change.is_delete() && change.object.is_any(kinds::CARVEL));
        let grants = self.select(|change| change.is_delete() && is_grant(&change.object));
        self.builder.order(&installs, &grants, Strength::Preferred, "packages");

        let tiers = tiers::assign(self.changes);
        let in_tiers = |test: &dyn Fn(Tier) -> bool| {
            self.included.iter().copied().filter(|index| tiers[*index].is_some_and(test)).collect::<Vec<_>>()
        };
        let wave = |&tier| (tier, in_tiers(&|other| other == tier), in_tiers(&|other| other > tier));
        let waves: Vec<(Tier, Vec<usize>, Vec<usize>)> =
            <Tier as strum::VariantArray>::VARIANTS.iter().map(wave).collect();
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
            let is_unaided = |index: &usize| goes_unaided(&self.changes[*index], unsearched);
            let (unaided, aided): (Vec<usize>, Vec<usize>) =
                self.with_cascades(&wave).into_iter().partition(is_unaided);
            let earlier = [self.builder.applies(&unaided), self.builder.waits(&aided)].concat();
            self.builder.link(&earlier, &later, Strength::Preferred, tier.into());
        }
    }
}

/// Whether it is a CRD that needs no backend in order to go: its instances are known, and have gone before it.
fn goes_unaided(change: &Change, unsearched: &[Gap]) -> bool {
    let crd = &change.object;
    change.is_delete()
        && !crd.is_terminating()
        && crd.defined_kind().is_some_and(|kind| unsearched.iter().all(|gap| !gap.hides_kind(&kind)))
        && crd.spec()["conversion"]["strategy"] != "Webhook"
        && crd.finalizers().next().is_none()
}

fn destroys(change: &Change) -> bool {
    matches!(change.action, Action::Delete(_) | Action::Replace(_))
}
