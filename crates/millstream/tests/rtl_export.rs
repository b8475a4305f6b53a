//! `millstream rtl export`, used as another design would use it: from a folder outside the checkout.

mod common;

use std::collections::BTreeMap;
use std::process::Command;

use common::{Desk, edit_json};

/// Beats of two lines, which must be shifted when a burst starts on an odd one.
const WIDE: &str = "--machine tiny --set memory.read_bytes_per_cycle=128 --set memory.write_bytes_per_cycle=128 \
    --set memory.burst_bytes=256";
const WIDE_READS: &str =
    "--machine tiny --set memory.read_bytes_per_cycle=128 --set sequencer.address_bits=36";
const WIDE_WRITES: &str = "--machine tiny --set memory.write_bytes_per_cycle=128 --set memory.burst_bytes=1024 \
    --set stream_buffer.bytes=8192";

/// Runs a tool in `core/`, and gives whether it succeeded and all that it printed.
fn tool(desk: &Desk, line: &str) -> (bool, String) {
    let mut words = line.split_whitespace();
    let output =
        Command::new(words.next().unwrap()).args(words).current_dir(desk.path("core")).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[track_caller]
fn succeeds(desk: &Desk, line: &str) -> String {
    let (has_succeeded, printed) = tool(desk, line);
    assert!(has_succeeded, "{line}: {printed}");
    printed
}

fn text(desk: &Desk, name: &str) -> String {
    String::from_utf8(desk.read(name)).unwrap()
}

/// Builds the testbench once, for a model's vectors in `core/` and the built-in ones in `plain/`.
fn passes(machine: &str) -> Desk {
    let desk = Desk::with("llama");
    assert_eq!(desk.json(&format!("rtl export model {machine} -o core"))["calls"], 2);
    desk.json(&format!("rtl export {machine} -o plain"));
    for (vectors, stalls) in
        [("vectors", 30), ("../plain/vectors", 0), ("../plain/vectors", 30), ("../plain/vectors", 85)]
    {
        // Optimising would take longer than it saves.
        let printed = succeeds(&desk, &format!("make OPTIMIZE=-O0 VECTORS={vectors} STALLS={stalls}"));
        assert!(printed.contains("PASS") && !printed.contains("FAIL"), "{printed}");
    }
    desk
}

/// What the testbench prints when the byte at an address is changed in one file.
fn failure_after_changing(desk: &Desk, name: &str, address: u64) -> String {
    let name = format!("core/vectors/{name}");
    let original = text(desk, &name);
    let digit =
        original.find(&format!("{:08x} ", address & !63)).unwrap() + 9 + 2 * (63 - address as usize % 64);
    let mut changed = original.clone();
    changed.replace_range(digit..=digit, if &original[digit..=digit] == "4" { "c" } else { "4" });
    desk.write(&name, changed);
    let (has_succeeded, printed) = tool(desk, "make");
    desk.write(&name, original);
    assert!(!has_succeeded && !printed.contains("PASS"), "{printed}");
    printed
}

#[test]
fn the_testbench_passes_and_fails_when_a_vector_or_a_weight_is_changed() {
    let desk = passes(WIDE);
    let expected = text(&desk, "core/vectors/expected_1.hex");
    let address = u64::from_str_radix(&expected.lines().last().unwrap()[..8], 16).unwrap() + 5;
    let printed = failure_after_changing(&desk, "expected_1.hex", address);
    assert!(printed.contains(&format!("FAIL: after call 1, address {address:#x} ")), "{printed}");

    let listing = desk.text(&format!("disasm model {WIDE} --context 16"));
    let mut matrices = listing.split("weights=dram[").skip(1);
    let matrix: u64 = matrices.find_map(|rest| rest.split(':').next()?.parse().ok()).unwrap();
    // The codes follow the scales.
    let printed = failure_after_changing(&desk, "image.hex", matrix + 256);
    assert!(printed.contains("FAIL: after call 0, address"), "{printed}");

    desk.write("core/vectors/input_0.hex", "nonsense\n");
    let (has_succeeded, printed) = tool(&desk, "make");
    assert!(!has_succeeded && printed.contains("input_0.hex is damaged"), "{printed}");
}

#[test]
#[ignore = "five builds with Verilator"]
fn the_testbench_passes_on_other_machines() {
    for machine in ["--machine tiny", WIDE_READS, WIDE_WRITES, "--machine kv260", "--machine edge"] {
        succeeds(&passes(machine), "make lint");
        assert_lists_its_rams(machine);
    }
}

fn attribute<'a>(element: &'a str, name: &str) -> &'a str {
    element.split_once(&format!(" {name}=\"")).unwrap().1.split('"').next().unwrap()
}

