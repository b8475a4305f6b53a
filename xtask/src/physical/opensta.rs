//! Times a design that is mapped to ASAP7, with all its parts linked.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use super::asap7::{Corner, FLIP_FLOP_GROUP, LOGIC_GROUPS, Library, is_ram};
use super::liberty::with_tables;
use super::netlist::Design;
use super::yosys::{run_logged, scratch};
use crate::shell::Result;

pub const PERIOD_PS: f64 = 1000.0;
pub const UNCERTAINTY_PS: f64 = 100.0;
pub const PORT_DELAY_PS: f64 = 200.0;
/// The models are placeholders, which give 218 ps at every size.
pub const RAM_READ_PS: f64 = 450.0;
/// How many paths are shown, and logged gate by gate.
pub const LISTED_PATHS: usize = 15;

const SCRIPT: &str = include_str!("timing.tcl");
const DELAYS: [&str; 2] = ["cell_rise", "cell_fall"];
const DELAYS_AND_SETUPS: [&str; 4] = ["cell_rise", "cell_fall", "rise_constraint", "fall_constraint"];

#[derive(Clone, Copy, PartialEq)]
pub enum Analysis {
    Slack(Corner),
    /// At the typical corner with registers, RAMs and ports that take no time, so that a path's slack is the period
    /// less its logic. The paths with the least true slack need not be those with the most logic.
    Logic,
}

#[derive(Debug, PartialEq)]
pub struct TimedPath {
    pub slack_ps: f64,
    pub start: String,
    pub end: String,
}

pub struct Timing {
    /// The worst path to each register, worst first. There is at least one.
    pub paths: Vec<TimedPath>,
    pub endpoints: usize,
    pub failing: usize,
}

/// `netlist` holds the design as Verilog. The log is left beside it.
pub fn time(library: &Library, design: &Design, netlist: &Path, analysis: Analysis) -> Result<Timing> {
    let (name, corner) = match analysis {
        Analysis::Slack(Corner::Typical) => ("typical", Corner::Typical),
        Analysis::Slack(Corner::Slow) => ("slow", Corner::Slow),
        Analysis::Logic => ("logic", Corner::Typical),
    };
    let (is_logic, folder, mut script) = (analysis == Analysis::Logic, scratch()?, String::new());
    let mut add = |name: &str, text: String| -> Result {
        std::fs::write(folder.path().join(format!("{name}.lib")), text)?;
        Ok(writeln!(script, "read_liberty {name}.lib")?)
    };
    // The first library sets the script's units: ps and fF.
    LOGIC_GROUPS.iter().try_for_each(|group| add(group, library.cells(group, corner)?))?;
    let untimed = |text: String| if is_logic { with_tables(&text, &DELAYS_AND_SETUPS, 0.0) } else { text };
    add(FLIP_FLOP_GROUP, untimed(library.cells(FLIP_FLOP_GROUP, corner)?))?;
    let kinds = design.parts.iter().flat_map(|part| part.cells.values()).map(|cell| &cell.kind);
    for ram in BTreeSet::from_iter(kinds.filter(|kind| is_ram(kind))) {
        add(ram, untimed(with_tables(&library.read(ram)?, &DELAYS, RAM_READ_PS / 1000.0)))?;
    }
    let (uncertainty, port_delay) = if is_logic { (0.0, 0.0) } else { (UNCERTAINTY_PS, PORT_DELAY_PS) };
    writeln!(script, "read_verilog {{{}}}\nlink_design {}", netlist.display(), design.top().module)?;
    writeln!(script, "set period {PERIOD_PS}\nset uncertainty {uncertainty}\nset port_delay {port_delay}")?;
    writeln!(script, "set listed {LISTED_PATHS}\n{SCRIPT}")?;
    std::fs::write(folder.path().join("timing.tcl"), script)?;

    let log = netlist.with_file_name(format!("{name}.log"));
    eprintln!("Timing {}, with the log in {}", design.top().module, log.display());
    run_logged(
        Command::new("sta").current_dir(folder.path()).args([
            "-no_init",
            "-no_splash",
            "-exit",
            "timing.tcl",
        ]),
        &log,
    )?;
    Ok(parse(&std::fs::read_to_string(&log)?).map_err(|error| format!("{}: {error}", log.display()))?)
}

/// OpenSTA goes on after an error, and makes an empty box of a cell that it does not know.
fn parse(log: &str) -> Result<Timing> {
    let (mut paths, mut counts) = (Vec::new(), None);
    for line in log.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["path", slack, start, end] => {
                paths.push(TimedPath { slack_ps: slack.parse()?, start: start.into(), end: end.into() })
            }
            ["endpoints", all, failing] => counts = Some((all.parse()?, failing.parse()?)),
            _ if line.starts_with("Error") || line.contains("not found") => return Err(line.into()),
            _ => {}
        }
    }
    let (endpoints, failing) = counts.filter(|_| !paths.is_empty()).ok_or("OpenSTA timed no path")?;
    paths.sort_by(|one, other| one.slack_ps.total_cmp(&other.slack_ps));
    Ok(Timing { paths, endpoints, failing })
}

#[test]
fn a_log_must_be_whole_and_clean() {
    let log = "path 7 a__0 c2_1/D\npath -1.5 c1_0/CLK b__0\nStartpoint: c1_0\nendpoints 9 1\n";
    let timing = parse(log).unwrap();
    assert_eq!(timing.paths[0], TimedPath { slack_ps: -1.5, start: "c1_0/CLK".into(), end: "b__0".into() });
    assert_eq!((timing.paths.len(), timing.endpoints, timing.failing), (2, 9, 1));
    for bad in ["path 7 a b\n", "endpoints 0 0\n", &format!("Warning: module x not found.\n{log}")] {
        assert!(parse(bad).is_err(), "{bad}");
    }
}
