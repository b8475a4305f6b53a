//! What a simulation finds.

use millstream_isa::Unit;

use crate::TimingError;

/// A part of the core that works beside the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    /// Issues instructions.
    Sequencer,
    /// Brings weights into the stream buffer.
    Fetch,
    /// One of the four units.
    Unit(Unit),
}

impl Component {
    pub(crate) const LOAD: Self = Self::Unit(Unit::Load);
    pub(crate) const MATRIX: Self = Self::Unit(Unit::Matrix);
    pub(crate) const VECTOR: Self = Self::Unit(Unit::Vector);
    pub(crate) const STORE: Self = Self::Unit(Unit::Store);

    /// In the order of [`Timing::components`].
    pub const ALL: [Self; 6] =
        [Self::LOAD, Self::MATRIX, Self::VECTOR, Self::STORE, Self::Fetch, Self::Sequencer];

    /// Its place in [`Self::ALL`].
    pub const fn number(self) -> usize {
        match self {
            Self::Unit(unit) => unit as usize,
            Self::Fetch => 4,
            Self::Sequencer => 5,
        }
    }

    /// Its name in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unit(unit) => unit.name(),
            Self::Fetch => "fetch",
            Self::Sequencer => "sequencer",
        }
    }
}

/// Why a component did no work in a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It had no instruction.
    Idle,
    /// Its instruction waited for this unit's semaphore.
    Semaphore(Unit),
    /// DRAM had not answered, or would take no more.
    Memory,
    /// The stream buffer was empty, for the matrix unit, or full, for the fetch.
    StreamBuffer,
    /// Another component had the scratchpad's port.
    ScratchpadPort,
    /// A unit's queue was full, or finished sums had not drained.
    BackPressure,
    /// The host was submitting work.
    Host,
}

impl Wait {
    /// In the order of [`Activity::waits`].
    pub const ALL: [Self; 10] = [
        Self::Semaphore(Unit::Load),
        Self::Semaphore(Unit::Matrix),
        Self::Semaphore(Unit::Vector),
        Self::Semaphore(Unit::Store),
        Self::Idle,
        Self::Memory,
        Self::StreamBuffer,
        Self::ScratchpadPort,
        Self::BackPressure,
        Self::Host,
    ];

    /// Its place in [`Self::ALL`].
    pub const fn number(self) -> usize {
        match self {
            Self::Semaphore(unit) => unit as usize,
            Self::Idle => 4,
            Self::Memory => 5,
            Self::StreamBuffer => 6,
            Self::ScratchpadPort => 7,
            Self::BackPressure => 8,
            Self::Host => 9,
        }
    }

    /// Its name in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Semaphore(unit) => unit.name(),
            Self::Idle => "idle",
            Self::Memory => "memory",
            Self::StreamBuffer => "stream_buffer",
            Self::ScratchpadPort => "scratchpad_port",
            Self::BackPressure => "back_pressure",
            Self::Host => "host",
        }
    }
}

/// How a component spent its cycles. They add up to the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// Cycles of work.
    pub busy: u64,
    /// The others, by [`Wait::number`].
    pub waits: [u64; Wait::ALL.len()],
}

impl std::ops::AddAssign for Activity {
    fn add_assign(&mut self, other: Self) {
        self.busy += other.busy;
        self.waits.iter_mut().zip(other.waits).for_each(|(sum, cycles)| *sum += cycles);
    }
}

