//! Arithmetic in the sequencer's registers, folded where its operands are constants.

use millstream_isa::op::{Bound, Read, Scalar, ScalarFn};

use super::{Address, Builder, Num};

/// Dividing by a constant multiplies by its reciprocal, with so many bits after the point.
const RECIPROCAL_BITS: u32 = 40;

impl Builder<'_> {
    /// What a number is expected to be.
    pub(crate) fn typical(&self, number: Num) -> i64 {
        self.typical[number.reg.number()] + number.offset
    }

    /// Corrects what a number is expected to be.
    pub(crate) fn expect(&mut self, number: Num, typical: usize) {
        if number.constant().is_none() {
            self.typical[number.reg.number()] = typical as i64 - number.offset;
        }
    }

    /// A register that nothing sets, which stands for an argument in a kernel that is only priced.
    pub(crate) fn unknown(&mut self, typical: usize) -> Num {
        self.register(typical as i64).into()
    }

    /// Leaves so many registers after `r0` alone until the end of the scope, counting those that are taken.
    pub(crate) fn reserve_registers(&mut self, count: usize) {
        self.next_register = self.next_register.max(count + 1);
    }

    /// A function of a register that nothing else will read, and so in its place.
    pub(crate) fn recompute(&mut self, spent: Num, function: ScalarFn, b: impl Into<Num>) -> Num {
        self.push(Scalar { function, dst: spent.reg, a: spent.into(), b: b.into().into() });
        spent.reg.into()
    }

    /// A function of two numbers.
    pub(crate) fn compute(&mut self, function: ScalarFn, a: Num, b: impl Into<Num>) -> Num {
        self.chain(a, [(function, b.into())])
    }

    /// Applies each function in turn to the result so far and its own operand. All share one register.
    pub(crate) fn chain<const STEPS: usize>(&mut self, first: Num, steps: [(ScalarFn, Num); STEPS]) -> Num {
        let mut own = None;
        steps.into_iter().fold(first, |a, (function, b)| match (function, a.constant(), b.constant()) {
            (_, Some(a), Some(b)) => function.apply(a, b).into(),
            (ScalarFn::Add, Some(a), _) => b + a,
            (ScalarFn::Add, _, Some(b)) => a + b,
            (ScalarFn::Sub, _, Some(b)) => a + -b,
            (ScalarFn::Mul, Some(0), _) | (ScalarFn::Mul, _, Some(0)) => 0.into(),
            (ScalarFn::Mul, _, Some(1)) | (ScalarFn::Shr, _, Some(0)) => a,
            _ => {
                let typical = function.apply(self.typical(a), self.typical(b));
                let dst = *own.get_or_insert_with(|| self.register(typical));
                self.typical[dst.number()] = typical;
                self.push(Scalar { function, dst, a: a.into(), b: b.into() });
                dst.into()
            }
        })
    }

    /// `base + index × step`
    pub(crate) fn index(&mut self, base: impl Into<Num>, index: Num, step: impl Into<Num>) -> Num {
        self.chain(index, [(ScalarFn::Mul, step.into()), (ScalarFn::Add, base.into())])
    }

    /// The same for an address. Its constant stays out of the registers, so that it can be relocated.
    pub(crate) fn advance(&mut self, base: Address, index: Num, step: impl Into<Num>) -> Address {
        let moved = self.index(Num::from(base.offset.reg), index, step);
        Address { offset: moved + base.offset.offset, ..base }
    }

    pub(crate) fn times(&mut self, number: Num, factor: usize) -> Num {
        self.compute(ScalarFn::Mul, number, factor)
    }

    /// `number ÷ divisor`, rounded down, for numbers from 0 to 2²⁰.
    pub(crate) fn divide(&mut self, number: Num, divisor: usize) -> Num {
        if divisor.is_power_of_two() {
            return self.compute(ScalarFn::Shr, number, divisor.ilog2());
        }
        let reciprocal = (1usize << RECIPROCAL_BITS).div_ceil(divisor);
        self.chain(number, [(ScalarFn::Mul, reciprocal.into()), (ScalarFn::Shr, RECIPROCAL_BITS.into())])
    }

    /// How many pieces of `size` it takes to hold `number`.
    pub(crate) fn pieces(&mut self, number: Num, size: usize) -> Num {
        self.divide(number + (size - 1), size)
    }

    /// The size of the piece of `whole` that begins at `start`.
    pub(crate) fn piece(&mut self, whole: Num, start: Num, size: usize) -> Num {
        self.chain(whole, [(ScalarFn::Sub, start), (ScalarFn::Min, size.into())])
    }

    /// The number, which the device checks to lie between 0 and `most`.
    pub(crate) fn bounded(&mut self, number: Num, most: usize) -> Num {
        let reg = number.register().unwrap_or_else(|| {
            let dst = self.register(self.typical(number));
            self.push(Scalar { function: ScalarFn::Add, dst, a: number.into(), b: Num::from(0).into() });
            dst
        });
        self.push(Bound { reg, most: most as u32 });
        reg.into()
    }

    /// The word at a scratchpad address, which is at most `most`.
    pub(crate) fn read(&mut self, address: Num, most: usize) -> Num {
        let dst = self.register(0);
        self.push(Read { dst, src: address.into() });
        self.bounded(dst.into(), most)
    }

    /// A register that starts at zero, and that a loop may [add to](Self::count_on).
    pub(crate) fn counter(&mut self) -> Num {
        let dst = self.register(0);
        let zero = Num::from(0).into();
        self.push(Scalar { function: ScalarFn::Add, dst, a: zero, b: zero });
        dst.into()
    }

    pub(crate) fn count_on(&mut self, counter: Num, more: Num) {
        self.push(Scalar { function: ScalarFn::Add, dst: counter.reg, a: counter.into(), b: more.into() });
    }
}
