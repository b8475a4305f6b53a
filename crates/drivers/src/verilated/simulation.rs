//! A Verilated top, through the library that `harness.cpp` and a shim export.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::AsRawFd;

use crate::verilated::library::Library;

/// The two structs that a shim's `ms_tick` takes.
///
/// # Safety
/// They must have the shim's layouts, and hold only integers and `bool`.
pub(crate) unsafe trait Pins {
    type Inputs;
    type Outputs;
    /// The module that the shim drives.
    const TOP: &str;
    /// Its C++ source.
    const SHIM: &str;
}

/// One instance of a top.
pub(crate) struct Simulation<P: Pins> {
    pub(crate) inputs: P::Inputs,
    pub(crate) outputs: P::Outputs,
    handle: *mut c_void,
    library: Library,
}

// SAFETY: The handle has one owner, and each call into the library first makes its context that of the calling
// thread. The pins hold only integers and `bool`.
unsafe impl<P: Pins> Send for Simulation<P> {}

impl<P: Pins> Simulation<P> {
    /// The library must have been built with this shim. A traced one dumps to `waveform`, which must outlive this.
    pub(crate) fn new(library: Library, waveform: Option<&File>) -> Self {
        // SAFETY: A write to a descriptor that is not open only fails. Both structs hold only integers and `bool`, for
        // which zeros are valid.
        unsafe {
            let handle = (library.create)(waveform.map_or(-1, File::as_raw_fd));
            Self { inputs: std::mem::zeroed(), outputs: std::mem::zeroed(), handle, library }
        }
    }

    /// Makes one rising edge.
    #[inline]
    pub(crate) fn tick(&mut self) {
        // SAFETY: The handle is alive until `drop`, and the structs have the shim's layout.
        unsafe {
            (self.library.tick)(self.handle, (&raw const self.inputs).cast(), (&raw mut self.outputs).cast())
        }
    }

    /// Writes out the waveform so far.
    pub(crate) fn flush(&mut self) -> std::io::Result<()> {
        // SAFETY: The handle is alive until `drop`.
        match unsafe { (self.library.flush)(self.handle) } {
            0 => Ok(()),
            code => Err(std::io::Error::from_raw_os_error(code)),
        }
    }
}

impl<P: Pins> Drop for Simulation<P> {
    fn drop(&mut self) {
        // SAFETY: The handle came from `ms_create` and is not used again.
        unsafe { (self.library.destroy)(self.handle) }
    }
}
