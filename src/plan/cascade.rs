//! What Kubernetes destroys along with some objects: by ownership, by namespace and by definition.

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;

use super::dependents::stands_alone;
use super::volumes::is_made_by;
use super::{AppInfo, Plan};
use crate::object::{Gap, GroupKind, Object, ObjectId, OwnerRef, Survey, keys, kinds};
use crate::rules::marks::{Occasion, is_protected, release_reason};

/// An object that goes, and the one that takes it along.
#[derive(Clone, Copy)]
pub(crate) struct Link<'a> {
    pub object: &'a Object,
    pub root: &'a Object,
    /// Its direct owner or container.
    pub parent: &'a Object,
}

#[derive(Default)]
pub(crate) struct Cascade<'a> {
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
pub(crate) struct OwnerGraph<'a> {
    pub survey: &'a Survey,
    by_uid: HashMap<&'a str, &'a Object>,
    stateful_sets: Vec<&'a Object>,
    children: HashMap<&'a str, Vec<&'a Object>>,
    /// What a controller deletes along with an object, although no ownerReference says so.
    companions: HashMap<&'a str, Vec<&'a Object>>,
    /// The other way round, by UID.
    principals: HashMap<&'a str, &'a str>,
    wanted: HashSet<&'a ObjectId>,
    is_openshift: bool,
}

impl<'a> OwnerGraph<'a> {
    pub fn new(survey: &'a Survey) -> Self {
        let services: HashMap<(&str, &str), &str> = (survey.objects.iter())
            .filter(|object| object.is(kinds::SERVICE))
            .map(|service| ((service.namespace(), service.name()), service.uid()))
            .collect();
        let custom = survey.objects.iter().filter(|object| object.kind().is_custom());
        let custom: HashMap<&ObjectId, &str> = custom.map(|object| (object.id(), object.uid())).collect();
        let is_openshifts = |object: &Object| ["openshift-service-ca.crt", "system:deployers"].contains(&object.name());
        let is_openshift = survey.objects.iter().any(is_openshifts);
        let by_uid = survey.objects.iter().map(|object| (object.uid(), object)).collect();
        let stateful_sets = survey.objects.iter().filter(|object| object.is(kinds::STATEFUL_SET)).collect();
        let (children, companions, principals, wanted) = Default::default();
        let mut owners = Self { survey, by_uid, stateful_sets, children, companions, principals, wanted, is_openshift };
        for object in &survey.objects {
            object.owners().for_each(|owner| owners.children.entry(owner.uid).or_default().push(object));
            let principal = if object.is(kinds::ENDPOINTS) {
                services.get(&(object.namespace(), object.name())).copied()
            } else if let Some(group) = object.kind().group.strip_prefix("crd.") {
                // An aggregated API may store each object as a custom resource with a UID of its own, as Calico's does.
                let id = |name| ObjectId::new(GroupKind::new(group, &object.kind().kind), object.namespace(), name);
                [Some(object.name()), object.name().strip_prefix("default.")]
                    .into_iter()
                    .find_map(|name| custom.get(&id(name?)).copied())
            } else {
                object
                    .annotation(keys::ACCOUNT_UID)
                    .filter(|_| object.is(kinds::SECRET) && object.value()["type"] == keys::TOKEN_TYPE)
            };
            if let Some(uid) = principal {
                owners.companions.entry(uid).or_default().push(object);
                owners.principals.insert(object.uid(), uid);
            }
        }
        owners
    }

    /// The objects of a deploy's input stay, whether or not they are members yet.
    pub fn keeping(self, wanted: &'a [Object]) -> Self {
        Self { wanted: wanted.iter().map(Object::id).collect(), ..self }
    }

    pub fn is_wanted(&self, object: &Object) -> bool {
        self.wanted.contains(object.id())
    }

    /// Whether an earlier delete removed its owners and did not see it go.
    pub fn was_left_behind(&self, object: &Object, app: &AppInfo) -> bool {
        let was_deleted =
            |owner: &OwnerRef<'_>| !self.by_uid.contains_key(owner.uid) && app.has_deleted_owner(owner.uid);
        object.owners().any(|owner| was_deleted(&owner))
            && object.owners().all(|owner| was_deleted(&owner) || self.is_gone(&owner))
    }

