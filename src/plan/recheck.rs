//! Whether a plan still holds while it runs: before an update, before a deletion, and after a delete.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::cascade::{OwnerGraph, hiding_gaps};
use super::dependents::stands_alone;
use super::digest::must_be_shown;
use super::effects::{destroyed_by, is_retained};
use super::fields::Ownership;
use super::uses::ordinals;
use super::{Action, Cause, Change, Plan, Prune, Update, Wait, order};
use crate::diff::visible;
use crate::error::{Code, Error, Failure};
use crate::object::{Gap, GroupKind, Inventory, Object, ObjectId, Survey, keys, kinds};
use crate::rules::marks::{Occasion, is_protected, release_reason};
use crate::rules::{Rules, annotations};
use crate::setting::NO_WAIT;

/// Why a deletion may not go ahead after all.
#[derive(Debug)]
pub(crate) enum Surprise {
    /// Objects that the plan did not show, each with the root that would take it along.
    Unannounced(Vec<(Object, Object)>),
    /// An object that was protected after the plan was made.
    Protected(Object),
    /// An object that Kubernetes is to delete, and what has happened to it.
    Changed(Object, &'static str),
    /// A volume that the plan showed as retained, and that no longer is.
    NotRetained(Object),
    /// A place that planning could search, and that now cannot be.
    Unsearchable(Gap),
}

impl Change {
    /// The claims or the volume that Kubernetes deletes because of this update.
    pub(crate) fn effects(&self) -> Vec<ObjectId> {
        self.applied_update().map_or_default(|update| destroyed_by(&update.before, &update.after))
    }

    /// The first Pod that a StatefulSet loses by moving its ordinals, and the first that it gains.
    pub(crate) fn swapped_pods(&self) -> Option<[ObjectId; 2]> {
        let Update { before, after, .. } = self.applied_update().filter(|_| self.object.is(kinds::STATEFUL_SET))?;
        let first_only_in = |one: &Object, other: &Object| {
            let shared = ordinals(other, 0);
            let ordinal = ordinals(one, 0).find(|ordinal| !shared.contains(ordinal))?;
            Some(ObjectId::new(kinds::POD, one.namespace(), &format!("{}-{ordinal}", one.name())))
        };
        Some([first_only_in(before, after)?, first_only_in(after, before)?])
    }

    /// What has happened to an object that is about to be deleted or rebound, if that calls for a new plan.
    pub(crate) fn conflict_with(&self, current: &Object) -> Option<&'static str> {
        if matches!(self.action, Action::Rebind(_)) {
            return (self.object.spec()["claimRef"] != current.spec()["claimRef"]).then_some("its claim was changed");
        }
        let planned = self.deleted()?;
        let marks = |object| [Occasion::Prune, Occasion::Delete].map(|occasion| release_reason(object, occasion));
        let conflicts = [
            (is_protected(current), "it was protected"),
            (marks(current) != marks(planned), "its delete strategy was changed"),
            (is_retained(planned) && !is_retained(current), "its reclaim policy was changed"),
        ];
        conflicts.into_iter().find_map(|(holds, what)| holds.then_some(what))
    }
}

