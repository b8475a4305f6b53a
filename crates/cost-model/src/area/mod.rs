//! What a machine would take of an FPGA, and on ASAP7. Each part of the core is a sum of terms, fitted to Yosys's runs.

mod fit;
mod terms;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use millstream_isa::Machine;
use millstream_isa::machine::{DEFAULT_PRESET, Key};
use serde::Serialize;

use self::fit::fit;
use self::terms::{PARTS, unbuilt};

/// `cargo xtask area` writes it.
const RUNS: &str = include_str!("runs.csv");
/// An UltraRAM holds as much as eight BRAM36s.
const BLOCKS_IN_ULTRA_RAM: f64 = 8.0;
/// The XCK26 of a KV260.
const CHIP: [f64; 3] = [117_120.0, 1248.0, 144.0 + 64.0 * BLOCKS_IN_ULTRA_RAM];

/// LUTs, DSPs and RAM blocks on UltraScale+, and then the µm² of cells and of RAM macros on ASAP7.
type Amounts = [f64; 5];

/// With cells and macros together, in mm².
fn totals([luts, dsps, ram_blocks, cells, macros]: Amounts) -> [f64; 4] {
    [luts, dsps, ram_blocks, (cells + macros) / 1e6]
}

/// An estimate for one core.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Area {
    /// Those that serve as memory too.
    pub luts: u64,
    /// DSP48E2 slices.
    pub dsps: u64,
    /// In BRAM36s, of which an UltraRAM counts as eight.
    pub ram_blocks: u64,
    /// The mean of the shares that those three are of a KV260's.
    pub kv260s: f64,
    /// Cells and RAM macros on ASAP7, without wires, a clock tree or the space between cells.
    pub mm2: f64,
    /// The keys that lie outside what was mapped, so that no error is known.
    pub beyond_fit: Vec<String>,
}

struct Run {
    machine: Machine,
    held_out: bool,
    parts: BTreeMap<String, Amounts>,
}

/// The fitted model.
pub struct AreaModel {
    runs: Vec<Run>,
    /// For each of [`PARTS`] and each amount.
    weights: Vec<[Vec<f64>; 5]>,
    /// The keys that the runs vary.
    keys: Vec<&'static Key>,
}

/// `None` if the file is not as `cargo xtask area` writes it.
fn read_runs() -> Option<(Vec<&'static Key>, Vec<Run>)> {
    let mut lines = RUNS.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let mut runs = Vec::<Run>::new();
    let keys: Vec<_> = lines.next()?[1..].iter().map_while(|name| Key::named(name).ok()).collect();
    for cells in lines {
        let settings: Vec<String> =
            keys.iter().zip(&cells[1..]).map(|(key, value)| format!("{}={value}", key.name)).collect();
        let machine = Machine::preset(DEFAULT_PRESET).ok()?.with_settings(&settings).ok()?;
        let mut run = runs.pop_if(|run| run.machine == machine).unwrap_or(Run {
            machine,
            held_out: cells[0].parse().ok()?,
            parts: BTreeMap::new(),
        });
        let number = |place: usize| cells.get(keys.len() + place)?.parse::<f64>().ok();
        let ram_blocks = number(4)? / 2.0 + number(5)? * BLOCKS_IN_ULTRA_RAM;
        let amounts = [number(2)?, number(3)?, ram_blocks, number(6)?, number(7)?];
        run.parts.insert(cells[keys.len() + 1].to_owned(), amounts);
        runs.push(run);
    }
    Some((keys, runs))
}

impl AreaModel {
    /// Fitted on first use.
    pub fn get() -> &'static Self {
        static MODEL: LazyLock<AreaModel> = LazyLock::new(|| {
            let (keys, runs) = read_runs().expect("the built-in runs are tested");
            let weights = PARTS.iter().map(|part| {
                std::array::from_fn(|amount| {
                    let row = |run: &Run| {
                        let present = part.modules.iter().filter_map(|module| run.parts.get(*module));
                        (part.terms(amount, &run.machine), present.map(|amounts| amounts[amount]).sum())
                    };
                    fit(&runs.iter().filter(|run| !run.held_out).map(row).collect::<Vec<_>>())
                })
            });
            AreaModel { weights: weights.collect(), runs, keys }
        });
        &MODEL
    }

    fn amounts(&self, machine: &Machine) -> Amounts {
        let mut total = unbuilt(machine);
        for (part, weights) in PARTS.iter().zip(&self.weights) {
            for (amount, total) in total.iter_mut().enumerate() {
                let terms = part.terms(amount, machine);
                *total += (part.copies)(machine)
                    * terms.iter().zip(&weights[amount]).map(|(term, weight)| term * weight).sum::<f64>();
            }
        }
        total
    }

    /// The estimate for a machine.
    pub fn area(&self, machine: &Machine) -> Area {
        let amounts = self.amounts(machine);
        let fitted = || self.runs.iter().filter(|run| !run.held_out);
        let unvaried = terms::UNVARIED.iter().filter_map(|name| Key::named(name).ok());
        let is_beyond = |key: &&Key| {
            let value = (key.get)(machine);
            fitted().all(|run| (key.get)(&run.machine) < value)
                || fitted().all(|run| (key.get)(&run.machine) > value)
        };
        let [luts, dsps, ram_blocks, ..] = amounts.map(|amount| amount.round() as u64);
        let [.., mm2] = totals(amounts);
        let kv260s = amounts.iter().zip(CHIP).map(|(amount, chip)| amount / chip).sum::<f64>() / 3.0;
        Area {
            luts,
            dsps,
            ram_blocks,
            kv260s: (kv260s * 1e5).round() / 1e5,
            mm2: (mm2 * 1e5).round() / 1e5,
            beyond_fit: self
                .keys
                .iter()
                .copied()
                .chain(unvaried)
                .filter(is_beyond)
                .map(|key| key.name.to_owned())
                .collect(),
        }
    }

    /// For each run that the fit has not seen: the LUTs, DSPs, RAM blocks and mm² that Yosys gave, and the
    /// estimate's relative error in each.
    pub fn held_out_errors(&self) -> Vec<[(f64, f64); 4]> {
        let error = |run: &Run| {
            let estimate = totals(self.amounts(&run.machine));
            std::array::from_fn(|amount| {
                let mapped: f64 = run.parts.values().map(|&amounts| totals(amounts)[amount]).sum();
                (mapped, estimate[amount] / mapped - 1.0)
            })
        };
        self.runs.iter().filter(|run| run.held_out).map(error).collect()
    }

    /// The largest of those errors in the three amounts that make up [`Area::kv260s`].
    pub fn error(&self) -> f64 {
        self.held_out_errors()
            .iter()
            .flat_map(|run| &run[..CHIP.len()])
            .fold(0.0, |worst, (_, error)| error.abs().max(worst))
    }
}

impl std::fmt::Display for Area {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { luts, dsps, ram_blocks, kv260s, mm2, beyond_fit } = self;
        write!(
            out,
            "{luts} LUTs, {dsps} DSPs and {ram_blocks} RAM blocks, or {kv260s:.2} KV260s, or {mm2:.2} mm² on ASAP7, estimated"
        )?;
        if beyond_fit.is_empty() {
            Ok(())
        } else {
            write!(out, " beyond the fitted range of {}", beyond_fit.join(", "))
        }
    }
}

#[test]
fn every_mapped_module_belongs_to_one_part() {
    for module in AreaModel::get().runs.iter().flat_map(|run| run.parts.keys()) {
        assert_eq!(
            PARTS.iter().filter(|part| part.modules.contains(&module.as_str())).count(),
            1,
            "{module}"
        );
    }
}
