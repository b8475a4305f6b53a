//! The build kit in `fpga/kv260`, with stand-ins for AMD's tools and for the board's kernel.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use millstream_drivers::kv260::registers::OFFSET_BITS;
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

fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A folder with a copy of the kit, whose `bin` comes first on the PATH.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("a kit").tempdir().unwrap());
        for folder in ["fpga", "rtl"] {
            desk.run(&["cp", "-R", project().join(folder).to_str().unwrap(), "."]).unwrap();
        }
        desk.tool("vivado", r#"exec "$DESK/fpga/kv260/tests/vivado" "$@""#);
        desk.tool("bootgen", r#"grep -q '= pl\] millstream.bit ' "$4" && cp millstream.bit "$6""#);
        desk.tool(
            "xmutil",
            &format!(r#"echo "xmutil $*" >>"$DESK/log"; mkdir -p "$DESK/{DEVICE}"; [ $1 = loadapp ]"#),
        );
        desk.tool("mountpoint", "false");
        for tool in ["modprobe", "mount"] {
            desk.tool(tool, &format!(r#"echo "{tool} $1" >>"$DESK/log""#));
        }
        desk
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
            .envs([("DESK", desk), ("MILLSTREAM_SYSROOT", &desk.join("root")), ("SLACK", "0.01".as_ref())])
            // With this set, `cd` prints where it goes.
            .env("CDPATH", desk)
            .output()
            .unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    /// Gives the commands that Vivado was given.
    fn build(&self, flags: &[&str]) -> String {
        self.run(&[&["fpga/kv260/build.sh", "out"], flags].concat())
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
    let clock_mhz = Machine::preset("kv260").unwrap().platform.clock_mhz;
    for (flags, core_mhz) in [(&[][..], clock_mhz), (&["83"], 83)] {
        let desk = Desk::new();
        let commands = desk.build(flags);
        for path in desk.read("rtl/files.f").lines().chain(["millstream_kv260.v", "crossings.xdc"]) {
            assert!(
                commands.lines().any(|line| line.starts_with("add_files") && line.contains(path)),
                "{path}"
            );
        }
        assert_eq!(commands.matches("\nset_max_delay").count(), 3);
        assert_eq!(commands.matches("\nassign_bd_address").count(), 1 + 2 * 4);

        desk.write("base.dts", BASE_TREE);
        desk.run(&["dtc", "-@", "-o", "base.dtb", "base.dts"]).unwrap();
        desk.run(&["fdtoverlay", "-i", "base.dtb", "-o", "board.dtb", "out/millstream/millstream.dtbo"])
            .unwrap();
        let get =
            |kind, node, property| desk.run(&["fdtget", "-t", kind, "board.dtb", node, property]).unwrap();
        for (clock, node, mhz) in
            [(0, "/axi/millstream-core-clock", core_mhz), (1, "/axi/millstream-hp-clock", 250)]
        {
            assert!(commands.contains(&format!("PL{clock}_REF_CTRL__FREQMHZ {mhz}")));
            assert_eq!(get("u", node, "assigned-clock-rates"), format!("{mhz}000000\n"));
            assert!(get("u", node, "assigned-clocks").ends_with(&format!(" {}\n", 71 + clock)));
        }
        let size = 1 << OFFSET_BITS;
        assert_eq!(get("x", "/axi/millstream", "reg"), format!("0 a0000000 0 {size:x}\n"));
        assert!(commands.contains(&format!("-offset\t0xA0000000\t-range\t{size:#x}\t")));
        let bitstream = get("s", "/fpga-region", "firmware-name");
        assert_eq!(desk.read(&format!("out/millstream/{}", bitstream.trim())), "bitstream\n");
    }
}

#[test]
fn a_wrong_name_or_failed_timing_stops_the_build_and_leaves_the_last_firmware() {
    let (desk, build) = (Desk::new(), ["fpga/kv260/build.sh", "out"]);
    desk.build(&[]);
    for (file, right, wrong, cause) in [
        ("rtl/files.f", "ms_halt.sv", "ms_hold.sv", "there is no file"),
        ("fpga/kv260/millstream_kv260.v", "wire irq", "wire interrupt", "there is no npu/irq"),
        ("fpga/kv260/build.tcl", "hp_ports {0 1 2 3}", "hp_ports {0 1 2}", "npu/m_axi_hp3 is not connected"),
        ("rtl/board/ms_sync.sv", "metastable_q", "first_q", "there is no synchronizer"),
    ] {
        let text = desk.read(file);
        desk.write(file, &text.replace(right, wrong));
        desk.refuses(&build, cause);
        desk.write(file, &text);
    }
    desk.refuses(&["SLACK=-0.2", build[0], build[1]], "setup timing fails by -0.2 ns");
    for arguments in [&[][..], &["--help"], &["out", "99"], &["out", "100", "more"]] {
        desk.refuses(&[&build[..1], arguments].concat(), "usage");
    }
    assert_eq!(desk.read("out/millstream/millstream.bit.bin"), "bitstream\n");
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let desk = Desk::new();
    desk.write("home/millstream/Cargo.toml", "mine");
    desk.refuses(&["fpga/kv260/build.sh", "home"], "holds files that no build made");
    assert_eq!(desk.read("home/millstream/Cargo.toml"), "mine");
}

#[test]
fn the_set_up_loads_the_firmware_binds_the_driver_and_reserves_pages() {
    let (desk, setup) = (Desk::new(), "out/millstream/setup.sh");
    desk.build(&[]);
    desk.refuses(&["fpga/kv260/setup.sh"], "millstream.bit.bin is missing");
    desk.refuses(&[setup], "needs a kernel with huge pages");
    desk.write(POOL, "0\n");
    ["0", "1537", "2k", "-1", "010"].into_iter().for_each(|pages| desk.refuses(&[setup, pages], "usage"));

    assert!(desk.run(&[setup, "1536"]).unwrap().contains("ready, with 1536 huge pages"));
    assert_eq!(
        desk.read("log"),
        "xmutil unloadapp\nxmutil loadapp millstream\nmodprobe uio_pdrv_genirq\nmount -t\n"
    );
    assert_eq!(desk.read("root/lib/firmware/xilinx/millstream/millstream.bit.bin"), "bitstream\n");
    assert_eq!(desk.read(&format!("{DEVICE}/driver_override")), "uio_pdrv_genirq\n");
    assert_eq!(desk.read("root/sys/bus/platform/drivers_probe"), "a0000000.millstream\n");
    assert_eq!(desk.read(POOL), "1536\n");

    desk.write(&format!("{DEVICE}/uio/uio4/name"), "millstream\n");
    desk.write("root/dev/uio4", "");
    desk.refuses(&["flock", "root/dev/uio4", setup], "a process is using the board");
    // The kernel keeps as many pages as it can find.
    desk.tool("cat", "echo 700");
    desk.refuses(&[setup], "only 700 of 1024");
}
