//! Maps a design to an ECP5, inside its harness, as one flat netlist.

use std::path::Path;

use millstream_drivers::verilated::Sources;

use super::harness::{self, HARNESS};
use super::netlist::{Design, Netlist};
use super::yosys::{Recipe, Yosys};
use crate::shell::Result;

pub const LINKED: &str = "linked.json";
/// What an ECP5-85F has.
pub const CHIP: [(&str, usize); 4] =
    [("LUTs", 83_640), ("Flip-flops", 83_640), ("Multipliers", 156), ("Block RAMs", 208)];

const SYNTH: &str = "synth_ecp5 -nowidelut";
/// That script's own coarse stage without `share`, which takes minutes on this design. Multipliers are scarce, so
/// a product or partial product goes into LUTs if a factor has under 5 bits, or the result under 15.
const COARSE: &str = "proc; flatten; opt_expr; opt_clean; opt -nodffe -nosdff; fsm; opt; wreduce; peepopt; opt_clean; \
    techmap -map +/cmp2lut.v -D LUT_WIDTH=4; opt_expr; opt_clean; \
    techmap -map +/mul2dsp.v -map +/lattice/dsp_map_18x18.v -D DSP_A_MAXWIDTH=18 -D DSP_B_MAXWIDTH=18 \
    -D DSP_A_MINWIDTH=5 -D DSP_B_MINWIDTH=5 -D DSP_Y_MINWIDTH=15 -D DSP_NAME=$__MUL18X18; \
    chtype -set $mul t:$__soft_mul; alumacc; opt; opt_mem; opt; memory -nomap; opt_clean";

/// The logic behind clock enables, resets and handshakes. These cross the chip and fan out to hundreds of flip-flops, which
/// ABC cannot see, so they are mapped first, each in as few levels as it can have.
const CONTROLS: &str = "t:TRELLIS_FF %ci1:+[CE,LSR] w:* %i o:*pop_o o:*valid_o o:*read_o o:push_o o:issue_o o:complete_o \
    %u %u %u %u %u %u %cie*";
const FOR_LEAST_DEPTH: &str = "&get -n; &st; &dch; &if -K 4; &st; &sopb; &st; &dch; &if -K 4 -t; &put\n";
/// On a full chip, a wire takes about 1,500 ps.
const FOR_TIME: &str = "&scorr; &sweep; &dch; &if -W 1500; &st; &sopb; &st; &dch; &if -W 1500; &mfs\n";
const FOR_AREA: &str = "&scorr; &sweep; &dch; &if -W 1500 -a; &mfs; &st; &dch; &if -W 1500 -a; &mfs\n";
/// These are wide and shallow.
const MAPPED_FOR_AREA: [&str; 2] = ["ms_weight_decoder", "ms_vector_writer"];

fn recipe(module: &str) -> Recipe {
    let script = format!(
        "scratchpad -set abc9.script data.abc; {SYNTH} -top {module} -run :coarse; {COARSE}; {SYNTH} -run map_ram:map_luts; \
         abc -lut 4 -script controls.abc {CONTROLS}; {SYNTH} -run map_luts:check"
    );
    let data = if MAPPED_FOR_AREA.contains(&module) { FOR_AREA } else { FOR_TIME };
    let files = vec![("controls.abc", FOR_LEAST_DEPTH.into()), ("data.abc", data.into())];
    Recipe { title: "to ECP5".into(), script, files }
}

/// Gives the parts, and the whole, which it leaves in the folder as [`LINKED`].
pub fn map(yosys: &Yosys, sources: &Sources, top: &str, folder: &Path) -> Result<(Design, Netlist)> {
    let circuits = yosys.elaborate(sources, top, None)?;
    let design = yosys.map_all(&circuits, recipe)?;
    std::fs::write(folder.join("harness.v"), harness::around(design.top()))?;
    let mut script = format!("read_verilog harness.v; {SYNTH} -top {HARNESS} -run :check; delete ={top}");
    for circuit in &circuits {
        script += &format!("; read_json \"{}\"", yosys.map(circuit, &recipe(&circuit.module))?.display());
    }
    script += &format!(
        "; hierarchy -check -top {HARNESS}; flatten -noscopeinfo; opt_clean; blackbox =A:whitebox; write_json {LINKED}"
    );
    yosys.run(&script, folder)?;
    Ok((design, Netlist::read(&folder.join(LINKED), HARNESS)?))
}

/// Of a part's own cells, in the order of [`CHIP`].
pub fn resources(part: &Netlist) -> Result<[usize; 4]> {
    let [mut luts, mut flip_flops, mut multipliers, mut block_rams] = [0; 4];
    for cell in part.own_cells() {
        match cell.kind.as_str() {
            "LUT4" => luts += 1,
            "CCU2C" => luts += 2,
            "TRELLIS_DPR16X4" => luts += 6,
            "TRELLIS_FF" => flip_flops += 1,
            "MULT18X18D" => multipliers += 1,
            "DP16KD" | "PDPW16KD" => block_rams += 1,
            "PFUMX" | "L6MUX21" | "$scopeinfo" => {}
            other => return Err(format!("{} has a cell of the unexpected type {other}", part.module).into()),
        }
    }
    Ok([luts, flip_flops, multipliers, block_rams])
}
