//! `asm`, `disasm` and `exec`, on the emulator and on the core.

use crate::common::Desk;

const DEVICES: [&str; 2] = ["--machine tiny", "--machine tiny --device rtl"];

#[test]
fn a_fault_gives_its_line_its_operand_and_its_rule_on_every_device() {
    let desk = Desk::sharing_builds("llama");
    desk.write("in.json", "[0]");
    desk.write(
        "walk.s",
        "# The third turn is misaligned.

         loop index=r9 count=3 {
           reg.shr dst=r10 a=r9 b=1
           reg.mul dst=r10 a=r10 b=r1
           LOAD dst=[0]   src=dram[r10] rows=1 cols=1  # here
         }",
    );
    desk.text("asm walk.s -o walk");
    let rule = "the device stopped at instruction 3: `src` starts at address 4, but must be aligned to a multiple of 64";
    for device in DEVICES {
        let quoted = "line 6, `LOAD dst=[0] src=dram[r10] rows=1 cols=1`";
        desk.refuses(&format!("exec walk.s --arg 4 {device}"), &format!("walk.s: {quoted}: {rule}"));
        desk.refuses(
            &format!("exec walk --arg 4 {device}"),
            &format!("`load dst=[0] src=dram[r10] rows=1 cols=1`: {rule}"),
        );
    }
}

#[test]
fn the_race_checker_gives_lines_and_operands_too() {
    let desk = Desk::with("llama");
    let (load, add) =
        ("load dst=[0] src=dram[0] rows=1 cols=32", "binary.add dst=[128] a=1.0 b=[0] rows=1 cols=32");
    for (text, causes) in [
        (
            format!("\n{load}\n\n{add}"),
            ["bad.s: line 4, `binary.add", "its `b` reads", "Instruction 0 is line 2, `load"],
        ),
        (
            "\n\ncopy dst=[2] src=0.0 rows=1 cols=1".to_owned(),
            ["bad.s: line 3", "`dst` starts at address 2", "multiple of 4"],
        ),
        (
            "\ncopy dst=[0] src=[4] rows=1 cols=2".to_owned(),
            ["bad.s: line 2", "may overlap `src`", "separate destination"],
        ),
    ] {
        desk.write("bad.s", text);
        causes.iter().for_each(|cause| desk.refuses("exec bad.s", cause));
    }
    desk.refuses("asm bad.s --place-waits -o out", "bad.s: line 2");
}

#[test]
fn input_is_json_by_its_contents_and_a_program_may_be_piped() {
    let desk = Desk::with("llama");
    desk.write("sync.s", "sync");
    let show = "--show 0x1000000:2";
    assert!(
        desk.talk(&format!("exec sync.s --input /dev/stdin {show}"), " [1,\n2]\n")
            .0
            .ends_with("[1.0, 2.0]\n")
    );
    desk.write("rows.txt", "\u{feff}[NaN, 3e0]");
    assert!(desk.text(&format!("exec sync.s --input rows.txt {show}")).ends_with("[NaN, 3.0]\n"));
    // Words that only begin and end like an array.
    desk.write("raw", b"[\x01\x80\x3fabc]");
    let bits = desk.json(&format!("exec sync.s --input raw {show}"))["shown"][0]["bits"].clone();
    assert_eq!(bits, serde_json::json!([0x3f80_015b, 0x5d63_6261]));
    for faulty in ["[1, 2", "[1, two]", "// rows\n[1, 2]", "[[1], [2]]", "{\"rows\": [1]}"] {
        desk.write("faulty", faulty);
        desk.refuses("exec sync.s --input faulty", "write a JSON array");
    }

    desk.text("asm sync.s -o sync");
    let piped =
        desk.command("exec /dev/stdin").stdin(std::fs::File::open(desk.path("sync")).unwrap()).output();
    assert!(piped.unwrap().status.success());
}

#[test]
fn the_output_keeps_the_zeros_that_the_program_or_the_input_wrote() {
    let desk = Desk::sharing_builds("llama");
    desk.write(
        "five.s",
        "copy dst=[0] src=1.0 rows=1 cols=3
         bound reg=r1 most=64
         store dst=dram[0x1000000] src=[0] rows=1 cols=r1 wait=vector:0",
    );
    desk.write("zeros.json", "[0, 0, 0, 0, 0, 0, 0]");
    let floats = |values: &[f32]| Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    for device in DEVICES {
        desk.text(&format!("exec five.s --arg 5 -o out {device}"));
        assert_eq!(desk.read("out"), floats(&[1.0, 1.0, 1.0, 0.0, 0.0]));
    }
    desk.text("exec five.s --arg 1 --input zeros.json -o out");
    assert_eq!(desk.read("out"), floats(&[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]));
    let streamed =
        |arguments: &str| desk.command(&format!("{arguments} -o /dev/stdout")).output().unwrap().stdout;
    assert_eq!(streamed("exec five.s --arg 2"), floats(&[1.0, 1.0]));
    desk.text("asm five.s -o five");
    assert_eq!(streamed("asm five.s"), desk.read("five"));
    desk.refuses("exec five.s --input zeros.json -o zeros.json", "one of the command's inputs");
}

#[test]
fn a_limit_ends_an_endless_program_on_every_device() {
    let desk = Desk::sharing_builds("llama");
    desk.write("endless.s", format!("{}sync\n{}", "loop index=r9 count=r1 {\n".repeat(4), "}\n".repeat(4)));
    for device in DEVICES {
        desk.refuses(
            &format!("exec endless.s --arg 1e6 --cycle-limit 1e4 {device}"),
            "limit of 10000 cycles",
        );
        desk.text(&format!("exec endless.s --arg 2 --cycle-limit 1e4 {device}"));
    }
}
