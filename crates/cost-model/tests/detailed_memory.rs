//! DRAMsim3 behind the memory port, and the presets that are fitted to it.

use millstream_cost_model::{DetailedMemory, Dram, FastMemory, MemoryPort, Stream};
use millstream_isa::Machine;

/// Each with its pins' rate in GB/s.
const PAIRS: [(&str, Dram, f64); 2] =
    [("edge", Dram::Lpddr4x, 4.266 * 4.0), ("hbm", Dram::Hbm2, 2.0 * 512.0)];
const READS: Stream = Stream { reads: 1, writes: 0, rounds: 8192 };

fn gb_per_s(stream: Stream, machine: &Machine, dram: Dram) -> f64 {
    stream.gb_per_s(machine, &mut DetailedMemory::new(machine, dram).unwrap())
}

#[test]
fn reads_lose_about_their_refresh_time_at_any_clock_of_the_core() {
    for (preset, dram, pins) in PAIRS {
        let rates = [1000, 1700].map(|clock_mhz| {
            gb_per_s(
                READS,
                &Machine::preset(preset).unwrap().with_settings(&[format!("clock_mhz={clock_mhz}")]).unwrap(),
                dram,
            )
        });
        // Both refresh for between 8% and 10% of the time.
        assert!(rates.iter().all(|rate| (0.85..0.92).contains(&(rate / pins))), "{preset}: {rates:?}");
        assert!((rates[0] / rates[1] - 1.0).abs() < 0.02, "{preset}: {rates:?}");
    }
}

#[test]
fn the_presets_are_within_five_percent_on_streams() {
    for (preset, dram, _) in PAIRS {
        let machine = Machine::preset(preset).unwrap();
        for (reads, writes, rounds) in [(1, 0, 1), (0, 1, 1), (1, 0, 8192), (0, 1, 8192), (3, 1, 2048)] {
            let stream = Stream { reads, writes, rounds };
            let fast = stream.gb_per_s(&machine, &mut FastMemory::new(&machine));
            let error = fast / gb_per_s(stream, &machine, dram) - 1.0;
            assert!(error.abs() < 0.05, "{preset}, {stream:?}: {error}");
        }
    }
}

#[test]
fn overlapping_bursts_are_all_answered_and_no_more_are_accepted_than_may_fly() {
    for (preset, dram, _) in PAIRS {
        let machine = Machine::preset(preset).unwrap().with_settings(&["memory.bursts_in_flight=3"]).unwrap();
        let mut memory = DetailedMemory::new(&machine, dram).unwrap();
        for (address, bytes) in [(0, 256), (64, 64), (0, 128)] {
            assert!(memory.read(0, address, bytes) && memory.write(0, address, bytes));
        }
        assert!(!memory.read(0, 0, 64) && !memory.write(0, 0, 64));
        let (mut reads, mut writes) = (0, 0);
        for cycle in 0..500 {
            if memory.read_ready(cycle) {
                memory.finish_read();
                reads += 1;
            }
            writes += u32::from(memory.write_answered(cycle));
        }
        assert_eq!((reads, writes), (3, 3), "{preset}");
    }
}
