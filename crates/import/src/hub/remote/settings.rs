//! Where the hub is, and how to talk to it.

use std::time::Duration;

use millstream_io::files::read_text;
use millstream_io::limits::SETTINGS_BYTES;
use millstream_io::number;
use ureq::http::Uri;

use super::limits;
use crate::hub::Error;
use crate::hub::variables::{Variables, invalid};

/// Not `Debug`, since it holds secrets.
pub(in crate::hub) struct Settings {
    /// Without a closing slash. It may hold a password, so messages give [`Self::host`].
    pub endpoint: String,
    /// The endpoint's scheme, host and port.
    pub host: String,
    pub token: Option<String>,
    pub quiet: bool,
    pub metadata_timeout: Duration,
    /// The longest silence during a download, not a bound on the whole.
    pub download_timeout: Duration,
}

impl Settings {
    pub fn read(variables: &Variables) -> Result<Self, Error> {
        let endpoint = variables.text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let not_a_url =
            "is not a URL; write it like https://huggingface.co, with any password percent-encoded";
        Ok(Self {
            host: public_host(&endpoint).ok_or_else(|| invalid("HF_ENDPOINT", not_a_url))?,
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token(variables)?,
            quiet: variables.flag("HF_HUB_DISABLE_PROGRESS_BARS"),
            metadata_timeout: timeout(variables, "HF_HUB_ETAG_TIMEOUT")?,
            download_timeout: timeout(variables, "HF_HUB_DOWNLOAD_TIMEOUT")?,
        })
    }
}

fn public_host(endpoint: &str) -> Option<String> {
    let uri: Uri = endpoint.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let authority = uri.authority()?.as_str();
    // A bare `/`, `?` or `#` in a password ends the authority early, and the user's name would be taken for the host.
    if endpoint.matches('@').count() != authority.matches('@').count() {
        return None;
    }
    Some(format!("{scheme}://{}", authority.rsplit('@').next()?))
}

fn token(variables: &Variables) -> Result<Option<String>, Error> {
    if variables.flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return Ok(None);
    }
    let found = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]
        .into_iter()
        .find_map(|name| Some((name.to_owned(), variables.text(name)?)));
    let file = variables.path("HF_TOKEN_PATH").or_else(|| Some(variables.hub_home()?.join("token")));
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

fn timeout(variables: &Variables, name: &str) -> Result<Duration, Error> {
    let Some(text) = variables.text(name) else { return Ok(limits::DEFAULT_TIMEOUT) };
    match number(text.as_str()) {
        Some(seconds) if seconds > 0.0 => {
            Ok(Duration::from_secs_f64(seconds.min(limits::LONGEST_TIMEOUT.as_secs_f64())))
        }
        _ => Err(invalid(name, &format!("is {text:?}; set it to a positive number of seconds"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hub::variables::with;

    #[test]
    fn a_token_is_read_as_powershell_saves_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"\xff\xfeh\0f\0\r\0\n\0").unwrap();
        let settings = with(&[("HF_TOKEN_PATH", file.path().to_str().unwrap())], Settings::read);
        assert_eq!(settings.unwrap().token.as_deref(), Some("hf"));
    }

    #[test]
    fn huge_timeouts_are_capped() {
        for seconds in ["1500000000", "1e300", "inf"] {
            let settings = with(&[("HF_HUB_ETAG_TIMEOUT", seconds)], Settings::read).unwrap();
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
            ("HF_ENDPOINT", "me:secret@mirror.example"),
            ("HF_ENDPOINT", "https://me:secret/word@mirror.example"),
            ("HF_ENDPOINT", "https://me:secret#word@mirror.example"),
            ("HF_TOKEN", "secret\nword"),
        ] {
            let message = with(&[(name, value)], Settings::read).err().unwrap().to_string();
            assert!(message.starts_with(name) && !message.contains("secret"), "{message}");
        }
    }
}
