//! The rules of a model as a whole. Each operator has its own in `ops/`.

use crate::Error;
use crate::graph::{EMBEDDING, Graph, HIDDEN, LOGITS, OUTPUT};
use crate::model::Model;
use crate::ops::Op;
use crate::site::{Check, Site, check_bank, check_ends, check_view, has_outputs, require};
use crate::value::{Axis, Shape, ValueId};

impl Model {
    /// Checks that every view lies within its tensor, that every node obeys its operator's rules, and that each graph
    /// has the inputs and outputs of its kind.
    pub fn validate(&self) -> Result<(), Error> {
        let invalid = |place: String, rule| Error::Invalid { place, rule };
        for param in self.params() {
            check_view(param).map_err(|rule| invalid(format!("`{}`", param.tensor), rule))?;
        }
        for (index, bank) in self.banks.iter().enumerate() {
            check_bank(bank).map_err(|rule| invalid(format!("bank {index}"), rule))?;
        }
        for (name, graph) in ["main", "draft"].into_iter().zip(self.graphs()) {
            Site { banks: &self.banks, nodes: &graph.nodes, experts: None }.check_nodes().map_err(
                |(index, rule)| invalid(format!("{name} node {index} ({})", graph.nodes[index].label), rule),
            )?;
        }
        self.check_main_ends().map_err(|rule| invalid("main".to_owned(), rule))?;
        self.check_draft_ends().map_err(|rule| invalid("draft".to_owned(), rule))
    }

    pub(crate) fn check_main_ends(&self) -> Check {
        let main = &self.main;
        check_ends(main, &[(EMBEDDING, Shape::flat(self.hidden()))])?;
        require(
            [&[LOGITS][..], &[LOGITS, HIDDEN], &[OUTPUT]].iter().any(|names| has_outputs(main, names)),
            "the outputs must be `logits`, `logits` and `hidden`, or `output`",
        )?;
        let hidden = main.output(HIDDEN);
        require(
            hidden.is_none_or(|id| main[id].axis == Axis::Tokens),
            "`hidden` must have the axis `tokens`",
        )?;
        self.check_tables(main, main.output(LOGITS).is_some())?;
        self.check_head(main)
    }

    /// The main graph's ends must have been checked.
    pub(crate) fn check_draft_ends(&self) -> Check {
        let Some(draft) = &self.draft else { return Ok(()) };
        let hidden = self.main.output(HIDDEN).ok_or("a draft needs the main graph's output `hidden`")?;
        check_ends(draft, &[(EMBEDDING, Shape::flat(self.hidden())), (HIDDEN, self.main[hidden].shape)])?;
        require(has_outputs(draft, &[LOGITS]), "the only output must be `logits`")?;
        self.check_tables(draft, false)?;
        self.check_head(draft)
    }

    /// Checks that each table has every row that could be asked of it.
    fn check_tables(&self, graph: &Graph, has_tokens: bool) -> Check {
        graph.nodes.iter().try_for_each(|node| match &node.op {
            Op::Lookup(op) => require(
                has_tokens && op.table.rows == self.vocabulary(),
                "a `lookup` belongs in a language model's main graph, and needs a row for each token",
            ),
            Op::AddPositions(op) => require(
                self.max_context.is_some_and(|context| context <= op.table.rows),
                "`add_positions` needs a row for each position of the model's `context`",
            ),
            _ => Ok(()),
        })
    }

    fn check_head(&self, graph: &Graph) -> Check {
        let logits = graph.output(LOGITS);
        let heads = (0..graph.nodes.len()).map(ValueId).filter(|&id| graph[id].axis == Axis::Wanted);
        require(heads.eq(logits), "`logits` must be a head, and nothing else may be one")?;
        let fits = logits.is_none_or(|id| graph[id].shape.width == self.vocabulary());
        require(fits, "the head must have a row for each token of the vocabulary")
    }
}
