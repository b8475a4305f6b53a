//! Cache maintenance from user space. The HP ports do not see the processor's caches.

/// Writes back and drops every cache line that holds any of these bytes. A process may not only drop a line, so one
/// instruction serves both directions.
#[cfg(all(target_arch = "aarch64", target_os = "linux"))]
pub(super) fn flush(bytes: &[u8]) {
    use std::arch::asm;

    let Some(last) = bytes.last() else { return };
    // SAFETY: Linux lets a process read CTR_EL0 and use DC CIVAC on what it has mapped. Every line holds one of the
    // bytes, and no value that the process can see is lost.
    unsafe {
        let cache_type: u64;
        asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack, preserves_flags));
        let line_bytes = 4 << (cache_type >> 16 & 15);
        // The first barrier keeps this behind the read of the status, and the second ahead of what follows.
        asm!("dsb sy", options(nostack, preserves_flags));
        for line in
            (bytes.as_ptr() as usize & !(line_bytes - 1)..=last as *const u8 as usize).step_by(line_bytes)
        {
            asm!("dc civac, {}", in(reg) line, options(nostack, preserves_flags));
        }
        asm!("dsb sy", options(nostack, preserves_flags));
    }
}

/// No board has another processor, so there the kernel's files can only be stand-ins.
#[cfg(not(all(target_arch = "aarch64", target_os = "linux")))]
pub(super) fn flush(_: &[u8]) {}
