//! Some work as the calls that a host would make: what both engines time.

use millstream_image::{Manifest, Origin, Section};
use millstream_isa::access::Limits;
use millstream_isa::{Arguments, DramLayout, Entry, Instruction, Machine};

use crate::{RecordedRoutes, Work};

/// One submission.
#[derive(Clone)]
pub(crate) struct Submission<'a> {
    pub(crate) program: &'a [Instruction],
    pub(crate) sections: &'a [Section],
    pub(crate) entry: Entry,
    pub(crate) arguments: Arguments,
    /// Of its first token.
    pub(crate) position: usize,
}

impl<'a> Submission<'a> {
    /// The operator that an instruction comes from.
    pub(crate) fn origin(&self, index: usize) -> Option<&'a Origin> {
        Section::origin_of(self.sections, index)
    }
}

/// What is timed.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Model(&'a Manifest, Work),
    Kernel(&'a Kernel),
}

/// Calls on a machine, with the routes of their tokens.
#[derive(Clone)]
pub struct Workload<'a> {
    pub(crate) subject: Subject<'a>,
    pub(crate) submissions: Vec<Submission<'a>>,
    pub(crate) machine: &'a Machine,
    pub(crate) dram: DramLayout,
    pub(crate) routes: Option<&'a RecordedRoutes>,
    pub(crate) seed: u64,
}

impl<'a> Workload<'a> {
    pub(crate) fn new(subject: Subject<'a>, submissions: Vec<Submission<'a>>) -> Self {
        let (machine, dram) = match subject {
            Subject::Model(manifest, _) => (&manifest.machine, manifest.dram),
            Subject::Kernel(kernel) => (&kernel.machine, kernel.dram),
        };
        Self { subject, submissions, machine, dram, routes: None, seed: 0 }
    }

    /// The same programs on another machine, which must hold them.
    pub fn on(self, machine: &'a Machine) -> Self {
        Self { machine, ..self }
    }

    /// Routes tokens as a real run did.
    pub fn routed(self, routes: &'a RecordedRoutes) -> Self {
        Self { routes: Some(routes), ..self }
    }

    /// Seeds the random routes of all other tokens: by default 0.
    pub fn seeded(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits { scratchpad_bytes: self.machine.core.scratchpad.bytes, dram: self.dram }
    }
}

/// A program that was written by hand, with all that decides its course.
pub struct Kernel {
    /// What runs it.
    pub machine: Machine,
    /// The parts of DRAM.
    pub dram: DramLayout,
    /// It lies at address 0.
    pub program: Vec<Instruction>,
    /// What each run of instructions is called.
    pub sections: Vec<Section>,
    /// The registers at the start.
    pub arguments: Arguments,
    /// The word that each `read` takes in a real run, in order.
    pub words_read: Vec<u32>,
}

impl Kernel {
    /// One call of it.
    pub fn workload(&self) -> Workload<'_> {
        let submission = Submission {
            program: &self.program,
            sections: &self.sections,
            entry: Entry { address: 0, instructions: self.program.len() as u32 },
            arguments: self.arguments,
            position: 0,
        };
        Workload::new(Subject::Kernel(self), vec![submission])
    }
}
