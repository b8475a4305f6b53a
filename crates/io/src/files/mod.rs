//! Reading files within a limit, mapping them safely, and writing them all at once or not at all.

mod destination;
mod lock;
mod mapped;
mod read;
mod truncation;
mod write;

pub use destination::{is_same_file, is_standard_output, is_stream};
pub use lock::Lock;
pub use mapped::Mapped;
pub use read::{check_size, decode_text, read, read_text, refuse_lfs_pointer, require_regular, starts_with};
pub use write::{
    Replacement, check_folder, partial_id, read_entry, remove_abandoned, write, write_entry, write_private,
    write_together, write_with,
};
