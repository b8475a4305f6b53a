//! Maps one part of the design to UltraScale+ with Yosys.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use millstream_drivers::verilated::Sources;

use crate::netlist::{Design, Netlist};
use crate::shell::Result;

/// Each is mapped alone and once, with the others left as boxes. A part comes before those inside it.
pub const PARTS: [&str; 14] = [
    Sources::TOP,
    "ms_sequencer",
    "ms_scratchpad",
    "ms_store",
    "ms_matrix",
    "ms_stream_buffer",
    "ms_weight_decoder",
    "ms_row_decoder",
    "ms_dot",
    "ms_vector",
    "ms_operand",
    "ms_lane",
    "ms_halving_tree",
    "ms_special_lane",
];
/// The parts around the core, in the same order.
pub const BOARD_PARTS: [&str; 4] = [Sources::BOARD_TOP, "ms_reader", "ms_writer", "ms_halt"];

const SYNTH: &str = "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -nowidelut -uram";
/// Size, area and delay. Yosys's own list prices a small LUT as part of a large one, but every LUT counts here.
const LUTS: &str = "1 1 600\n2 1 600\n3 1 600\n4 1 600\n5 1 600\n6 1 600\n";
/// The default maps for speed, and spends three LUTs on a multiplexer that fits in one.
const FOR_AREA: &str = "&dch; &if -a";
const FOR_DEPTH: &str = "&dc2; &dch; &if -W 1000; &st; &dch; &if -W 1000";
/// These hold the f32 adders, which must close a running sum in one cycle, or run at 250 MHz.
const DEEP_PARTS: [&str; 5] = ["ms_lane", "ms_halving_tree", "ms_reader", "ms_writer", "ms_halt"];
/// That script's own coarse stage without `share`, which takes minutes on this design.
const COARSE: &str =
    "techmap -map +/cmp2lut.v -map +/cmp2lcu.v -D LUT_WIDTH=6; alumacc; opt; memory -nomap; opt_clean";

fn read_command(module: &str, sources: &Sources) -> String {
    let boxes: String = PARTS
        .iter()
        .chain(&BOARD_PARTS)
        .filter(|&&part| part != module)
        .map(|part| format!(" --blackboxed-module {part}"))
        .collect();
    let files = sources.paths().collect::<Vec<_>>().join(" ");
    format!("read_slang -D SYNTHESIS --top {module}{boxes} {files}")
}

/// A module's circuit before mapping, as text.
pub fn elaborate(module: &str, sources: &Sources, folder: &Path) -> Result<String> {
    yosys(&format!("{}; write_rtlil circuit.il", read_command(module, sources)), folder)?;
    Ok(std::fs::read_to_string(folder.join("circuit.il"))?)
}

pub fn map(module: &str, sources: &Sources, folder: &Path) -> Result<Netlist> {
    let read = read_command(module, sources);
    // `read_slang` gives a box its local constants as parameters, which Yosys then refuses.
    yosys(&format!("{read}; dump -o boxes.il t:ms_*"), folder)?;
    let dump = std::fs::read_to_string(folder.join("boxes.il"))?;
    let parameters = dump.lines().filter(|line| line.trim_start().starts_with("parameter "));
    let names = parameters.filter_map(|line| line.split_whitespace().find(|word| word.starts_with('\\')));
    let unset: String = names.collect::<BTreeSet<_>>().iter().map(|name| format!(" -unset {name}")).collect();
    let (goal, luts) = (if DEEP_PARTS.contains(&module) { FOR_DEPTH } else { FOR_AREA }, folder.join("luts"));
    std::fs::write(&luts, LUTS)?;
    let mapping = format!("read_lut \"{}\"; &scorr; &sweep; {goal}; &mfs\n", luts.display());
    std::fs::write(folder.join("mapping.abc"), mapping)?;
    let script = format!(
        "{read}; setparam{unset} t:ms_*; scratchpad -set abc9.script mapping.abc; \
         {SYNTH} -top {module} -run :coarse; {COARSE}; {SYNTH} -run map_memory:; json -o {module}.json {module}"
    );
    yosys(&script, folder)?;
    let mut design: Design = serde_json::from_slice(&std::fs::read(folder.join(format!("{module}.json")))?)?;
    Ok(design.modules.remove(module).ok_or_else(|| format!("Yosys wrote no netlist for {module}"))?)
}

fn yosys(script: &str, folder: &Path) -> Result {
    let output = Command::new("yosys").current_dir(folder).args(["-q", "-p", script]).output();
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            "`yosys` is not on the PATH; `conda install -c conda-forge yosys` gives one with `read_slang`"
                .to_owned()
        }
        _ => format!("cannot run `yosys`: {error}"),
    })?;
    if !output.status.success() {
        return Err(format!("Yosys failed:\n{}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(())
}
