//! The platform on plain files that stand in for the kernel's.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use millstream_isa::{ISA_VERSION, Machine};
use tempfile::TempDir;

use super::huge_pages::{FILE, FREE_PAGES, MOUNT, PAGE_MAP, PRESENT, small_page_bytes};
use super::uio::CLASS;
use super::*;
use crate::kv260::registers::*;
use crate::kv260::{Board, PAGE_BYTES};

const REGISTERS: &str = "dev/uio4";

struct Root(TempDir);

impl Root {
    /// The board's device comes after another, as it does on a KV260.
    fn new() -> Self {
        let root = Self(tempfile::tempdir().unwrap());
        root.write(&format!("{CLASS}/uio0/name"), "axi-pmon\n");
        root.write(&format!("{CLASS}/uio4/name"), "millstream@a0000000\n");
        root.write(REGISTERS, [0; 1 << OFFSET_BITS]);
        root.write(FREE_PAGES, "3\n");
        root.write(PAGE_MAP, "");
        fs::create_dir(root.0.path().join(MOUNT)).unwrap();
        root
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn patch(&self, name: &str, offset: usize, bytes: &[u8]) {
        let file = File::options().write(true).open(self.0.path().join(name)).unwrap();
        file.write_all_at(bytes, offset as u64).unwrap();
    }

    fn open(&self) -> Result<Linux> {
        Linux::open(self.0.path())
    }

    /// Locates two pages. The map says that they are absent until they are pinned, and then what `entry` does.
    fn locate(&self, entry: impl Fn(u64, u64) -> u64) -> Result<Vec<u64>> {
        let (mut pages, small) = (HugePages::lock(self.0.path())?, small_page_bytes());
        let parts = (PAGE_BYTES / small) as u64;
        let entries: Vec<_> =
            (0..2 * parts).flat_map(|part| entry(part / parts, part % parts).to_ne_bytes()).collect();
        self.write(PAGE_MAP, "");
        pages.take(2, |memory| {
            self.patch(PAGE_MAP, 8 * (memory.as_ptr() as usize / small), &entries);
            Ok(Box::new(()))
        })
    }

    fn taken_bytes(&self) -> usize {
        self.0.path().join(FILE).metadata().unwrap().len() as usize
    }
}

#[track_caller]
fn refused<T>(result: Result<T>, cause: &str) {
    let message = result.err().expect("it should fail").to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn registers_are_the_words_of_the_device_that_has_our_name() {
    let root = Root::new();
    root.patch(REGISTERS, 8, &7u32.to_ne_bytes());
    let mut linux = root.open().unwrap();
    assert_eq!(linux.read_register(8).unwrap(), 7);
    linux.write_register(0x3ffc, 0x1234_5678).unwrap();
    assert!(fs::read(root.0.path().join(REGISTERS)).unwrap().ends_with(&0x1234_5678u32.to_ne_bytes()));
    refused(linux.read_register(0x4000), "no register at 0x4000");
    refused(linux.write_register(2, 0), "no register at 0x2");
}

#[test]
fn a_board_that_is_missing_or_taken_is_refused() {
    let root = Root::new();
    let holder = root.open().unwrap();
    refused(root.open(), "another process holds");
    drop(holder);
    root.open().unwrap();
    root.write(REGISTERS, [0; 4096]);
    refused(root.open(), "too short to hold the registers");
    fs::remove_file(root.0.path().join(REGISTERS)).unwrap();
    refused(root.open(), "cannot open");
    root.write(&format!("{CLASS}/uio4/name"), "millstream2\n");
    refused(root.open(), "there is no board");
}

#[test]
fn waiting_unmasks_the_interrupt_and_takes_its_count() {
    let root = Root::new();
    let ((ours, mut kernel), mut linux) = (UnixStream::pair().unwrap(), root.open().unwrap());
    linux.uio.file = OwnedFd::from(ours).into();
    kernel.write_all(&5u32.to_ne_bytes()).unwrap();
    linux.await_interrupt(Duration::MAX).unwrap();
    // That count has been taken, so this one sleeps.
    let short = Duration::from_micros(1500);
    assert!(linux.await_interrupt(short).unwrap() >= short);
    let mut unmasks = [0; 8];
    kernel.read_exact(&mut unmasks).unwrap();
    assert_eq!(unmasks.as_chunks().0, [1u32.to_ne_bytes(); 2]);
    drop(kernel);
    refused(linux.await_interrupt(short), "cannot wait on");
}

#[test]
fn pages_are_located_after_they_are_pinned_and_only_if_each_is_whole() {
    let (root, addresses) = (Root::new(), [0x8_7fe0_0000, 0x20_0000]);
    let frame = |page: u64, part: u64| addresses[page as usize] / small_page_bytes() as u64 + part;
    let flags = PRESENT | 1 << 61 | 1 << 56 | 1 << 55;
    assert_eq!(root.locate(|page, part| flags | frame(page, part)).unwrap(), addresses);
    refused(root.locate(|_, _| flags), "hides physical addresses");
    refused(root.locate(frame), "whole pages");
    refused(root.locate(|page, part| flags | (frame(page, part) + 1)), "whole pages");
    refused(
        root.locate(|page, part| flags | frame(page, part - u64::from((page, part) == (1, 9)))),
        "whole pages",
    );
}

#[test]
fn pages_that_cannot_be_pinned_are_refused_with_the_remedy() {
    let root = Root::new();
    let mut pages = HugePages::lock(root.0.path()).unwrap();
    refused(pages.take(1, |_| Err(std::io::Error::from_raw_os_error(libc::ENOMEM))), "boot with cma=64M");
    refused(pages.take(1, |_| Err(std::io::Error::from_raw_os_error(libc::EPERM))), "io_uring_disabled");
}

/// Containers often forbid io_uring, and then the refusal is what there is to test.
#[cfg(target_os = "linux")]
#[test]
fn the_kernel_counts_what_is_pinned_until_the_pin_is_dropped() {
    let pages = |counter: &str| {
        let counts = fs::read_to_string("/proc/vmstat").unwrap();
        counts.split_once(counter).unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };
    // The counts lag by up to 125 pages for each processor.
    let (bytes, least) = (4 << 20, (2 << 20) / small_page_bytes());
    let mut memory = memmap2::MmapMut::map_anon(bytes).unwrap();
    let acquired = pages("nr_foll_pin_acquired");
    match pin::pin(&mut memory) {
        Ok(pin) => {
            let released = pages("nr_foll_pin_released");
            drop(pin);
            assert!(
                pages("nr_foll_pin_acquired") >= acquired + least
                    && pages("nr_foll_pin_released") >= released + least
            );
        }
        Err(error) => assert!(matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOSYS)), "{error}"),
    }
}

