//! The Verilated core's pins, through the library that `shim.cpp` exports.

use std::ffi::{CString, c_char, c_void};
use std::path::Path;

use libloading::Library;
use millstream_isa::{Arguments, DeviceError};

/// The widest beat of either port.
pub(crate) const BEAT_BYTES: usize = 128;

#[repr(C)]
pub(crate) struct Inputs {
    pub(crate) program_line: u64,
    pub(crate) read_only_bytes: u64,
    pub(crate) total_bytes: u64,
    pub(crate) arguments: Arguments,
    pub(crate) program_length: u32,
    /// The cycle goes into the waveform, if there is one.
    pub(crate) dump: bool,
    pub(crate) reset: bool,
    pub(crate) start: bool,
    pub(crate) counter_select: u8,
    pub(crate) read_ready: bool,
    pub(crate) read_data_valid: bool,
    pub(crate) write_ready: bool,
    pub(crate) write_answered: bool,
    pub(crate) read_data: [u8; BEAT_BYTES],
}

#[repr(C)]
pub(crate) struct Outputs {
    pub(crate) counter: u64,
    pub(crate) read_line: u64,
    pub(crate) write_line: u64,
    /// One for each two bytes.
    pub(crate) written_strobes: u64,
    pub(crate) written_line: u32,
    pub(crate) issued_index: u32,
    pub(crate) fault_index: u32,
    pub(crate) issued: u8,
    /// These three have a bit for each unit.
    pub(crate) issued_to: u8,
    pub(crate) complete: u8,
    pub(crate) written_by: u8,
    pub(crate) written_data: [u8; BEAT_BYTES],
    /// An assertion has failed.
    pub(crate) failed: u8,
    pub(crate) busy: u8,
    pub(crate) fault: u8,
    pub(crate) read_valid: u8,
    pub(crate) read_lines: u8,
    pub(crate) write_valid: u8,
    pub(crate) write_lines: u8,
    pub(crate) write_last: u8,
    pub(crate) write_strobes: [u8; BEAT_BYTES / 8],
    pub(crate) write_data: [u8; BEAT_BYTES],
}

type Create = unsafe extern "C" fn(*const c_char) -> *mut c_void;
type Destroy = unsafe extern "C" fn(*mut c_void);
type Tick = unsafe extern "C" fn(*mut c_void, *const Inputs, *mut Outputs);

/// One instance of the core.
pub(crate) struct Simulation {
    pub(crate) inputs: Inputs,
    pub(crate) outputs: Outputs,
    handle: *mut c_void,
    tick: Tick,
    destroy: Destroy,
}

impl Simulation {
    pub(crate) fn new(library: &Path, waveform: Option<&Path>) -> Result<Self, DeviceError> {
        let failed = |error: &dyn std::fmt::Display| {
            DeviceError::Unavailable(format!(
                "cannot load {}: {error}; delete it to rebuild",
                library.display()
            ))
        };
        let waveform = waveform.map_or(&[][..], |path| path.as_os_str().as_encoded_bytes());
        let waveform = CString::new(waveform).map_err(|error| failed(&error))?;
        // SAFETY: The library is named by a hash of `shim.cpp`, so it has these symbols with these types. Both
        // structs hold only integers and `bool`, for which zeros are valid.
        unsafe {
            let loaded = Library::new(library).map_err(|error| failed(&error))?;
            let create = *loaded.get::<Create>(b"ms_create").map_err(|error| failed(&error))?;
            let destroy = *loaded.get::<Destroy>(b"ms_destroy").map_err(|error| failed(&error))?;
            let tick = *loaded.get::<Tick>(b"ms_tick").map_err(|error| failed(&error))?;
            // Verilator's runtime leaves thread-local destructors behind, so the library stays loaded.
            std::mem::forget(loaded);
            let handle = create(waveform.as_ptr());
            Ok(Self { inputs: std::mem::zeroed(), outputs: std::mem::zeroed(), handle, tick, destroy })
        }
    }

    /// Clocks the core once.
    #[inline]
    pub(crate) fn tick(&mut self) {
        // SAFETY: The handle is alive until `drop`, and the structs have the layout of `shim.cpp`.
        unsafe { (self.tick)(self.handle, &self.inputs, &mut self.outputs) }
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        // SAFETY: The handle came from `ms_create` and is not used again.
        unsafe { (self.destroy)(self.handle) }
    }
}
