//! Maps a design to UltraScale+ in the fewest LUTs that keep its paths within their limits.

use std::collections::BTreeMap;

use millstream_drivers::verilated::Sources;

use super::levels::{Levels, measure};
use super::netlist::{Design, Netlist};
use super::parts::BOARD_PARTS;
use super::yosys::{Recipe, Yosys};
use crate::shell::Result;

pub const MOST_LEVELS: usize = 8;
/// At 250 MHz.
pub const MOST_BRIDGE_LEVELS: usize = 6;

const FLAGS: &str = "-flatten -noiopad -noclkbuf -nowidelut -nosrl";
/// That script's own coarse stage without `share`, which takes minutes on this design. A memory's constant columns
/// make constants of what they feed, which may be another memory.
const COARSE: &str = "techmap -map +/cmp2lut.v -map +/cmp2lcu.v -D LUT_WIDTH=6; alumacc; opt; opt_mem; opt; \
                      memory -nomap; opt_clean";
/// About what ABC is told that a carry chain takes, so that it too sees a chain as one level.
const LEVEL_PS: usize = 1000;
/// ABC counts a flip-flop's own delays as well.
const FLIP_FLOP_PS: usize = 500;

/// The second costs more LUTs.
#[derive(Clone, Copy, Default, PartialEq)]
enum Goal {
    /// The fewest that keep its own paths within the limit.
    #[default]
    Limit,
    Depth,
}

fn is_bridge(module: &str) -> bool {
    BOARD_PARTS[1..].contains(&module)
}

fn recipe(module: &str, goal: Goal) -> Recipe {
    let limit = if is_bridge(module) { MOST_BRIDGE_LEVELS } else { MOST_LEVELS };
    let (title, mapper) = match goal {
        Goal::Limit => (format!("for {limit} levels"), format!("&if -D {}", limit * LEVEL_PS + FLIP_FLOP_PS)),
        Goal::Depth => ("for depth".into(), "&if".to_owned()),
    };
    // The second round saves up to 4% of the LUTs.
    let mapping = format!("read_lut luts; &scorr; &sweep; &dch; {mapper}; &mfs; &st; &dch; {mapper}; &mfs\n");
    // Yosys's own list prices a small LUT as part of a large one, but every LUT counts here.
    let luts = (1..=6).map(|inputs| format!("{inputs} 1 {LEVEL_PS}\n")).collect();
    // Yosys packs registers, post-adders and cascades into DSPs only for xc7. Its DSP48E1 is a subset of a DSP48E2.
    let script = format!(
        "scratchpad -set abc9.script mapping.abc; synth_xilinx -family xc7 {FLAGS} -top {module} -run :coarse; \
         {COARSE}; synth_xilinx -family xcup {FLAGS} -uram -run map_memory:"
    );
    Recipe {
        title: format!("to UltraScale+ {title}"),
        script,
        files: vec![("mapping.abc", mapping), ("luts", luts)],
    }
}

pub fn levels(design: &Design) -> Levels<'_> {
    measure(design, &|_| true, &|_| MOST_LEVELS)
}

/// Leaves out the paths that come from the core, which run at its clock.
pub fn bridge_levels(design: &Design) -> Levels<'_> {
    let mut levels =
        measure(design, &is_bridge, &|part| if is_bridge(part) { MOST_BRIDGE_LEVELS } else { usize::MAX });
    levels.deepest.retain(|part, _| is_bridge(part));
    levels
}

/// Maps every part for its limit, and then for depth those that lie on too deep a path.
pub fn map(yosys: &Yosys, sources: &Sources, top: &str) -> Result<Design> {
    let circuits = yosys.elaborate(sources, top, None)?;
    let mut goals = BTreeMap::<String, Goal>::new();
    loop {
        let design =
            yosys.map_all(&circuits, |part| recipe(part, goals.get(part).copied().unwrap_or_default()))?;
        let before = goals.clone();
        for levels in [levels(&design), bridge_levels(&design)] {
            levels.offenders.iter().for_each(|path| eprintln!("{path}"));
            goals.extend(levels.too_deep.iter().map(|&part| (part.into(), Goal::Depth)));
        }
        if goals == before {
            return Ok(design);
        }
    }
}

/// What a module takes of the chip.
#[derive(Clone, Copy, Default)]
pub struct Resources {
    /// Those used as memory too.
    pub luts: usize,
    pub flip_flops: usize,
    pub dsps: usize,
    /// Two make a BRAM36.
    pub bram18s: usize,
    pub ultra_rams: usize,
}

impl Resources {
    /// Of a part's own cells.
    pub fn of(part: &Netlist) -> Result<Self> {
        let mut total = Self::default();
        for cell in part.own_cells() {
            match cell.kind.as_str() {
                "LUT1" | "LUT2" | "LUT3" | "LUT4" | "LUT5" | "LUT6" | "INV" => total.luts += 1,
                "RAM32X1S" | "RAM64X1S" => total.luts += 1,
                "RAM32X1D" | "RAM64X1D" | "RAM128X1S" => total.luts += 2,
                "RAM32M" | "RAM64M" | "RAM128X1D" | "RAM256X1S" => total.luts += 4,
                "RAM32M16" | "RAM64M8" | "RAM32X16DR8" | "RAM64X8SW" | "RAM256X1D" | "RAM512X1S" => {
                    total.luts += 8
                }
                "FDRE" | "FDSE" => total.flip_flops += 1,
                "DSP48E1" => total.dsps += 1,
                "RAMB18E2" => total.bram18s += 1,
                "RAMB36E2" => total.bram18s += 2,
                "URAM288" => total.ultra_rams += 1,
                "CARRY4" | "CARRY8" | "$scopeinfo" => {}
                // Latches end here too.
                other => {
                    return Err(format!("{} has a cell of the unexpected type {other}", part.module).into());
                }
            }
        }
        Ok(total)
    }

    pub fn add(&mut self, other: Self, times: usize) {
        self.luts += times * other.luts;
        self.flip_flops += times * other.flip_flops;
        self.dsps += times * other.dsps;
        self.bram18s += times * other.bram18s;
        self.ultra_rams += times * other.ultra_rams;
    }
}
