//! The machine keys that shape the core, and the values of them that it supports.

use millstream_isa::machine::RTL_PARAMETERS;
use millstream_isa::{DeviceError, Machine};

use crate::verilated::error::BuildError;

/// A board states these of itself.
pub(crate) fn parameter_keys() -> [&'static str; RTL_PARAMETERS.len()] {
    RTL_PARAMETERS.map(|(name, _)| name)
}

/// Refuses a machine that the core cannot be built for, naming every key in the way.
pub fn check_machine(machine: &Machine) -> Result<(), DeviceError> {
    machine.validate().map_err(BuildError::Machine)?;
    let refusals = machine.rtl_obstacles();
    if refusals.is_empty() {
        return Ok(());
    }
    Err(BuildError::Keys(refusals).into())
}
