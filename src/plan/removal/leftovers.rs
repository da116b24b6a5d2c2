//! What is not a member and has no live owner, and still belongs to the app: garbage, and the claims of StatefulSets.

use std::collections::HashSet;

use super::Request;
use crate::object::{Object, keys, kinds};
use crate::plan::fallout::World;
use crate::plan::volumes;

impl<'a> Request<'a> {
    pub(super) fn labelled_non_members(&self) -> impl Iterator<Item = &'a Object> {
        let membership = self.subject.membership;
        let targets: HashSet<&str> = self.targets.iter().map(Object::uid).collect();
        (self.survey.objects.iter()).filter(move |object| {
            membership.is_labelled(object) && !membership.is_member(object) && !targets.contains(object.uid())
        })
    }

    /// The claims that nothing will use or remove once the StatefulSets among `roots` are gone.
    pub(super) fn leftover_claims(&self, roots: &[&Object], world: &World<'a>) -> Vec<&'a Object> {
        let membership = self.subject.membership;
        let is_set = |object: &&Object| object.is(kinds::STATEFUL_SET);
        let ending: HashSet<&str> = roots.iter().copied().filter(is_set).map(Object::uid).collect();
        let sets: Vec<&Object> = self.survey.objects.iter().filter(is_set).collect();
        let is_leftover = |claim: &&Object| match sets.iter().find(|set| volumes::is_made_by(claim, set)) {
            Some(set) => ending.contains(set.uid()) && !self.is_replaced(set),
            None => {
                self.subject.ends
                    && !self.forget
                    && membership.is_labelled(claim)
                    && !claim.has_annotation(keys::IDENTITY)
            }
        };
        (world.survey.objects.iter())
            .filter(|claim| claim.is(kinds::PVC) && !claim.has_owners() && claim.identified_version().is_none())
            .filter(|claim| self.targets.iter().all(|target| target.uid() != claim.uid()))
            .filter(|claim| !world.is_wanted(claim))
            .filter(is_leftover)
            .collect()
    }

    /// What has lost its owners and has yet to go: the dependents that an interrupted delete left, and
    /// any such thing that a Namespace or CRD among `roots` would wait for.
    pub(super) fn garbage(&self, roots: &[&Object], world: &World<'a>) -> Vec<&'a Object> {
        let (membership, resumes) = (self.subject.membership, self.subject.ends && !self.forget);
        let containers: Vec<&&Object> = roots.iter().filter(|root| root.is_container()).collect();
        let is_concerned = |object: &Object| {
            (resumes && membership.is_labelled(object))
                || (!object.is(kinds::PVC)
                    && !self.subject.rules.is_expendable(object)
                    && containers.iter().any(|root| root.contains(object)))
        };
        let is_garbage = |object: &&Object| {
            (world.is_garbage(object) && is_concerned(object))
                || (resumes && world.was_left_behind(object, self.subject))
        };
        let is_free = |object: &&Object| {
            !membership.is_member(object)
                && !membership.is_another_apps(object)
                && !membership.has_released(object)
                && !world.is_wanted(object)
        };
        let roots: HashSet<&str> = roots.iter().map(|root| root.uid()).collect();
        self.survey
            .objects
            .iter()
            .filter(is_garbage)
            .filter(is_free)
            .filter(|object| !roots.contains(object.uid()))
            .collect()
    }
}
