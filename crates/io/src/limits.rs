//! The most bytes in each kind of file. `docs/limits.md` states them, and a test holds it to them.

/// A machine file, a precision map or a contract.
pub const SETTINGS_BYTES: u64 = 1 << 20;
/// A file of messages.
pub const MESSAGES_BYTES: u64 = 8 << 20;
/// A checkpoint's config, or another of its small files.
pub const CONFIG_BYTES: u64 = 16 << 20;
/// A JSON array of numbers.
pub(crate) const NUMBERS_BYTES: u64 = 32 << 20;
/// Prose or assembly.
pub const TEXT_BYTES: u64 = 64 << 20;
/// A vocabulary. Gemma 3's has 33 MB.
pub const CATALOGUE_BYTES: u64 = 128 << 20;

/// A size in the largest unit that it is a whole number of.
pub fn in_units(bytes: u64) -> String {
    let unit =
        [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(bits, _)| bytes.is_multiple_of(1 << bits));
    let (bits, name) = unit.unwrap_or((0, "bytes"));
    format!("{} {name}", bytes >> bits)
}
