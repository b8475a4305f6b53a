//! Installs what the RTL device needs.

use millstream_drivers::verilated::INSTALL;

use crate::debian::{self, has};
use crate::shell::Result;

pub fn ensure() -> Result {
    // Elsewhere the compiler has other names, and Verilator knows its own.
    if has("verilator") && !has("apt-get") {
        return Ok(());
    }
    debian::ensure(&[("verilator", "verilator"), ("make", "make"), ("g++", "g++")])
        .map_err(|error| format!("{error}; {INSTALL}").into())
}
