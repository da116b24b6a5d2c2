//! What Kubernetes destroys along with some objects: by ownership, by namespace and by definition.

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;

use super::{Membership, Plan};
use crate::object::{Gap, Object, ObjectId, OwnerRef, Survey, keys, kinds};
use crate::rules::Rules;

/// The app whose objects are being removed.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub membership: &'a Membership,
    pub rules: &'a Rules,
    pub record: Option<&'a ObjectId>,
    /// What an earlier delete noted with [`departing_owners`].
    pub departing: &'a [String],
    /// The record goes too, so it does not keep its Namespace.
    pub ends: bool,
}

impl Subject<'_> {
    /// Whether an earlier delete set out to remove this owner.
    pub fn has_seen_off(&self, uid: &str) -> bool {
        self.departing.iter().any(|start| uid.starts_with(start))
    }

    fn is_own_history(&self, object: &Object) -> bool {
        let label_value = self.membership.selector.as_pair().map(|(_, value)| value);
        object.label(keys::CHANGE_APP_LABEL).is_some_and(|value| Some(value) == label_value)
    }
}

/// An object that goes, and the one that takes it along.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub object: &'a Object,
    pub root: &'a Object,
    /// Its direct owner or container.
    pub parent: &'a Object,
}

#[derive(Default)]
pub(crate) struct Fallout<'a> {
    pub dependents: Vec<Link<'a>>,
    /// An object appears once for each root that would destroy it.
    pub collateral: Vec<Link<'a>>,
    /// Objects of the app that have to stay, and cannot if their root goes.
    pub held: Vec<Link<'a>>,
    /// Objects of the app that stay only if they let go of their owners.
    pub detached: Vec<Link<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Planned,
    Collateral,
    /// It goes, and nobody needs to know.
    Expendable,
}

/// A survey, indexed by ownership.
pub(crate) struct World<'a> {
    pub survey: &'a Survey,
    uids: HashSet<&'a str>,
    children: HashMap<&'a str, Vec<&'a Object>>,
    /// What a controller deletes along with an object, although no ownerReference says so.
    companions: HashMap<&'a str, Vec<&'a Object>>,
    accompanied: HashSet<&'a str>,
    wanted: HashSet<&'a ObjectId>,
    is_openshift: bool,
}

impl<'a> World<'a> {
    pub fn new(survey: &'a Survey) -> Self {
        let services: HashMap<(&str, &str), &str> = (survey.objects.iter())
            .filter(|object| object.is(kinds::SERVICE))
            .map(|service| ((service.namespace(), service.name()), service.uid()))
            .collect();
        let is_openshift = survey
            .objects
            .iter()
            .any(|object| ["openshift-service-ca.crt", "system:deployers"].contains(&object.name()));
        let uids = survey.objects.iter().map(Object::uid).collect();
        let mut world = Self {
            survey,
            uids,
            children: HashMap::new(),
            companions: HashMap::new(),
            accompanied: HashSet::new(),
            wanted: HashSet::new(),
            is_openshift,
        };
        for object in &survey.objects {
            object.owners().for_each(|owner| world.children.entry(owner.uid).or_default().push(object));
            let principal = if object.is(kinds::ENDPOINTS) {
                services.get(&(object.namespace(), object.name())).copied()
            } else {
                object.annotation("kubernetes.io/service-account.uid").filter(|_| object.is(kinds::SECRET))
            };
            if let Some(uid) = principal {
                world.companions.entry(uid).or_default().push(object);
                world.accompanied.insert(object.uid());
            }
        }
        world
    }

    /// The objects of a deploy's input stay, whether or not they are members yet.
    pub fn keeping(self, wanted: &'a [Object]) -> Self {
        Self { wanted: wanted.iter().map(Object::id).collect(), ..self }
    }

    pub fn is_wanted(&self, object: &Object) -> bool {
        self.wanted.contains(object.id())
    }

    /// Whether an earlier delete removed its owners and did not see it go.
    pub fn was_left_behind(&self, object: &Object, subject: Subject<'_>) -> bool {
        let has_departed = |owner: &OwnerRef<'_>| !self.uids.contains(owner.uid) && subject.has_seen_off(owner.uid);
        object.owners().any(|owner| has_departed(&owner))
            && object.owners().all(|owner| has_departed(&owner) || self.is_gone(&owner))
    }