    /// Whether the object's owners are all known to be gone, so that it is about to go as well.
    pub fn is_garbage(&self, object: &Object) -> bool {
        if !object.namespace().is_empty() && !self.survey.namespaces.contains(object.namespace()) {
            return false;
        }
        if object.is(kinds::ENDPOINTS) && !object.has_owners() {
            let made_for_a_service = object.managers().iter().any(|entry| entry.manager == keys::CONTROLLER_MANAGER);
            return made_for_a_service
                && !self.has_parent(object)
                && self.survey.complete.contains(&kinds::SERVICE.into());
        }
        object.has_owners() && object.owners().all(|owner| self.is_gone(&owner))
    }

    /// Whether some live object explains why this one exists.
    pub fn has_parent(&self, object: &Object) -> bool {
        self.principals.contains_key(object.uid()) || object.owners().any(|owner| self.by_uid.contains_key(owner.uid))
    }

    /// The StatefulSet that made this claim.
    pub fn set_of(&self, claim: &Object) -> Option<&'a Object> {
        self.stateful_sets.iter().copied().find(|set| is_made_by(claim, set))
    }

    /// The objects that brought this one about, and those that brought them about in turn.
    pub fn makers(&self, object: &'a Object) -> Vec<&'a Object> {
        let (mut found, mut next) = (vec![object], 0);
        while let Some(made) = found.get(next).copied() {
            let uids = made.owners().map(|owner| owner.uid).chain(self.principals.get(made.uid()).copied());
            for maker in uids.filter_map(|uid| self.by_uid.get(uid).copied()).chain(self.set_of(made)) {
                found.extend(found.iter().all(|known| known.uid() != maker.uid()).then_some(maker));
            }
            next += 1;
        }
        found.split_off(1)
    }

    fn is_gone(&self, owner: &OwnerRef<'_>) -> bool {
        !self.by_uid.contains_key(owner.uid) && self.survey.complete.contains(&owner.kind)
    }

    /// What goes with `roots`. The objects in `approved` count as planned, whether or not they still exist.
    ///
    /// It follows ownerReferences first, so that what a member owns counts as its dependent. Only what is then left in
    /// a Namespace or of a CRD counts as that container's collateral.
    pub fn cascade(&self, roots: &[&'a Object], approved: &HashSet<&str>, app: &AppInfo) -> Cascade<'a> {
        let (fates, queue, containers, found) = Default::default();
        let mut walk = Walk { owners: self, app, approved, fates, queue, containers, found };
        for root in roots {
            walk.mark(root, root, Fate::Planned);
            walk.containers.push((root, root));
        }
        walk.follow_owners();
        for object in self.survey.objects.iter().filter(|object| approved.contains(object.uid())) {
            walk.mark(object, object, Fate::Planned);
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
    owners: &'w OwnerGraph<'a>,
    app: &'w AppInfo,
    approved: &'w HashSet<&'w str>,
    fates: HashMap<&'a str, Fate>,
    /// Objects that go and whose children are still to be looked at, with their roots.
    queue: VecDeque<(&'a Object, &'a Object, Fate)>,
    /// Objects that go and whose contents are still to be looked at, with their roots.
    containers: Vec<(&'a Object, &'a Object)>,
    found: Cascade<'a>,
}

impl<'a> Walk<'_, 'a> {
    fn mark(&mut self, object: &'a Object, root: &'a Object, fate: Fate) {
        if !self.fates.contains_key(object.uid()) {
            self.fates.insert(object.uid(), fate);
            self.queue.push_back((object, root, fate));
        }
    }

    fn must_stay(&self, object: &Object) -> bool {
        let membership = &self.app.membership;
        let is_apps = membership.is_member(object)
            || membership.has_released(object)
            || self.owners.is_wanted(object)
            || (!self.app.is_being_deleted && self.app.is_record(object));
        is_apps && !self.approved.contains(object.uid())
    }

    fn is_expendable(&self, object: &Object) -> bool {
        // Elsewhere these are names that people give to their own accounts.
        let is_openshifts = self.owners.is_openshift
            && object.is(kinds::SERVICE_ACCOUNT)
            && ["builder", "deployer"].contains(&object.name());
        self.app.is_record(object)
            || is_openshifts
            || self.app.is_history(object)
            || self.app.release_records().iter().any(|record| record.uid() == object.uid())
            || (object.is(kinds::SECRET) && object.label(keys::REVISION_OF).is_some())
            || (self.app.rules.is_expendable(object) && !self.app.membership.is_another_apps(object))
    }

    fn follow_owners(&mut self) {
        let owners = self.owners;
        while let Some((parent, root, fate)) = self.queue.pop_front() {
            for object in owners.companions.get(parent.uid()).into_iter().flatten() {
                self.visit(Link { object, root, parent }, fate, true);
            }
            for object in owners.children.get(parent.uid()).into_iter().flatten() {
                // The garbage collector takes an object only when its last owner goes.
                let goes = |owner| {
                    owners.is_gone(&owner) || self.fates.contains_key(owner.uid) || self.approved.contains(owner.uid)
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
        // A retention policy, or an ephemeral volume, is the manifest's own word on a claim, unless a mark contradicts it.
        let is_meant = is_companion
            || (object.is(kinds::PVC)
                && link.parent.is_any(&[kinds::STATEFUL_SET, kinds::POD])
                && release_reason(object, Occasion::Delete) == Ok(None));
        let membership = &self.app.membership;
        let follows = if is_meant { !membership.is_another_apps(object) } else { !stands_alone(object, membership) };
        let fate = if self.approved.contains(object.uid()) {
            Fate::Planned
        } else if follows {
            parent_fate
        } else if self.is_expendable(object) {
            Fate::Expendable
        } else {
            Fate::Collateral
        };
        self.record(link, fate);
        if object.is_container() {
            self.containers.push((object, link.root));
        }
    }

    /// What is protected is never expendable, and storage is shown even where it is.
    fn record(&mut self, link: Link<'a>, fate: Fate) {
        let fate = if fate == Fate::Expendable && is_protected(link.object) { Fate::Collateral } else { fate };
        match fate {
            Fate::Collateral => self.found.collateral.push(link),
            Fate::Expendable if !link.object.is_any(kinds::STORAGE) => {}
            Fate::Planned | Fate::Expendable => self.found.dependents.push(link),
        }
        self.mark(link.object, link.root, fate);
    }

    fn empty_containers(&mut self) {
        let containers = std::mem::take(&mut self.containers);
        let namespaces: HashMap<&str, _> =
            containers.iter().filter(|(one, _)| one.is_namespace()).map(|pair| (pair.0.name(), pair)).collect();
        let definitions: HashMap<_, _> =
            containers.iter().filter_map(|pair| Some((pair.0.defined_kind()?, pair))).collect();
        let mut contents: Vec<Link<'a>> = Vec::new();
        for object in &self.owners.survey.objects {
            let holders = namespaces.get(object.namespace()).into_iter().chain(definitions.get(object.kind()));
            contents.extend(holders.map(|(parent, root)| Link { object, root, parent }));
        }
        contents.retain(|link| self.fates.get(link.object.uid()) != Some(&Fate::Planned));
        let (held, going): (Vec<_>, Vec<_>) = contents.into_iter().partition(|link| self.must_stay(link.object));
        self.found.held.extend(held);
        for link in &going {
            if self.is_expendable(link.object)
                || (self.owners.is_garbage(link.object)
                    && !link.object.is(kinds::PVC)
                    && !self.app.membership.is_another_apps(link.object))
            {
                self.record(*link, Fate::Expendable);
            }
        }
        self.follow_owners();
        for link in going {
            if self.fates.get(link.object.uid()) != Some(&Fate::Expendable) {
                self.record(link, Fate::Collateral);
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
pub(crate) fn deleted_owners(plan: &Plan) -> Vec<String> {
    let following = plan.changes.iter().filter(|change| change.cause().is_some()).map(|change| &change.object);
    let unlabelled = following.filter(|object| !plan.app.membership.is_labelled(object));
    let owners = unlabelled.sorted_by_key(|object| object.finalizers().next().is_none()).flat_map(Object::owners);
    let starts = owners.map(|owner| owner.uid.chars().take(13).collect()).chain(plan.app.deleted_owners.clone());
    starts.filter(|start: &String| !start.is_empty()).unique().take(1000).collect()
}

/// The places that could not be searched and that may hold contents of `root`.
pub(crate) fn hiding_gaps<'a>(gaps: &'a [Gap], root: &Object, deleted: &[&Object]) -> Vec<&'a Gap> {
    // The APIService goes first, so the Namespace's deletion never reaches what it served.
    let leaves_first = |gap: &Gap| {
        deleted.iter().any(|object| {
            object.is(kinds::API_SERVICE)
                && object.name().split_once('.').is_some_and(|(_, group)| group == gap.kind.group)
        })
    };
    let hides = |gap: &&Gap| match root.defined_kind() {
        Some(kind) => gap.hides_kind(&kind),
        None => root.is_namespace() && gap.hides_contents_of(root.name()) && !leaves_first(gap),
    };
    gaps.iter().filter(hides).collect()
}
