//! The tools that kernels are written with: registers, loops, temporaries, and instructions.

mod block;
mod emit;
mod number;
mod scalar;
mod tally;

pub(crate) use block::{Block, Quantized, half_row_bytes, row_bytes};
pub(crate) use emit::Matrix;
use millstream_cost_model::Prices;
use millstream_image::{Origin, Section};
use millstream_isa::op::{Loop, Sync};
use millstream_isa::operand::Reg;
use millstream_isa::{GROUP, Instruction, Machine, Op, REGISTERS};
pub(crate) use number::{Address, Num};
pub(crate) use tally::Tally;

/// Everything in either memory starts on a multiple of this.
pub(crate) const GRANULE: u64 = 4 * GROUP as u64;

/// The most of each limited thing that some instructions use at once. Whoever asked for them checks it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) workspace_bytes: u64,
    pub(crate) registers: usize,
    pub(crate) loop_depth: usize,
    pub(crate) loop_length: usize,
}

/// Instructions without waits. The writable part of DRAM is addressed from 0.
#[derive(Default)]
pub(crate) struct Code {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) sections: Vec<Section>,
    /// The instructions that address the writable part.
    relocations: Vec<usize>,
}

impl Code {
    /// Moves the writable part to where it is in DRAM.
    pub(crate) fn relocate(&mut self, read_only_bytes: u64) {
        for index in std::mem::take(&mut self.relocations) {
            let address = match &mut self.instructions[index].op {
                Op::Load(load) => &mut load.src.address,
                Op::Store(store) => &mut store.dst.address,
                Op::MatMul(product) => &mut product.weights.address,
                Op::Pack(pack) => &mut pack.dst.address,
                other => unreachable!("`{}` has no address in DRAM", other.mnemonic()),
            };
            address.offset += read_only_bytes as i64;
        }
    }
}

/// Emits instructions. With [`Prices`], it also adds up what they would cost.
pub(crate) struct Builder<'a> {
    machine: &'a Machine,
    code: Code,
    usage: Usage,
    /// Temporaries are a stack that starts here.
    workspace: u64,
    workspace_used: u64,
    next_register: usize,
    depth: usize,
    /// What each register is expected to hold, for pricing.
    typical: [i64; REGISTERS],
    prices: Option<&'a Prices<'a>>,
    tally: Tally,
    /// The first loop that the loop buffer cannot hold: its operator and its length.
    long_loop: Option<(Origin, usize)>,
}

impl<'a> Builder<'a> {
    /// The first `arguments` registers after `r0` are left alone.
    pub(crate) fn new(machine: &'a Machine, arguments: usize, prices: Option<&'a Prices<'a>>) -> Self {
        Self {
            machine,
            code: Code::default(),
            usage: Usage::default(),
            workspace: 0,
            workspace_used: 0,
            next_register: arguments + 1,
            depth: 0,
            typical: [0; REGISTERS],
            prices,
            tally: Tally::default(),
            long_loop: None,
        }
    }

    pub(crate) fn finish(self) -> (Code, Usage, Tally) {
        (self.code, self.usage, self.tally)
    }

    pub(crate) fn long_loop(&self) -> Option<&(Origin, usize)> {
        self.long_loop.as_ref()
    }

    /// Attributes the instructions that follow to an operator.
    pub(crate) fn begin(&mut self, label: &str, layer: Option<usize>) {
        let start = self.code.instructions.len();
        let sections = &mut self.code.sections;
        sections.pop_if(|last| last.start == start);
        if sections.last().is_none_or(|last| last.origin.label != label || last.origin.layer != layer) {
            sections.push(Section { start, origin: Origin { label: label.to_owned(), layer } });
        }
    }

    pub(crate) fn push(&mut self, op: impl Into<Op>) {
        let op = op.into();
        if let Some(prices) = self.prices {
            let expected = op.resolve(|reg, offset| (self.typical[reg.number()] + offset).max(0));
            self.tally.add(&expected, prices);
        }
        self.code.instructions.push(Instruction::new(op));
    }

    /// Pushes an instruction whose operand in DRAM, if it has one, is at `address`.
    fn push_at(&mut self, address: Address, op: impl Into<Op>) {
        if address.is_writable_dram() {
            self.code.relocations.push(self.code.instructions.len());
        }
        self.push(op);
    }

