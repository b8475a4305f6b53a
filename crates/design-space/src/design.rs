//! One point of the design space.

use millstream_compiler::Options;
use millstream_isa::machine::MachineError;

use crate::Setting;

/// A machine, a way to compile for it, and the work that it is judged by.
#[derive(Clone, Debug, PartialEq)]
pub struct Design {
    /// The machine and the rest of what shapes the programs.
    pub options: Options,
    /// Of the decode step.
    pub position: usize,
    /// Tokens in the prompt; by default 256, or as many as the context holds.
    pub prefill: Option<usize>,
}

impl Design {
    /// The same with some settings. An error says why there is no such machine.
    pub fn with<'a>(&self, settings: impl IntoIterator<Item = &'a Setting>) -> Result<Self, MachineError> {
        let mut design = self.clone();
        let mut of_machine = Vec::new();
        for setting in settings {
            match setting {
                Setting::Machine(..) | Setting::Memory(_) => of_machine.push(setting.to_string()),
                Setting::Precision(_, precision) => design.options.precision = precision.clone(),
                Setting::Recurrence(form) => design.options.recurrence = *form,
                Setting::Chunk(tokens) => design.options.chunk = Some(*tokens),
                Setting::Context(room) => (design.options.context, design.position) = (Some(*room), room - 1),
                Setting::Position(position) => design.position = *position,
                Setting::Prefill(tokens) => design.prefill = Some(*tokens),
            }
        }
        design.options.machine = self.options.machine.with_settings(&of_machine)?;
        design.options.least_context = design.prefill.unwrap_or(0).max(design.position.saturating_add(1));
        Ok(design)
    }
}