#[test]
fn pages_outlive_their_process_until_they_are_released() {
    let root = Root::new();
    root.locate(|page, part| PRESENT | ((page + 1) * (PAGE_BYTES / small_page_bytes()) as u64 + part))
        .unwrap();
    assert_eq!(root.taken_bytes(), 2 * PAGE_BYTES);
    root.patch(REGISTERS, REGISTER_IDENTITY, &IDENTITY.to_ne_bytes());
    root.patch(REGISTERS, REGISTER_STATUS, &STATUS_DONE.to_ne_bytes());
    crate::kv260::stop(&mut root.open().unwrap()).unwrap();
    assert_eq!(fs::read(root.0.path().join(REGISTERS)).unwrap()[REGISTER_COMMAND], COMMAND_RESET as u8);
    assert_eq!(root.taken_bytes(), 0);
}

#[test]
fn the_power_monitor_is_found_by_its_name() {
    let root = Root::new();
    root.write("sys/class/hwmon/hwmon0/name", "ams\n");
    assert!(PowerMonitor::find(root.0.path()).is_none());
    root.write("sys/class/hwmon/hwmon2/name", "ina260_u14\n");
    root.write("sys/class/hwmon/hwmon2/power1_input", "3810000\n");
    assert_eq!(PowerMonitor::find(root.0.path()).unwrap().watts().unwrap(), 3.81);
}

#[test]
fn memory_is_zeros_that_survive_a_flush() {
    let root = Root::new();
    root.write(FILE, "what a killed process left");
    let mut linux = root.open().unwrap();
    refused(linux.allocate(4), "needs 4 huge pages of 2 MiB, and 3 are free");
    refused(linux.pages.take(3, |_| Ok(Box::new(()))), PAGE_MAP);
    assert!(linux.memory() == vec![0; 3 * PAGE_BYTES]);
    linux.memory()[3 * PAGE_BYTES - 70..].fill(9);
    linux.clean(3 * PAGE_BYTES - 70..3 * PAGE_BYTES);
    linux.invalidate(0..3 * PAGE_BYTES);
    linux.invalidate(3 * PAGE_BYTES..3 * PAGE_BYTES);
    assert_eq!(linux.memory().iter().filter(|&&byte| byte == 9).count(), 70);
}

#[test]
fn a_bitstream_that_does_not_match_is_refused_before_anything_is_written() {
    let (root, machine) = (Root::new(), Machine::preset("kv260").unwrap());
    let check = |cause: &str| {
        let before = fs::read(root.0.path().join(REGISTERS)).unwrap();
        refused(Board::new(Box::new(root.open().unwrap()), &machine, &[], 64), cause);
        fs::read(root.0.path().join(REGISTERS)).unwrap() == before
    };
    let set = |offset, value: u32| root.patch(REGISTERS, offset, &value.to_ne_bytes());
    let describe = |text: &str| {
        let words = format!("{text:0$}", 4 * MACHINE_WORDS).into_bytes();
        let words = words.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word));
        (REGISTER_MACHINE..).step_by(4).zip(words).for_each(|(offset, word)| set(offset, word));
    };
    assert!(check("does not hold Millstream"));
    set(REGISTER_IDENTITY, IDENTITY);
    assert!(check("register layout is version 0"));
    set(REGISTER_LAYOUT_VERSION, LAYOUT_VERSION);
    set(REGISTER_ISA_VERSION, ISA_VERSION);
    for unknown in ["", "vector.warps=2", "vector.lanes=many"] {
        describe(unknown);
        assert!(check("not one that this program knows"));
    }
    describe("vector.lanes=32 scratchpad.bytes=4096");
    assert!(check("`scratchpad.bytes` is 4096 on the board and 1048576 in the image"));
    assert!(check("with the `set` option scratchpad.bytes=4096"));
    describe("vector.lanes=32");
    set(REGISTER_STATUS, STATUS_DONE);
    root.write(FREE_PAGES, "0\n");
    assert!(!check("0 are free"));
    // A later ISA only adds forms.
    set(REGISTER_ISA_VERSION, ISA_VERSION + 1);
    check("0 are free");
}
