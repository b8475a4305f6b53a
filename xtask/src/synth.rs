//! Reports the area and the deepest path of each part of the `kv260` core and its board top, and holds them to budgets.

use std::collections::HashMap;

use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;

use crate::netlist::{Area, Paths};
use crate::shell::{Result, work_folder};
use crate::yosys::{BOARD_PARTS, PARTS, map};

/// What the core may take of an XCK26, leaving LUTs for the board's bridge.
const BUDGET: Area =
    Area { luts: 100_000, flip_flops: 234_240, dsps: 1248, bram18s: 2 * 144, ultra_rams: 64 };
/// What it may take with its board top.
const BOARD_BUDGET: Area = Area { luts: 105_000, ..BUDGET };
/// For the board's parts that run at 250 MHz, which are all but the first.
const MOST_FAST_LEVELS: usize = 5;
const MOST_LEVELS: usize = 20;

/// Maps the named modules, or with none the whole core and its board top, which must then fit their budgets.
pub fn run(modules: &[String]) -> Result {
    let sources = Sources::for_board(&Machine::preset("kv260")?)?;
    let folder = work_folder("synth")?;
    sources.write(&folder)?;
    let all = [&PARTS[..], &BOARD_PARTS].concat();
    let wanted = if modules.is_empty() { all } else { modules.iter().map(String::as_str).collect() };

    let mut netlists = HashMap::new();
    for (number, &module) in (1..).zip(&wanted) {
        eprintln!("Mapping {module}, {number} of {}", wanted.len());
        netlists.insert(module, map(module, &sources, &folder)?);
    }
    let mut depths = HashMap::new();
    // The outermost modules come last, so their paths, which cross the parts' ports, replace the parts' own.
    let (board, inner): (Vec<&str>, Vec<&str>) =
        wanted.iter().partition(|&&module| module == Sources::BOARD_TOP);
    inner.iter().rev().chain(&board).for_each(|module| depths.extend(Paths::depths(&netlists, module)));

    println!("| Module | Copies | LUTs | Flip-flops | DSPs | BRAM36 | UltraRAMs | Deepest path, in LUTs |");
    println!("| --- | --- | --- | --- | --- | --- | --- | --- |");
    let (mut copies, mut total, mut deepest) = (HashMap::new(), Area::default(), 0);
    for &module in &wanted {
        let netlist = &netlists[module];
        let times = copies.get(module).map_or(1, |&times: &usize| times.max(1));
        for part in PARTS {
            *copies.entry(part).or_default() += times * netlist.instances(part);
        }
        let (area, depth) = (netlist.area()?, depths.get(module).copied().unwrap_or(0));
        print_row(&format!("`{module}`"), times, area, depth);
        total.add(area, times);
        deepest = deepest.max(depth);
        if modules.is_empty() && PARTS.last() == Some(&module) {
            print_row("Whole core", 1, total, deepest);
            check("the core", total, BUDGET, deepest, MOST_LEVELS)?;
        }
    }
    if modules.is_empty() {
        print_row("Core and board top", 1, total, deepest);
        check("the core with its board top", total, BOARD_BUDGET, deepest, MOST_LEVELS)?;
    }
    if !BOARD_PARTS.iter().all(|part| wanted.contains(part)) {
        return Ok(());
    }
    // Paths that come from the core run at its clock.
    netlists.retain(|module, _| BOARD_PARTS.contains(module));
    let depths = Paths::depths(&netlists, Sources::BOARD_TOP);
    let fast = BOARD_PARTS[1..].iter().filter_map(|part| depths.get(part).copied()).max().unwrap_or(0);
    println!("\nWithout the core's paths, the deepest in the bridge crosses {fast} LUTs");
    check("the bridge", Area::default(), BUDGET, fast, MOST_FAST_LEVELS)
}

fn check(name: &str, area: Area, budget: Area, levels: usize, most_levels: usize) -> Result {
    let limits = [
        ("LUTs", area.luts, budget.luts),
        ("flip-flops", area.flip_flops, budget.flip_flops),
        ("DSPs", area.dsps, budget.dsps),
        ("halves of a BRAM36", area.bram18s, budget.bram18s),
        ("UltraRAMs", area.ultra_rams, budget.ultra_rams),
        ("LUTs on one path", levels, most_levels),
    ];
    match limits.into_iter().find(|(_, used, most)| used > most) {
        Some((what, used, most)) => Err(format!("{name} has {used} {what}, and may have {most}").into()),
        None => Ok(()),
    }
}

fn print_row(name: &str, copies: usize, area: Area, depth: usize) {
    let Area { luts, flip_flops, dsps, bram18s, ultra_rams } = area;
    let bram36s = bram18s as f64 / 2.0;
    println!("| {name} | {copies} | {luts} | {flip_flops} | {dsps} | {bram36s} | {ultra_rams} | {depth} |");
}
