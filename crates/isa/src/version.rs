//! How the ISA grows. A version adds forms and changes none, so a device runs every program whose forms it has.

use std::fmt;

use crate::op::SPECS;
use crate::table::Choice;
use crate::{INSTRUCTION_BYTES, ISA_VERSION, Instruction};

/// Something that a version of the ISA may add: an opcode, or a value of a suffix, such as a function or a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    /// The instruction that has it.
    pub mnemonic: &'static str,
    /// For a suffix, its operand and its value, such as `format` and `w4`.
    pub suffix: Option<(&'static str, &'static str)>,
    /// The first version that has it.
    pub since: u32,
}

impl Form {
    pub(crate) fn opcode(mnemonic: &'static str, since: u32) -> Self {
        Self { mnemonic, suffix: None, since }
    }

    pub(crate) fn suffix(mnemonic: &'static str, operand: &'static str, choice: &Choice) -> Self {
        Self { mnemonic, suffix: Some((operand, choice.name)), since: choice.since }
    }

    /// Every form in the instruction table.
    pub fn all() -> impl Iterator<Item = Self> {
        SPECS.iter().flat_map(|spec| {
            let suffixes = spec.fields.iter().flat_map(|field| {
                field.choices.iter().map(|choice| Self::suffix(spec.mnemonic, field.name, choice))
            });
            std::iter::once(Self::opcode(spec.mnemonic, spec.since)).chain(suffixes)
        })
    }

    /// The form that assembly writes so, such as `topk`, `special.log` or `matmul.w5`.
    pub fn named(name: &str) -> Option<Self> {
        let (mnemonic, suffix) =
            name.split_once('.').map_or((name, None), |(first, rest)| (first, Some(rest)));
        Self::all().find(|form| form.mnemonic == mnemonic && form.suffix.map(|(_, value)| value) == suffix)
    }
}

impl fmt::Display for Form {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.suffix {
            None => write!(out, "the instruction `{}`", self.mnemonic),
            Some((operand, value)) => write!(out, "the {operand} `{value}` of `{}`", self.mnemonic),
        }
    }
}

/// The earliest version of the ISA that has every form in a program.
pub fn version_needed(program: &[Instruction]) -> u32 {
    program.iter().flat_map(|instruction| instruction.op.forms()).map(|form| form.since).fold(1, u32::max)
}

/// A program has a form that its device lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("instruction {index} needs {form}, {}", why_lacking(form, *version))]
pub struct Unsupported {
    /// The first instruction that has one.
    pub index: usize,
    /// The form.
    pub form: Form,
    /// The device's version.
    pub version: u32,
}

fn why_lacking(form: &Form, version: u32) -> String {
    let remedy = "use a device that has it, or a program that does without";
    match form.since {
        since if since > version => {
            format!(
                "which came with version {since} of the ISA, and the device has version {version}; {remedy}"
            )
        }
        _ => format!("which this device was built without; {remedy}"),
    }
}

/// The forms that a device has. The default is all that this release knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstructionSet {
    version: u32,
    omitted: Vec<Form>,
}

impl Default for InstructionSet {
    fn default() -> Self {
        Self::of_version(ISA_VERSION)
    }
}

impl InstructionSet {
    /// Every form up to a version.
    pub fn of_version(version: u32) -> Self {
        Self { version, omitted: Vec::new() }
    }

    /// The same, less one form.
    #[must_use]
    pub fn without(mut self, form: Form) -> Self {
        self.omitted.push(form);
        self
    }

    /// The version of the ISA.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Whether it has a form.
    pub fn has(&self, form: Form) -> bool {
        form.since <= self.version && !self.omitted.contains(&form)
    }

    /// Refuses an encoded program that has a form which this set lacks. A word that does not decode is left to fault.
    pub fn admit(&self, code: &[u8]) -> Result<(), Unsupported> {
        if self.version >= ISA_VERSION && self.omitted.is_empty() {
            return Ok(());
        }
        for (index, word) in code.as_chunks::<INSTRUCTION_BYTES>().0.iter().enumerate() {
            let mut forms = Instruction::decode(word).into_iter().flat_map(|decoded| decoded.op.forms());
            if let Some(form) = forms.find(|&form| !self.has(form)) {
                return Err(Unsupported { index, form, version: self.version });
            }
        }
        Ok(())
    }
}
