//! The analytic engine. Each instruction's time is its [closed form](crate::closed_form), each starts at the latest of
//! what it waits for, and a long loop is its steady state times its turns.

mod clocks;
mod estimate;
mod execution;
mod form;
mod front;
mod memory;
mod script;
mod semaphores;
mod shared;
mod window;

pub use execution::Execution;
