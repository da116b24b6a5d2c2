//! Which change waits for which.

mod removals;
mod tiers;
mod upserts;

use std::collections::HashMap;
use std::sync::Arc;

use clap::ValueEnum;
use itertools::Itertools;

pub(super) use self::tiers::{may_serve, needs_a_controller};
pub(crate) use self::upserts::backends;
use super::graph::{Builder, Graph, Step, Strength};
use super::removal::Removal;
use super::{Action, Change, Cycle, Membership, Plan, Problem, Wait};
use crate::object::{Gap, Object, kinds};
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
    /// A plan that only removes, and waits for all of it.
    pub fn of_removal(removal: Removal, rules: Arc<Rules>, membership: Membership) -> Self {
        Self {
            upserts: Vec::new(),
            removal,
            unsearched: Vec::new(),
            rules,
            membership,
            prune: Prune::After,
            wait: true,
            wait_for_dependents: true,
        }
    }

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
        let graph = Orderer::new(&changes, main).build(&self.rules, self.prune, &self.unsearched)?;
        let mut final_check = Builder::new(&changes, &[]);
        final_check.check(last.iter().copied().filter(|index| changes[*index].is_last()).collect(), true, &[]);
        let final_check = final_check.finish().map_err(OrderError::Cycle)?;
        let final_graph = Orderer::new(&changes, last).build_final().map_err(OrderError::Cycle)?;

        let needed = awaited_by_others(&graph, &changes);
        for (change, needed) in changes.iter_mut().zip(needed) {
            let unwanted = !self.wait || (change.action == Action::Cascade && !self.wait_for_dependents);
            if unwanted && !needed && change.action != Action::Wake {
                change.wait = Wait::None;
            }
        }
        let Self { unsearched, rules, membership, .. } = self;
        Ok(Plan { changes, kept, unsearched, refusals, warnings, rules, membership, graph, final_check, final_graph })
    }
}

/// The waits that `--wait=false` cannot drop: a later step would fail or strand a finalizer.
fn awaited_by_others(graph: &Graph, changes: &[Change]) -> Vec<bool> {
    let mut needed = vec![false; changes.len()];
    let defined: Vec<_> =
        changes.iter().map(|change| change.object.kind()).filter(|kind| kind.is_custom()).unique().collect();
    for node in graph.node_indices() {
        if let Step::Wait(index) = graph[node] {
            let change = &changes[index];
            let is_in_use = change.object.defined_kind().is_some_and(|kind| defined.contains(&&kind));
            let matters = change.action == Action::Delete || (change.side() == Side::Upsert && is_in_use);
            let ends_a_kind = change.action == Action::Delete && change.object.is(kinds::CRD);
            needed[index] = ends_a_kind || (matters && graph.neighbors(node).next().is_some());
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

    fn build(mut self, rules: &Rules, prune: Prune, unsearched: &[Gap]) -> Result<Graph, OrderError> {
        self.follow_change_rules(rules).map_err(OrderError::Rule)?;
        self.tie_cascades();
        self.order_prune(prune);
        self.order_upserts();
        self.order_webhooks();
        self.order_deletes(unsearched);
        self.builder.finish().map_err(OrderError::Cycle)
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
}

fn is_write(change: &Change) -> bool {
    matches!(change.action, Action::Create | Action::Update | Action::Replace | Action::Exists)
}

fn root_uid(change: &Change) -> Option<&str> {
    change.cause.as_ref()?.root.as_ref().map(Object::uid)
}
