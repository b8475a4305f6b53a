//! The limits of a download.

use std::time::Duration;

/// Bytes in any file but the weights: the most that any of them is read with.
pub const SMALL_FILE_BYTES: u64 = millstream_io::limits::CATALOGUE_BYTES;
/// Bytes in the list of a repository's files.
pub const LISTING_BYTES: u64 = 16 << 20;
/// Bytes that are first asked for of a GGUF file's header.
pub const FIRST_HEADER_BYTES: u64 = 256 << 10;
/// Redirects that one request follows.
pub const REDIRECTS: usize = 10;
/// Tries at one file over connections that break. A try that adds to a resumable file is not counted.
pub const CONNECTION_TRIES: u32 = 3;
/// The waits for a busy server that names none, as in `huggingface_hub`. No server is waited for more often.
pub const BACKOFF_SECONDS: [u64; 5] = [1, 2, 4, 8, 8];
/// The longest wait that a server may ask for.
pub const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// The timeouts' value when their variables are unset, as in `huggingface_hub`.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer timeouts mean "never" to those who set them, and would overflow a deadline.
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
/// Caps name lookup and connecting, so that a missing network is reported quickly.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
