//! Reports each part's area and deepest path on UltraScale+, and holds the whole to a KV260's budgets.

use millstream_drivers::verilated::Sources;

use super::levels::Levels;
use super::netlist::Design;
use super::parts::BOARD_PARTS;
use super::ultrascale::{self, MOST_BRIDGE_LEVELS, MOST_LEVELS, Resources};
use super::yosys::Yosys;
use super::{Options, verdict};
use crate::shell::Result;

const XCK26: Resources =
    Resources { luts: 117_120, flip_flops: 234_240, dsps: 1248, bram18s: 2 * 144, ultra_rams: 64 };
/// With the board top. Any other machine may fill the chip.
const LUT_BUDGETS: [(&str, usize); 3] = [("kv260", 85_000), ("kv260-fast", 95_000), ("kv260-small", 50_000)];

pub fn run(options: &Options) -> Result {
    let yosys = Yosys::ensure(options.jobs)?;
    let names = match &options.machine {
        Some(name) => vec![name.as_str()],
        None if options.modules.is_empty() => LUT_BUDGETS.map(|(name, _)| name).into(),
        None => vec![LUT_BUDGETS[0].0],
    };
    let mut faults = Vec::new();
    for name in names {
        let machine = options.machine(name)?;
        let luts =
            LUT_BUDGETS.iter().find(|(preset, _)| *preset == name).map_or(XCK26.luts, |&(_, luts)| luts);
        for top in options.tops(Sources::BOARD_TOP) {
            let design = ultrascale::map(&yosys, &options.sources(&machine, top)?, top)?;
            println!("\n## `{top}` for `{name}`\n");
            let found = report(&design, Resources { luts, ..XCK26 })?;
            faults.extend(found.iter().map(|fault| format!("{top} for {name} has {fault}")));
        }
    }
    verdict(&faults)
}

/// Gives what exceeds a limit.
fn report(design: &Design, budget: Resources) -> Result<Vec<String>> {
    let (levels, bridge) = (ultrascale::levels(design), ultrascale::bridge_levels(design));
    println!("| Module | Copies | LUTs | Flip-flops | DSPs | BRAM36 | UltraRAMs | Deepest path, in levels |");
    println!("| --- | --- | --- | --- | --- | --- | --- | --- |");
    let (mut core, mut total) = (Resources::default(), Resources::default());
    for part in &design.parts {
        let (module, resources) = (part.module.as_str(), Resources::of(part)?);
        let copies = design.copies(module);
        print_row(&format!("`{module}`"), copies, resources, deepest(&levels, |other| other == module));
        total.add(resources, copies);
        if !BOARD_PARTS.contains(&module) {
            core.add(resources, copies);
        }
    }
    if design.top().module == Sources::BOARD_TOP {
        print_row("Whole core", 1, core, deepest(&levels, |part| !BOARD_PARTS.contains(&part)));
    }
    let (most, most_in_bridge) = (deepest(&levels, |_| true), deepest(&bridge, |_| true));
    print_row("In all", 1, total, most);
    if !bridge.deepest.is_empty() {
        println!("\nWithout the core's paths, the deepest in the bridge has {most_in_bridge} levels");
    }
    let limits = [
        ("LUTs", total.luts, budget.luts),
        ("flip-flops", total.flip_flops, budget.flip_flops),
        ("DSPs", total.dsps, budget.dsps),
        ("halves of a BRAM36", total.bram18s, budget.bram18s),
        ("UltraRAMs", total.ultra_rams, budget.ultra_rams),
        ("levels on one path", most, MOST_LEVELS),
        ("levels on a path of the bridge", most_in_bridge, MOST_BRIDGE_LEVELS),
    ];
    let exceeded = limits.into_iter().filter(|(_, used, most)| used > most);
    Ok(exceeded.map(|(what, used, most)| format!("{used} {what}, and may have {most}")).collect())
}

fn deepest(levels: &Levels, is_wanted: impl Fn(&str) -> bool) -> usize {
    levels.deepest.iter().filter(|(part, _)| is_wanted(part)).map(|(_, path)| path.levels).max().unwrap_or(0)
}

fn print_row(name: &str, copies: usize, resources: Resources, levels: usize) {
    let Resources { luts, flip_flops, dsps, bram18s, ultra_rams } = resources;
    let bram36s = bram18s as f64 / 2.0;
    println!("| {name} | {copies} | {luts} | {flip_flops} | {dsps} | {bram36s} | {ultra_rams} | {levels} |");
}
