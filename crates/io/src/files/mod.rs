//! Reading files within a limit, and writing them all at once or not at all.

mod read;
mod write;

pub use read::{check_size, decode_text, read, read_text, refuse_lfs_pointer, require_regular, starts_with};
pub use write::{
    check_folder, partial_id, read_entry, remove_abandoned, write, write_entry, write_together, write_with,
};
