//! The operators. Each is a struct that implements [`Operator`], and a row of the list below.

mod attention;
mod choose;
mod conv;
mod conv2d;
mod elementwise;
mod experts;
mod layout;
mod linear;
mod mix;
mod norm;
mod operator;
mod recurrence;
mod rope;
mod tables;

pub use self::attention::{Attention, Cache};
pub use self::choose::{Choose, Groups};
pub use self::conv::Conv;
pub use self::conv2d::Conv2d;
pub use self::elementwise::{Binary, Map, Operand, Unary, Zip};
pub use self::experts::Experts;
pub use self::layout::{Concat, Input, Reshape};
pub use self::linear::{Head, Linear};
pub use self::mix::Mix;
pub use self::norm::{LayerNorm, RmsNorm, Softmax};
use self::operator::{Operator, Stored};
pub use self::recurrence::{DeltaRule, StateSpace};
pub use self::rope::{LongRope, Rope, Rotate};
pub use self::tables::{AddPositions, Lookup};
use crate::demand::Demand;
use crate::error::Result;
use crate::evaluate::Rows;
use crate::evaluate::frame::Frame;
use crate::graph::{Graph, Node};
use crate::model::Model;
use crate::param::Param;
use crate::site::{Check, Site};
use crate::text::{Line, Reader};
use crate::value::{Axis, BankId, Shape, ValueId};

/// What the file of every operator needs.
mod prelude {
    pub(super) use super::operator::{Operator, Stored, operands};
    pub(super) use crate::demand::Demand;
    pub(super) use crate::error::Result;
    pub(super) use crate::evaluate::Rows;
    pub(super) use crate::evaluate::frame::Frame;
    pub(super) use crate::site::{Check, Site, require};
    pub(super) use crate::text::{Line, Reader};
    pub(super) use crate::value::{Axis, Shape, ValueId};
}

/// Makes [`Op`], and hands each question about it to the operator within.
macro_rules! operators {
    ($($variant:ident($operator:ident),)*) => {
        /// Any operator. Where one has fewer heads in one operand than in another, consecutive heads share.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($operator), "`].")] $variant($operator),)*
        }

        $(impl From<$operator> for Op {
            fn from(op: $operator) -> Self {
                Self::$variant(op)
            }
        })*

        impl Op {
            pub(crate) const NAMES: &[&[&str]] = &[$($operator::NAMES),*];

            /// Its name in the text form.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant(op) => op.name(),)* }
            }

            /// The axis of its result.
            pub fn axis(&self) -> Axis {
                match self { $(Self::$variant(_) => $operator::AXIS,)* }
            }

            /// Whether it keeps a state from token to token that, unlike a cache, cannot be cut back.
            pub fn is_recurrent(&self) -> bool {
                match self { $(Self::$variant(_) => $operator::IS_RECURRENT,)* }
            }

            /// The values that it reads, to be changed.
            pub fn inputs_mut(&mut self) -> Vec<&mut ValueId> {
                match self { $(Self::$variant(op) => op.operands_mut(),)* }
            }

            pub(crate) fn fits_an_expert(&self) -> bool {
                match self { $(Self::$variant(_) => $operator::FITS_AN_EXPERT,)* }
            }

            pub(crate) fn operands(&self) -> Vec<(ValueId, Axis)> {
                match self { $(Self::$variant(op) => op.operands(),)* }
            }

            fn stored(&self) -> Vec<Stored<'_>> {
                match self { $(Self::$variant(op) => op.stored(),)* }
            }

            pub(crate) fn subgraph_mut(&mut self) -> Option<&mut Graph> {
                match self { $(Self::$variant(op) => op.subgraph_mut(),)* }
            }

            pub(crate) fn print<'a>(&'a self, line: &mut Line<'a>) {
                match self { $(Self::$variant(op) => op.print(line),)* }
            }

            /// `None` if no operator has this name.
            pub(crate) fn parse(name: &str, reader: &mut Reader) -> Option<Result<Self>> {
                $(if $operator::NAMES.contains(&name) {
                    return Some($operator::parse(reader).map(Self::$variant));
                })*
                None
            }

            pub(crate) fn shape(&self, site: Site, stated: Option<Shape>) -> Check<Shape> {
                match self { $(Self::$variant(op) => op.shape(site, stated),)* }
            }

            pub(crate) fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
                match self { $(Self::$variant(op) => op.evaluate(frame, shape),)* }
            }

            pub(crate) fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
                match self { $(Self::$variant(op) => op.backward(frame, gradient),)* }
            }

            fn demand(&self, site: Site, shape: Shape) -> Demand {
                match self { $(Self::$variant(op) => op.demand(site, shape),)* }
            }
        }
    };
}

operators! {
    Input(Input),
    Linear(Linear),
    Reshape(Reshape),
    Concat(Concat),
    Unary(Map),
    Binary(Zip),
    RmsNorm(RmsNorm),
    LayerNorm(LayerNorm),
    Softmax(Softmax),
    Mix(Mix),
    Lookup(Lookup),
    AddPositions(AddPositions),
    Rope(Rotate),
    Cache(Cache),
    Attention(Attention),
    Conv(Conv),
    Conv2d(Conv2d),
    DeltaRule(DeltaRule),
    StateSpace(StateSpace),
    Choose(Choose),
    Experts(Experts),
    Head(Head),
}

impl Op {
    /// The values that it reads, in the order that it declares them.
    pub fn inputs(&self) -> Vec<ValueId> {
        self.operands().into_iter().map(|(value, _)| value).collect()
    }

    /// The banks that it reads, a subgraph's included, in ascending order.
    pub fn banks(&self) -> Vec<BankId> {
        let bank = |stored| if let Stored::Bank(bank) = stored { Some(bank) } else { None };
        let mut banks = Vec::from_iter(self.stored().into_iter().filter_map(bank));
        banks.sort_unstable();
        banks
    }

    /// The parameters that it reads outside any bank, a subgraph's included.
    pub fn params(&self) -> Vec<&Param> {
        let param = |stored| if let Stored::Param(param) = stored { Some(param) } else { None };
        self.stored().into_iter().filter_map(param).collect()
    }
}

impl Node {
    /// What the node demands, as part of the main graph or the draft of a valid model.
    pub fn demand(&self, model: &Model, graph: &Graph) -> Demand {
        self.op.demand(Site { banks: &model.banks, nodes: &graph.nodes, experts: None }, self.shape)
    }
}
