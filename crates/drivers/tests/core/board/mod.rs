//! The board top, through the board's own driver.

mod check;
mod cocotb;
mod failures;
mod kills;
mod transfers;

use std::time::Duration;

use millstream_drivers::kv260::{Board, Platform};
use millstream_drivers::verilated::{BoardOptions, SimulatedBoard};
use millstream_isa::machine::zynq::Arrangement;
use millstream_isa::{Counters, Machine, ReadOnlyDram};

use crate::bench::{Hardware, Test, WRITABLE, builds, edited_sources, tiny};
use crate::programs::{Coverage, check_program};

type Top = Board<SimulatedBoard>;

/// One for each range of the ports' frequency. All are even, so all stall.
const SEEDS: [u64; 3] = [0, 2, 4];
/// With the timing of a board.
const STEADY: u64 = 1;

fn eager() -> Machine {
    let file = include_str!("../../../../../tests/machines/eager.toml");
    Machine::from_toml(file).unwrap()
}

fn arranged(machine: &Machine, Arrangement { use_hpc, deal_rows }: Arrangement) -> Machine {
    let mut machine = machine.clone();
    (machine.platform.memory.use_hpc, machine.platform.memory.deal_rows) = (use_hpc, deal_rows);
    machine
}

/// A platform that tests can make.
pub trait Bench: Platform {
    fn new(machine: &Machine, seed: u64) -> Self;
}

impl Bench for SimulatedBoard {
    fn new(machine: &Machine, seed: u64) -> Self {
        let stalls = seed.is_multiple_of(2).then_some(seed);
        let options = BoardOptions { cache: builds(), sources: edited_sources(), stalls, dram: None };
        SimulatedBoard::new(machine, &options).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl<P: Bench> Hardware for Board<P> {
    fn open(machine: &Machine, read_only: ReadOnlyDram, writable_bytes: u64, seed: u64) -> Self {
        let platform = Box::new(P::new(machine, seed));
        let mut board = Board::new(platform, machine, (*read_only).as_ref(), writable_bytes).unwrap();
        board.timeout = Duration::from_millis(20);
        board
    }

    fn last_counters(&mut self) -> Counters {
        self.counters().unwrap()
    }
}

fn check_on(machine: &Machine, seeds: impl IntoIterator<Item = u64>) {
    seeds.into_iter().for_each(|seed| check_program::<Top>(machine, seed, &mut Coverage::default()));
}

#[test]
fn random_programs_give_the_emulators_bytes_under_unrelated_clocks() {
    check_on(&eager(), SEEDS);
    check_on(&arranged(&eager(), Arrangement::ALL[3]), [6]);
}

#[test]
fn a_core_whose_clock_is_far_quicker_than_the_ports_comes_out_of_reset() {
    let machine = eager().with_settings(&["clock_mhz=10000"]).unwrap();
    let text =
        format!("copy dst=[0] src=1.0 rows=1 cols=1\nstore dst=dram[{WRITABLE}] src=[0] rows=1 cols=1");
    let (dram, _) = Test::<Top>::open(&machine, &text, &[], 64, STEADY).run(&[0; 8], |_| text.clone());
    assert_eq!(dram[..4], 1f32.to_le_bytes());
}

#[test]
fn operators_have_their_cycles_in_the_registers() {
    let text = "sync\nspecial.exp dst=[0] src=0.0 rows=1 cols=900\ncopy dst=[8192] src=1.0 rows=1 cols=6400 wait=vector:0";
    let mut test = Test::<Top>::open(&eager(), text, &[], 64, STEADY);
    test.pair.rtl.assign_operators(1, &[63, 2]).unwrap();
    let (_, counters) = test.run(&[0; 8], |_| text.to_owned());
    let cycles = test.pair.rtl.operator_cycles().unwrap();
    // The copy starts, makes 200 steps and passes the lanes. The program ends a cycle later.
    assert_eq!([cycles[2], cycles[2] + cycles[63]], [1 + 200 + 14 + 1, counters.cycles]);
}

#[test]
#[ignore = "builds another core, for some minutes"]
fn on_kv260_and_tiny_every_transfer_and_failure_is_handled_too() {
    for machine in [Machine::preset("kv260").unwrap(), tiny()] {
        check_on(&machine, (0..24).step_by(2));
        transfers::check_on(&machine);
        failures::check_on(&machine);
    }
}
