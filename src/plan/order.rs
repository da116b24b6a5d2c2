//! Which change waits for which.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use clap::ValueEnum;
use itertools::Itertools;

use super::fit::selects;
use super::graph::{Builder, CheckScope, Graph, Strength};
use super::removal::Removal;
use super::tiers::{self, Tier};
use super::{Action, Change, Cycle, Membership, Plan, Problem, Timing, Wait};
use crate::object::json::{items, text};
use crate::object::kinds::{self, Kind};
use crate::object::{Gap, Object};
use crate::rules::annotations::DISABLE_DEFAULT_ORDER;
use crate::rules::{ChangeRule, Rules, Side};

/// When a deploy removes what left the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Prune {
    /// Once all else is applied and ready
    #[default]
    After,
    /// First, to free a port or a host name
    Before,
}

pub(crate) enum OrderError {
    Rule(Problem),
    Cycle(Cycle),
}

/// The parts of a plan, before they are put in order.
pub(crate) struct Draft {
    pub upserts: Vec<Change>,
    pub removal: Removal,
    pub unsearched: Vec<Gap>,
    pub rules: Arc<Rules>,
    pub membership: Membership,
    pub prune: Prune,
    /// Whether to wait for readiness and for deletions.
    pub wait: bool,
    pub wait_for_dependents: bool,
}

impl Draft {
    pub fn order(self) -> Result<Plan, OrderError> {
        let Removal { changes: removals, mut kept, refusals, warnings } = self.removal;
        let mut changes: Vec<Change> = self.upserts.into_iter().chain(removals).collect();
        changes.retain(|change| self.wait || change.action != Action::Await);
        changes.sort_by(|one, other| one.object.sort_key().cmp(&other.object.sort_key()));
        kept.sort_by(|one, other| one.object.sort_key().cmp(&other.object.sort_key()));

        let last_roots: Vec<&str> =
            changes.iter().filter(|change| change.is_last()).map(|change| change.object.uid()).collect();
        let goes_last = |change: &Change| {
            let root = change.cause.as_ref().and_then(|cause| cause.root.as_ref());
            change.is_last()
                || (change.action == Action::Cascade && root.is_some_and(|root| last_roots.contains(&root.uid())))
        };
        let (last, main): (Vec<usize>, Vec<usize>) = (0..changes.len()).partition(|index| goes_last(&changes[*index]));
        let graph = Orderer::new(&changes, main).build(&self.rules, self.prune)?;
        let final_graph = Orderer::new(&changes, last).build_final().map_err(OrderError::Cycle)?;

        let needed = awaited_by_others(&graph, &changes);
        for (change, needed) in changes.iter_mut().zip(needed) {
            let unwanted = !self.wait || (change.action == Action::Cascade && !self.wait_for_dependents);
            if unwanted && !needed && change.action != Action::Wake {
                change.wait = Wait::None;
            }
        }
        let Self { unsearched, rules, membership, .. } = self;
        Ok(Plan { changes, kept, unsearched, refusals, warnings, rules, membership, graph, final_graph })
    }
}

/// The waits that `--wait=false` cannot drop: a later step would fail or strand a finalizer.
fn awaited_by_others(graph: &Graph, changes: &[Change]) -> Vec<bool> {
    let mut needed = vec![false; changes.len()];
    let defined: Vec<_> =
        changes.iter().map(|change| change.object.kind()).filter(|kind| kind.is_custom()).unique().collect();
    for node in graph.node_indices() {
        if let super::graph::Step::Wait(index) = graph[node] {
            let change = &changes[index];
            let is_in_use = change.object.defined_kind().is_some_and(|kind| defined.contains(&&kind));
            let matters = change.action == Action::Delete || (change.side() == Side::Upsert && is_in_use);
            needed[index] = matters && graph.neighbors(node).next().is_some();
        }
    }
    needed
}

struct Orderer<'a> {
    changes: &'a [Change],
    included: Vec<usize>,
    builder: Builder<'a>,
}

impl<'a> Orderer<'a> {
    fn new(changes: &'a [Change], included: Vec<usize>) -> Self {
        Self { changes, builder: Builder::new(changes, &included), included }
    }

    fn select(&self, test: impl Fn(&Change) -> bool) -> Vec<usize> {
        self.included.iter().copied().filter(|index| test(&self.changes[*index])).collect()
    }

    fn build(mut self, rules: &Rules, prune: Prune) -> Result<Graph, OrderError> {
        self.follow_change_rules(rules).map_err(OrderError::Rule)?;
        self.tie_cascades();
        self.order_prune(prune);
        self.order_upserts();
        self.order_webhooks();
        self.order_deletes();
        self.builder.finish().map_err(OrderError::Cycle)
    }

