//! The `HF_*` variables, with the meanings and precedence that `huggingface_hub` gives them.

use std::ffi::OsString;
use std::path::PathBuf;

use millstream_io::switch;

use super::Error;

/// Looks up the environment. An empty variable counts as unset.
pub(super) struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    pub fn cache(&self) -> Result<PathBuf, Error> {
        (self.path("HF_HUB_CACHE"))
            .or_else(|| self.path("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(self.hub_home()?.join("hub")))
            .ok_or_else(|| invalid("HOME", "is not set; set it or HF_HOME to a folder for the cache"))
    }

    pub fn hub_home(&self) -> Option<PathBuf> {
        self.path("HF_HOME").or_else(|| {
            let caches = self.path("XDG_CACHE_HOME").or_else(|| Some(self.home()?.join(".cache")))?;
            Some(caches.join("huggingface"))
        })
    }

    /// The variable that forbids requests. The first that is set decides, even if it is off.
    pub fn offline(&self) -> Option<&'static str> {
        let names = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"];
        names.into_iter().find(|name| self.text(name).is_some()).filter(|name| self.flag(name))
    }

    pub fn text(&self, name: &str) -> Option<String> {
        Some(self.0(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn flag(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| switch(value.as_str()) == Some(true))
    }

    /// A path, with a leading `~` and any variables in it expanded.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let given = PathBuf::from(self.0(name).filter(|value| !value.is_empty())?);
        let path = match (given.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => given,
        };
        Some(path.to_str().map(|text| self.expand(text).into()).unwrap_or(path))
    }

    fn home(&self) -> Option<PathBuf> {
        ["HOME", "USERPROFILE"]
            .into_iter()
            .filter_map(self.0)
            .find(|home| !home.is_empty())
            .map(PathBuf::from)
    }

    /// Replaces `$NAME` and `${NAME}`. As in Python, one that is not set stays as it is written.
    fn expand(&self, mut text: &str) -> OsString {
        let mut expanded = OsString::new();
        while let Some((before, after)) = text.split_once('$') {
            let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (name, rest) = braced.unwrap_or_else(|| {
                let end = after.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
                after.split_at(end.unwrap_or(after.len()))
            });
            let written = &text[before.len()..text.len() - rest.len()];
            expanded.push(before);
            expanded.push(self.0(name).unwrap_or_else(|| written.into()));
            text = rest;
        }
        expanded.push(text);
        expanded
    }
}

pub(super) fn invalid(variable: &str, problem: &str) -> Error {
    Error::Setting { variable: variable.to_owned(), problem: problem.to_owned() }
}

/// Reads from the variables that a test lists.
#[cfg(test)]
pub(super) fn with<T>(pairs: &[(&str, &str)], read: impl FnOnce(&Variables) -> T) -> T {
    read(&Variables(&|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let all = [("HOME", "/h"), ("XDG_CACHE_HOME", "/x"), ("HF_HOME", "~/f"), ("HF_HUB_CACHE", "/c")];
        let expected = ["/h/.cache/huggingface/hub", "/x/huggingface/hub", "/h/f/hub", "/c"];
        for (last, cache) in expected.into_iter().enumerate() {
            assert_eq!(with(&all[..=last], |variables| variables.cache()).unwrap(), PathBuf::from(cache));
        }
        assert!(matches!(
            with(&[("HF_HOME", "")], |variables| variables.cache()),
            Err(Error::Setting { .. })
        ));
    }

    #[test]
    fn variables_within_a_path_are_expanded() {
        for (name, value, expected) in [
            ("HF_HOME", "$FOO/x", "/foo/x/hub"),
            ("HF_HUB_CACHE", "${FOO}d$FOO", "/food/foo"),
            ("XDG_CACHE_HOME", "$FOO", "/foo/huggingface/hub"),
            ("HF_HUB_CACHE", "/$FOOD/${BAR}/${FOO/$", "/$FOOD/${BAR}/${FOO/$"),
        ] {
            let cache = with(&[("FOO", "/foo"), (name, value)], |variables| variables.cache());
            assert_eq!(cache.unwrap(), PathBuf::from(expected));
        }
    }

    #[test]
    fn the_hubs_own_offline_switch_beats_that_of_transformers() {
        for (hub, transformers, expected) in [
            ("0", "1", None),
            ("1", "0", Some("HF_HUB_OFFLINE")),
            ("", "1", Some("TRANSFORMERS_OFFLINE")),
            ("", "", None),
        ] {
            let pairs = [("HF_HUB_OFFLINE", hub), ("TRANSFORMERS_OFFLINE", transformers)];
            assert_eq!(with(&pairs, |variables| variables.offline()), expected);
        }
    }
}
