//! Keeps Linux from moving pages that the core has the addresses of.
//!
//! Linux moves a huge page, even one in use, when a driver claims the CMA area that it lies in. A long-term pin moves the
//! page out of that area first, and then holds it. A process can ask for one only by registering buffers with io_uring.

use std::io;

/// Holds pages until it is dropped.
pub(super) type Pin = Box<dyn Send>;

#[cfg(target_os = "linux")]
pub(super) fn pin(memory: &mut [u8]) -> io::Result<Pin> {
    const LONGEST_BUFFER: usize = 1 << 30;

    let buffer = |part: &mut [u8]| libc::iovec { iov_base: part.as_mut_ptr().cast(), iov_len: part.len() };
    let buffers = Vec::from_iter(memory.chunks_mut(LONGEST_BUFFER).map(buffer));
    let ring = io_uring::IoUring::new(1)?;
    if !buffers.is_empty() {
        // SAFETY: nothing is ever submitted, so the kernel never touches the buffers.
        unsafe { ring.submitter().register_buffers(&buffers) }?;
    }
    Ok(Box::new(Registered(ring)))
}

#[cfg(target_os = "linux")]
struct Registered(io_uring::IoUring);

/// A ring that is only closed lets go of its pages some time later, and they would be missing from the pool till then.
#[cfg(target_os = "linux")]
impl Drop for Registered {
    fn drop(&mut self) {
        let _ = self.0.submitter().unregister_buffers();
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn pin(_: &mut [u8]) -> io::Result<Pin> {
    Err(io::ErrorKind::Unsupported.into())
}