    fn build_final(mut self) -> Result<Graph, Cycle> {
        self.tie_cascades();
        let deletes = self.select(|change| change.action == Action::Delete);
        self.builder.check(
            self.select(|change| change.is_last() && change.object.is(kinds::NAMESPACE)),
            CheckScope::Contents,
            &deletes,
        );
        let [anchors, rest] = [Timing::Anchor, Timing::Last]
            .map(|timing| self.builder.applies(&self.select(|change| change.timing == timing)));
        self.builder.link(&anchors, &rest, Strength::Required, "the caller's access");
        self.builder.finish()
    }

    fn follow_change_rules(&mut self, rules: &Rules) -> Result<(), Problem> {
        let subjects = self.select(|change| {
            is_write(change)
                || (change.side() == Side::Delete && change.cause.is_none() && change.detach_from.is_empty())
        });
        let mut by_rule: Vec<(ChangeRule, Vec<usize>)> = Vec::new();
        for &index in &subjects {
            let change = &self.changes[index];
            let own_rules =
                rules.change_rules(&change.object).map_err(|message| Problem::about(&change.object, message))?;
            for rule in own_rules.into_iter().filter(|rule| rule.own == change.side()) {
                match by_rule.iter_mut().find(|(known, _)| *known == rule) {
                    Some((_, holders)) => holders.push(index),
                    None => by_rule.push((rule, vec![index])),
                }
            }
        }
        if by_rule.is_empty() {
            return Ok(());
        }
        let mut groups: HashMap<(String, Side), Vec<usize>> = HashMap::new();
        for &index in &subjects {
            let change = &self.changes[index];
            for group in
                rules.change_groups(&change.object).map_err(|message| Problem::about(&change.object, message))?
            {
                groups.entry((group, change.side())).or_default().push(index);
            }
        }
        for (rule, holders) in by_rule {
            let Some(members) = groups.get(&(rule.group.clone(), rule.other)) else { continue };
            let (earlier, later) = if rule.after { (members, &holders) } else { (&holders, members) };
            let strength = if rule.optional { Strength::Preferred } else { Strength::Required };
            let name = if rule.after { rule.group } else { format!("what precedes {}", rule.group) };
            // Stopping a workload means that its Pods are gone too.
            self.builder.order(&self.with_cascades(earlier), later, strength, &name);
        }
        Ok(())
    }

    fn with_cascades(&self, roots: &[usize]) -> Vec<usize> {
        let uids: std::collections::HashSet<&str> =
            roots.iter().filter_map(|index| self.changes[*index].doomed()).map(Object::uid).collect();
        let cascades = self.select(|change| {
            change.action == Action::Cascade && root_uid(change).is_some_and(|uid| uids.contains(uid))
        });
        [roots, &cascades].concat()
    }

