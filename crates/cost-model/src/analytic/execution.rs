//! What one run of a program issues, with like turns of a loop counted and not listed. It holds for any machine.

use millstream_isa::access::Limits;
use millstream_isa::op::Loop;
use millstream_isa::{
    Arguments, DramLayout, Fault, FaultCode, Instruction, MAX_COUNT, MAX_LOOP_DEPTH, Op, Sequencer,
};

use super::form::{Form, Node};
use super::script::{self, Item};
use crate::Router;
use crate::routes::Shadow;

/// After so many like turns of a loop that no data steers, the rest are taken to be like them, but for the last.
const LIKE_TURNS: u64 = 3;
/// The turns of a steered loop that is longer than this are sorted, which brings like ones together.
const MOST_UNSORTED_TURNS: usize = 32;

/// One run of a program, ready to be [estimated](Self::estimate) on many machines.
pub struct Execution {
    pub(super) instructions: usize,
    pub(super) dram: DramLayout,
    pub(super) forms: Vec<Form>,
    pub(super) script: Vec<Item>,
}

struct Interpreter<'a> {
    program: &'a [Instruction],
    limits: Limits,
    registers: Sequencer,
    shadow: Shadow<'a>,
    forms: Vec<Form>,
    /// The sizes that each instruction has had, and the form of each.
    known: Vec<Vec<([u64; 3], u32)>>,
}

impl Execution {
    /// Follows a program's registers and loops, and fails where a device would stop.
    pub fn new(
        program: &[Instruction],
        limits: Limits,
        arguments: &Arguments,
        router: &mut dyn Router,
    ) -> Result<Self, Fault> {
        let mut interpreter = Interpreter {
            program,
            limits,
            registers: Sequencer::new(program.len(), program.len(), arguments),
            shadow: Shadow::new(limits.scratchpad_bytes, router),
            forms: Vec::new(),
            known: vec![Vec::new(); program.len()],
        };
        let nodes = interpreter.span(0, program.len(), 0)?;
        count(&nodes, 1, &mut interpreter.forms);
        let mut script = Vec::new();
        script::write(&nodes, &interpreter.forms, &mut script);
        Ok(Self { instructions: program.len(), dram: limits.dram, forms: interpreter.forms, script })
    }
}

fn count(nodes: &[Node], times: u64, forms: &mut [Form]) {
    for node in nodes {
        match node {
            Node::Issue(form) => {
                let form = &mut forms[*form as usize];
                form.times = form.times.saturating_add(times);
            }
            Node::Turns(turns, body) => count(body, times.saturating_mul(*turns), forms),
        }
    }
}

/// The operands that an operation's cost depends on, and that registers can change.
fn sizes(op: &Op) -> [u64; 3] {
    macro_rules! rows_and_cols {
        ($($name:ident)+) => {
            match op {
                Op::Sync(_) | Op::Bound(_) | Op::Loop(_) | Op::Scalar(_) | Op::Read(_) => [0; 3],
                Op::MatMul(op) => [op.rows.get(), op.inputs.get(), op.outputs.get()],
                Op::Find(op) => [op.rows.get(), 0, 0],
                $(Op::$name(op) => [op.rows.get(), op.cols.get(), 0],)+
            }
        };
    }
    rows_and_cols!(Load Store Pack Binary MulAdd Special Reduce Quantize Convert Move Mask TopK)
}

impl Interpreter<'_> {
    fn span(&mut self, mut index: usize, end: usize, depth: usize) -> Result<Vec<Node>, Fault> {
        let mut nodes = Vec::new();
        while index < end {
            let fault = |code| Fault { code, index };
            let mut op = self.program[index].op;
            op = match op {
                Op::Loop(_) => op.resolve(|reg, offset| self.registers.get(reg).wrapping_add(offset)),
                _ => self.registers.issue(&op).map_err(fault)?,
            };
            op.check(&self.limits).map_err(fault)?;
            self.shadow.follow(index, &op);
            nodes.push(Node::Issue(self.form(index, op)));
            if let Op::Read(read) = op {
                self.registers.set(read.dst, self.shadow.read(read.src.index()).into());
            } else if let Op::Loop(repeat) = op {
                if repeat.count.get() > MAX_COUNT {
                    return Err(fault(FaultCode::BadCount));
                }
                if repeat.length == 0 || index + repeat.length as usize >= end || depth == MAX_LOOP_DEPTH {
                    return Err(fault(FaultCode::BadLoop));
                }
                self.repeat(index + 1, repeat, depth + 1, &mut nodes)?;
                index += repeat.length as usize;
            }
            index += 1;
        }
        Ok(nodes)
    }

    fn form(&mut self, index: usize, op: Op) -> u32 {
        let sizes = sizes(&op);
        let known = &mut self.known[index];
        known.iter().rfind(|(found, _)| *found == sizes).map(|&(_, form)| form).unwrap_or_else(|| {
            known.push((sizes, self.forms.len() as u32));
            self.forms.push(Form { index, op, unit: op.unit(), waits: self.program[index].waits, times: 0 });
            self.forms.len() as u32 - 1
        })
    }

    fn repeat(
        &mut self,
        start: usize,
        repeat: Loop,
        depth: usize,
        nodes: &mut Vec<Node>,
    ) -> Result<(), Fault> {
        let end = start + repeat.length as usize;
        let turns = repeat.count.get();
        let is_steered = self.program[start..end]
            .iter()
            .any(|next| matches!(next.op, Op::Read(_) | Op::TopK(_) | Op::Find(_)));
        let mut runs: Vec<(u64, Vec<Node>)> = Vec::new();
        let mut turn = 0;
        while turn < turns {
            self.registers.set(repeat.index, turn as i64);
            let body = self.span(start, end, depth)?;
            turn += 1;
            match runs.last_mut() {
                Some((like, last)) if *last == body => {
                    *like += 1;
                    if !is_steered && *like >= LIKE_TURNS && turn < turns {
                        *like += turns - 1 - std::mem::replace(&mut turn, turns - 1);
                    }
                }
                _ => runs.push((1, body)),
            }
        }
        if is_steered && runs.len() > MOST_UNSORTED_TURNS {
            runs.sort_by(|a, b| a.1.cmp(&b.1));
            runs.dedup_by(|next, kept| {
                let is_like = next.1 == kept.1;
                kept.0 += if is_like { next.0 } else { 0 };
                is_like
            });
        }
        nodes.extend(runs.into_iter().map(|(turns, body)| Node::Turns(turns, body)));
        Ok(())
    }
}
