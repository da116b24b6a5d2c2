//! The order of a plan, as a graph of steps that is checked once for cycles.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use petgraph::Direction;
use petgraph::algo::{astar, tarjan_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, IntoNeighbors, Reversed, Visitable, Walker};

use super::Change;

pub(crate) type Node = NodeIndex;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// The write of the change with this index.
    Apply(usize),
    /// The wait that follows it.
    Wait(usize),
    /// Stands between many steps and many others, to keep the edges few.
    Gate(String),
    /// Looks again at what the deletion of these changes would take along, unless planning has only just done so.
    /// With `contents`, it looks inside Namespaces and CRDs in any case.
    Check { roots: Vec<usize>, contents: bool },
}

pub(crate) type Graph = DiGraph<Step, ()>;

/// Change rules that contradict each other.
#[derive(Clone, Debug, thiserror::Error)]
#[error("The change rules form a cycle: {}. Remove one of the kapp.k14s.io/change-rule annotations on it", .steps.join(" -> "))]
pub struct Cycle {
    /// Each step has to precede the next; the last is the first again.
    pub steps: Vec<String>,
}

/// Whether an ordering must hold, or gives way where it would close a cycle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strength {
    Required,
    Preferred,
}

pub(super) struct Builder<'a> {
    changes: &'a [Change],
    graph: Graph,
    /// The Apply and Wait node of each change that takes part.
    nodes: HashMap<usize, (Node, Node)>,
    /// In order of precedence.
    preferred: Vec<(Node, Node)>,
}

impl<'a> Builder<'a> {
    pub fn new(changes: &'a [Change], included: &[usize]) -> Self {
        let mut graph = Graph::new();
        let add = |index: &usize| {
            let (apply, wait) = (graph.add_node(Step::Apply(*index)), graph.add_node(Step::Wait(*index)));
            graph.add_edge(apply, wait, ());
            (*index, (apply, wait))
        };
        let nodes = included.iter().map(add).collect();
        Self { changes, graph, nodes, preferred: Vec::new() }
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
        let check = vec![self.graph.add_node(Step::Check { roots, contents })];
        self.link(&check, &self.applies(guarded), Strength::Required, "");
        check
    }

    /// Makes each of `later` wait for all of `earlier`. No change waits for itself.
    pub fn link(&mut self, earlier: &[Node], later: &[Node], strength: Strength, name: &str) {
        if earlier.is_empty() || later.is_empty() {
            return;
        }
        let among_earlier: HashSet<usize> = earlier.iter().filter_map(|node| self.change_at(*node)).collect();
        let gate = (earlier.len() > 1 && later.len() > 1).then(|| self.graph.add_node(Step::Gate(name.to_owned())));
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

    pub fn finish(mut self) -> Result<Graph, Cycle> {
        if toposort(&self.graph, None).is_err() {
            return Err(self.cycle());
        }
        let mut whole = self.graph.clone();
        connect(&mut whole, &self.preferred);
        if toposort(&whole, None).is_ok() {
            return Ok(whole);
        }
        for (from, edges) in &std::mem::take(&mut self.preferred).into_iter().chunk_by(|(from, _)| *from) {
            let upstream = reach(Reversed(&self.graph), vec![from]);
            let (closing, harmless): (Vec<_>, Vec<_>) = edges.partition(|(_, to)| upstream.contains(to));
            connect(&mut self.graph, &harmless);
            if let (Step::Gate(name), false) = (self.graph[from].clone(), closing.is_empty()) {
                // Those who cannot wait for all of a gate's steps still wait for the ones that do not wait for them.
                let targets: Vec<Node> = closing.into_iter().map(|(_, to)| to).collect();
                let downstream = reach(&self.graph, targets.clone());
                let steps = self
                    .graph
                    .neighbors_directed(from, Direction::Incoming)
                    .filter(|node| !downstream.contains(node))
                    .collect_vec();
                self.link(&steps, &targets, Strength::Required, &name);
            }
        }
        Ok(self.graph)
    }

    fn change_at(&self, node: Node) -> Option<usize> {
        match self.graph[node] {
            Step::Apply(index) | Step::Wait(index) => Some(index),
            _ => None,
        }
    }

    fn cycle(&self) -> Cycle {
        let knot = tarjan_scc(&self.graph).into_iter().find(|nodes| nodes.len() > 1).unwrap_or_default();
        let start = knot.into_iter().filter(|node| matches!(self.graph[*node], Step::Wait(_))).min();
        let path = start.and_then(|start| {
            let closes = |node: Node| node != start && self.graph.contains_edge(node, start);
            astar(&self.graph, start, closes, |_| 1, |_| 0)
        });
        let nodes = path.map(|(_, nodes)| nodes).unwrap_or_default();
        Cycle {
            steps: nodes
                .into_iter()
                .filter_map(|node| self.change_at(node))
                .dedup()
                .map(|index| label(&self.changes[index]))
                .collect(),
        }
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
    format!("{} {}", change.action.as_str(), change.object)
}
