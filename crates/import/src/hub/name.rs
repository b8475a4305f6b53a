//! Hub names, and the checks that keep names from outside within the cache.

use super::Error;

/// Bytes in one part of a name, revision or path.
const PART_BYTES: usize = 200;

/// Whether `text` has the form `owner/name`, with perhaps `:QUANT` and `@revision` after it.
pub fn is_hub_name(text: &str) -> bool {
    HubName::parse(text).is_ok()
}

pub(super) struct HubName {
    pub repo: String,
    /// What follows the `@`, if there is one.
    pub revision: Option<String>,
    /// What follows the `:`, which chooses a GGUF file.
    pub quant: Option<String>,
}

impl HubName {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (repo, revision) = match text.trim().split_once('@') {
            Some((repo, revision)) => (repo, Some(revision)),
            None => (text.trim(), None),
        };
        let (repo, quant) = repo.split_once(':').map_or((repo, None), |(repo, quant)| (repo, Some(quant)));
        // The cache joins owner and name with `--`, so the hub forbids it within them.
        if repo.split('/').count() != 2
            || repo.contains("--")
            || !is_plain_path(repo)
            || !revision.into_iter().chain(quant).all(is_plain_path)
        {
            return Err(Error::Name { name: text.to_owned() });
        }
        Ok(Self {
            repo: repo.to_owned(),
            revision: revision.map(str::to_owned),
            quant: quant.map(str::to_owned),
        })
    }

    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("main")
    }

    /// Whether the user asked for something that can move. A tag cannot be told from a branch.
    #[cfg(feature = "hub")]
    pub fn names_a_branch(&self) -> bool {
        self.revision.as_deref().is_some_and(|revision| !is_commit(revision))
    }
}

/// Whether `part` is safe both as one file name and within a URL.
pub(super) fn is_plain_part(part: &str) -> bool {
    (1..=PART_BYTES).contains(&part.len())
        && !part.starts_with('.')
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte))
}

pub(super) fn is_plain_path(path: &str) -> bool {
    path.split('/').all(is_plain_part)
}

pub(super) fn is_commit(text: &str) -> bool {
    is_hex(text, 40)
}

#[cfg(feature = "hub")]
pub(super) fn is_sha256(text: &str) -> bool {
    is_hex(text, 64)
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_owner_and_name_with_an_optional_quantization_and_revision_pass() {
        for name in [
            "a/b",
            "Qwen/Qwen3.5-0.8B",
            "a/b@v1.0",
            "a/b@refs/pr/3",
            "a/b:Q4_K_M",
            "a/b:c/d.gguf@v1",
            " a/b\n",
        ] {
            assert!(is_hub_name(name), "{name}");
        }
        for name in [
            "", "b", "a/b/c", "../b", "./b", "/b", "a/", "a/b@", "a/b@../c", "a--b/c", "a/b c", "a/b:",
            "a/b:../c", "a/b?c",
        ] {
            assert!(!is_hub_name(name), "{name}");
        }
    }
}