    /// Runs `body`, then frees the registers and temporaries that it took.
    pub(crate) fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.workspace_used, self.next_register);
        let result = body(self);
        (self.workspace_used, self.next_register) = before;
        result
    }

    /// Says where the next kernel's temporaries go.
    pub(crate) fn set_workspace(&mut self, address: u64) {
        self.workspace = address;
    }

    /// Scratchpad that lasts until the end of the scope.
    pub(crate) fn temporary(&mut self, bytes: u64) -> Num {
        let address = self.workspace + self.workspace_used;
        self.workspace_used += bytes.max(1).next_multiple_of(GRANULE);
        self.usage.workspace_bytes = self.usage.workspace_bytes.max(self.workspace_used);
        address.into()
    }

    /// If there are too few, the [`Usage`] shows it.
    fn register(&mut self, typical: i64) -> Reg {
        let number = self.next_register.min(REGISTERS - 1);
        self.next_register += 1;
        self.usage.registers = self.usage.registers.max(self.next_register);
        self.typical[number] = typical;
        Reg::new(number).expect("the number is in range")
    }

    /// Runs `body` with each index below `count`. A fixed count is unrolled if the loop buffer is too short.
    pub(crate) fn repeat(&mut self, count: impl Into<Num>, body: impl Fn(&mut Self, Num)) {
        let count = count.into();
        let fixed = count.constant();
        if fixed.is_none_or(|count| count > 1) {
            let head = self.code.instructions.len();
            let before = (self.usage, self.tally, self.code.relocations.len());
            let length = self.emit_loop(count, &body);
            if length as u64 <= self.machine.core.sequencer.loop_buffer_instructions {
                return;
            }
            if fixed.is_none() {
                let origin = self.code.sections.last().map(|section| section.origin.clone());
                self.long_loop.get_or_insert((origin.unwrap_or_default(), length));
                return;
            }
            (self.usage, self.tally) = (before.0, before.1);
            self.code.instructions.truncate(head);
            self.code.relocations.truncate(before.2);
        }
        (0..fixed.unwrap_or(0)).for_each(|index| self.scope(|builder| body(builder, index.into())));
    }

    /// Lets the next loop wait once for what came before it, and not on every turn.
    pub(crate) fn settle(&mut self) {
        self.push(Sync {});
    }

    /// Gives the length of the body.
    fn emit_loop(&mut self, count: Num, body: &impl Fn(&mut Self, Num)) -> usize {
        let turns = self.typical(count).max(0);
        self.scope(|builder| {
            let head = builder.code.instructions.len();
            let index = builder.register((turns - 1).max(0) / 2);
            builder.push(Loop { index, count: count.into(), length: 0 });
            let outside = std::mem::take(&mut builder.tally);
            builder.depth += 1;
            builder.usage.loop_depth = builder.usage.loop_depth.max(builder.depth);
            body(builder, index.into());
            builder.depth -= 1;
            builder.tally = outside.then(builder.tally, turns as f64);

            let length = builder.code.instructions.len() - head - 1;
            builder.usage.loop_length = builder.usage.loop_length.max(length);
            builder.code.instructions[head].op =
                Loop { index, count: count.into(), length: length as u32 }.into();
            length
        })
    }

    /// Like [`Self::repeat`], but also tells `body` whether the index is even (0) or odd (1). That lets it
    /// alternate between two buffers at fixed addresses, which the race checker can tell apart.
    pub(crate) fn alternate(&mut self, count: usize, body: impl Fn(&mut Self, Num, usize)) {
        self.repeat(count / 2, |builder, pair| {
            let even = builder.times(pair, 2);
            builder.scope(|builder| body(builder, even, 0));
            body(builder, even + 1, 1);
        });
        if count % 2 == 1 {
            self.scope(|builder| body(builder, (count - 1).into(), 0));
        }
    }

    /// Prices `body` as so many lanes of work, which take turns at the units.
    pub(crate) fn overlapped(&mut self, lanes: usize, body: impl FnOnce(&mut Self)) {
        self.priced_as(body, |tally| tally.overlapped(lanes));
    }

    /// Adds to the price the time of an answer from memory that nothing hides.
    pub(crate) fn expect_round_trip(&mut self) {
        let platform = &self.machine.platform;
        self.tally.cycles += (platform.memory.read_latency_ns * platform.clock_mhz) as f64 / 1e3;
    }

    /// Prices `body` as work that ends before anything waits for it.
    pub(crate) fn in_background(&mut self, body: impl FnOnce(&mut Self)) {
        self.priced_as(body, Tally::in_background);
    }

    fn priced_as(&mut self, body: impl FnOnce(&mut Self), adjust: impl FnOnce(Tally) -> Tally) {
        let outside = std::mem::take(&mut self.tally);
        body(self);
        self.tally = outside.then(adjust(self.tally), 1.0);
    }
}
