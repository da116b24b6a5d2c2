//! The order of a plan, for Graphviz or Mermaid.

use clap::ValueEnum;
use itertools::Itertools;
use petgraph::Direction;

use super::Plan;
use super::graph::{Node, Step, label};

/// A notation for the order of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum GraphFormat {
    /// For Graphviz
    Dot,
    /// For Markdown pages
    Mermaid,
}

impl Plan {
    /// The order of the changes. An arrow leads from a step to one that waits for it.
    pub fn draw(&self, format: GraphFormat) -> String {
        let (mut labels, mut edges) = (Vec::new(), Vec::new());
        for (phase, graph) in [&self.graph, &self.final_graph].into_iter().enumerate() {
            let name = |node: Node| match &graph[node] {
                Step::Apply(index) | Step::Wait(index) => format!("change{index}"),
                _ => format!("step{phase}_{}", node.index()),
            };
            for node in graph.node_indices() {
                match &graph[node] {
                    Step::Apply(index) => labels.push((name(node), label(&self.changes[*index]))),
                    Step::Wait(_) => {}
                    Step::Gate(title) => labels.push((name(node), format!("done: {title}"))),
                    Step::Check { .. } => labels.push((name(node), "check for collateral".to_owned())),
                }
                edges
                    .extend(graph.neighbors(node).map(|next| (name(node), name(next))).filter(|(from, to)| from != to));
            }
            if self.final_graph.node_count() > 0 && phase == 0 {
                edges.extend(graph.externals(Direction::Outgoing).map(|node| (name(node), "last".to_owned())));
                labels.push(("last".to_owned(), "done: all else".to_owned()));
            } else if phase == 1 {
                edges.extend(graph.externals(Direction::Incoming).map(|node| ("last".to_owned(), name(node))));
            }
        }
        let edges = edges.into_iter().unique();
        match format {
            GraphFormat::Dot => {
                let nodes = labels.iter().map(|(name, label)| format!("  {name} [label={label:?}];\n"));
                format!(
                    "digraph plan {{\n{}}}\n",
                    nodes.chain(edges.map(|(from, to)| format!("  {from} -> {to};\n"))).join("")
                )
            }
            GraphFormat::Mermaid => {
                let entity = |c: char| {
                    if c.is_ascii_alphanumeric() || " /.-:()".contains(c) {
                        c.to_string()
                    } else {
                        format!("#{};", u32::from(c))
                    }
                };
                let nodes = labels
                    .iter()
                    .map(|(name, label)| format!("  {name}[\"{}\"]\n", label.chars().map(entity).join("")));
                format!(
                    "flowchart TD\n{}",
                    nodes.chain(edges.map(|(from, to)| format!("  {from} --> {to}\n"))).join("")
                )
            }
        }
    }
}
