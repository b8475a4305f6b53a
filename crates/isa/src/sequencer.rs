//! The sequencer: registers and counted loops. Every model of the machine steps programs through it.

use arrayvec::ArrayVec;

use crate::access::Limits;
use crate::op::{Bound, Loop, ScalarFn};
use crate::operand::Reg;
use crate::{Arguments, FaultCode, MAX_COUNT, MAX_LOOP_DEPTH, Op, REGISTERS, Rule, Violation};

/// The state of a running program, apart from its memories.
pub struct Sequencer {
    registers: [i64; REGISTERS],
    loops: ArrayVec<Running, MAX_LOOP_DEPTH>,
    next: usize,
    program_length: usize,
    loop_buffer: usize,
}

struct Running {
    start: usize,
    end: usize,
    index: Reg,
    iteration: i64,
    count: i64,
}

impl Sequencer {
    /// Stands before the first of `program_length` instructions.
    pub fn new(program_length: usize, loop_buffer: usize, arguments: &Arguments) -> Self {
        let mut registers = [0; REGISTERS];
        registers[1..=arguments.len()].copy_from_slice(arguments);
        Self { registers, loops: ArrayVec::new(), next: 0, program_length, loop_buffer }
    }

    /// Moves on, and gives the index of the instruction to [`issue`](Self::issue); `None` at the end.
    #[inline]
    pub fn advance(&mut self) -> Option<usize> {
        while let Some(running) = self.loops.last_mut().filter(|running| running.end == self.next) {
            running.iteration += 1;
            if running.iteration < running.count {
                let (index, iteration) = (running.index, running.iteration);
                self.next = running.start;
                self.set(index, iteration);
            } else {
                self.loops.pop();
            }
        }
        let index = self.next;
        self.next += 1;
        (index < self.program_length).then_some(index)
    }

    /// Resolves an operation's registers, and carries it out if it concerns only the sequencer. For a
    /// `read`, the caller passes the word to [`set`](Self::set).
    #[inline]
    pub fn issue(&mut self, op: &Op) -> Result<Op, FaultCode> {
        let op = op.resolve(|reg, offset| self.get(reg).wrapping_add(offset));
        if let Op::Scalar(scalar) = op {
            self.set(scalar.dst, scalar.function.apply(scalar.a.offset, scalar.b.offset));
        } else if let Op::Bound(bound) = op {
            self.check_bound(bound).map_err(|violation| violation.rule.code())?;
        } else if let Op::Loop(repeat) = op {
            self.check_loop(repeat).map_err(|violation| violation.rule.code())?;
            self.enter(repeat);
        }
        Ok(op)
    }

    /// Why the operation that has just been issued faulted, here or in its [checks](Op::check).
    #[cold]
    pub fn violation(&self, op: &Op, limits: &Limits) -> Option<Violation> {
        match op.resolve(|reg, offset| self.get(reg).wrapping_add(offset)) {
            Op::Bound(bound) => self.check_bound(bound).err(),
            Op::Loop(repeat) => self.check_loop(repeat).err(),
            op => op.violation(limits),
        }
    }

    /// A register's value.
    pub fn get(&self, reg: Reg) -> i64 {
        self.registers[reg.number()]
    }

    /// Writes a register.
    pub fn set(&mut self, reg: Reg, value: i64) {
        if reg != Reg::ZERO {
            self.registers[reg.number()] = value;
        }
    }

    #[inline]
    fn check_bound(&self, Bound { reg, most }: Bound) -> Result<(), Violation> {
        match self.get(reg) {
            value if value as u64 <= most.into() => Ok(()),
            value => Err(Violation { operand: "reg", rule: Rule::Bound { reg, value, most } }),
        }
    }

    fn check_loop(&self, repeat: Loop) -> Result<(), Violation> {
        Violation::check_range("count", repeat.count.offset, 0, MAX_COUNT as i64)?;
        let parent_end = self.loops.last().map_or(self.program_length, |parent| parent.end);
        Violation::check_loop(
            repeat.length,
            parent_end.saturating_sub(self.next),
            self.loops.len(),
            self.loop_buffer,
        )
    }

    fn enter(&mut self, Loop { index, count, length }: Loop) {
        let (start, end) = (self.next, self.next + length as usize);
        if count.offset == 0 {
            self.next = end;
        } else {
            self.loops.push(Running { start, end, index, iteration: 0, count: count.offset });
            self.set(index, 0);
        }
    }
}

impl ScalarFn {
    /// The function's value.
    pub fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Shr => a >> (b & 63),
        }
    }
}
