//! What is not a member and has no live owner, and still belongs to the app: garbage, and the claims of StatefulSets.

use std::collections::HashSet;

use super::Remover;
use crate::object::{Object, keys, kinds};
use crate::plan::cascade::OwnerGraph;

impl<'a> Remover<'a> {
    pub(super) fn labelled_non_members(&self) -> impl Iterator<Item = &'a Object> {
        let membership = &self.app.membership;
        let targets: HashSet<&str> = self.leaving.iter().map(Object::uid).collect();
        (self.survey.objects.iter()).filter(move |object| {
            membership.is_labelled(object) && !membership.is_member(object) && !targets.contains(object.uid())
        })
    }

    /// The claims that nothing will use or remove once the StatefulSets among `roots` are gone.
    pub(super) fn leftover_claims(&self, roots: &[&Object], owners: &OwnerGraph<'a>) -> Vec<&'a Object> {
        let membership = &self.app.membership;
        let is_set = |object: &&Object| object.is(kinds::STATEFUL_SET);
        let ending: HashSet<&str> = roots.iter().copied().filter(is_set).map(Object::uid).collect();
        let is_leftover = |claim: &&Object| match owners.set_of(claim) {
            Some(set) => ending.contains(set.uid()) && !self.is_replaced(set),
            None => self.cleans_up() && membership.is_labelled(claim) && !claim.has_annotation(keys::IDENTITY),
        };
        (owners.survey.objects.iter())
            .filter(|claim| claim.is(kinds::PVC) && !claim.has_owners() && claim.identified_version().is_none())
            .filter(|claim| self.leaving.iter().all(|target| target.uid() != claim.uid()))
            .filter(|claim| !owners.is_wanted(claim))
            .filter(is_leftover)
            .collect()
    }

    /// What has lost its owners and has yet to go: the dependents that an interrupted delete left, and
    /// any such thing that a Namespace or CRD among `roots` would wait for.
    pub(super) fn garbage(&self, roots: &[&Object], owners: &OwnerGraph<'a>) -> Vec<&'a Object> {
        let (membership, resumes) = (&self.app.membership, self.cleans_up());
        let containers: Vec<&&Object> = roots.iter().filter(|root| root.is_container()).collect();
        let is_concerned = |object: &Object| {
            (resumes && membership.is_labelled(object))
                || (!object.is(kinds::PVC)
                    && !self.app.rules.is_expendable(object)
                    && containers.iter().any(|root| root.contains(object)))
        };
        let is_garbage = |object: &&Object| {
            (owners.is_garbage(object) && is_concerned(object)) || (resumes && owners.was_left_behind(object, self.app))
        };
        let is_free = |object: &&Object| {
            !membership.is_member(object)
                && !membership.is_another_apps(object)
                && !membership.has_released(object)
                && !owners.is_wanted(object)
        };
        let roots: HashSet<&str> = roots.iter().map(|root| root.uid()).collect();
        let garbage = self.survey.objects.iter().filter(is_garbage).filter(is_free);
        garbage.filter(|object| !roots.contains(object.uid())).collect()
    }
}
