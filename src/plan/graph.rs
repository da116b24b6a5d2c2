//! The order of a plan, as a graph of steps that is checked once for cycles.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use petgraph::Direction;
use petgraph::algo::{astar, tarjan_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, IntoNeighbors, Reversed, Visitable, Walker};

use super::Change;
use crate::error::Cycle;

pub(crate) type Node = NodeIndex;

/// A run takes these in turn. No edge of the graph leads from one to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// What the lock needs.
    BeforeLock,
    Main,
    /// What goes once all else is confirmed gone. The record may go with it, so the lock is no longer renewed.
    Final,
    /// The hooks that run only if the main phase has failed.
    Failure,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// The write of the Namespace that is to hold the record, ahead of its own `Apply`.
    ApplyEarly(usize),
    /// The write of the change with this index.
    Apply(usize),
    /// The wait that follows it.
    Wait(usize),
    /// Stands between many steps and many others, to keep the edges few.
    Gate(String),
    /// Looks again at what the deletion of these changes would take along, unless planning has only just done so.
    /// With `contents`, it looks inside Namespaces and CRDs in any case.
    Check { roots: Vec<usize>, contents: bool },
    /// Puts back what the write of a change from a backup could not carry.
    Restore(usize),
    /// Notes that these hooks, which are those of one event, have succeeded, and deletes those whose policy says so.
    EndHooks(Vec<usize>),
    /// Makes the anchors the owners of all else in the final phase, and of the record.
    HandOver,
}

impl Step {
    pub fn change(&self) -> Option<usize> {
        match self {
            Self::ApplyEarly(index) | Self::Apply(index) | Self::Wait(index) => Some(*index),
            Self::Gate(_) | Self::Check { .. } | Self::Restore(_) | Self::EndHooks(_) | Self::HandOver => None,
        }
    }
}

/// An edge leads from a step to one that waits for it.
pub(crate) type Graph = DiGraph<(Phase, Step), ()>;

/// Whether an ordering must hold, or gives way where it would close a cycle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strength {
    Required,
    Preferred,
}

pub(super) struct Builder<'a> {
    changes: &'a [Change],
    graph: Graph,
    phase: Phase,
    /// The Apply and Wait node of each change of this phase.
    nodes: HashMap<usize, (Node, Node)>,
    /// In order of precedence.
    preferred: Vec<(Node, Node)>,
}

impl<'a> Builder<'a> {
    pub fn new(changes: &'a [Change]) -> Self {
        Self { changes, graph: Graph::new(), phase: Phase::BeforeLock, nodes: HashMap::new(), preferred: Vec::new() }
    }

    /// Goes on to the next phase, with a write and a wait for each of these changes.
    pub fn begin(&mut self, phase: Phase, changes: &[usize]) {
        self.phase = phase;
        self.nodes.clear();
        for &index in changes {
            let (apply, wait) = (self.add(Step::Apply(index)), self.add(Step::Wait(index)));
            self.graph.add_edge(apply, wait, ());
            self.nodes.insert(index, (apply, wait));
        }
    }

    pub fn add(&mut self, step: Step) -> Node {
        self.graph.add_node((self.phase, step))
    }

    /// The nodes at which these changes start, and by whose end they have been written.
    pub fn applies(&self, changes: &[usize]) -> Vec<Node> {
        changes.iter().filter_map(|index| self.nodes.get(index)).map(|(apply, _)| *apply).collect()
    }

    /// The nodes by whose end these changes are done.
    pub fn waits(&self, changes: &[usize]) -> Vec<Node> {
        changes.iter().filter_map(|index| self.nodes.get(index)).map(|(_, wait)| *wait).collect()
    }

    /// Puts a check in front of `guarded`, and returns it.
    pub fn check(&mut self, roots: Vec<usize>, contents: bool, guarded: &[usize]) -> Vec<Node> {
        if roots.is_empty() {
            return Vec::new();
        }
        let check = vec![self.add(Step::Check { roots, contents })];
        self.link(&check, &self.applies(guarded), Strength::Required, "");
        check
    }

