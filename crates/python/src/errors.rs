//! The library's errors as the exceptions of `millstream.errors`.

use millstream::ErrorKind;
use pyo3::{PyErr, import_exception};

import_exception!(millstream.errors, Error);
import_exception!(millstream.errors, InputError);
import_exception!(millstream.errors, ContextFullError);
import_exception!(millstream.errors, FileError);
import_exception!(millstream.errors, HubError);
import_exception!(millstream.errors, DeviceError);
import_exception!(millstream.errors, CheckFailedError);
import_exception!(millstream.errors, UntrustedError);
import_exception!(millstream.errors, CancelledError);
import_exception!(millstream.errors, InternalError);

pub fn exception(error: millstream::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Input => InputError::new_err(message),
        ErrorKind::ContextFull => ContextFullError::new_err(message),
        ErrorKind::Io => FileError::new_err(message),
        ErrorKind::Hub => HubError::new_err(message),
        ErrorKind::Device => DeviceError::new_err(message),
        ErrorKind::CheckFailed => CheckFailedError::new_err(message),
        ErrorKind::Untrusted => UntrustedError::new_err(message),
        ErrorKind::Cancelled => CancelledError::new_err(message),
        ErrorKind::Internal => InternalError::new_err(message),
        _ => Error::new_err(message),
    }
}
