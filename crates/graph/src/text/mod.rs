//! The text form of a model, which `docs/graph.md` describes.
//!
//! `syntax` splits a text into statements of terms, `literal` and `view` give terms their types, and `parse` makes a
//! model of the statements. `print` goes the other way.

mod literal;
mod parse;
mod print;
mod syntax;
mod view;

pub(crate) use literal::{Keyword, keywords};
pub(crate) use parse::Reader;
pub(crate) use print::Line;