fn assert_lists_its_rams(machine: &str) {
    let desk = Desk::with("llama");
    desk.json(&format!("rtl export {machine} -o core"));
    succeeds(&desk, "verilator --xml-only --xml-output design.xml --top-module ms_axi_top -f files.f");
    let xml = text(&desk, "core/design.xml");
    let shape = |module: &str| {
        let body = xml.split_once(&format!(" name=\"{module}\" origName=\"ms_ram\"")).unwrap().1;
        ["Width", "Depth", "Parts"].map(|parameter| {
            let constant = body.split_once(&format!("origName=\"{parameter}\"")).unwrap().1;
            u64::from_str_radix(attribute(constant, "name").rsplit('h').next().unwrap(), 16).unwrap()
        })
    };
    let mut copies = BTreeMap::<_, u64>::new();
    for cell in xml.lines().filter(|line| line.contains(" submodname=\"ms_ram")) {
        let name = attribute(cell, "hier").trim_start_matches("ms_axi_top.");
        let [width, depth, parts] = shape(attribute(cell, "submodname"));
        *copies.entry(format!("{name},{width},{depth},{parts}")).or_default() += 1;
    }
    let rows: String = copies.iter().map(|(ram, copies)| format!("{ram},{copies}\n")).collect();
    let listed = text(&desk, "core/rams.csv");
    let missing = Vec::from_iter(rows.lines().filter(|row| !listed.lines().any(|line| line == *row)));
    assert!(
        listed.split_once('\n').unwrap().1 == rows,
        "for {machine}, crates/drivers/src/verilated/export/rams.rs must give\n{rows}but lacks {missing:#?}"
    );
}

#[test]
fn the_list_of_rams_is_that_of_the_elaborated_design() {
    assert_lists_its_rams("--machine tiny");
    assert_lists_its_rams(&format!(
        "{WIDE_WRITES} --set vector.lanes=8 --set scratchpad.read_ports=2 --set matrix.rows_per_cycle=2 \
         --set sequencer.address_bits=40"
    ));
}

#[test]
fn two_different_cores_lint_in_one_design_and_the_header_compiles() {
    let desk = Desk::with("llama");
    desk.json("rtl export --machine tiny -o core");
    desk.json(&format!("rtl export {WIDE_READS} --set vector.lanes=16 -o other"));
    let package = text(&desk, "other/rtl/ms_machine_pkg.sv");
    let other = package.split_once(" DefaultMachine = ").unwrap().1.split_once(';').unwrap().0;
    desk.write(
        "core/pair.sv",
        format!(
            "module pair (input logic clk_i, rst_ni, output logic [511:0] narrow_o, output logic [1023:0] wide_o);
               localparam ms_machine_pkg::machine_t Other = {other};
               /* verilator lint_off PINMISSING */
               ms_axi_top u_narrow (.clk_i, .rst_ni, .m_axi_wdata(narrow_o));
               ms_axi_top #(.M(Other)) u_wide (.clk_i, .rst_ni, .m_axi_wdata(wide_o));
             endmodule\n"
        ),
    );
    succeeds(&desk, "verilator --lint-only -Wall --top-module pair -f files.f pair.sv");

    let program = "#include \"millstream.h\"\nint main(void) { return MS_IDENTITY >> 24 != 'M' || !MS_REGISTER_STATUS; }\n";
    desk.write("core/main.c", program);
    succeeds(&desk, "cc -std=c89 -Wall -Wextra -pedantic -Werror main.c -o ../main");
    assert!(Command::new(desk.path("main")).status().unwrap().success());
}

#[test]
fn an_image_brings_its_machine_and_only_an_exports_own_files_are_replaced() {
    let desk = Desk::with("llama");
    desk.json("rtl export --machine tiny -o tiny");
    desk.json("rtl export -o core");
    desk.write("core/notes.txt", "mine");
    desk.json("compile model --machine tiny -o tiny.image");
    desk.json("rtl export tiny.image -o core");
    assert_eq!(text(&desk, "core/rtl/ms_machine_pkg.sv"), text(&desk, "tiny/rtl/ms_machine_pkg.sv"));
    assert_eq!(text(&desk, "core/notes.txt"), "mine");

    let (rams, edited) =
        (desk.read("core/rams.csv"), text(&desk, "core/millstream.sdc").replace("0.4", "0.5"));
    desk.write("core/millstream.sdc", &edited);
    desk.refuses("rtl export -o core", "millstream.sdc");
    assert_eq!((desk.read("core/rams.csv"), text(&desk, "core/millstream.sdc")), (rams, edited));

    desk.write("model/Makefile", "mine");
    desk.refuses("rtl export -o model", "Makefile");
    assert!(!desk.path("model/rtl").exists());
    edit_json(&desk, "tiny/millstream-rtl.json", |record| record["files"]["../core/notes.txt"] = "0".into());
    desk.refuses("rtl export -o tiny", "millstream-rtl.json");
}

#[test]
fn bad_input_is_refused_and_leaves_nothing() {
    let desk = Desk::with("llama");
    desk.refuses("rtl export --set matrix.engines=2 -o core", "`matrix.engines`");
    desk.refuses("rtl export model --machine hbm -o core", "`memory.read_bytes_per_cycle`");
    desk.refuses("rtl export --precision w4 -o core", "give a model");
    desk.refuses("rtl export ./absent -o core", "absent");
    desk.refuses("rtl export model --context 2 -o core", "context");
    desk.refuses("rtl export -o model/config.json", "no folder");
    desk.refuses("rtl export -o absent/core", "does not exist");
    // With no weights, this refusal can only come before they are read.
    edit_json(&desk, "model/config.json", |config| config["vocab_size"] = 4_000_000.into());
    std::fs::create_dir(desk.path("large")).unwrap();
    desk.write("large/config.json", desk.read("model/config.json"));
    desk.refuses("rtl export large -o core", "at most 256 MiB");
    assert!(!desk.path("core").exists());
}
