//! `millstream._native`, the native half of the Python package.
//!
//! Each function turns keywords into one call of the library, and starts it as a [`job::Job`]. The package's Python
//! half, in `millstream/`, has the public names, their types and their documentation.

mod calls;
mod convert;
mod errors;
mod job;
mod keywords;
mod model;
mod options;
mod outcome;
mod program;
mod prompt;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::calls::{
        bench, clear_cache, compare, compile, eval, export, export_rtl, list_cache, profile, report, sweep,
        tune, verify, write_logits,
    };
    #[pymodule_export]
    use crate::job::Job;
    #[pymodule_export]
    use crate::model::{Model, load};
    #[pymodule_export]
    use crate::program::{Program, assemble, disassemble, exec};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `millstream` command, and gives its exit code.
    #[pyfunction]
    fn command_line(py: Python, arguments: Vec<OsString>) -> u8 {
        /// That of a Rust program which panics. Python's would be 1, which here means a failed check.
        const PANICKED: u8 = 101;
        py.detach(|| std::panic::catch_unwind(|| millstream::command_line(arguments)).unwrap_or(PANICKED))
    }
}