    /// A dependent is awaited once its root is deleted, and no owner is deleted before what stays has let go of it.
    fn tie_cascades(&mut self) {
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

    fn order_prune(&mut self, prune: Prune) {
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
        self.builder.check(first, CheckScope::SincePlanning, &guarded);
        let check = self.builder.check(destroying(&late), CheckScope::Everything, &late);
        let after_upserts = [check, self.builder.applies(&late)].concat();
        self.builder.link(&self.builder.waits(&upserts), &after_upserts, Strength::Required, "applying");
    }

    /// The writes of these kinds. With `following`, only those that take the default order.
    fn writes(&self, following: bool, test: impl Fn(&Object) -> bool) -> Vec<usize> {
        self.select(|change| {
            is_write(change)
                && test(&change.object)
                && !(following && change.object.has_annotation(DISABLE_DEFAULT_ORDER))
        })
    }

    fn order_upserts(&mut self) {
        let mut by_namespace: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        let mut by_kind = HashMap::new();
        for index in self.writes(true, |_| true) {
            by_namespace.entry(self.changes[index].object.namespace()).or_default().push(index);
            by_kind.entry(self.changes[index].object.kind()).or_insert_with(Vec::new).push(index);
        }
        for index in
            self.select(|change| change.side() == Side::Upsert && change.object.is_any(&[kinds::NAMESPACE, kinds::CRD]))
        {
            let container = &self.changes[index].object;
            let contents =
                container.defined_kind().map_or(by_namespace.get(container.name()), |kind| by_kind.get(&kind));
            self.builder.order(&[index], contents.map_or(&[], Vec::as_slice), Strength::Required, "");
        }

        let of = |kinds: &'static [Kind]| move |object: &Object| object.is_any(kinds);
        let is_prerequisite = |object: &Object| {
            [kinds::POD_RELATED, kinds::ROLES, kinds::BINDINGS, kinds::STORAGE, &[kinds::STORAGE_CLASS]]
                .iter()
                .any(|kinds| object.is_any(kinds))
        };
        let prerequisites = self.writes(false, is_prerequisite);
        let users = self.writes(true, |object| !object.namespace().is_empty() && !is_prerequisite(object));
        for (earlier, later, name) in [
            (self.writes(false, of(kinds::ROLES)), self.writes(true, of(kinds::BINDINGS)), "roles"),
            (self.writes(false, of(&[kinds::STORAGE_CLASS])), self.writes(true, of(kinds::STORAGE)), "storage classes"),
            (self.writes(false, of(&[kinds::SERVICE_ACCOUNT])), self.writes(true, is_token), "service accounts"),
            (prerequisites, users, "what Pods need"),
        ] {
            self.builder.order(&earlier, &later, Strength::Preferred, name);
        }
    }

    /// A new webhook or APIService follows what it could block. It need not be ready first, because
    /// a backend often cannot start before it finds its own configuration.
    fn order_webhooks(&mut self) {
        let is_hook = |object: &Object| object.is_any(kinds::WEBHOOKS) || object.is(kinds::API_SERVICE);
        let hooks = self.select(|change| {
            change.action == Action::Create
                && is_hook(&change.object)
                && !change.object.has_annotation(DISABLE_DEFAULT_ORDER)
        });
        let others =
            self.select(|change| is_write(change) && change.action != Action::Exists && !is_hook(&change.object));
        self.builder.link(
            &self.builder.applies(&others),
            &self.builder.applies(&hooks),
            Strength::Preferred,
            "writing the backends",
        );
        // One that guards Pods would keep its own backend from being created.
        for hook in hooks.into_iter().filter(|hook| guards_pods(&self.changes[*hook].object)) {
            let services = self.select(|change| serves(&change.object, &self.changes[hook].object));
            let is_backend = |change: &Change| {
                let mut services = services.iter().map(|index| &self.changes[*index].object);
                change.side() == Side::Upsert
                    && services.any(|service| selects(service, &service.spec()["selector"], &change.object))
            };
            self.builder.order(&self.select(is_backend), &[hook], Strength::Preferred, "");
        }
    }

    fn order_deletes(&mut self) {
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
        let mut checks = Vec::new();
        for (tier, kind) in [(Tier::Extensions, kinds::CRD), (Tier::Namespaces, kinds::NAMESPACE)] {
            let containers = self.select(|change| change.action == Action::Delete && change.object.is(kind));
            checks.extend(
                self.builder
                    .check(containers.clone(), CheckScope::Contents, &containers)
                    .into_iter()
                    .map(|check| (tier, check)),
            );
        }
        for (tier, wave, mut later) in waves {
            later.retain(|index| !self.changes[*index].object.has_annotation(DISABLE_DEFAULT_ORDER));
            let mut later = self.builder.applies(&later);
            later.extend(checks.iter().filter(|(checked, _)| *checked > tier).map(|(_, check)| *check));
            self.builder.link(
                &self.builder.waits(&self.with_cascades(&wave)),
                &later,
                Strength::Preferred,
                tier.title(),
            );
        }
    }
}

fn is_write(change: &Change) -> bool {
    matches!(change.action, Action::Create | Action::Update | Action::Replace | Action::Exists)
}

fn destroys(change: &Change) -> bool {
    matches!(change.action, Action::Delete | Action::Replace)
}

fn root_uid(change: &Change) -> Option<&str> {
    change.cause.as_ref()?.root.as_ref().map(Object::uid)
}

/// The token controller deletes such a Secret if its ServiceAccount does not exist.
fn is_token(object: &Object) -> bool {
    object.is(kinds::SECRET) && object.has_annotation("kubernetes.io/service-account.name")
}

fn guards_pods(configuration: &Object) -> bool {
    let rules = items(&configuration.value()["webhooks"]).iter().flat_map(|webhook| items(&webhook["rules"]));
    rules
        .flat_map(|rule| items(&rule["resources"]))
        .any(|resource| ["pods", "replicasets", "*", "*/*"].contains(&text(resource)))
}

/// The namespace and name of each Service that a webhook configuration calls.
pub(crate) fn backends(configuration: &Object) -> impl Iterator<Item = (&str, &str)> {
    let services =
        items(&configuration.value()["webhooks"]).iter().filter_map(|webhook| webhook["clientConfig"].get("service"));
    services.map(|service| (text(&service["namespace"]), text(&service["name"]))).unique()
}

fn serves(service: &Object, configuration: &Object) -> bool {
    service.is(kinds::SERVICE) && backends(configuration).contains(&(service.namespace(), service.name()))
}
