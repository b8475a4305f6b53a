//! The tools that lowering is written with: registers, loops, scratchpad space, and instructions.

mod block;
mod emit;
mod number;
mod scratchpad;

pub(crate) use block::{Block, Quantized, half_row_bytes, row_bytes};
pub(crate) use emit::Matrix;
use millstream_image::{Origin, Section};
use millstream_isa::op::{Bound, Loop, Read, Scalar, ScalarFn};
use millstream_isa::operand::Reg;
use millstream_isa::{ARGUMENTS, Instruction, MAX_COUNT, Machine, Op};
pub(crate) use number::Num;
use scratchpad::Scratchpad;

use crate::CompileError;

pub(crate) type Result<T = ()> = std::result::Result<T, CompileError>;

/// Emits one program. Waits are placed afterwards.
pub(crate) struct Builder<'a> {
    pub(crate) machine: &'a Machine,
    program: Vec<Instruction>,
    sections: Vec<Section>,
    scratchpad: Scratchpad,
    /// Freed, with the registers, at the end of the scope that made them.
    temporaries: Vec<u64>,
    next_register: usize,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            program: Vec::new(),
            sections: Vec::new(),
            scratchpad: Scratchpad::new(machine.core.scratchpad.bytes),
            temporaries: Vec::new(),
            next_register: ARGUMENTS + 1,
        }
    }

    pub(crate) fn finish(self) -> (Vec<Instruction>, Vec<Section>) {
        (self.program, self.sections)
    }

    /// Attributes the instructions that follow to an operator.
    pub(crate) fn begin(&mut self, label: &str, layer: Option<usize>) {
        let section =
            Section { start: self.program.len(), origin: Origin { label: label.to_owned(), layer } };
        self.sections.pop_if(|last| last.start == section.start);
        if self.sections.last().is_none_or(|last| last.origin != section.origin) {
            self.sections.push(section);
        }
    }

    fn operator(&self) -> String {
        self.sections.last().map_or_else(String::new, |section| section.origin.to_string())
    }

    pub(crate) fn push(&mut self, op: impl Into<Op>) {
        self.program.push(Instruction::new(op));
    }

    /// Refuses a dimension that no instruction could cover.
    pub(crate) fn limit(&self, what: &'static str, found: usize, most: u64) -> Result {
        if found as u64 <= most {
            Ok(())
        } else {
            Err(CompileError::TooLarge { operator: self.operator(), what, found, most })
        }
    }

    /// Runs `body`, then frees the registers and temporaries that it took.
    pub(crate) fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (temporaries, next_register) = (self.temporaries.len(), self.next_register);
        let result = body(self)?;
        self.temporaries.drain(temporaries..).for_each(|address| self.scratchpad.free(address));
        self.next_register = next_register;
        Ok(result)
    }

    /// Scratchpad that lasts until it is [freed](Self::free).
    pub(crate) fn allocate(&mut self, bytes: u64) -> Result<u64> {
        self.scratchpad.allocate_low(bytes).ok_or_else(|| self.full(bytes))
    }

    pub(crate) fn free(&mut self, address: u64) {
        self.scratchpad.free(address);
    }

    /// Scratchpad that lasts until the end of the scope.
    pub(crate) fn temporary(&mut self, bytes: u64) -> Result<Num> {
        let address = self.scratchpad.allocate_high(bytes).ok_or_else(|| self.full(bytes))?;
        self.temporaries.push(address);
        Ok(address.into())
    }

    /// The most that could be allocated in one piece.
    pub(crate) fn room(&self) -> u64 {
        self.scratchpad.largest_gap()
    }

    fn full(&self, bytes: u64) -> CompileError {
        let available = self.machine.core.scratchpad.bytes;
        CompileError::Scratchpad {
            operator: self.operator(),
            needed: available - self.room() + bytes,
            available,
        }
    }

    fn register(&mut self) -> Reg {
        self.next_register += 1;
        Reg::new(self.next_register - 1).expect("no lowering keeps more numbers than there are registers")
    }

    /// A function of two numbers, worked out now if it can be.
    pub(crate) fn compute(&mut self, function: ScalarFn, a: Num, b: impl Into<Num>) -> Num {
        let b = b.into();
        match (function, a.constant(), b.constant()) {
            (_, Some(a), Some(b)) => function.apply(a, b).into(),
            (ScalarFn::Add, Some(a), _) => b + a,
            (ScalarFn::Add, _, Some(b)) => a + b,
            (ScalarFn::Sub, _, Some(b)) => a + -b,
            (ScalarFn::Mul, _, Some(0)) => 0.into(),
            (ScalarFn::Mul, _, Some(1)) => a,
            _ => {
                let dst = self.register();
                self.push(Scalar { function, dst, a: a.into(), b: b.into() });
                dst.into()
            }
        }
    }

    /// `base + index × step`
    pub(crate) fn index(&mut self, base: impl Into<Num>, index: Num, step: impl Into<Num>) -> Num {
        let (base, first_free) = (base.into(), self.next_register);
        let offset = self.compute(ScalarFn::Mul, index, step);
        if base.constant().is_none() {
            // The product's register can take the sum.
            self.next_register = first_free;
        }
        self.compute(ScalarFn::Add, base, offset)
    }

    pub(crate) fn times(&mut self, number: Num, factor: usize) -> Num {
        self.compute(ScalarFn::Mul, number, factor)
    }

    /// `number ÷ divisor`, rounded down, for numbers from 0 to 2²⁰.
    pub(crate) fn divide(&mut self, number: Num, divisor: usize) -> Num {
        match divisor {
            1 => number,
            _ if divisor.is_power_of_two() => self.compute(ScalarFn::Shr, number, divisor.ilog2()),
            _ => {
                let scaled = self.times(number, (1usize << 40).div_ceil(divisor));
                self.compute(ScalarFn::Shr, scaled, 40)
            }
        }
    }

    /// The number, which the device checks to lie between 0 and `most`.
    pub(crate) fn bounded(&mut self, number: Num, most: usize) -> Num {
        let reg = number.register().unwrap_or_else(|| {
            let dst = self.register();
            self.push(Scalar { function: ScalarFn::Add, dst, a: number.into(), b: Num::from(0).into() });
            dst
        });
        self.push(Bound { reg, most: most as u32 });
        reg.into()
    }

    /// The word at a scratchpad address, which is at most `most`.
    pub(crate) fn read(&mut self, address: Num, most: usize) -> Num {
        let dst = self.register();
        self.push(Read { dst, src: address.into() });
        self.bounded(dst.into(), most)
    }

    /// Runs `body` with each index below `count`. A fixed count is unrolled if the loop buffer is too short.
    pub(crate) fn repeat(
        &mut self,
        count: impl Into<Num>,
        body: impl Fn(&mut Self, Num) -> Result,
    ) -> Result {
        let count = count.into();
        let fixed = count.constant();
        if fixed.is_none_or(|count| count > 1) {
            self.limit("iterations", fixed.unwrap_or(0) as usize, MAX_COUNT)?;
            let head = self.program.len();
            let index = self.scope(|builder| {
                let index = builder.register();
                builder.push(Loop { index, count: count.into(), length: 0 });
                body(builder, index.into()).map(|()| index)
            })?;
            let (length, available) =
                (self.program.len() - head - 1, self.machine.core.sequencer.loop_buffer_instructions);
            if length as u64 <= available {
                self.program[head].op = Loop { index, count: count.into(), length: length as u32 }.into();
                return Ok(());
            }
            if fixed.is_none() {
                return Err(CompileError::LoopBuffer { operator: self.operator(), length, available });
            }
            self.program.truncate(head);
        }
        (0..fixed.unwrap_or(0)).try_for_each(|index| self.scope(|builder| body(builder, index.into())))
    }

    /// Like [`Self::repeat`], but also tells `body` whether the index is even (0) or odd (1). That lets it
    /// alternate between two buffers at fixed addresses, which the race checker can tell apart.
    pub(crate) fn alternate(
        &mut self,
        count: usize,
        body: impl Fn(&mut Self, Num, usize) -> Result,
    ) -> Result {
        self.repeat(count / 2, |builder, pair| {
            let even = builder.times(pair, 2);
            builder.scope(|builder| body(builder, even, 0))?;
            body(builder, even + 1, 1)
        })?;
        if count % 2 == 1 { self.scope(|builder| body(builder, (count - 1).into(), 0)) } else { Ok(()) }
    }
}