    /// Whether the object's owners are all known to be gone, so that it is about to go as well.
    pub fn is_garbage(&self, object: &Object) -> bool {
        if !object.namespace().is_empty() && !self.survey.namespaces.contains(object.namespace()) {
            return false;
        }
        if object.is(kinds::ENDPOINTS) && !object.has_owners() {
            let made_for_a_service = object.managers().iter().any(|entry| entry.manager == "kube-controller-manager");
            return made_for_a_service
                && !self.has_principal(object)
                && self.survey.complete.contains(&kinds::SERVICE.into());
        }
        object.has_owners() && object.owners().all(|owner| self.is_gone(&owner))
    }

    /// Whether some live object explains why this one exists.
    pub fn has_principal(&self, object: &Object) -> bool {
        self.accompanied.contains(object.uid()) || object.owners().any(|owner| self.uids.contains(owner.uid))
    }

    fn is_gone(&self, owner: &OwnerRef<'_>) -> bool {
        !self.uids.contains(owner.uid) && self.survey.complete.contains(&owner.kind)
    }

    /// What goes with `roots`. The objects in `approved` count as planned, whether or not they still exist.
    pub fn fallout(&self, roots: &[&'a Object], approved: &HashSet<&str>, subject: Subject<'_>) -> Fallout<'a> {
        let mut walk = Walk {
            world: self,
            subject,
            approved,
            fates: HashMap::new(),
            queue: VecDeque::new(),
            containers: Vec::new(),
            found: Fallout::default(),
        };
        for root in roots {
            walk.doom(root, root, Fate::Planned);
            walk.containers.push((root, root));
        }
        walk.follow_owners();
        for object in self.survey.objects.iter().filter(|object| approved.contains(object.uid())) {
            walk.doom(object, object, Fate::Planned);
        }
        walk.follow_owners();
        // An owner may take a Namespace or CRD along, and that in turn its contents.
        while !walk.containers.is_empty() {
            walk.empty_containers();
        }
        walk.found
    }
}

struct Walk<'w, 'a> {
    world: &'w World<'a>,
    subject: Subject<'w>,
    approved: &'w HashSet<&'w str>,
    fates: HashMap<&'a str, Fate>,
    /// Doomed objects whose children are still to be looked at, with their roots.
    queue: VecDeque<(&'a Object, &'a Object, Fate)>,
    /// Doomed objects whose contents are still to be looked at, with their roots.
    containers: Vec<(&'a Object, &'a Object)>,
    found: Fallout<'a>,
}

