//! The driver against the Vivado wrapper in cocotb, where every AXI channel is served by `cocotbext-axi`.
//!
//! `fpga/kv260/tests/axi_bench.py` takes commands through a socket, and its DDR is a sparse file.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use millstream_drivers::kv260::{Board, PAGE_BYTES, Platform};
use millstream_isa::machine::zynq::Arrangement;
use millstream_isa::{DeviceError, Machine};
use tempfile::NamedTempFile;

use super::transfers::crowd_boundaries;
use super::{Bench, arranged};
use crate::bench::tiny;
use crate::models::{MODELS, check_model};

const DDR_BYTES: u64 = 1 << 36;

struct Cocotb {
    simulator: Child,
    socket: BufReader<UnixStream>,
    ddr: NamedTempFile<File>,
    cached: Vec<u8>,
}

/// Pages alternate between the lower DDR and the upper, and run backwards.
fn physical(page: usize) -> u64 {
    [0x7fe0_0000, 0x8_7fe0_0000][page % 2] - (page * PAGE_BYTES) as u64
}

/// Each page's share of some bytes, with its physical address.
fn pieces(bytes: Range<usize>) -> impl Iterator<Item = (Range<usize>, u64)> {
    (bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES)).map(move |page| {
        let start = bytes.start.max(page * PAGE_BYTES);
        (start..bytes.end.min((page + 1) * PAGE_BYTES), physical(page) + (start % PAGE_BYTES) as u64)
    })
}

impl Cocotb {
    fn ask(&mut self, command: String) -> u64 {
        let mut answer = String::new();
        writeln!(self.socket.get_ref(), "{command}").unwrap();
        self.socket.read_line(&mut answer).unwrap();
        answer.trim().parse().unwrap_or_else(|_| panic!("cocotb stopped at `{command}`"))
    }
}

impl Bench for Cocotb {
    fn new(_: &Machine, seed: u64) -> Self {
        let launcher = std::env::var_os("MILLSTREAM_COCOTB").expect("run this with `cargo xtask cocotb`");
        let (ddr, (ours, theirs)) = (NamedTempFile::new().unwrap(), UnixStream::pair().unwrap());
        ddr.as_file().set_len(DDR_BYTES).unwrap();
        let mut command = Command::new(launcher);
        command.env("MILLSTREAM_DDR", ddr.path()).env("MILLSTREAM_SEED", seed.to_string());
        let simulator = command
            .stdin(OwnedFd::from(theirs))
            .stdout(std::io::stderr().as_fd().try_clone_to_owned().unwrap());
        Self { simulator: simulator.spawn().unwrap(), socket: BufReader::new(ours), ddr, cached: Vec::new() }
    }
}

impl Platform for Cocotb {
    fn read_register(&mut self, offset: usize) -> Result<u32, DeviceError> {
        Ok(self.ask(format!("read {offset}")) as u32)
    }

    fn write_register(&mut self, offset: usize, value: u32) -> Result<(), DeviceError> {
        self.ask(format!("write {offset} {value}"));
        Ok(())
    }

    fn await_interrupt(&mut self, most: Duration) -> Result<Duration, DeviceError> {
        Ok(Duration::from_nanos(self.ask(format!("wait {}", most.as_nanos()))))
    }

    fn allocate(&mut self, pages: usize) -> Result<Vec<u64>, DeviceError> {
        self.cached = vec![0; pages * PAGE_BYTES];
        Ok((0..pages).map(physical).collect())
    }

    fn release(&mut self) -> Result<(), DeviceError> {
        self.cached.clear();
        Ok(())
    }

    fn memory(&mut self) -> &mut [u8] {
        &mut self.cached
    }

    fn clean(&mut self, bytes: Range<usize>) {
        pieces(bytes)
            .for_each(|(bytes, at)| self.ddr.as_file().write_all_at(&self.cached[bytes], at).unwrap());
    }

    fn invalidate(&mut self, bytes: Range<usize>) {
        pieces(bytes)
            .for_each(|(bytes, at)| self.ddr.as_file().read_exact_at(&mut self.cached[bytes], at).unwrap());
    }
}

impl Drop for Cocotb {
    fn drop(&mut self) {
        let _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
        let ended = self.simulator.wait();
        assert!(std::thread::panicking() || ended.is_ok_and(|status| status.success()), "cocotb failed");
    }
}

#[test]
#[ignore = "needs the simulator that `cargo xtask cocotb` builds"]
fn another_model_of_axi_gives_the_emulators_bytes() {
    crowd_boundaries::<Cocotb>(&tiny(), 0);
    crowd_boundaries::<Cocotb>(&arranged(&tiny(), Arrangement::ALL[3]), 0);
    check_model::<Board<Cocotb>>(&tiny(), 1, MODELS[1]);
}