    /// Makes each of `later` wait for all of `earlier`, through one gate if there are several of both. A change that is
    /// on both sides would wait for itself at the gate, so it gets an edge from each of the others instead.
    pub fn link(&mut self, earlier: &[Node], later: &[Node], strength: Strength, name: &str) {
        if earlier.is_empty() || later.is_empty() {
            return;
        }
        let among_earlier: HashSet<usize> = earlier.iter().filter_map(|node| self.change_at(*node)).collect();
        let gate = (earlier.len() > 1 && later.len() > 1).then(|| self.add(Step::Gate(name.to_owned())));
        for (node, gate) in earlier.iter().cartesian_product(gate) {
            self.graph.add_edge(*node, gate, ());
        }
        for &to in later {
            let own = self.change_at(to).filter(|change| among_earlier.contains(change));
            let sources: Vec<Node> = match gate {
                Some(gate) if own.is_none() => vec![gate],
                _ => earlier.iter().copied().filter(|from| own.is_none() || self.change_at(*from) != own).collect(),
            };
            for from in sources {
                match strength {
                    Strength::Required => _ = self.graph.add_edge(from, to, ()),
                    Strength::Preferred => self.preferred.push((from, to)),
                }
            }
        }
    }

    /// Makes `later` start once `earlier` are done.
    pub fn order(&mut self, earlier: &[usize], later: &[usize], strength: Strength, name: &str) {
        self.link(&self.waits(earlier), &self.applies(later), strength, name);
    }

    /// The changes that some ordering so far puts before any of `changes`.
    pub fn before_any(&self, changes: &[usize]) -> HashSet<usize> {
        let mut graph = self.graph.clone();
        connect(&mut graph, &self.preferred);
        reach(Reversed(&graph), self.applies(changes)).into_iter().filter_map(|node| self.change_at(node)).collect()
    }

    /// Fails if the required edges form a cycle. Otherwise adds every preferred edge that closes none.
    pub fn finish(mut self) -> Result<Graph, Cycle> {
        if toposort(&self.graph, None).is_err() {
            return Err(self.cycle());
        }
        let mut whole = self.graph.clone();
        connect(&mut whole, &self.preferred);
        if toposort(&whole, None).is_ok() {
            return Ok(whole);
        }
        // Some preferred edges conflict, so they are added in order of precedence. An edge closes a cycle if its target
        // already comes before its source; such an edge is left out.
        for (from, edges) in &std::mem::take(&mut self.preferred).into_iter().chunk_by(|(from, _)| *from) {
            let upstream = reach(Reversed(&self.graph), vec![from]);
            let (closing, harmless): (Vec<_>, Vec<_>) = edges.partition(|(_, to)| upstream.contains(to));
            connect(&mut self.graph, &harmless);
            if let (Step::Gate(name), false) = (self.graph[from].1.clone(), closing.is_empty()) {
                // Leaving out an edge from a gate would drop the wait for all of the gate's steps, although only some
                // conflict. So the targets wait instead for those steps that do not themselves come after a target.
                let targets: Vec<Node> = closing.into_iter().map(|(_, to)| to).collect();
                let downstream = reach(&self.graph, targets.clone());
                let steps = self.graph.neighbors_directed(from, Direction::Incoming);
                let steps = steps.filter(|node| !downstream.contains(node)).collect_vec();
                self.link(&steps, &targets, Strength::Required, &name);
            }
        }
        Ok(self.graph)
    }

    fn change_at(&self, node: Node) -> Option<usize> {
        self.graph[node].1.change()
    }

    /// The shortest way round from one step of a cycle back to it.
    fn cycle(&self) -> Cycle {
        let knot = tarjan_scc(&self.graph).into_iter().find(|nodes| nodes.len() > 1).unwrap_or_default();
        let start = knot.into_iter().filter(|node| matches!(self.graph[*node].1, Step::Wait(_))).min();
        let path = start.and_then(|start| {
            let closes = |node: Node| node != start && self.graph.contains_edge(node, start);
            astar(&self.graph, start, closes, |_| 1, |_| 0)
        });
        let changes = path.into_iter().flat_map(|(_, nodes)| nodes).filter_map(|node| self.change_at(node));
        Cycle { steps: changes.dedup().map(|index| label(&self.changes[index])).collect() }
    }
}

/// These nodes, and all that can be reached from them.
fn reach<G: IntoNeighbors<NodeId = Node> + Visitable>(graph: G, starts: Vec<Node>) -> HashSet<Node> {
    Dfs::from_parts(starts, graph.visit_map()).iter(graph).collect()
}

fn connect(graph: &mut Graph, edges: &[(Node, Node)]) {
    for (from, to) in edges {
        graph.add_edge(*from, *to, ());
    }
}

pub(super) fn label(change: &Change) -> String {
    let event = change.hook.as_ref().map_or_default(|hook| format!("{} hook: ", hook.event.as_str()));
    format!("{event}{} {}", change.action.as_str(), change.object)
}
