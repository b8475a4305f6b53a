//! The `HF_*` variables, with the meanings and precedence that `huggingface_hub` gives them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use millstream_io::files::read_text;
use millstream_io::limits::SETTINGS_BYTES;
use millstream_io::{number, switch};
use ureq::http::Uri;

use crate::hub::{Error, limits};

/// Not `Debug`, since it holds the token.
pub(crate) struct Settings {
    pub cache: PathBuf,
    /// Without a closing slash.
    pub endpoint: String,
    pub token: Option<String>,
    pub offline: bool,
    pub quiet: bool,
    pub metadata_timeout: Duration,
    /// The longest silence during a download, not a bound on the whole.
    pub download_timeout: Duration,
}

impl Settings {
    pub fn read(lookup: &dyn Fn(&str) -> Option<OsString>) -> Result<Self, Error> {
        let variables = Variables(lookup);
        let home = variables.path("HF_HOME").or_else(|| {
            let caches =
                variables.path("XDG_CACHE_HOME").or_else(|| Some(variables.home()?.join(".cache")))?;
            Some(caches.join("huggingface"))
        });
        let cache = (variables.path("HF_HUB_CACHE"))
            .or_else(|| variables.path("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(home.as_ref()?.join("hub")))
            .ok_or_else(|| invalid("HOME", "is not set; set it or HF_HOME to a folder for the cache"))?;
        let token_file = variables.path("HF_TOKEN_PATH").or_else(|| Some(home?.join("token")));
        Ok(Self {
            cache,
            endpoint: variables.endpoint()?,
            token: variables.token(token_file)?,
            offline: variables.flag("HF_HUB_OFFLINE") || variables.flag("TRANSFORMERS_OFFLINE"),
            quiet: variables.flag("HF_HUB_DISABLE_PROGRESS_BARS"),
            metadata_timeout: variables.timeout("HF_HUB_ETAG_TIMEOUT")?,
            download_timeout: variables.timeout("HF_HUB_DOWNLOAD_TIMEOUT")?,
        })
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        Some(self.0(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn flag(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| switch(value.as_str()) == Some(true))
    }

    fn home(&self) -> Option<PathBuf> {
        ["HOME", "USERPROFILE"]
            .into_iter()
            .filter_map(self.0)
            .find(|home| !home.is_empty())
            .map(PathBuf::from)
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.0(name).filter(|value| !value.is_empty())?);
        match (path.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => Some(home.join(rest)),
            _ => Some(path),
        }
    }

    fn endpoint(&self) -> Result<String, Error> {
        let endpoint = self.text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        match endpoint.parse::<Uri>() {
            Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => {
                Ok(endpoint.trim_end_matches('/').to_owned())
            }
            _ => Err(invalid("HF_ENDPOINT", "is not a URL; write it like https://huggingface.co")),
        }
    }

    fn token(&self, file: Option<PathBuf>) -> Result<Option<String>, Error> {
        if self.flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
            return Ok(None);
        }
        let found = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]
            .into_iter()
            .find_map(|name| Some((name.to_owned(), self.text(name)?)));
        let (origin, token) = match (found, file.filter(|file| file.is_file())) {
            (Some(found), _) => found,
            (None, Some(file)) => (file.display().to_string(), read_text(&file, SETTINGS_BYTES)?),
            (None, None) => return Ok(None),
        };
        let token = token.trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(invalid(&origin, "holds characters that no token has; copy the token again"));
        }
        Ok((!token.is_empty()).then(|| token.to_owned()))
    }

    fn timeout(&self, name: &str) -> Result<Duration, Error> {
        let Some(text) = self.text(name) else { return Ok(limits::DEFAULT_TIMEOUT) };
        match number(text.as_str()) {
            Some(seconds) if seconds > 0.0 => {
                Ok(Duration::from_secs_f64(seconds.min(limits::LONGEST_TIMEOUT.as_secs_f64())))
            }
            _ => Err(invalid(name, &format!("is {text:?}; set it to a positive number of seconds"))),
        }
    }
}

fn invalid(variable: &str, problem: &str) -> Error {
    Error::Setting { variable: variable.to_owned(), problem: problem.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<Settings, Error> {
        Settings::read(&|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let all = [("HOME", "/h"), ("XDG_CACHE_HOME", "/x"), ("HF_HOME", "~/f"), ("HF_HUB_CACHE", "/c")];
        let expected = ["/h/.cache/huggingface/hub", "/x/huggingface/hub", "/h/f/hub", "/c"];
        for (last, cache) in expected.into_iter().enumerate() {
            assert_eq!(read(&all[..=last]).unwrap().cache, PathBuf::from(cache));
        }
        assert!(matches!(read(&[("HF_HOME", "")]), Err(Error::Setting { .. })));
    }

    #[test]
    fn a_token_is_read_as_powershell_saves_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"\xff\xfeh\0f\0\r\0\n\0").unwrap();
        let settings = read(&[("HF_HUB_CACHE", "/c"), ("HF_TOKEN_PATH", file.path().to_str().unwrap())]);
        assert_eq!(settings.unwrap().token.as_deref(), Some("hf"));
    }

    #[test]
    fn huge_timeouts_are_capped() {
        for seconds in ["1500000000", "1e300", "inf"] {
            let settings = read(&[("HF_HUB_CACHE", "/c"), ("HF_HUB_ETAG_TIMEOUT", seconds)]).unwrap();
            assert_eq!(settings.metadata_timeout, limits::LONGEST_TIMEOUT);
        }
    }

    #[test]
    fn bad_values_are_refused_by_name() {
        for (name, value) in [
            ("HF_HUB_ETAG_TIMEOUT", "soon"),
            ("HF_HUB_DOWNLOAD_TIMEOUT", "-1"),
            ("HF_HUB_DOWNLOAD_TIMEOUT", "NaN"),
            ("HF_ENDPOINT", "mirror.example"),
            ("HF_TOKEN", "secret\nword"),
        ] {
            let message = read(&[("HF_HUB_CACHE", "/c"), (name, value)]).err().unwrap().to_string();
            assert!(message.starts_with(name) && !message.contains("secret"), "{message}");
        }
    }
}