impl<'a> Walk<'_, 'a> {
    fn doom(&mut self, object: &'a Object, root: &'a Object, fate: Fate) {
        if !self.fates.contains_key(object.uid()) {
            self.fates.insert(object.uid(), fate);
            self.queue.push_back((object, root, fate));
        }
    }

    fn must_stay(&self, object: &Object) -> bool {
        let Subject { membership, record, ends, .. } = self.subject;
        let is_apps = membership.is_member(object)
            || membership.has_released(object)
            || self.world.is_wanted(object)
            || (!ends && record == Some(object.id()));
        is_apps && !self.approved.contains(object.uid())
    }

    fn is_expendable(&self, object: &Object) -> bool {
        // Elsewhere these are names that people give to their own accounts.
        let is_openshifts = self.world.is_openshift
            && object.is(kinds::SERVICE_ACCOUNT)
            && ["builder", "deployer"].contains(&object.name());
        self.subject.record == Some(object.id())
            || is_openshifts
            || self.subject.is_own_history(object)
            || (self.subject.rules.is_expendable(object) && !self.subject.membership.is_another_apps(object))
    }

    fn follow_owners(&mut self) {
        let world = self.world;
        while let Some((parent, root, fate)) = self.queue.pop_front() {
            for object in world.companions.get(parent.uid()).into_iter().flatten() {
                self.visit(Link { object, root, parent }, fate, true);
            }
            for object in world.children.get(parent.uid()).into_iter().flatten() {
                // The garbage collector takes an object only when its last owner goes.
                let goes = |owner| {
                    world.is_gone(&owner) || self.fates.contains_key(owner.uid) || self.approved.contains(owner.uid)
                };
                if object.owners().all(goes) {
                    self.visit(Link { object, root, parent }, fate, false);
                }
            }
        }
    }

    fn visit(&mut self, link: Link<'a>, parent_fate: Fate, is_companion: bool) {
        let object = link.object;
        if self.fates.contains_key(object.uid()) {
            return;
        }
        if self.must_stay(object) {
            let list = if is_companion { &mut self.found.held } else { &mut self.found.detached };
            return list.push(link);
        }
        // A retention policy is the manifest's own word on a StatefulSet's claims.
        let is_retained_claim = object.is(kinds::PVC) && link.parent.is(kinds::STATEFUL_SET);
        let controlled = is_companion || is_retained_claim || object.owners().any(|owner| owner.controller);
        let fate = if self.approved.contains(object.uid()) {
            Fate::Planned
        } else if controlled && !self.subject.membership.is_another_apps(object) {
            parent_fate
        } else if self.is_expendable(object) {
            Fate::Expendable
        } else {
            Fate::Collateral
        };
        match fate {
            Fate::Planned => self.found.dependents.push(link),
            Fate::Collateral => self.found.collateral.push(link),
            Fate::Expendable => {}
        }
        self.doom(object, link.root, fate);
        if object.is_container() {
            self.containers.push((object, link.root));
        }
    }

    fn empty_containers(&mut self) {
        let containers = std::mem::take(&mut self.containers);
        let namespaces: HashMap<&str, _> =
            containers.iter().filter(|(one, _)| one.is(kinds::NAMESPACE)).map(|pair| (pair.0.name(), pair)).collect();
        let definitions: HashMap<_, _> =
            containers.iter().filter_map(|pair| Some((pair.0.defined_kind()?, pair))).collect();
        let mut contents: Vec<Link<'a>> = Vec::new();
        for object in &self.world.survey.objects {
            let holders = namespaces.get(object.namespace()).into_iter().chain(definitions.get(object.kind()));
            contents.extend(holders.map(|(parent, root)| Link { object, root, parent }));
        }
        contents.retain(|link| self.fates.get(link.object.uid()) != Some(&Fate::Planned));
        let (held, going): (Vec<_>, Vec<_>) = contents.into_iter().partition(|link| self.must_stay(link.object));
        self.found.held.extend(held);
        for link in &going {
            if self.is_expendable(link.object)
                || (self.world.is_garbage(link.object)
                    && !link.object.is(kinds::PVC)
                    && !self.subject.membership.is_another_apps(link.object))
            {
                self.doom(link.object, link.root, Fate::Expendable);
            }
        }
        self.follow_owners();
        for link in going {
            if self.fates.get(link.object.uid()) != Some(&Fate::Expendable) {
                self.found.collateral.push(link);
                self.doom(link.object, link.root, Fate::Collateral);
            }
        }
        self.follow_owners();
    }
}

/// Whether it is a Namespace or CRD whose contents Kubernetes is already deleting.
pub(crate) fn is_being_emptied(object: &Object) -> bool {
    object.is_container() && object.is_terminating()
}

/// The starts of the UIDs by which a later run can find the unlabelled dependents of this one. There are at most
/// a thousand, those of objects with finalizers first, so that the record stays small.
pub(crate) fn departing_owners(plan: &Plan, earlier: &[String]) -> Vec<String> {
    let unlabelled =
        plan.changes.iter().filter(|change| change.cause.is_some() && !plan.membership.is_labelled(&change.object));
    let slowest_first = unlabelled.sorted_by_key(|change| change.object.finalizers().next().is_none());
    let starts =
        slowest_first.flat_map(|change| change.object.owners()).map(|owner| owner.uid.chars().take(13).collect());
    starts.chain(earlier.iter().cloned()).filter(|start: &String| !start.is_empty()).unique().take(1000).collect()
}

/// The places that could not be searched and that may hold contents of `root`.
pub(crate) fn blind_spots<'a>(gaps: &'a [Gap], root: &Object, doomed: &[&Object]) -> Vec<&'a Gap> {
    // The APIService goes first, so the Namespace's deletion never reaches what it served.
    let leaves_first = |gap: &Gap| {
        doomed.iter().any(|object| {
            object.is(kinds::API_SERVICE)
                && object.name().split_once('.').is_some_and(|(_, group)| group == gap.kind.group)
        })
    };
    let hides = |gap: &&Gap| match root.defined_kind() {
        Some(kind) => gap.hides_kind(&kind),
        None => root.is(kinds::NAMESPACE) && gap.hides_contents_of(root.name()) && !leaves_first(gap),
    };
    gaps.iter().filter(hides).collect()
}
