//! `millstream serve`

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::{Args, value_parser};
use millstream_io::note;
use millstream_runtime::{Chat, DEFAULT_MAX_TOKENS, Generation};
use serde_json::json;

use crate::cli::flags::{DEFAULT_MODEL, RunFlags};
use crate::cli::output::Output;
use crate::serve::{self, Settings};
use crate::source::Source;
use crate::{Error, Result};

#[derive(Args)]
pub struct Serve {
    /// A hub name, a checkpoint's folder or an image
    #[arg(default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// The address to listen on; 0.0.0.0 lets other machines in
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    host: IpAddr,
    /// The port to listen on; 0 takes any that is free
    #[arg(long, value_name = "P", default_value_t = 8000)]
    port: u16,
    /// Refuse requests without this key; the variable keeps it out of the list of processes
    #[arg(long, value_name = "KEY", env = "MILLSTREAM_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// What requests call the model [default: its hub name, or the name of its folder or file]
    #[arg(long, value_name = "NAME", value_parser = name)]
    name: Option<String>,
    /// Requests that may wait behind the one that runs; more get status 429
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u16).range(..=1024))]
    queue: u16,
    /// The longest body of a request; longer ones get status 413
    #[arg(long, value_name = "N", default_value_t = 1 << 20, value_parser = value_parser!(u32).range(1..=8 << 20))]
    max_request_bytes: u32,
    /// The most tokens in a reply, for a request that names no limit
    #[arg(long, value_name = "N", default_value_t = const { NonZeroUsize::new(DEFAULT_MAX_TOKENS).unwrap() })]
    max_tokens: NonZeroUsize,
    /// Verify guessed tokens along with each real one; replies are the same
    #[arg(long)]
    speculate: bool,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    output: Output,
}

fn name(text: &str) -> std::result::Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("expected a name")
}

fn address(text: &str) -> std::result::Result<IpAddr, &'static str> {
    let local = text.trim().eq_ignore_ascii_case("localhost").then_some(Ipv4Addr::LOCALHOST.into());
    local.or(text.trim().parse().ok()).ok_or("expected an IP address, such as 127.0.0.1 or ::1")
}

impl Serve {
    pub fn run(&self) -> Result {
        let api_key = self.api_key.as_deref().map(|key| key.trim().to_owned());
        if api_key
            .as_ref()
            .is_some_and(|key| key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(Error::refusal(
                "the key of --api-key or MILLSTREAM_API_KEY must be printable ASCII without spaces, and not empty".to_owned(),
            ));
        }
        if self.run.device.devices().rtl.dumps() {
            return Err(Error::refusal(
                "a server never ends, and so would never finish its --waveform; use `chat`".to_owned(),
            ));
        }
        // A port that is taken is refused before any download.
        let wanted = SocketAddr::new(self.host, self.port);
        let unavailable = |cause| {
            Error::refusal(format!("cannot listen on {wanted}: {cause}; try another --port or --host"))
        };
        let listener = TcpListener::bind(wanted).map_err(unavailable)?;
        let url = format!("http://{}/v1", listener.local_addr().map_err(unavailable)?);

        let chat = Chat::new(self.run.session(&self.model, 0)?)?;
        let (max_tokens, speculate) = (self.max_tokens.get(), self.speculate);
        let settings = Settings {
            names: self.names()?,
            api_key,
            queue: self.queue.into(),
            max_request_bytes: self.max_request_bytes as usize,
            defaults: Generation { max_tokens, speculate, ..chat.prompter.default_generation()? },
        };
        if let Err(error) = chat.prompter.template() {
            note(format_args!("Warning: only /v1/completions will work, since {error}"));
        }
        if !self.host.is_loopback() && settings.api_key.is_none() {
            note("Anyone who can reach this address may use the model; set --api-key to prevent that");
        }
        let (name, device) = (&settings.names[0], self.run.device.devices().kind().name());
        self.output.report(
            &json!({"url": url, "model": name}),
            format_args!("Serving {name} on the {device} at {url}"),
        )?;
        serve::run(listener, chat, settings)
    }

    /// Without `--name`, the model also answers to `MODEL` as it was typed, and to the last part of that.
    fn names(&self) -> Result<Vec<String>> {
        let typed = self.model.to_string_lossy().into_owned();
        let last = |path: &Path| path.file_name().map(|name| name.to_string_lossy().into_owned());
        let short =
            last(&self.model).or_else(|| last(&self.model.canonicalize().ok()?)).unwrap_or(typed.clone());
        Ok(match (&self.name, Source::find(&self.model)?) {
            (Some(name), _) => vec![name.clone()],
            (None, Source::Hub(_)) => vec![typed, short],
            (None, _) => vec![short, typed],
        })
    }
}
