//! After a failed run, the scratchpad and whatever programs write in DRAM may hold anything. A new sequence must not care.

use millstream_emulator::{Engine, Kernels};
use millstream_image::{Call, Manifest, ProgramKind, Slot};
use millstream_isa::access::{Region, Use};
use millstream_isa::operand::Space;
use millstream_isa::reference::MemoryView;
use millstream_isa::{Machine, Op, Sequencer, decode_program};

use crate::models::{MODELS, compiled};

/// A NaN as f32 and as a half, and not zero as a code.
const POISON: u8 = 0xff;

/// Runs the first calls of a sequence. Gives their logits, and adds what they may write in DRAM to `written`.
fn begin_sequence(manifest: &Manifest, memory: &mut MemoryView, written: &mut Vec<Region>) -> Vec<u8> {
    let mut engine =
        Engine::new(millstream_emulator::EmulatorOptions { threads: 1, kernels: Kernels::best() }).unwrap();
    let prefill = Call { position: 0, rows: 3, logit_rows: 1, from: Slot::EMPTY, to: Slot::working(0) };
    let decode = Call { position: 3, rows: 1, from: prefill.to, ..prefill };
    let verify = Call { position: 4, rows: 2, logit_rows: 2, ..decode };
    let calls = [
        (ProgramKind::Prefill, prefill),
        (ProgramKind::Draft, prefill),
        (ProgramKind::Decode, decode),
        (ProgramKind::Verify, verify),
    ];
    let mut logits = Vec::new();
    for (info, call) in calls.into_iter().filter_map(|(kind, call)| Some((manifest.program(kind)?, call))) {
        for row in 0..call.rows {
            let words = memory.from_mut(Space::Dram, info.embeddings.row(row) as usize).as_chunks_mut().0;
            for (col, word) in words[..info.embeddings.width].iter_mut().enumerate() {
                *word = ((7 * (call.position + row) + col) as f32).sin().to_le_bytes();
            }
        }
        let program = decode_program(info.entry.code(memory.read_only).unwrap()).unwrap();
        let mut sequencer = Sequencer::new(program.len(), usize::MAX, &info.registers(&call));
        while let Some(index) = sequencer.advance() {
            let op = sequencer.issue(&program[index].op).unwrap();
            engine.execute(&op, memory).unwrap();
            if let Op::Read(read) = op {
                sequencer.set(read.dst, memory.word(read.src.index()).into());
            }
            let writes =
                op.accesses().into_iter().filter(|access| access.usage == Use::Write && !op.is_empty());
            written.extend(writes.map(|access| access.region).filter(|region| region.space == Space::Dram));
        }
        logits.extend(&memory.from(Space::Dram, info.logits.address as usize)[..4 * info.logits.width]);
    }
    logits
}

#[test]
fn a_new_sequence_gives_the_same_logits_whatever_an_abandoned_one_left() {
    let machine = Machine::preset("kv260").unwrap();
    for model in
        MODELS.into_iter().flat_map(|(name, format, narrow)| [(name, format, narrow), (name, format, false)])
    {
        // Long enough that a windowed cache is a ring.
        let (manifest, read_only) = compiled(&machine, 1024, model);
        let mut writable = vec![0; manifest.dram.writable_bytes() as usize];
        let mut scratchpad = vec![0; machine.core.scratchpad.bytes as usize];
        let mut memory =
            MemoryView { read_only: &read_only, writable: &mut writable, scratchpad: &mut scratchpad };
        let mut written = Vec::new();
        let clean = begin_sequence(&manifest, &mut memory, &mut written);
        assert!(clean.as_chunks().0.iter().all(|&logit| f32::from_le_bytes(logit).is_normal()), "{model:?}");

        memory.scratchpad.fill(POISON);
        // A `pack` names its whole matrix, so this reaches every position of every cache.
        for region in written {
            memory.from_mut(Space::Dram, region.start as usize)[..(region.end() - region.start) as usize]
                .fill(POISON);
        }
        assert!(begin_sequence(&manifest, &mut memory, &mut Vec::new()) == clean, "{model:?}");
    }
}
