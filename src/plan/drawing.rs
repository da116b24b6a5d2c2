//! The order of a plan, for Graphviz or Mermaid.

use itertools::Itertools;
use petgraph::Direction;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::Plan;
use super::graph::{Node, Phase, Step, label};

/// A notation for the order of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum GraphFormat {
    /// For Graphviz
    Dot,
    /// For Markdown pages
    Mermaid,
}

impl Plan {
    /// The order of the changes. An arrow leads from a step to one that waits for it.
    pub fn draw(&self, format: GraphFormat) -> String {
        let graph = &self.graph;
        let name = |node: Node| {
            graph[node].1.change().map_or(format!("step{}", node.index()), |index| format!("change{index}"))
        };
        let (mut labels, mut edges) = (Vec::new(), Vec::new());
        for node in graph.node_indices() {
            match &graph[node].1 {
                Step::Apply(index) => labels.push((name(node), label(&self.changes[*index]))),
                Step::ApplyEarly(_) | Step::Wait(_) => {}
                Step::Gate(title) => labels.push((name(node), format!("done: {title}"))),
                Step::Check { .. } => labels.push((name(node), "check for collateral".to_owned())),
                Step::Restore(_) => labels.push((name(node), "restore owners and field managers".to_owned())),
                Step::EndHooks(_) => labels.push((name(node), "done: hooks".to_owned())),
                Step::HandOver => labels.push((name(node), "hand over to the garbage collector".to_owned())),
            }
            edges.extend(graph.neighbors(node).map(|next| (name(node), name(next))).filter(|(from, to)| from != to));
        }
        let ends = |direction, phase| graph.externals(direction).filter(move |node| graph[*node].0 == phase).map(name);
        let phases = ends(Direction::Outgoing, Phase::Main)
            .cartesian_product(ends(Direction::Incoming, Phase::Final).collect_vec());
        edges.extend(phases);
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
