//! `millstream serve`

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use serde_json::json;

use crate::api::board::give_up_root;
use crate::cli::flags::{DEFAULT_MODEL, RunFlags};
use crate::cli::messages::Console;
use crate::cli::numbers::whole;
use crate::cli::output::Output;
use crate::server::{Server, Settings};
use crate::{Error, Model, Observer, Result};

#[derive(Args)]
pub struct Serve {
    /// A hub name, a checkpoint's folder, a GGUF file or an image
    #[arg(default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// The address to listen on; 0.0.0.0 lets other machines in
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    host: IpAddr,
    /// The port to listen on; 0 takes any that is free
    #[arg(long, value_name = "P", default_value_t = 8000, value_parser = whole::<u16>)]
    port: u16,
    /// Refuse requests without this key; the variable keeps it out of the list of processes
    #[arg(long, value_name = "KEY", env = "MILLSTREAM_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// What requests call the model [default: its hub name, or the name of its folder or file]
    #[arg(long, value_name = "NAME", value_parser = name)]
    name: Option<String>,
    /// Requests that may wait behind the one that runs; more get status 429
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = within::<0, 1024>)]
    queue: usize,
    /// The longest body of a request; longer ones get status 413
    #[arg(long, value_name = "N", default_value_t = 1 << 20, value_parser = within::<1, { 8 << 20 }>)]
    max_request_bytes: usize,
    /// The most tokens in a reply, for a request that names no limit [default: the checkpoint's, or 1024]
    #[arg(long, value_name = "N", value_parser = within::<1, { usize::MAX }>)]
    max_tokens: Option<usize>,
    /// Refuse a request that has an unknown field, rather than name the field and go on
    #[arg(long)]
    strict: bool,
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

fn within<const LEAST: usize, const MOST: usize>(text: &str) -> std::result::Result<usize, String> {
    match whole(text)? {
        number if number < LEAST => Err(format!("it must be at least {LEAST}")),
        number if number > MOST => Err(format!("it must be at most {MOST}")),
        number => Ok(number),
    }
}

impl Serve {
    pub fn run(&self) -> Result {
        if self.run.device.waveform.is_some() {
            return Err(Error::refusal("a server has no last program, to finish its --waveform; use `chat`"));
        }
        let settings = Settings {
            names: self.names(),
            api_key: self.api_key()?,
            queue: self.queue,
            max_request_bytes: self.max_request_bytes,
            max_tokens: self.max_tokens,
            speculate: self.speculate,
            strict: self.strict,
        };
        // A port that is taken is refused before any download.
        let wanted = SocketAddr::new(self.host, self.port);
        let server = Server::bind(wanted, Arc::new(Console)).map_err(|cause| {
            Error::refusal(format!("cannot listen on {wanted}: {cause}; try another --port or --host"))
        })?;

        let url = format!("http://{}/v1", server.address());
        let name = settings.names[0].clone();
        let announce = |model: &Model| {
            let text = format!("Serving {name} on the {} at {url}", model.device().name());
            self.output.report(&json!({"url": url, "model": name}), text)
        };
        server.run(settings, |log| self.load(log), announce)
    }

    fn load(&self, log: Arc<dyn Observer>) -> Result<Model> {
        let model = Model::load(&self.model, &self.run.options()?.observer(log.clone()))?;
        if model.device().is_board()
            && let Some(user) = give_up_root()?
        {
            log.note(&format!(
                "The board's pages are mapped, so the server goes on as user {user} and not as root"
            ));
        }
        if let Err(error) = model.prompter().check_template() {
            log.note(&format!("Warning: only /v1/completions will work, since {error}"));
        }
        if !self.host.to_canonical().is_loopback() && self.api_key.is_none() {
            log.note("Anyone who can reach this address may use the model; set --api-key to prevent that");
        }
        Ok(model)
    }

    fn api_key(&self) -> Result<Option<String>> {
        match self.api_key.as_deref().map(str::trim) {
            Some(key) if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Error::refusal(
                    "the key of --api-key or MILLSTREAM_API_KEY must be printable ASCII without spaces, and not empty",
                ))
            }
            key => Ok(key.map(str::to_owned)),
        }
    }

    /// Without `--name`, the model also answers to `MODEL` as it was typed, and to the last part of that.
    fn names(&self) -> Vec<String> {
        let typed = self.model.to_string_lossy().into_owned();
        let last = |path: &Path| path.file_name().map(|name| name.to_string_lossy().into_owned());
        let short =
            last(&self.model).or_else(|| last(&self.model.canonicalize().ok()?)).unwrap_or(typed.clone());
        match &self.name {
            Some(name) => vec![name.clone()],
            None if self.model.exists() => vec![short, typed],
            // What is no path is a hub name, which is listed whole.
            None => vec![typed, short],
        }
    }
}
