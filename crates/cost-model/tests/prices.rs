//! The prices that a scheduler plans with, against the simulator.

mod common;

use common::{DRAM, huge, preset, simulated};
use millstream_cost_model::{Price, Prices};
use millstream_isa::assembly::assemble;
use millstream_isa::machine::PRESETS;
use millstream_isa::random::Generator;
use millstream_isa::{Instruction, Machine, Unit, Waits};

fn price(machine: &Machine, line: &str) -> Price {
    Prices::of(machine).price(&assemble(line).unwrap()[0].op, DRAM)
}

#[test]
fn issue_is_what_an_instruction_adds_to_the_sequencers_time() {
    let machine = preset("kv260", &[]);
    let cycles = |text: &str| simulated(&machine, &assemble(text).unwrap()) as f64;
    for line in ["sync", "reg.mul dst=r1 a=1 b=2", "read dst=r1 src=0", "loop index=r1 count=0 {\nsync\n}"] {
        assert_eq!(price(&machine, line).issue, cycles(&format!("{line}\nsync")) - cycles("sync"), "{line}");
    }
}

#[test]
fn each_part_of_a_price_can_be_counted() {
    let machine = preset("kv260", &[]);
    // Ten steps of two reads, a cycle to start and 14 to complete.
    let sum = price(&machine, "binary.add dst=[0] a=[0] b=[2048] rows=1 cols=320");
    assert_eq!(
        sum,
        Price { issue: 2.0, busy: 21.0, latency: 14.0, scratchpad_reads: 20.0, ..Price::default() }
    );

    // A hundred beats, of which DRAM brings 125 bytes a cycle after 14.3 cycles.
    let load = price(&machine, "load dst=[0] src=dram[0:0] rows=1 cols=3200");
    assert_eq!([load.busy, load.memory.round(), load.dram_bytes], [101.0, 102.0, 12_800.0]);
    assert!(load.latency > 14.3);

    // Four tiles of four half-blocks in two passes, for each of four groups, which read 256 bytes for each tile.
    let line = "matmul.w16.plain dst=[0:256] src=[4096:128] step=[8192:4] weights=dram[0:2112] rows=8 inputs=64 outputs=64";
    let product = price(&preset("kv260", &["matrix.output_lanes=16"]), line);
    assert_eq!([product.busy, product.scratchpad_reads, product.dram_bytes], [128.0, 32.0, 4.0 * 2112.0]);
    // With four lanes the drain binds: 8 rows of 64 outputs, and each row's step.
    assert_eq!(price(&machine, line).busy, 8.0 * (16.0 + 4.0));
    // Its weights come as fast from the scratchpad, but take none of DRAM.
    let on_chip = price(&machine, &line.replace("dram[0", "[16384"));
    assert_eq!([on_chip.memory, on_chip.dram_bytes, on_chip.scratchpad_reads], [0.0, 0.0, 32.0 + 4.0 * 17.0]);
}

#[test]
fn a_price_gives_the_time_of_an_instruction_alone() {
    for machine in [preset("kv260", &[]), preset("edge", &[]), preset("hbm", &[]), huge()] {
        // A `sync` ends a cycle after it issues. A price begins with the cycle in which the unit starts.
        let idle =
            (simulated(&machine, &assemble("sync").unwrap()) + machine.core.latencies.queue - 2) as f64;
        let generator = &mut Generator::new(0);
        let mut errors = Vec::new();
        while errors.len() < 200 {
            let op = generator.operation();
            let price = Prices::of(&machine).price(&op, DRAM);
            // A product's price leaves out the round trip of its weights, which a fetch that runs ahead hides.
            if op.unit() != Some(Unit::Matrix) || price.memory == 0.0 {
                let cycles = simulated(&machine, &[Instruction { op, waits: Waits::NONE }]) as f64 - idle;
                errors.push((price.busy.max(price.memory) + price.latency - cycles).abs() / cycles.max(20.0));
            }
        }
        errors.sort_by(f64::total_cmp);
        println!("median {:.3}, 95th percentile {:.3}, worst {:.3}", errors[100], errors[190], errors[199]);
        assert!(errors[100] < 0.01 && errors[190] < 0.1 && errors[199] < 0.2);
    }
}

#[test]
fn what_a_device_would_refuse_still_has_a_price() {
    for machine in PRESETS.map(|(name, _)| preset(name, &[])) {
        for line in [
            "load dst=[r1] src=dram[r1:0] rows=r2 cols=r3",
            "store dst=dram[r1:0] src=[r1] rows=r2 cols=r3",
            "pack.w16 dst=dram[r1:1088] src=[r1] scale=[r1] first=r3 capacity=16 rows=r2 cols=r3",
            "matmul.w4.plain dst=[r1] src=[r1] step=[r1] weights=dram[r1:384] rows=r2 inputs=r3 outputs=r2",
            "matmul.w16.transposed dst=[r1] src=[r1] step=[r1] weights=[r1:64] rows=r3 inputs=r2 outputs=r3",
            "binary.add dst=[r1] a=[r1] b=col[r1:4] rows=r2 cols=r3",
            "special.exp dst=[r1] src=[r1] rows=r2 cols=r3",
            "topk dst=[r1] src=[r1] count=2 rows=r2 cols=r3",
            "find dst=r1 src=[r1:4] rows=r2",
        ] {
            let op = assemble(line).unwrap()[0].op;
            let counts = [0, 1, -1, i64::MAX];
            for [first, second] in counts.iter().flat_map(|&first| counts.map(|second| [first, second])) {
                let op = op.resolve(|reg, offset| [0, -1, first, second][reg.number()] + offset);
                let Price { issue, busy, latency, memory, scratchpad_reads, dram_bytes } =
                    Prices::of(&machine).price(&op, DRAM);
                let parts = [issue, busy, latency, memory, scratchpad_reads, dram_bytes];
                assert!(parts.iter().all(|part| part.is_finite() && *part >= 0.0), "{op:?}: {parts:?}");
            }
        }
    }
}
