//! Reports a design's area and timing on ASAP7, and holds it to 1 GHz.

use std::collections::HashMap;
use std::path::PathBuf;

use millstream_drivers::verilated::Sources;

use super::asap7::{Corner, Footprint, Library};
use super::netlist::Design;
use super::opensta::{
    self, Analysis, LISTED_PATHS, PERIOD_PS, PORT_DELAY_PS, RAM_READ_PS, TimedPath, Timing, UNCERTAINTY_PS,
};
use super::verilog::{self, Names};
use super::yosys::Yosys;
use super::{Options, verdict};
use crate::debian;
use crate::shell::{Result, work_folder};

const MOST_LOGIC_PS: f64 = 650.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Liberty files of ASAP7 and of its RAM models, from the repository siliconcompiler/lambdapdk
    #[arg(long, value_name = "DIR")]
    liberty: PathBuf,
    /// May be repeated. By default both, or the typical one if modules are named. Only that one is held to the limits
    #[arg(long = "corner")]
    corners: Vec<Corner>,
    #[command(flatten)]
    options: Options,
}

pub fn run(Arguments { liberty, corners, options }: &Arguments) -> Result {
    let machine = options.machine("edge")?;
    let corners = match (&corners[..], &options.modules[..]) {
        ([], []) => &[Corner::Typical, Corner::Slow][..],
        ([], _) => &[Corner::Typical],
        (corners, _) => corners,
    };
    debian::ensure(&[("sta", "opensta")])?;
    let (yosys, mut library) = (Yosys::ensure(options.jobs)?, Library::open(liberty)?);
    let mut faults = Vec::new();
    for top in options.tops(Sources::TOP) {
        let design = library.map(&yosys, &options.sources(&machine, top)?, top)?;
        let netlist = work_folder(&format!("sta/{top}"))?.join("netlist.v");
        verilog::write(&design, &netlist)?;
        println!("\n## `{top}` on ASAP7\n");
        print_areas(&design, &mut library)?;
        let time = |analysis| opensta::time(&library, &design, &netlist, analysis);
        if corners.contains(&Corner::Typical) {
            let found = report(&design, &time(Analysis::Slack(Corner::Typical))?, &time(Analysis::Logic)?)?;
            faults.extend(found.iter().map(|fault| format!("{top} has {fault}")));
        }
        if corners.contains(&Corner::Slow) {
            println!(
                "Slow corner, with the same netlist and RAMs: {}",
                summary(&time(Analysis::Slack(Corner::Slow))?)
            );
        }
    }
    println!(
        "\nAt {PERIOD_PS} ps, with {UNCERTAINTY_PS} ps of clock uncertainty, {PORT_DELAY_PS} ps outside each port and \
         RAMs that read in {RAM_READ_PS} ps.\nLeft out: wires, the clock tree, hold times, and the space between cells."
    );
    verdict(&faults)
}

fn print_areas(design: &Design, library: &mut Library) -> Result {
    println!("| Module | Copies | Cells | Cells, µm² | RAMs, µm² |\n| --- | --- | --- | --- | --- |");
    let (mut total, mut count) = (Footprint::default(), 0);
    for part in &design.parts {
        let (Footprint { cells, rams }, copies) = (library.footprint(part)?, design.copies(&part.module));
        let own = part.own_cells().count();
        println!("| `{}` | {copies} | {own} | {cells:.0} | {rams:.0} |", part.module);
        total.cells += copies as f64 * cells;
        total.rams += copies as f64 * rams;
        count += copies * own;
    }
    println!(
        "\nIn all, {count} cells take {:.4} mm², and RAMs {:.4} mm²",
        total.cells / 1e6,
        total.rams / 1e6
    );
    Ok(())
}

fn logic_ps(path: &TimedPath) -> f64 {
    PERIOD_PS - path.slack_ps
}

fn summary(Timing { paths, endpoints, failing }: &Timing) -> String {
    let slack = paths[0].slack_ps;
    let mhz = 1e6 / (PERIOD_PS - slack);
    format!("{slack:.0} ps of slack, which allows {mhz:.0} MHz; {failing} of {endpoints} endpoints fail")
}

/// Gives what exceeds a limit.
fn report(design: &Design, slack: &Timing, logic: &Timing) -> Result<Vec<String>> {
    let names = Names::new(design);
    let name = |pin: &str| names.of(pin).ok_or_else(|| format!("OpenSTA names the unknown pin {pin}"));
    let slack_ps: fn(&TimedPath) -> f64 = |path| path.slack_ps;
    let mut worst = [HashMap::new(), HashMap::new()];
    for ((title, timing, figure), worst) in
        [("Slack", slack, slack_ps), ("Logic", logic, logic_ps)].into_iter().zip(&mut worst)
    {
        println!("\n| {title}, ps | From | To |\n| --- | --- | --- |");
        for (rank, path) in timing.paths.iter().enumerate() {
            let (part, end) = name(&path.end)?;
            worst.entry(part).or_insert_with(|| format!("{:.0}", figure(path)));
            if rank < LISTED_PATHS {
                println!("| {:.0} | `{}` | `{end}` |", figure(path), name(&path.start)?.1);
            }
        }
    }
    println!("\n| Paths that end in | Least slack, ps | Most logic, ps |\n| --- | --- | --- |");
    for module in design.parts.iter().map(|part| part.module.as_str()) {
        if let [Some(slack), Some(logic)] = worst.each_ref().map(|worst| worst.get(module)) {
            println!("| `{module}` | {slack} | {logic} |");
        }
    }
    let (least_slack, most_logic) = (slack.paths[0].slack_ps, logic_ps(&logic.paths[0]));
    println!("\nTypical corner: at most {most_logic:.0} ps of logic; {}", summary(slack));
    let mut faults = Vec::new();
    if most_logic > MOST_LOGIC_PS {
        faults.push(format!("{most_logic:.1} ps of logic on one path, and may have {MOST_LOGIC_PS}"));
    }
    if least_slack < 0.0 {
        faults.push(format!("a slack of {least_slack:.1} ps"));
    }
    Ok(faults)
}
