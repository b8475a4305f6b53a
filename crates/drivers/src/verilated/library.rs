//! A build as a loaded library: the functions that `harness.cpp` and a shim export.

use std::ffi::{c_int, c_void};
use std::path::Path;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

/// It is never unloaded, because Verilator's runtime leaves thread-local destructors behind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Library {
    pub(crate) create: unsafe extern "C" fn(waveform: c_int) -> *mut c_void,
    pub(crate) destroy: unsafe extern "C" fn(handle: *mut c_void),
    pub(crate) flush: unsafe extern "C" fn(handle: *mut c_void) -> c_int,
    pub(crate) tick: unsafe extern "C" fn(handle: *mut c_void, inputs: *const c_void, outputs: *mut c_void),
}

impl Library {
    /// Binds every symbol at once, so that a missing one is an error here and not a crash later.
    ///
    /// # Safety
    /// The file must be a build of ours, which nobody else can change.
    pub(crate) unsafe fn open(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: Its constructors only set up Verilator's runtime, and `harness.cpp` gives its symbols these types.
        unsafe {
            let loaded = unix::Library::open(Some(path), RTLD_NOW | RTLD_LOCAL)?;
            let library = Self {
                create: *loaded.get(b"ms_create")?,
                destroy: *loaded.get(b"ms_destroy")?,
                flush: *loaded.get(b"ms_flush")?,
                tick: *loaded.get(b"ms_tick")?,
            };
            std::mem::forget(loaded);
            Ok(library)
        }
    }
}