/// What some instructions cost. Sums and multiples saturate, and [`Self::checked`] finds those that have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Cycles in which one of them was the oldest unfinished instruction.
    pub cycles: u64,
    /// Bytes read from DRAM in whole lines, their own encodings included.
    pub dram_read_bytes: u64,
    /// Bytes written to DRAM in whole lines.
    pub dram_write_bytes: u64,
    /// Integer multiplications that count towards a result.
    pub products: u64,
    /// Elements that went through the vector unit.
    pub elements: u64,
    /// Cycles of the multipliers and of the vector unit's lanes that those took, without any latency.
    pub matrix_steps: u64,
    /// See [`Self::matrix_steps`].
    pub vector_steps: u64,
    /// Cycles that they would keep the matrix unit if nothing held it up, with its reads and its drain.
    pub matrix_cycles: u64,
    /// The same for the vector unit, with its latencies.
    pub vector_cycles: u64,
    /// The same for the sequencer.
    pub sequencer_cycles: u64,
    /// How often they were issued.
    pub issued: u64,
}

impl Traffic {
    /// Bytes read and written.
    pub fn dram_bytes(&self) -> u64 {
        self.dram_read_bytes.saturating_add(self.dram_write_bytes)
    }

    /// Refuses counts that have saturated. Those of any part of these instructions are then sound too.
    pub fn checked(self) -> Result<Self, TimingError> {
        let counts = [
            ("cycles", self.cycles.max(self.matrix_steps).max(self.vector_steps)),
            ("cycles", self.matrix_cycles.max(self.vector_cycles).max(self.sequencer_cycles)),
            ("bytes", self.dram_bytes()),
            ("operations", self.products.max(self.elements)),
            ("instructions", self.issued),
        ];
        counts.into_iter().try_for_each(|(what, count)| TimingError::check_count(what, count).map(drop))?;
        Ok(self)
    }
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.cycles = self.cycles.saturating_add(other.cycles);
        self.dram_read_bytes = self.dram_read_bytes.saturating_add(other.dram_read_bytes);
        self.dram_write_bytes = self.dram_write_bytes.saturating_add(other.dram_write_bytes);
        self.products = self.products.saturating_add(other.products);
        self.elements = self.elements.saturating_add(other.elements);
        self.matrix_steps = self.matrix_steps.saturating_add(other.matrix_steps);
        self.vector_steps = self.vector_steps.saturating_add(other.vector_steps);
        self.matrix_cycles = self.matrix_cycles.saturating_add(other.matrix_cycles);
        self.vector_cycles = self.vector_cycles.saturating_add(other.vector_cycles);
        self.sequencer_cycles = self.sequencer_cycles.saturating_add(other.sequencer_cycles);
        self.issued = self.issued.saturating_add(other.issued);
    }
}

impl std::ops::Mul<u64> for Traffic {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        Self {
            cycles: self.cycles.saturating_mul(times),
            dram_read_bytes: self.dram_read_bytes.saturating_mul(times),
            dram_write_bytes: self.dram_write_bytes.saturating_mul(times),
            products: self.products.saturating_mul(times),
            elements: self.elements.saturating_mul(times),
            matrix_steps: self.matrix_steps.saturating_mul(times),
            vector_steps: self.vector_steps.saturating_mul(times),
            matrix_cycles: self.matrix_cycles.saturating_mul(times),
            vector_cycles: self.vector_cycles.saturating_mul(times),
            sequencer_cycles: self.sequencer_cycles.saturating_mul(times),
            issued: self.issued.saturating_mul(times),
        }
    }
}

/// The result of one run of a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    /// For each instruction of the program.
    pub instructions: Vec<Traffic>,
    /// By [`Component::number`].
    pub components: [Activity; Component::ALL.len()],
    /// Cycles in which the sequencer waited for the host.
    pub host_cycles: u64,
}

impl Timing {
    /// The sum over all instructions.
    pub fn total(&self) -> Traffic {
        let mut total = Traffic::default();
        self.instructions.iter().for_each(|&traffic| total += traffic);
        total
    }
}

/// The time that a component spent on one instruction, after its waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// Who.
    pub component: Component,
    /// The instruction's index in its program.
    pub index: usize,
    /// The first cycle.
    pub start: u64,
    /// One past the last.
    pub end: u64,
    /// What this one issue of the instruction moves and computes.
    pub traffic: Traffic,
}
