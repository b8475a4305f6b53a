//! Records what a device is asked and what it leaves in DRAM, as the testbench's files.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use millstream_isa::{Arguments, Device, DeviceError, DramLayout, Entry, InstructionSet, LINE_BYTES};

struct Call {
    entry: Entry,
    arguments: Arguments,
    input: String,
    expected: String,
}

/// The calls that a [`Recorder`] has seen. It outlives the recorder's move into a session.
#[derive(Clone)]
pub struct Vectors {
    layout: DramLayout,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Vectors {
    fn lock(&self) -> MutexGuard<'_, Vec<Call>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many there are.
    pub fn calls(&self) -> usize {
        self.lock().len()
    }

    /// What the testbench compares after each.
    pub fn compared_bytes(&self) -> u64 {
        self.layout.writable_bytes()
    }

    /// Each file's path within the export, and its text.
    pub(super) fn files(&self, read_only: &[u8]) -> Vec<(String, String)> {
        let calls = self.lock();
        let DramLayout { read_only_bytes, total_bytes } = self.layout;
        let mut list = format!("{read_only_bytes:x} {total_bytes:x} {:x}\n", calls.len());
        let mut files = vec![("vectors/image.hex".to_owned(), changed_lines(0, read_only, &[]))];
        for (number, Call { entry, arguments, input, expected }) in calls.iter().enumerate() {
            let arguments = arguments.map(|argument| format!("{argument:x}")).join(" ");
            list += &format!("{:x} {:x} {arguments}\n", entry.address, entry.instructions);
            files.push((format!("vectors/input_{number}.hex"), input.clone()));
            files.push((format!("vectors/expected_{number}.hex"), expected.clone()));
        }
        files.push(("vectors/calls.hex".to_owned(), list));
        files
    }
}

/// The address and the contents of each line that differs from what it was `before`, or from zeros beyond that.
fn changed_lines(start: u64, bytes: &[u8], before: &[u8]) -> String {
    let mut text = String::new();
    let before = before.chunks(LINE_BYTES).chain(std::iter::repeat(&[0; LINE_BYTES][..]));
    for ((address, line), old) in (start..).step_by(LINE_BYTES).zip(bytes.chunks(LINE_BYTES)).zip(before) {
        if line != old {
            text += &format!("{address:08x} ");
            let digits = line.iter().rev().flat_map(|byte| [byte >> 4, byte & 15]);
            text.extend(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
            text.push('\n');
        }
    }
    text
}

/// A device that notes all of writable DRAM before and after each program.
pub struct Recorder {
    device: Box<dyn Device>,
    vectors: Vectors,
    /// Writable DRAM after the last program.
    left: Vec<u8>,
}

impl Recorder {
    /// The device must be new, and have this layout.
    pub fn new(device: Box<dyn Device>, layout: DramLayout) -> (Self, Vectors) {
        let vectors = Vectors { layout, calls: Arc::default() };
        (Self { device, vectors: vectors.clone(), left: Vec::new() }, vectors)
    }

    fn writable(&mut self) -> Result<Vec<u8>, DeviceError> {
        let layout = self.vectors.layout;
        let mut bytes = vec![0; layout.writable_bytes() as usize];
        self.device.read(layout.read_only_bytes, &mut bytes).map(|()| bytes)
    }
}

impl Device for Recorder {
    fn instruction_set(&self) -> InstructionSet {
        self.device.instruction_set()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.device.write(address, bytes)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.device.read(address, bytes)
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        let start = self.vectors.layout.read_only_bytes;
        let input = changed_lines(start, &self.writable()?, &self.left);
        self.device.run(entry, arguments)?;
        self.left = self.writable()?;
        let expected = changed_lines(start, &self.left, &[]);
        self.vectors.lock().push(Call { entry, arguments: *arguments, input, expected });
        Ok(())
    }
}
