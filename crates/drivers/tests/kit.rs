//! The build kit in `fpga/kv260`, with stand-ins for AMD's tools and for the board's kernel.
//!
//! `MILLSTREAM_KIT` names another checkout, whose kit then meets the same stand-ins.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use millstream_drivers::kv260::registers::OFFSET_BITS;
use millstream_drivers::verilated::Sources;
use millstream_isa::Machine;
use tempfile::TempDir;

const INSTALL: &str = "run `cargo xtask test`, or `sudo apt-get install tcl device-tree-compiler`";
/// The nodes of a Kria's device tree that the overlay refers to.
const BASE_TREE: &str = "/dts-v1/; / {
    fpga_full: fpga-region {};
    amba: axi {};
    gic: gic { interrupt-controller; #interrupt-cells = <3>; };
    zynqmp_clk: clocks { #clock-cells = <1>; };
    zynqmp_reset: resets { #reset-cells = <1>; };
};";
const DEVICE: &str = "root/sys/bus/platform/devices/a0000000.millstream";
const POOL: &str = "root/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages";
const TAKEN: &str = "root/dev/hugepages/millstream";
const BUILD: &str = "fpga/kv260/build.sh";
const SETUP: &str = "out/millstream/setup.sh";

fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A folder with a copy of the kit, whose `bin` comes first on the PATH.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("a kit").tempdir().unwrap());
        let checkout = std::env::var_os("MILLSTREAM_KIT").map_or_else(project, PathBuf::from);
        for folder in [checkout.join("fpga"), checkout.join("rtl"), project().join("fpga/kv260/tests")] {
            desk.run(&["cp", "-R", folder.to_str().unwrap(), "."]).unwrap();
        }
        for tool in ["vivado", "dfx-mgr-client"] {
            desk.tool(tool, &format!(r#"exec "$DESK/tests/{tool}" "$@""#));
        }
        desk.tool("bootgen", r#"grep -q '= pl\] millstream.bit ' "$4" && cp millstream.bit "$6""#);
        // Up to 2024.1, it succeeds whatever happens.
        desk.tool(
            "xmutil",
            r#"if [ $1 = loadapp ]; then dfx-mgr-client -load $2; else dfx-mgr-client -remove; fi; true"#,
        );
        desk.tool("mountpoint", "false");
        for tool in ["modprobe", "mount"] {
            desk.tool(tool, &format!(r#"echo "{tool} $1" >>"$DESK/log""#));
        }
        desk
    }

    /// With a firmware built, and a board that has just booted into AMD's own.
    fn with_board() -> Self {
        let desk = Self::new();
        desk.build(&[]);
        desk.write(POOL, "0\n");
        desk.write("root/loaded", "the starter kit");
        desk
    }

    /// Gives a firmware that differs from the last.
    fn rebuild(&self) {
        self.write("out/millstream/millstream.bit.bin", "a newer bitstream");
    }

    fn runs_its_firmware(&self) -> bool {
        self.read("root/loaded") == self.read("out/millstream/millstream.bit.bin")
    }

    /// The rates at which Vivado timed pl_clk0, the core and the ports.
    fn timed_mhz(&self) -> [f64; 3] {
        Vec::from_iter(self.read("out/timed.txt").split_whitespace().map(|mhz| mhz.parse().unwrap()))
            .try_into()
            .unwrap()
    }

    /// Reads a property of the device tree that has the firmware's overlay applied.
    fn property(&self, kind: &str, node: &str, property: &str) -> Result<String, String> {
        self.write("base.dts", BASE_TREE);
        self.run(&["dtc", "-@", "-o", "base.dtb", "base.dts"]).unwrap();
        self.run(&["fdtoverlay", "-i", "base.dtb", "-o", "board.dtb", "out/millstream/millstream.dtbo"])
            .unwrap();
        self.run(&["fdtget", "-t", kind, "board.dtb", node, property])
    }

    /// The rate at which Linux runs pl_clk0. It takes the nearest divider of its own PLL, even if that is faster.
    fn board_mhz(&self) -> f64 {
        self.property("s", "/fpga-region", "firmware-name").unwrap();
        let nodes = self.run(&["fdtget", "-l", "board.dtb", "/axi"]).unwrap();
        let number = |node: &str, name| self.property("u", &format!("/axi/{node}"), name).unwrap_or_default();
        let node = nodes.lines().find(|node| number(node, "assigned-clocks").ends_with(" 71\n")).unwrap();
        let asked_mhz = number(node, "assigned-clock-rates").trim().parse::<f64>().unwrap() / 1e6;
        999.99 / (999.99 / asked_mhz).round()
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn tool(&self, name: &str, script: &str) {
        // A file that this process had open for writing could be busy in another test's child, so `cp` makes it.
        self.write("script", &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.0.path().join("script"), fs::Permissions::from_mode(0o755)).unwrap();
        self.run(&["sh", "-c", &format!("mkdir -p bin && cp script bin/{name}")]).unwrap();
    }

    /// Gives stdout, or on a failure stderr.
    fn run(&self, words: &[&str]) -> Result<String, String> {
        let desk = self.0.path();
        let output = Command::new("env")
            .args(words)
            .current_dir(desk)
            .env("PATH", format!("{}/bin:{}", desk.display(), std::env::var("PATH").unwrap()))
            .envs([("DESK", desk), ("MILLSTREAM_SYSROOT", &desk.join("root"))])
            // With this set, `cd` prints where it goes.
            .env("CDPATH", desk)
            .output()
            .unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    /// Gives the commands that Vivado was given.
    fn build(&self, flags: &[&str]) -> String {
        self.run(&[&[BUILD, "out"], flags].concat())
            .unwrap_or_else(|error| panic!("{error}\nIf a tool is missing, {INSTALL}"));
        self.read("out/commands.txt")
    }

    #[track_caller]
    fn refuses(&self, words: &[&str], cause: &str) {
        let message = self.run(words).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_vivado_script_and_the_overlay_describe_the_same_board() {
    let (desk, machine) = (Desk::new(), Machine::preset("kv260").unwrap());
    let commands = desk.build(&[]);
    for path in desk.read("rtl/files.f").lines().chain(["millstream_kv260.v", "crossings.xdc", "board.xdc"]) {
        assert!(commands.lines().any(|line| line.starts_with("add_files") && line.contains(path)), "{path}");
    }
    assert_eq!(commands.matches("\nset_max_delay").count(), 3);
    assert_eq!(commands.matches("\nassign_bd_address").count(), 1 + 2 * 5);
    assert_eq!(
        desk.timed_mhz()[1..],
        [machine.platform.clock_mhz as f64, machine.platform.memory.port_mhz()]
    );

    let size = 1 << OFFSET_BITS;
    assert_eq!(desk.property("x", "/axi/millstream", "reg").unwrap(), format!("0 a0000000 0 {size:x}\n"));
    assert!(commands.contains(&format!("-offset\t0xA0000000\t-range\t{size:#x}\t")));
    let bitstream = desk.property("s", "/fpga-region", "firmware-name").unwrap();
    assert!(desk.read(&format!("out/millstream/{}", bitstream.trim())).starts_with("bitstream"));
}

#[test]
fn every_kv260_preset_builds_from_its_own_sources_for_its_own_clocks() {
    for preset in ["kv260", "kv260-fast", "kv260-small"] {
        let (desk, machine) = (Desk::new(), Machine::preset(preset).unwrap());
        for (path, text) in Sources::for_kit(&machine).unwrap() {
            desk.write(&format!("{preset}/{path}"), &text);
        }
        desk.tool("millstream", r#"[ "$1 $2 $3 $5" = "board sources --machine --out" ] && cp -R "$4" "$6""#);
        desk.build(&["--machine", preset]);
        assert_eq!(desk.timed_mhz()[1..], [machine.platform.clock_mhz as f64, 250.0]);
        let lanes = format!("vector.lanes={} ", machine.core.vector.lanes);
        assert!(desk.read("out/millstream/millstream.bit.bin").contains(&lanes), "{preset}");
    }
}

#[test]
fn no_clock_runs_faster_on_the_board_than_it_was_timed() {
    let desk = Desk::new();
    for (flag, mhz) in [("100", 100.0), ("83", 83.333), ("71", 71.429), ("62", 62.5), ("50", 50.0)] {
        desk.build(&[flag]);
        let [reference, core, _] = desk.timed_mhz();
        assert!(desk.board_mhz() <= reference * 1.0001, "{flag}: {} against {reference}", desk.board_mhz());
        assert!((core / mhz - 1.0).abs() < 1e-4, "{flag}: {core}");
    }
    // This PLL gives 96.97 MHz for 100.
    desk.refuses(&["PLL_MHZ=1066.67", BUILD, "out"], "the board runs it at 99.999");
}

#[test]
fn ports_that_miss_their_clock_step_down_alone() {
    let desk = Desk::new();
    let said = desk.run(&["PORT_MHZ=238", BUILD, "out"]).unwrap();
    assert!(said.contains("The core runs at 100.00 MHz, and the ports at 200.00 MHz."), "{said}");
    desk.run(&["PORT_MHZ=299", BUILD, "out", "--port-mhz", "300"]).unwrap();
    assert_eq!(desk.timed_mhz()[1..], [100.0, 250.0]);
    desk.refuses(&["PORT_MHZ=149.5", BUILD, "out"], "the ports reach only 149 MHz");
}

#[test]
fn a_core_that_misses_its_clock_steps_straight_to_one_that_it_reaches() {
    let desk = Desk::new();
    let said = desk.run(&["CORE_MHZ=77", BUILD, "out"]).unwrap();
    assert_eq!(said.matches("Building for").count(), 2, "{said}");
    assert!(
        desk.read("out/millstream/clocks.txt").contains("core runs at 71.43 MHz, and the ports at 250.00")
    );
    desk.refuses(&["CORE_MHZ=49.5", BUILD, "out"], "the core reaches only 49 MHz");
}

#[test]
fn synthesis_aims_at_area_and_every_memory_says_what_it_is_made_of() {
    let desk = Desk::new();
    assert!(desk.build(&[]).contains("SYNTH_DESIGN.ARGS.DIRECTIVE\tAreaOptimized_high\tsynth_1"));
    // A memory is an array that is written at an index which a register or a port gives.
    let is_index = |index: &str| index.ends_with("_i") || index.contains("_i.") || index.starts_with("writ");
    for path in desk.read("rtl/files.f").lines().filter(|path| !path.ends_with("_rules.sv")) {
        let text = desk.read(&format!("rtl/{path}"));
        for (target, _) in text.lines().filter_map(|line| line.split_once("] <= ")) {
            let (name, index) = target.rsplit(' ').next().unwrap().split_once('[').unwrap_or_default();
            if is_index(index.split([']', '[']).next().unwrap()) {
                let declaration = text.lines().find(|line| line.contains(&format!(" {name}["))).unwrap();
                assert!(
                    declaration.contains("ram_style") && !declaration.contains("]["),
                    "{path}: {declaration}"
                );
            }
        }
    }
}

#[test]
fn the_fan_is_driven_and_an_overheated_fpga_shuts_down() {
    let commands = Desk::new().build(&[]);
    for command in [
        "connect_bd_net\tps/emio_ttc0_wave_o\tfan/Din",
        "CONFIG.DIN_FROM 2 CONFIG.DIN_TO 2",
        "connect_bd_net\tfan/Dout\tfan_en_b",
        "PACKAGE_PIN A12 IOSTANDARD LVCMOS33\tfan_en_b",
        "BITSTREAM.CONFIG.OVERTEMPSHUTDOWN\tENABLE",
    ] {
        assert!(commands.contains(command), "{command}");
    }
}

#[test]
fn a_wrong_name_or_failed_timing_stops_the_build_and_leaves_the_last_firmware() {
    let (desk, build) = (Desk::new(), [BUILD, "out"]);
    desk.build(&[]);
    desk.rebuild();
    for (file, right, wrong, cause) in [
        ("rtl/files.f", "ms_halt.sv", "ms_hold.sv", "there is no file"),
        ("fpga/kv260/millstream_kv260.v", "wire irq", "wire interrupt", "there is no npu/irq"),
        ("fpga/kv260/build.tcl", " HP3 5", "", "npu/m_axi_hp3 is not connected"),
        ("rtl/board/ms_sync.sv", "metastable_q", "first_q", "there is no synchronizer"),
    ] {
        let text = desk.read(file);
        desk.write(file, &text.replace(right, wrong));
        desk.refuses(&build, cause);
        desk.write(file, &text);
    }
    desk.refuses(&["HOLD_SLACK=-0.2", BUILD, "out"], "hold timing fails by -0.2 ns");
    for arguments in [
        &[][..],
        &["--help"],
        &["out", "99"],
        &["out", "100", "50"],
        &["out", "--machine"],
        &["out", "--port-mhz", "1"],
    ] {
        desk.refuses(&[&[BUILD], arguments].concat(), "usage");
    }
    assert_eq!(desk.read("out/millstream/millstream.bit.bin"), "a newer bitstream");
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let desk = Desk::new();
    desk.write("home/millstream/Cargo.toml", "mine");
    desk.refuses(&[BUILD, "home"], "holds files that no build made");
    assert_eq!(desk.read("home/millstream/Cargo.toml"), "mine");
}

#[test]
fn the_set_up_loads_the_firmware_binds_the_driver_and_reserves_pages() {
    let desk = Desk::new();
    desk.build(&[]);
    desk.refuses(&["fpga/kv260/setup.sh"], "millstream.bit.bin is missing");
    desk.refuses(&[SETUP], "needs a kernel with huge pages");
    desk.write(POOL, "0\n");
    ["0", "1537", "2k", "-1", "010"].into_iter().for_each(|pages| desk.refuses(&[SETUP, pages], "usage"));

    assert!(desk.run(&[SETUP, "1536"]).unwrap().contains("ready, with 1536 huge pages"));
    assert!(desk.runs_its_firmware());
    assert_eq!(desk.read("log"), "mount -t\nmodprobe uio_pdrv_genirq\n");
    assert_eq!(desk.read(&format!("{DEVICE}/driver_override")), "uio_pdrv_genirq\n");
    assert_eq!(desk.read("root/sys/bus/platform/drivers_probe"), "a0000000.millstream\n");
    assert_eq!(desk.read(POOL), "1536\n");

    desk.refuses(&["flock", TAKEN, SETUP], "a process is using the board");
    // The kernel keeps as many pages as it can find.
    desk.tool("cat", "echo 700");
    desk.refuses(&[SETUP], "only 700 of 1024");
}

#[test]
fn a_second_set_up_frees_the_pool_before_it_loads_and_loads_only_what_is_new() {
    let desk = Desk::with_board();
    desk.run(&[SETUP]).unwrap();
    desk.rebuild();
    desk.run(&[SETUP]).unwrap();
    assert!(desk.runs_its_firmware() && desk.read(POOL) == "1024\n");
    assert!(desk.read("out/commands.txt").contains("BITSTREAM.GENERAL.COMPRESS\tTRUE"));
    // This would fail if it had to unload.
    desk.run(&["STUCK=1", SETUP, "1200"]).unwrap();
    assert_eq!(desk.read(POOL), "1200\n");
}

#[test]
fn the_set_up_works_with_dfx_mgr_2026_and_never_calls_an_old_firmware_ready() {
    let desk = Desk::with_board();
    desk.run(&["DFX_MGR=2026.1", SETUP]).unwrap();
    assert!(desk.runs_its_firmware());
    desk.rebuild();
    (0..2).for_each(|_| desk.refuses(&["STUCK=1", SETUP], "the old firmware did not unload"));
    desk.run(&["DFX_MGR=2026.1", SETUP]).unwrap();
    assert!(desk.runs_its_firmware());
}

#[test]
fn the_set_up_stops_what_a_killed_process_left_running_before_it_unloads() {
    let desk = Desk::with_board();
    desk.run(&[SETUP, "100"]).unwrap();
    desk.rebuild();
    desk.write(TAKEN, "pages");
    desk.write("root/core-is-running", "");
    desk.write("root/damage", "");
    desk.tool("millstream", "echo 'the board does not finish its reset' >&2; false");
    desk.refuses(&[SETUP], "does not finish its reset");
    assert_eq!([desk.read(TAKEN), desk.read(POOL)], ["pages", "100\n"]);

    desk.tool(
        "millstream",
        &format!(
            r#"[ "$*" = "board stop" ] && rm root/core-is-running && flock -n {TAKEN} truncate -s 0 {TAKEN}"#
        ),
    );
    desk.run(&[SETUP]).unwrap();
    assert!(desk.runs_its_firmware() && desk.read("root/damage").is_empty());
}
