//! A Verilated top, through the library that `harness.cpp` and a shim export.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use millstream_isa::DeviceError;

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

type Create = unsafe extern "C" fn(*const c_char) -> *mut c_void;
type Destroy = unsafe extern "C" fn(*mut c_void);
type Flush = unsafe extern "C" fn(*mut c_void) -> c_int;
type Tick<P> = unsafe extern "C" fn(*mut c_void, *const <P as Pins>::Inputs, *mut <P as Pins>::Outputs);

/// Binds every symbol at once, so that a missing one is an error here and not a crash later.
fn load(library: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: The library is a build of ours, and its constructors only set up Verilator's runtime.
    unsafe { Library::open(Some(library), RTLD_NOW | RTLD_LOCAL) }
}

/// Fails unless a new build has all that it needs and all that it should export.
pub(crate) fn check_library(library: &Path) -> Result<(), libloading::Error> {
    let loaded = load(library)?;
    ["ms_create", "ms_destroy", "ms_flush", "ms_tick"].into_iter().try_for_each(|name| {
        // SAFETY: The symbol's address is not used.
        unsafe { loaded.get::<*const c_void>(name.as_bytes()) }.map(drop)
    })
}

/// One instance of a top.
pub(crate) struct Simulation<P: Pins> {
    pub(crate) inputs: P::Inputs,
    pub(crate) outputs: P::Outputs,
    handle: *mut c_void,
    tick: Tick<P>,
    flush: Flush,
    destroy: Destroy,
}

// SAFETY: The handle has one owner, and each call into the library first makes its context that of the calling
// thread. The pins hold only integers and `bool`.
unsafe impl<P: Pins> Send for Simulation<P> {}

impl<P: Pins> Simulation<P> {
    /// The library must have been built with this shim.
    pub(crate) fn new(library: &Path, waveform: Option<&Path>) -> Result<Self, DeviceError> {
        let failed = |error: &dyn std::fmt::Display| {
            DeviceError::Unavailable(format!(
                "cannot load {}: {error}; delete it to rebuild",
                library.display()
            ))
        };
        let waveform = waveform.map_or(&[][..], |path| path.as_os_str().as_encoded_bytes());
        let waveform = CString::new(waveform).map_err(|error| failed(&error))?;
        let loaded = load(library).map_err(|error| failed(&error))?;
        // SAFETY: The library is named by a hash of its shim, so it has these symbols with these types. Both
        // structs hold only integers and `bool`, for which zeros are valid.
        unsafe {
            let create = *loaded.get::<Create>(b"ms_create").map_err(|error| failed(&error))?;
            let destroy = *loaded.get::<Destroy>(b"ms_destroy").map_err(|error| failed(&error))?;
            let flush = *loaded.get::<Flush>(b"ms_flush").map_err(|error| failed(&error))?;
            let tick = *loaded.get::<Tick<P>>(b"ms_tick").map_err(|error| failed(&error))?;
            // Verilator's runtime leaves thread-local destructors behind, so the library stays loaded.
            std::mem::forget(loaded);
            let handle = create(waveform.as_ptr());
            Ok(Self { inputs: std::mem::zeroed(), outputs: std::mem::zeroed(), handle, tick, flush, destroy })
        }
    }

    /// Makes one rising edge.
    #[inline]
    pub(crate) fn tick(&mut self) {
        // SAFETY: The handle is alive until `drop`, and the structs have the shim's layout.
        unsafe { (self.tick)(self.handle, &self.inputs, &mut self.outputs) }
    }

    /// Writes out the waveform so far.
    pub(crate) fn flush(&mut self) -> std::io::Result<()> {
        // SAFETY: The handle is alive until `drop`.
        match unsafe { (self.flush)(self.handle) } {
            0 => Ok(()),
            code => Err(std::io::Error::from_raw_os_error(code)),
        }
    }
}

impl<P: Pins> Drop for Simulation<P> {
    fn drop(&mut self) {
        // SAFETY: The handle came from `ms_create` and is not used again.
        unsafe { (self.destroy)(self.handle) }
    }
}
