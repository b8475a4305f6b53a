//! A model as a graph of general operators, which knows nothing of architectures or of files.
//!
//! A [`Builder`] makes a [`Model`] from shapes alone, and [`Model::parse`] reads the text that a model prints.
//! [`Weights`] supply its numbers, and [`evaluate()`] runs the two in plain floating point.

mod builder;
mod demand;
mod error;
mod evaluate;
mod graph;
mod model;
mod ops;
mod order;
mod param;
mod site;
mod text;
mod validate;
mod value;
mod weights;

pub use builder::{Builder, Norm, Projection};
pub use demand::{Demand, MatrixUse};
pub use error::Error;
pub use evaluate::{Evaluation, Pass, PlainProducts, Products, Rows, Trace, Values, evaluate, evaluate_rows};
pub use graph::{EMBEDDING, EXPERT_INPUT, EXPERT_OUTPUT, Graph, HIDDEN, LOGITS, Node, OUTPUT, Output};
pub use model::Model;
pub use ops::{
    AddPositions, Attention, Binary, Cache, Choose, Concat, Conv, Conv2d, DeltaRule, Experts, Groups, Head,
    Input, LayerNorm, Linear, LongRope, Lookup, Map, Mix, Op, Operand, Reshape, RmsNorm, Rope, Rotate,
    Softmax, StateSpace, Unary, Zip,
};
pub use param::{Bank, Param, Role, Strides, Transform};
pub use value::{Axis, BankId, Shape, ValueId};
pub use weights::Weights;
