//! Survives a mapped file that is cut short.
//!
//! Reading a page that is no longer in its file raises SIGBUS. For a guarded mapping the handler puts zeros in its
//! place, so the reader goes on to its next check and fails there with a message. It may take no lock, so the mappings
//! are in a list that only grows, and whose slots are used again.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

#[derive(Debug)]
struct Slot {
    is_taken: AtomicBool,
    start: AtomicUsize,
    /// Zero unless `start` is that of a live mapping.
    length: AtomicUsize,
    has_fired: AtomicBool,
    next: OnceLock<&'static Slot>,
}

impl Slot {
    const fn new() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            start: AtomicUsize::new(0),
            length: AtomicUsize::new(0),
            has_fired: AtomicBool::new(false),
            next: OnceLock::new(),
        }
    }
}

static FIRST: Slot = Slot::new();
/// How the process handled the signal before.
static FORMER: OnceLock<libc::sigaction> = OnceLock::new();

/// Guards a mapping, which must outlive it.
#[derive(Debug)]
pub(super) struct Guard(&'static Slot);

impl Guard {
    pub(super) fn new(mapping: &[u8]) -> Self {
        FORMER.get_or_init(install);
        let mut slot = &FIRST;
        while slot.is_taken.swap(true, SeqCst) {
            slot = slot.next.get_or_init(|| Box::leak(Box::new(Slot::new())));
        }
        slot.has_fired.store(false, SeqCst);
        slot.start.store(mapping.as_ptr() as usize, SeqCst);
        slot.length.store(mapping.len(), SeqCst);
        Self(slot)
    }

    /// Whether the mapping has been replaced by zeros.
    pub(super) fn has_fired(&self) -> bool {
        self.0.has_fired.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.length.store(0, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

fn install() -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` calls for.
    unsafe {
        let mut ours: libc::sigaction = std::mem::zeroed();
        let mut former: libc::sigaction = std::mem::zeroed();
        ours.sa_sigaction = handle as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut former);
        former
    }
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the system passes a valid `info`.
    let address = unsafe { (*info).si_addr() } as usize;
    for slot in std::iter::successors(Some(&FIRST), |slot| slot.next.get().copied()) {
        let length = slot.length.load(SeqCst);
        let start = slot.start.load(SeqCst);
        if address.wrapping_sub(start) < length {
            slot.has_fired.store(true, SeqCst);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
            // SAFETY: this replaces exactly the pages of a mapping that the faulting thread is borrowing.
            if unsafe { libc::mmap(start as *mut c_void, length, libc::PROT_READ, flags, -1, 0) }
                != libc::MAP_FAILED
            {
                return;
            }
        }
    }
    // The fault is not ours, so it goes to whoever had the signal before.
    // SAFETY: both calls may be made in a handler, and zeros stand for the default action.
    unsafe {
        libc::sigaction(signal, &FORMER.get().copied().unwrap_or(std::mem::zeroed()), std::ptr::null_mut());
        libc::raise(signal);
    }
}
