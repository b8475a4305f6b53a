//! `strftime_now`, by the C library, as in Python.

use std::ffi::CString;
use std::mem::MaybeUninit;

use minijinja::Error;

use crate::template::bounds::invalid;

/// Bytes in the result.
const LONGEST: usize = 4096;

pub(super) fn strftime_now(format: &str) -> Result<String, Error> {
    // With a character before it, an empty result can be told from a failure.
    let format =
        CString::new(format!(" {format}")).map_err(|_| invalid("strftime_now was given a null character"))?;
    let mut text = [0u8; LONGEST];
    let mut local = MaybeUninit::<libc::tm>::zeroed();
    // SAFETY: every pointer is to a live value of the right type, `local` is read only once `localtime_r` has filled
    // it, the format ends with a null, and `strftime` writes at most `text.len()` bytes.
    let length = unsafe {
        let now = libc::time(std::ptr::null_mut());
        if libc::localtime_r(&now, local.as_mut_ptr()).is_null() {
            return Err(invalid("strftime_now cannot tell the time"));
        }
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), local.as_ptr())
    };
    let text = text
        .get(1..length)
        .ok_or_else(|| invalid(format!("strftime_now would write over {LONGEST} bytes")))?;
    Ok(String::from_utf8_lossy(text).into_owned())
}
