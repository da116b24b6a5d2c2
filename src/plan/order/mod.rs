//! Which change waits for which.

mod hooks;
mod removals;
mod tiers;
mod upserts;

use std::collections::{HashMap, HashSet};

pub(super) use self::tiers::{may_serve, needs_a_controller};
pub(crate) use self::upserts::backends;
use super::graph::{Builder, Graph, Phase, Step, Strength};
use super::{Action, Change, Plan, Prune, Wait};
use crate::error::{Error, Problem};
use crate::object::{Object, kinds};
use crate::rules::{ChangeRule, Rules, Side};

/// Gives the plan its graph, and drops the waits that neither the caller nor a later step needs.
pub(super) fn order(plan: &mut Plan, prune: Prune, wait: bool) -> Result<(), Error> {
    let changes = &plan.changes;
    let last_roots: Vec<&str> =
        changes.iter().filter(|change| change.is_last()).map(|change| change.object.uid()).collect();
    let goes_last = |change: &Change| {
        change.is_last() || (change.is_cascade() && root_uid(change).is_some_and(|uid| last_roots.contains(&uid)))
    };
    let on_failure = changes
        .iter()
        .filter(|change| change.is_for_failure())
        .filter_map(Change::deleted)
        .map(Object::uid)
        .collect::<Vec<_>>();
    let is_for_failure =
        |change: &Change| change.is_for_failure() || root_uid(change).is_some_and(|uid| on_failure.contains(&uid));
    let (failure, usual): (Vec<usize>, Vec<usize>) =
        (0..changes.len()).partition(|index| is_for_failure(&changes[*index]));
    let (last, main): (Vec<usize>, Vec<usize>) = usual.into_iter().partition(|index| goes_last(&changes[*index]));
    let mut orderer = Orderer { changes, included: Vec::new(), builder: Builder::new(changes) };

    // The Namespace has the app's label, by which a second run finds it if this one dies before it has a record.
    let holds_record = |change: &Change| {
        matches!(change.action, Action::Create(_))
            && change.object.is(kinds::NAMESPACE)
            && plan.app.record.as_ref().is_some_and(|record| change.object.contains(record))
    };
    if let Some(index) = changes.iter().position(holds_record) {
        orderer.builder.add(Step::ApplyEarly(index));
    }
    orderer.begin(Phase::Main, main);
    orderer.follow_change_rules(&plan.rules)?;
    let end_of_hooks = orderer.order_hooks();
    orderer.order_retirement(&end_of_hooks);
    orderer.tie_cascades();
    orderer.retain_first(&plan.volumes);
    orderer.order_prune(prune);
    orderer.order_restore(&plan.catalog);
    orderer.order_upserts();
    orderer.order_webhooks();
    orderer.order_deletes(&plan.unsearched);
    orderer.begin(Phase::Final, last);
    orderer.order_final(!plan.handed_over().is_empty(), plan.app.release_records());
    orderer.begin(Phase::Failure, failure);
    orderer.chain_hooks(|_| true);
    orderer.tie_cascades();
    plan.graph = orderer.builder.finish().map_err(Error::Cycle)?;

    let needed = awaited_by_others(&plan.graph, changes);
    for (index, change) in plan.changes.iter_mut().enumerate() {
        let is_wanted = if change.is_cascade() { plan.awaits_dependents } else { wait || change.hook.is_some() };
        if !is_wanted && !needed.contains(&index) && !matches!(change.action, Action::Wake) {
            change.wait = Wait::None;
        }
    }
    Ok(())
}

/// The changes whose waits cannot be dropped, because a later step would fail or strand a finalizer.
fn awaited_by_others(graph: &Graph, changes: &[Change]) -> HashSet<usize> {
    let used: HashSet<_> = changes.iter().map(|change| change.object.kind()).filter(|kind| kind.is_custom()).collect();
    let needed = |node| {
        let (Phase::Main, Step::Wait(index)) = graph[node] else { return None };
        let change = &changes[index];
        let is_in_use = change.object.defined_kind().is_some_and(|kind| used.contains(&kind));
        let matters = change.is_delete() || (change.side() == Side::Upsert && is_in_use);
        let ends_a_kind = change.is_delete() && change.object.is(kinds::CRD);
        (ends_a_kind || (matters && graph.neighbors(node).next().is_some())).then_some(index)
    };
    graph.node_indices().filter_map(needed).collect()
}

struct Orderer<'a> {
    changes: &'a [Change],
    /// The changes of the phase at hand.
    included: Vec<usize>,
    builder: Builder<'a>,
}

impl Orderer<'_> {
    fn begin(&mut self, phase: Phase, changes: Vec<usize>) {
        self.builder.begin(phase, &changes);
        self.included = changes;
    }

    fn select(&self, test: impl Fn(&Change) -> bool) -> Vec<usize> {
        self.included.iter().copied().filter(|index| test(&self.changes[*index])).collect()
    }

    fn follow_change_rules(&mut self, rules: &Rules) -> Result<(), Problem> {
        let ordered = self.select(|change| {
            is_write(change)
                || change.hook.is_some()
                || (change.side() == Side::Delete && change.cause().is_none() && change.detached_owners().is_empty())
        });
        let mut by_rule: Vec<(ChangeRule, Vec<usize>)> = Vec::new();
        for &index in &ordered {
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
        for &index in &ordered {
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

/// Hooks have an order of their own.
fn is_write(change: &Change) -> bool {
    change.hook.is_none() && (change.sends_manifest() || matches!(change.action, Action::Exists))
}

fn root_uid(change: &Change) -> Option<&str> {
    change.root().map(Object::uid)
}
