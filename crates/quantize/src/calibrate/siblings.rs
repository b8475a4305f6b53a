//! The matrices that multiply the same inputs, and so share what is learnt of those.

use millstream_graph::{BankId, Graph, Op, ValueId};

/// Banks that multiply one value.
pub(super) struct Siblings<'a> {
    /// The main graph, or an expert's.
    pub(super) graph: &'a Graph,
    pub(super) x: ValueId,
    /// The nodes of that graph that multiply it, and the bank of each.
    pub(super) products: Vec<(ValueId, BankId)>,
    /// The first node of the main graph that needs any of them.
    pub(super) needed_by: ValueId,
}

impl<'a> Siblings<'a> {
    /// Those among some `nodes` of the main graph and within their experts, in the order that they are needed.
    pub(super) fn among(graph: &'a Graph, nodes: &[ValueId]) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for &id in nodes {
            let (x, bank) = match &graph[id].op {
                Op::Linear(linear) => (linear.x, linear.weights),
                Op::Head(head) => (head.x, head.weights),
                Op::Experts(experts) => {
                    let within = Vec::from_iter((0..experts.expert.nodes.len()).map(ValueId));
                    let siblings = Self::among(&experts.expert, &within);
                    all.extend(siblings.into_iter().map(|siblings| Self { needed_by: id, ..siblings }));
                    continue;
                }
                _ => continue,
            };
            match all.iter_mut().find(|siblings| std::ptr::eq(siblings.graph, graph) && siblings.x == x) {
                Some(siblings) => siblings.products.push((id, bank)),
                None => all.push(Self { graph, x, products: vec![(id, bank)], needed_by: id }),
            }
        }
        all
    }

    pub(super) fn banks(&self) -> impl Iterator<Item = BankId> {
        self.products.iter().map(|&(_, bank)| bank)
    }

    /// The bank by which they are known.
    pub(super) fn eldest(&self) -> BankId {
        self.products[0].1
    }

    /// Each node that reads a value of their graph.
    pub(super) fn readers(&self, value: ValueId) -> Vec<ValueId> {
        let nodes = (0..self.graph.nodes.len()).map(ValueId);
        nodes.filter(|&id| self.graph[id].op.inputs().contains(&value)).collect()
    }
}

/// The main graph's layers, and then its head.
pub(super) fn stages(graph: &Graph) -> Vec<Vec<ValueId>> {
    let head = graph.head().map(|_| vec![graph.result()]);
    graph.layers().into_iter().chain(head).collect()
}
