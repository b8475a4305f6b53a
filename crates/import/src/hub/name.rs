//! Hub names, and the checks that keep names from outside within the cache.

use crate::hub::{Error, limits};

/// Whether `text` has the form `owner/name` or `owner/name@revision`.
pub fn is_hub_name(text: &str) -> bool {
    HubName::parse(text).is_ok()
}

pub(crate) struct HubName {
    pub repo: String,
    pub revision: String,
}

impl HubName {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (repo, revision) = text.trim().split_once('@').unwrap_or((text.trim(), "main"));
        // The cache joins owner and name with `--`, so the hub forbids it within them.
        if repo.split('/').count() != 2
            || repo.contains("--")
            || !is_plain_path(repo)
            || !is_plain_path(revision)
        {
            return Err(Error::Name { name: text.to_owned() });
        }
        Ok(Self { repo: repo.to_owned(), revision: revision.to_owned() })
    }
}

/// Whether `part` is safe both as one file name and within a URL.
pub(crate) fn is_plain_part(part: &str) -> bool {
    (1..=limits::NAME_BYTES).contains(&part.len())
        && !part.starts_with('.')
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte))
}

pub(crate) fn is_plain_path(path: &str) -> bool {
    path.split('/').all(is_plain_part)
}

pub(crate) fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

pub(crate) fn is_sha256(text: &str) -> bool {
    is_hex(text, 64)
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_owner_and_name_with_an_optional_revision_pass() {
        for name in ["a/b", "Qwen/Qwen3.5-0.8B", "a/b@v1.0", "a/b@refs/pr/3", " a/b\n"] {
            assert!(is_hub_name(name), "{name}");
        }
        for name in
            ["", "b", "a/b/c", "../b", "./b", "/b", "a/", "a/b@", "a/b@../c", "a--b/c", "a/b c", "a/b?c"]
        {
            assert!(!is_hub_name(name), "{name}");
        }
    }
}
