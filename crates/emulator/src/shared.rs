//! Memory that several threads write disjoint parts of.

use std::marker::PhantomData;

/// An exclusive borrow of bytes, which kernels on several threads reach through raw pointers.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: it hands out only raw pointers, and each use of one answers for its own soundness.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub(crate) fn new(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn at(self, address: usize) -> *mut u8 {
        debug_assert!(address < self.len);
        self.start.wrapping_add(address)
    }

    /// # Safety
    /// The word must lie inside, and no other thread may be writing it.
    #[inline(always)]
    pub(crate) unsafe fn word(self, address: usize) -> u32 {
        // SAFETY: the caller's promise.
        unsafe { self.at(address).cast::<u32>().read_unaligned() }
    }
}
