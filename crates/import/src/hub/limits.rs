//! Every limit of this crate.

use std::time::Duration;

/// Bytes in any file but the weights: the most that any of them is read with.
pub const SMALL_FILE_BYTES: u64 = millstream_io::limits::CATALOGUE_BYTES;
/// Files that one index may name.
pub const SHARDS: usize = 10_000;
/// Bytes in one part of a name, revision or path.
pub const NAME_BYTES: usize = 200;
/// Redirects that one request follows.
pub const REDIRECTS: usize = 10;
/// Tries at one file. A try that adds to a resumable file is not counted.
pub const DOWNLOAD_TRIES: u32 = 3;
/// The timeouts' value when their variables are unset, as in `huggingface_hub`.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer timeouts mean "never" to those who set them, and would overflow a deadline.
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
/// Caps name lookup and connecting, so that a missing network is reported quickly.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
