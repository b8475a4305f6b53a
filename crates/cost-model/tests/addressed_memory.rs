//! The models that know addresses, behind the core's port, and the presets that are fitted to them.

use millstream_cost_model::{AddressedMemory, Dram, DramModel, FastMemory, MemoryPort, Stream};
use millstream_isa::Machine;

/// Each with its pins' rate in GB/s.
const PAIRS: [(&str, Dram, f64); 2] =
    [("edge", Dram::Lpddr4x, 4.266 * 4.0), ("hbm", Dram::Hbm2, 2.0 * 512.0)];
const READS: Stream = Stream { reads: 1, writes: 0, rounds: 8192 };
const CONTROLLERS: &[fn(Dram) -> DramModel] = &[
    DramModel::Banked,
    #[cfg(feature = "dramsim3")]
    DramModel::Dramsim3,
];

fn models() -> impl Iterator<Item = (Machine, DramModel, f64)> {
    let of = |model: &fn(Dram) -> DramModel| {
        PAIRS.map(|(preset, dram, pins)| (Machine::preset(preset).unwrap(), model(dram), pins))
    };
    CONTROLLERS.iter().flat_map(of)
}

fn gb_per_s(stream: Stream, machine: &Machine, model: DramModel) -> f64 {
    stream.gb_per_s(machine, &mut AddressedMemory::new(machine, model).unwrap())
}

#[test]
fn reads_lose_about_their_refresh_time_at_any_clock_of_the_core() {
    for (machine, model, pins) in models() {
        let at = |clock_mhz| machine.with_settings(&[format!("clock_mhz={clock_mhz}")]).unwrap();
        let rates = [1000, 1700].map(|clock_mhz| gb_per_s(READS, &at(clock_mhz), model));
        // Both refresh for between 8% and 10% of the time.
        assert!(rates.iter().all(|rate| (0.85..0.92).contains(&(rate / pins))), "{model:?}: {rates:?}");
        assert!((rates[0] / rates[1] - 1.0).abs() < 0.02, "{model:?}: {rates:?}");
    }
}

#[test]
fn the_presets_are_near_on_streams() {
    for (machine, model, _) in models() {
        for (reads, writes, rounds) in [(1, 0, 1), (0, 1, 1), (1, 0, 8192), (0, 1, 8192), (3, 1, 2048)] {
            let stream = Stream { reads, writes, rounds };
            let fast = stream.gb_per_s(&machine, &mut FastMemory::new(&machine));
            let error = fast / gb_per_s(stream, &machine, model) - 1.0;
            println!("{model:?}, {stream:?}: {:+.1}%", 100.0 * error);
            assert!(error.abs() < 0.05, "{model:?}, {stream:?}: {error}");
        }
    }
}

#[cfg(feature = "dramsim3")]
#[test]
fn our_controller_is_within_five_percent_of_dramsim3() {
    for (preset, dram) in [("kv260-fast", Dram::Ddr4), ("edge", Dram::Lpddr4x), ("hbm", Dram::Hbm2)] {
        let machine = Machine::preset(preset).unwrap();
        for (reads, writes, rounds) in [(1, 0, 1), (1, 0, 8192), (0, 1, 8192), (500, 12, 16)] {
            let stream = Stream { reads, writes, rounds };
            let [ours, theirs] =
                [DramModel::Banked, DramModel::Dramsim3].map(|model| gb_per_s(stream, &machine, model(dram)));
            assert!((ours / theirs - 1.0).abs() < 0.05, "{preset}, {stream:?}: {ours} and {theirs}");
        }
    }
}

#[test]
fn overlapping_bursts_are_all_answered_and_no_more_are_accepted_than_may_fly() {
    let machine = Machine::preset("edge").unwrap().with_settings(&["memory.bursts_in_flight=3"]).unwrap();
    for model in CONTROLLERS.iter().flat_map(|model| [Dram::Ddr4, Dram::Lpddr4x, Dram::Hbm2].map(model)) {
        let mut memory = AddressedMemory::new(&machine, model).unwrap();
        for (address, bytes) in [(0, 256), (64, 64), (4032, 128)] {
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
        assert_eq!((reads, writes), (3, 3), "{model:?}");
    }
}

#[test]
fn a_closed_row_costs_its_activation_and_another_open_row_its_precharge_too() {
    // A cycle of this core is one of HBM2's.
    let machine = Machine::preset("hbm").unwrap();
    let mut memory = AddressedMemory::new(&machine, DramModel::Banked(Dram::Hbm2)).unwrap();
    let mut latency = |start: u64, address| {
        assert!(memory.read(start, address, 64));
        let latency = (start..).position(|cycle| memory.read_ready(cycle));
        memory.finish_read();
        latency.unwrap()
    };
    // All the rows that share a number hold 1 MiB.
    let [closed, hit, conflict] =
        [(0, 0), (500, 0), (1000, 1 << 20)].map(|(start, address)| latency(start, address));
    // The interconnect, the latency of a column, its burst, and a cycle in the queue.
    assert_eq!([hit, closed, conflict], [0, 14, 14 + 14].map(|opening| opening + 60 + 14 + 2 + 1));
    // The first refresh is due at 3,900. It closes the row, takes 350 cycles, and leaves the row to be opened again.
    assert_eq!(latency(3900, 1 << 20), hit + 14 + 350 + 14);
}
