//! The range of values that each register can hold at a point of a program.

use millstream_isa::op::{Loop, ScalarFn};
use millstream_isa::operand::Reg;
use millstream_isa::{ARGUMENTS, Instruction, MAX_COUNT, Op, REGISTERS};

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    pub(super) least: i64,
    pub(super) most: i64,
}

impl Range {
    const ANY: Self = Self { least: i64::MIN, most: i64::MAX };

    const fn exactly(value: i64) -> Self {
        Self { least: value, most: value }
    }

    /// The range of a function that is extreme at the ends of its arguments. `None` stands for overflow.
    fn corners(self, other: Self, function: impl Fn(i64, i64) -> Option<i64>) -> Self {
        let mut range = Self { least: i64::MAX, most: i64::MIN };
        for (a, b) in [self.least, self.most].into_iter().flat_map(|a| [(a, other.least), (a, other.most)]) {
            let Some(value) = function(a, b) else { return Self::ANY };
            range = Self { least: range.least.min(value), most: range.most.max(value) };
        }
        range
    }

    fn combine(self, function: ScalarFn, other: Self) -> Self {
        if self.least == self.most && other.least == other.most {
            return Self::exactly(function.apply(self.least, other.least));
        }
        match function {
            ScalarFn::Add => self.corners(other, i64::checked_add),
            ScalarFn::Sub => self.corners(other, i64::checked_sub),
            ScalarFn::Mul => self.corners(other, i64::checked_mul),
            ScalarFn::Min | ScalarFn::Max => self.corners(other, |a, b| Some(function.apply(a, b))),
            ScalarFn::Shr => self.corners(other, |a, b| (0..64).contains(&b).then(|| a >> b)),
            ScalarFn::And => {
                let most =
                    [self, other].into_iter().filter(|range| range.least >= 0).map(|range| range.most).min();
                most.map_or(Self::ANY, |most| Self { least: 0, most })
            }
        }
    }

    /// The values that survive a check against `0..=most`.
    fn checked(self, most: i64) -> Self {
        Self { least: self.least.clamp(0, most), most: self.most.clamp(0, most) }
    }
}

#[derive(Clone)]
pub(super) struct Registers([Range; REGISTERS]);

impl Registers {
    pub(super) fn at_entry() -> Self {
        Self(std::array::from_fn(|number| {
            if (1..=ARGUMENTS).contains(&number) { Range::ANY } else { Range::exactly(0) }
        }))
    }

    pub(super) fn term(&self, reg: Reg, offset: i64) -> Range {
        self.0[reg.number()].combine(ScalarFn::Add, Range::exactly(offset))
    }

    fn set(&mut self, reg: Reg, range: Range) {
        if reg != Reg::ZERO {
            self.0[reg.number()] = range;
        }
    }

    /// Follows any operation but a loop.
    pub(super) fn apply(&mut self, op: &Op) {
        if let Op::Scalar(op) = op {
            let (a, b) = (self.term(op.a.reg, op.a.offset), self.term(op.b.reg, op.b.offset));
            self.set(op.dst, a.combine(op.function, b));
        } else if let Op::Bound(op) = op {
            self.set(op.reg, self.term(op.reg, 0).checked(op.most.into()));
        } else if let Op::Read(op) = op {
            self.set(op.dst, Range { least: 0, most: u32::MAX.into() });
        }
    }

    /// Forgets every register that the loop writes, and returns the range of its count.
    pub(super) fn enter_loop(&mut self, repeat: Loop, body: &[Instruction]) -> Range {
        let count = self.term(repeat.count.reg, repeat.count.offset).checked(MAX_COUNT as i64);
        self.set(repeat.index, Range::ANY);
        for instruction in body {
            if let Op::Scalar(op) = instruction.op {
                self.set(op.dst, Range::ANY);
            } else if let Op::Read(op) = instruction.op {
                self.set(op.dst, Range::ANY);
            } else if let Op::Loop(op) = instruction.op {
                self.set(op.index, Range::ANY);
            }
        }
        count
    }

    /// The registers as any iteration of an entered loop begins.
    pub(super) fn at_top_of(&self, repeat: Loop, count: Range) -> Self {
        let mut registers = self.clone();
        registers.set(repeat.index, Range { least: 0, most: (count.most - 1).max(0) });
        registers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_holds_every_result() {
        let ends = [i64::MIN, -70, -3, 0, 2, 5, 63, 64, i64::MAX];
        let ranges: Vec<Range> = ends
            .iter()
            .flat_map(|&least| {
                ends.iter().filter(move |&&most| most >= least).map(move |&most| Range { least, most })
            })
            .collect();
        let inside = |range: Range| {
            ends.into_iter().chain([-1, 1, 4]).filter(move |x| (range.least..=range.most).contains(x))
        };
        for &function in ScalarFn::ALL {
            for (&a, &b) in ranges.iter().flat_map(|a| ranges.iter().map(move |b| (a, b))) {
                let result = a.combine(function, b);
                for (x, y) in inside(a).flat_map(|x| inside(b).map(move |y| (x, y))) {
                    assert!(
                        (result.least..=result.most).contains(&function.apply(x, y)),
                        "{function:?} {a:?} {b:?}"
                    );
                }
            }
        }
        let (a, b) = (Range { least: -3, most: 5 }, Range { least: 0, most: 2 });
        let results = ScalarFn::ALL
            .iter()
            .map(|&function| a.combine(function, b))
            .map(|range| (range.least, range.most));
        assert_eq!(
            results.collect::<Vec<_>>(),
            [(-3, 7), (-5, 5), (-6, 10), (-3, 2), (0, 5), (0, 2), (-3, 5)]
        );
    }
}