impl Plan {
    /// What has happened to the object of an update, if applying to `current` would do more than was approved.
    pub(crate) fn update_conflict(&self, change: &Change, current: Option<&Object>) -> Option<&'static str> {
        let (Some(planned), Some(current)) = (change.live(), current.filter(|current| !current.is_terminating()))
        else {
            return Some("deleted");
        };
        let touched = |live: &Object| -> HashSet<String> {
            let after = Ownership::of(live, &change.object, &self.rules).predict();
            let patch = json_patch::diff(&visible(live, &self.rules), &visible(&after, &self.rules));
            let destroyed = destroyed_by(live, &after).into_iter().map(|id| id.key());
            patch.iter().map(|operation| operation.path().to_string()).chain(destroyed).collect()
        };
        let is_adopted = change.adoption().is_some() && agree(planned, current, &[keys::APP, keys::APP_DIGEST]);
        if !self.app.membership.is_member(current) && !is_adopted {
            return Some("taken over");
        }
        (!touched(current).is_subset(&touched(planned))).then_some("changed")
    }

    /// Whether a create may write over an object that has appeared since planning.
    pub(crate) fn may_overwrite(&self, change: &Change, existing: &Object) -> bool {
        let membership = &self.app.membership;
        let is_free = !membership.is_another_apps(existing)
            && (existing.label(keys::APP).is_none() || membership.is_labelled(existing));
        let has_strategy = annotations::create_strategy(&change.object).is_ok_and(|strategy| strategy.is_some());
        // A member is our own earlier attempt, whose reply was lost. Kubernetes fills a new Namespace by itself.
        membership.is_member(existing) || (is_free && (has_strategy || Rules::is_provided(existing)))
    }

    /// Whether an object that was to be removed has passed to someone else, and so has to stay.
    pub(crate) fn has_changed_hands(&self, planned: &Object, current: &Object) -> bool {
        match self.app.membership.is_member(planned) {
            true => !self.app.membership.is_member(current),
            false => !agree(planned, current, &[keys::APP, keys::APP_DIGEST, keys::ORPHANED]),
        }
    }

    /// Judges what is `found` of all that the update of `root` makes Kubernetes delete.
    pub(crate) fn recheck_effects(root: &Object, found: &[Object], approved: &HashSet<&str>) -> Result<(), Surprise> {
        let new = found.iter().filter(|object| !approved.contains(object.uid()) && !object.is_terminating());
        let new = new.map(|object| (object.clone(), root.clone())).collect_vec();
        if new.is_empty() { Ok(()) } else { Err(Surprise::Unannounced(new)) }
    }

    /// Judges the storage among `current` that Kubernetes is to delete, and the `volumes` behind the claims that go.
    /// `pending` has the updates that were still to be written when those were read.
    pub(crate) fn recheck_storage(
        &self,
        current: &[Object],
        volumes: &[Object],
        pending: &[&Update],
    ) -> Result<(), Surprise> {
        let following =
            self.changes.iter().filter(|change| change.is_cascade() && change.object.is_any(kinds::STORAGE));
        let following: HashMap<&str, &Change> = following.map(|change| (change.object.uid(), change)).collect();
        for object in current {
            if let Some(conflict) = following.get(object.uid()).and_then(|change| change.conflict_with(object)) {
                return Err(Surprise::Changed(object.clone(), conflict));
            }
        }
        let retained = self.retained_volumes();
        for volume in volumes {
            let update = pending.iter().find(|update| update.before.uid() == volume.uid());
            let will_be = |test: fn(&Object) -> bool| {
                test(
                    update
                        .filter(|update| test(&update.before) != test(&update.after))
                        .map_or(volume, |update| &update.after),
                )
            };
            if will_be(is_retained) {
                continue;
            } else if retained.contains(volume.id()) {
                return Err(Surprise::NotRetained(volume.clone()));
            } else if will_be(is_protected) {
                return Err(Surprise::Protected(volume.clone()));
            }
        }
        Ok(())
    }

    /// Judges a new look at what deleting `roots` would take along. `approved` has the UIDs that the run still deletes.
    pub(crate) fn recheck(&self, roots: &[&Object], survey: &Survey, approved: HashSet<&str>) -> Result<(), Surprise> {
        let mut survey = survey.clone();
        survey.objects.retain(|object| {
            self.addresses.get(object.uid()).is_none_or(|seen| seen.namespace() == object.namespace())
        });
        let (survey, mut approved) = (&survey, approved);
        // What the hooks of a delete make goes with the app, as the plan says.
        let hooks: HashSet<&ObjectId> = self.hook_runs().into_iter().map(|(change, _)| change.object.id()).collect();
        let is_made = |object: &&Object| {
            self.app.is_being_deleted && hooks.contains(object.id()) && object.has_annotation(keys::HOOK_RUN)
        };
        approved.extend(survey.objects.iter().filter(is_made).map(Object::uid));
        let is_another_apps = |object: &&Object| self.app.membership.is_another_apps(object);
        let deleted = self.changes.iter().filter_map(Change::deleted).collect_vec();
        // A member that another app has taken is spared by its own step, but not by its Namespace's.
        let known: HashSet<&str> = deleted.iter().copied().filter(is_another_apps).map(Object::uid).collect();
        for taken in survey.objects.iter().filter(is_another_apps).filter(|object| !known.contains(object.uid())) {
            approved.remove(taken.uid());
        }
        if let Some(object) =
            survey.objects.iter().find(|object| approved.contains(object.uid()) && is_protected(object))
        {
            return Err(Surprise::Protected(object.clone()));
        }
        let roots = roots.iter().copied().filter(|root| approved.contains(root.uid())).collect_vec();
        let cascade = OwnerGraph::new(survey).cascade(&roots, &approved, &self.app);

        let detaching = self.changes.iter().filter(|change| !change.detached_owners().is_empty());
        let detaching: HashSet<&str> = detaching.map(|change| change.object.uid()).collect();
        let detached = cascade.detached.iter().filter(|link| !detaching.contains(link.object.uid()));
        let new = cascade.dependents.iter().filter(|link| !approved.contains(link.object.uid()));
        let dependents =
            new.filter(|link| must_be_shown(link.object) && (is_protected(link.object) || !link.parent.is(kinds::POD)));
        let unannounced = itertools::chain!(&cascade.collateral, &cascade.held, detached, dependents)
            .filter(|link| !link.object.is_terminating() && roots.iter().any(|root| root.uid() == link.root.uid()))
            .map(|link| (link.object.clone(), link.root.clone()))
            .unique()
            .collect_vec();
        if !unannounced.is_empty() {
            return Err(Surprise::Unannounced(unannounced));
        }
        let mut gaps = roots.iter().flat_map(|root| hiding_gaps(&survey.gaps, root, &deleted));
        let new = gaps.find(|gap| self.unsearched.iter().all(|known| known.kind != gap.kind));
        new.map_or(Ok(()), |gap| Err(Surprise::Unsearchable(gap.clone())))
    }

    /// Whether deleting what a hook has made would take more along than its own dependents.
    pub(crate) fn would_take_more(&self, made: &Object, survey: &Survey) -> bool {
        self.recheck(&[made], survey, HashSet::from([made.uid()])).is_err()
    }

    /// What a hook has made, and all that would go with it.
    pub(crate) fn going_with(&self, made: &Object, survey: &Survey) -> Vec<Object> {
        let owners = OwnerGraph::new(survey);
        let cascade = owners.cascade(&[made], &HashSet::from([made.uid()]), &self.app);
        cascade.dependents.iter().map(|link| link.object).chain([made]).cloned().collect()
    }

    /// Where to look for the app's label after a delete, to see that nothing is left.
    pub(crate) fn places_to_verify(&self) -> Inventory {
        let mut places = self.inventory.clone().merged(&Inventory::of(self.dependents().map(|change| &change.object)));
        let workloads = self
            .changes
            .iter()
            .filter_map(|change| change.deleted().or(change.hook.as_ref().map(|_| &change.object)))
            .filter(|object| object.pod_template().is_some());
        for (workload, kind) in workloads.cartesian_product([kinds::POD, kinds::REPLICA_SET]) {
            places.add(&kind.into(), workload.namespace());
        }
        // A caller whose rights came from a Namespace's contents has lost them with it.
        for change in self
            .own_changes()
            .filter(|change| change.is_delete() && change.object.is(kinds::NAMESPACE) && !change.is_last())
        {
            places.0.values_mut().for_each(|namespaces| _ = namespaces.remove(change.object.name()));
        }
        places.0.retain(|kind, _| self.unsearched.iter().all(|gap| gap.forbidden || !gap.hides_kind(kind)));
        places
    }

    /// Whether the plan deletes the CRD or APIService that serves this kind.
    pub(crate) fn removes_kind(&self, kind: &GroupKind) -> bool {
        self.changes.iter().filter_map(Change::deleted).any(|object| {
            object.defined_kind().as_ref() == Some(kind)
                || (object.is(kinds::API_SERVICE) && object.spec()["group"] == kind.group)
        })
    }

    /// The members among `found` that keep a delete from having succeeded.
    pub(crate) fn remnants(&self, found: &[Object]) -> Vec<Failure> {
        let removed: HashSet<&ObjectId> = self.leaving.iter().map(Object::id).collect();
        let recreated = self.unplanned(found).filter(|object| {
            self.app.membership.is_member(object) && (self.app.is_being_deleted || removed.contains(object.id()))
        });
        let unawaited = self.own_changes().filter(|change| change.is_delete() && change.wait == Wait::None);
        let unawaited: HashSet<&str> = unawaited.map(|change| change.object.uid()).collect();
        let terminating = found.iter().filter(|object| unawaited.contains(object.uid()) && object.is_terminating());
        let lingers = |object| {
            blocked(
                object,
                format!("it is still terminating, so the app's record stays: run the command again, or drop {NO_WAIT}"),
            )
        };
        recreated.map(came_back).chain(terminating.map(lingers)).collect()
    }

    /// A plan that only waits for the dependents among `found` that controllers made during the run.
    pub(crate) fn late_dependents(&self, found: &[Object], approved: &HashSet<&str>) -> Result<Self, Error> {
        let planned: HashSet<&str> = self.changes.iter().map(|change| change.object.uid()).collect();
        let stays = |uid: &str| self.staying.contains(uid) || (planned.contains(uid) && !approved.contains(uid));
        let goes = |object: &&Object| {
            self.awaits_dependents
                && object.has_owners()
                && !stands_alone(object, &self.app.membership)
                && !object.owners().any(|owner| stays(owner.uid))
        };
        let late = self.unplanned(found).filter(goes).map(|object| {
            let parent = object.owners().next().map_or_default(|owner| owner.uid.to_owned());
            Change::new(Action::Cascade(Cause { parent, ..Cause::default() }), object)
        });
        let mut plan = Self::new(late.collect(), &self.app, &self.catalog);
        order::order(&mut plan, Prune::After, true).map(|()| plan)
    }

    /// Those of `found` that planning did not see.
    fn unplanned<'a>(&'a self, found: &'a [Object]) -> impl Iterator<Item = &'a Object> {
        let planned: HashSet<&str> = self.changes.iter().map(|change| change.object.uid()).collect();
        found.iter().filter(move |object| !planned.contains(object.uid()) && !self.staying.contains(object.uid()))
    }
}

fn agree(one: &Object, other: &Object, labels: &[&str]) -> bool {
    labels.iter().all(|label| one.label(label) == other.label(label))
}

fn came_back(object: &Object) -> Failure {
    let manager =
        object.managers_of(&["metadata", "annotations", keys::IDENTITY]).next().unwrap_or("an unknown field manager");
    blocked(
        object,
        format!("it was created again during the delete, by {manager}: stop that first, and run the command again"),
    )
}

fn blocked(object: &Object, message: String) -> Failure {
    Failure { doing: "delete".into(), object: Some(object.clone()), code: Code::Blocked, message }
}
