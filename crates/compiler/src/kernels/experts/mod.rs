//! Runs each chosen expert once, in ascending order, on all the tokens that chose it.

mod body;
mod on_chip;
mod spilled;

pub(crate) use body::Slabs;
pub(super) use on_chip::on_chip;
pub(crate) use spilled::experts_scratch;
pub(super) use spilled::spilled;
