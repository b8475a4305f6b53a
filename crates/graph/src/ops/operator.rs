//! What every operator must say of itself.

use crate::demand::Demand;
use crate::error::Result;
use crate::evaluate::Rows;
use crate::evaluate::frame::Frame;
use crate::graph::Graph;
use crate::param::Param;
use crate::site::{Check, Site};
use crate::text::{Line, Reader};
use crate::value::{Axis, BankId, Shape, ValueId};

/// Numbers of the checkpoint that an operator reads.
pub(crate) enum Stored<'a> {
    Bank(BankId),
    Param(&'a Param),
}

/// All the facts about one operator. The few defaults cannot pass for a fact: where one is wrong, a graph is refused
/// or does not survive its text.
pub(crate) trait Operator: Sized {
    /// Its names in the text form. An operator that applies one of several functions has a name for each.
    const NAMES: &[&str];
    /// The axis of its result.
    const AXIS: Axis;
    /// Whether it keeps a state from token to token that, unlike a cache, cannot be cut back.
    const IS_RECURRENT: bool;
    /// Whether an expert's subgraph may hold it.
    const FITS_AN_EXPERT: bool = false;

    /// Which of the [names](Self::NAMES) this one has.
    fn name(&self) -> &'static str {
        Self::NAMES[0]
    }

    /// The values that it reads, each with the axis that it must have. [`operands!`] writes this and the next.
    fn operands(&self) -> Vec<(ValueId, Axis)>;

    /// The same values, to be renumbered.
    fn operands_mut(&mut self) -> Vec<&mut ValueId>;

    /// The banks and parameters that it reads, a subgraph's included.
    fn stored(&self) -> Vec<Stored<'_>>;

    /// The graph within it, to be reordered.
    fn subgraph_mut(&mut self) -> Option<&mut Graph> {
        None
    }

    /// Writes what follows its name and its operands.
    fn print<'a>(&'a self, line: &mut Line<'a>);

    /// Reads its operands, and what [`print`](Self::print) wrote.
    fn parse(reader: &mut Reader) -> Result<Self>;

    /// Checks its rules, and gives the shape of its result. The operands exist and have their axes. `stated` is the
    /// node's own shape, for an operator whose operands leave that open.
    fn shape(&self, site: Site, stated: Option<Shape>) -> Check<Shape>;

    /// Its meaning in f64, where its result has this shape.
    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows>;

    /// The gradient at each of its [operands](Self::operands), given that at its result.
    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>>;

    /// What it demands, where its result has this shape.
    fn demand(&self, site: Site, shape: Shape) -> Demand;
}

/// Declares the fields that are an operator's operands, in order, and the axis of each.
macro_rules! operands {
    ($($field:ident: $axis:ident),*) => {
        fn operands(&self) -> Vec<(ValueId, Axis)> {
            vec![$((self.$field, Axis::$axis)),*]
        }

        fn operands_mut(&mut self) -> Vec<&mut ValueId> {
            vec![$(&mut self.$field),*]
        }
    };
}

pub(super) use operands;
