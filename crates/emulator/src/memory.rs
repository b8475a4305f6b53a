//! A device's memories, of which several threads write disjoint parts.

use std::marker::PhantomData;

use millstream_isa::operand::Space;
use millstream_isa::reference::MemoryView;

/// An exclusive borrow of a [`MemoryView`], which kernels reach through raw pointers.
#[derive(Clone, Copy)]
pub(crate) struct Memory<'a> {
    read_only: &'a [u8],
    writable: *mut u8,
    scratchpad: *mut u8,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: it hands out only raw pointers, and each use of one answers for its own soundness.
unsafe impl Sync for Memory<'_> {}

impl<'a> Memory<'a> {
    pub(crate) fn new(view: &'a mut MemoryView) -> Self {
        Self {
            read_only: view.read_only,
            writable: view.writable.as_mut_ptr(),
            scratchpad: view.scratchpad.as_mut_ptr(),
            borrow: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn scratchpad(self, address: usize) -> *mut u8 {
        self.scratchpad.wrapping_add(address)
    }

    /// A pointer to the read-only part of DRAM must not be written through.
    #[inline(always)]
    pub(crate) fn at(self, space: Space, address: usize) -> *mut u8 {
        match (space, address.checked_sub(self.read_only.len())) {
            (Space::Scratchpad, _) => self.scratchpad(address),
            (Space::Dram, None) => self.read_only.as_ptr().wrapping_add(address).cast_mut(),
            (Space::Dram, Some(offset)) => self.writable.wrapping_add(offset),
        }
    }

    /// # Safety
    /// The word must lie inside the scratchpad, and no other thread may be writing it.
    #[inline(always)]
    pub(crate) unsafe fn word(self, address: usize) -> u32 {
        // SAFETY: the caller's promise.
        unsafe { self.scratchpad(address).cast::<u32>().read_unaligned() }
    }
}
