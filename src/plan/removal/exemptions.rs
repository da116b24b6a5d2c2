//! What has left the input and is not deleted, whatever the flags say.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Remover;
use crate::error::{Error, Problem};
use crate::object::json::text;
use crate::object::{Object, Resource, keys, kinds};
use crate::plan::cascade::OwnerGraph;
use crate::plan::snapshot::{ask, gather};
use crate::plan::uses::versions_named;
use crate::plan::versioned::{is_version, version_of};
use crate::plan::{Change, Question, Unplanned};
use crate::rules::annotations;
use crate::rules::marks::{Occasion, release_reason};

const SYSTEM_NAMESPACES: &[&str] = &["default", "kube-system", "kube-public", "kube-node-lease"];

/// Why a target is not deleted after all.
pub(super) struct Exemption {
    pub reason: String,
    pub leaves_app: bool,
}

/// By UID.
pub(super) type Exemptions<'a> = HashMap<&'a str, Exemption>;

impl<'a> Remover<'a> {
    pub(super) fn exemptions(&self, owners: &OwnerGraph<'a>) -> Result<Exemptions<'a>, Unplanned> {
        let mut exemptions = self.marked(self.leaving.iter())?;
        exemptions.extend(self.leaving.iter().filter_map(|target| self.moved(target)));
        exemptions.extend(self.versions_in_use(owners, &exemptions)?);
        exemptions.extend(self.made_by_what_stays(owners, &exemptions));
        Ok(exemptions)
    }

    /// Those of `targets` that are released.
    pub(super) fn marked(&self, targets: impl Iterator<Item = &'a Object>) -> Result<Exemptions<'a>, Error> {
        let reason_for = |target: &Object| -> Result<Option<String>, String> {
            if self.delete.is_some_and(|delete| delete.orphan_all) {
                return Ok(Some("the app is only forgotten".into()));
            }
            annotations::collateral(target)?;
            let is_system = target.is(kinds::NAMESPACE) && SYSTEM_NAMESPACES.contains(&target.name());
            let reason_on = |occasion, applies: bool| {
                // Helm reads the mark from the manifest, so that counts as well.
                let manifest = self
                    .app
                    .release
                    .iter()
                    .map(|release| &release.membership)
                    .chain([&self.app.membership])
                    .find_map(|app| app.manifest_of(target));
                match (applies, release_reason(target, occasion), manifest) {
                    (false, ..) => Ok(None),
                    (_, Ok(None), Some(manifest)) if !target.has_annotation(annotations::DELETE_STRATEGY) => {
                        release_reason(manifest, occasion)
                    }
                    (_, reason, _) => reason,
                }
            };
            Ok(reason_on(Occasion::Delete, self.delete.is_some())?
                .or(reason_on(Occasion::Prune, self.delete.is_none() || self.group.is_deployed)?)
                .or(is_system.then(|| "it is a system Namespace".into()))
                .or((target.has_annotation(keys::BORROWED) && self.app.membership.named.is_none())
                    .then(|| "it existed before the app".into())))
        };
        let release = |target: &'a Object| match reason_for(target) {
            Ok(reason) => Some(Ok((target.uid(), Exemption { reason: reason?, leaves_app: true }))),
            Err(message) => Some(Err(Problem::about(target, message))),
        };
        let (exemptions, problems) = targets.filter_map(release).partition_result();
        Error::check(problems).map(|()| exemptions)
    }

    /// It stays a member until its new app takes it, unless this one ends first.
    fn moved(&self, target: &'a Object) -> Option<(&'a str, Exemption)> {
        // Of a versioned object, the latest version moves, unless the other app has had its turn to take it.
        let version = version_of(target);
        let is_later = |other: &Object| {
            version_of(other).zip(version.as_ref()).is_some_and(|(other, own)| other.0 == own.0 && other.1 > own.1)
        };
        let id = version.as_ref().map_or(target.id(), |(id, _)| id);
        let home = self
            .group
            .homes
            .get(id)
            .filter(|home| {
                version.is_none() || !(self.group.passed.contains(&home.app) || self.leaving.iter().any(is_later))
            })
            .filter(|home| home.digest != self.app.membership.digest)?;
        Some((
            target.uid(),
            Exemption { reason: format!("it moves to app {}", home.app), leaves_app: self.delete.is_some() },
        ))
    }

    /// A version stays a member while an object that stays, or a Pod, names it. A later deploy prunes it.
    fn versions_in_use(&self, owners: &OwnerGraph<'a>, known: &Exemptions<'a>) -> Result<Exemptions<'a>, Unplanned> {
        let (released, targets): (Vec<_>, Vec<_>) =
            self.leaving.iter().partition(|target| known.contains_key(target.uid()));
        let (versions, others): (Vec<_>, Vec<_>) = targets.into_iter().partition(|target| is_version(target));
        if versions.is_empty() || self.delete.is_some() {
            return Ok(Exemptions::new());
        }
        let roots = [&versions[..], &others, &self.replaced].concat();
        let cascade = owners.cascade(&roots, &HashSet::new(), self.app);
        let going: HashSet<&str> =
            cascade.dependents.iter().map(|link| link.object).chain(roots).map(Object::uid).collect();
        let namespaces = versions.iter().map(|version| version.namespace()).filter(|name| !name.is_empty()).unique();
        let pods = gather(namespaces.map(|name| {
            Ok(ask!(self.snapshot, Question::List(Resource::core(kinds::POD, "pods"), name.to_owned()) => Objects))
        }))?;
        // Pods that cannot be listed may still run the template that an update is about to overwrite.
        let overwritten = self.upserts.iter().filter_map(Change::live).filter(|_| pods.contains(&&None));
        let runs = |pod: &&Object| {
            !going.contains(pod.uid())
                && !pod.is_terminating()
                && !["Succeeded", "Failed"].contains(&text(&pod.status()["phase"]))
        };
        let running = pods.iter().copied().flatten().flatten().filter(runs);
        let mut users = HashMap::new();
        for user in
            self.selection.remaining(self.upserts, self.snapshot).chain(released).chain(overwritten).chain(running)
        {
            versions_named(user.value(), &mut |name| users.entry(name).or_insert_with(Vec::new).push(user));
        }
        let keep = |version: &'a Object| {
            let can_refer = |user: &&&Object| {
                [user.namespace(), version.namespace()].iter().filter(|name| !name.is_empty()).all_equal()
            };
            let user = users.get(version.name())?.iter().find(can_refer)?;
            Some((version.uid(), Exemption { reason: format!("{user} uses it"), leaves_app: false }))
        };
        Ok(versions.into_iter().filter_map(keep).collect())
    }

    /// A template keeps the label of the app that first deployed it, so that its Pods and claims have a label that may be
    /// out of date. They belong to whoever has their workload now.
    fn made_by_what_stays(&self, owners: &OwnerGraph<'a>, known: &Exemptions<'a>) -> Exemptions<'a> {
        let membership = &self.app.membership;
        let leaving: HashSet<&str> = self.leaving.iter().map(Object::uid).collect();
        let stays = |maker: &&Object| match leaving.contains(maker.uid()) {
            true => known.contains_key(maker.uid()),
            // A filtered delete may well be meant for the Pods of one of the app's own workloads.
            false => self.delete.is_none() || !membership.is_member(maker),
        };
        let keep = |target: &'a Object| {
            let maker =
                owners.makers(target).into_iter().filter(|maker| maker.identified_version().is_some()).find(stays)?;
            Some((target.uid(), Exemption { reason: format!("{maker} made it, and stays"), leaves_app: false }))
        };
        self.leaving.iter().filter(|target| !membership.is_member(target)).filter_map(keep).collect()
    }
}
