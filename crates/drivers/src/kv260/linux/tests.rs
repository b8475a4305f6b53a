//! The platform on plain files that stand in for the kernel's.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;

use millstream_isa::{ISA_VERSION, Machine};
use tempfile::TempDir;

use super::huge_pages::{FREE_PAGES, MOUNT, PAGE_MAP, PRESENT, small_page_bytes};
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

    /// Locates two pages, of whose small pages the map says what `entry` does.
    fn locate(&self, entry: impl Fn(u64, u64) -> u64) -> Result<Vec<u64>> {
        let (pages, small) = (HugePages::map(self.0.path(), 2)?, small_page_bytes());
        let parts = (PAGE_BYTES / small) as u64;
        let entries: Vec<_> =
            (0..2 * parts).flat_map(|part| entry(part / parts, part % parts).to_ne_bytes()).collect();
        self.patch(PAGE_MAP, 8 * (pages.0.as_ptr() as usize / small), &entries);
        pages.physical_addresses(self.0.path())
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
fn pages_are_located_only_if_each_is_whole() {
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
fn memory_is_zeros_that_leave_no_file_and_survive_a_flush() {
    let root = Root::new();
    let mut linux = root.open().unwrap();
    refused(linux.allocate(4), "needs 4 huge pages of 2 MiB, and 3 are free");
    refused(linux.allocate(3), PAGE_MAP);
    assert_eq!(root.0.path().join(MOUNT).read_dir().unwrap().count(), 0);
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
    assert!(!check(PAGE_MAP));
    // A later ISA only adds forms.
    set(REGISTER_ISA_VERSION, ISA_VERSION + 1);
    check(PAGE_MAP);
}
