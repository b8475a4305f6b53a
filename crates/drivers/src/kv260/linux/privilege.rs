//! Leaves root behind. A board needs it only to map its registers and to locate its pages.

use crate::kv260::Result;
use crate::kv260::error::BoardError;

const NOBODY: u32 = 65_534;

/// If this process is root, all its threads become for good the user who ran `sudo`, or else `nobody`. Gives that user.
pub fn give_up_root() -> Result<Option<u32>> {
    let id = |variable| {
        std::env::var(variable).ok().and_then(|id| id.parse().ok()).filter(|&id| id != 0).unwrap_or(NOBODY)
    };
    let (user, group) = (id("SUDO_UID"), id("SUDO_GID"));
    // SAFETY: these calls take only numbers, and an empty list. The groups go first, since only root may change them.
    unsafe {
        if libc::geteuid() != 0 {
            return Ok(None);
        }
        if libc::setgroups(0, std::ptr::null()) != 0 || libc::setgid(group) != 0 || libc::setuid(user) != 0 {
            return Err(BoardError::StillRoot(std::io::Error::last_os_error()).into());
        }
    }
    Ok(Some(user))
}
