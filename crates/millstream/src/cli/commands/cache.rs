//! `millstream cache`

use clap::{Args, Subcommand};
use indicatif::DecimalBytes;
use millstream_io::same_word;
use serde_json::json;

use crate::cache::{CacheEntry, ImageCache};
use crate::cli::output::Output;
use crate::{Error, Result};

#[derive(Args)]
pub struct Cache {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Show the entries, the largest first; this is the default
    List,
    /// Remove entries; whatever is needed again is made again. Downloads are Hugging Face's, and stay
    Clear {
        /// Ids or kinds, as `list` shows them [default: everything]
        #[arg(value_name = "ID|KIND")]
        entries: Vec<String>,
    },
}

impl Cache {
    pub fn run(&self) -> Result {
        let cache = ImageCache::from_environment()?;
        let mut entries = cache.entries()?;
        let mut lines: Vec<String> = Vec::new();
        let verb = if let Some(Action::Clear { entries: wanted }) = &self.action {
            let names =
                |entry: &CacheEntry, word: &String| same_word(&entry.id, word) || same_word(entry.kind, word);
            let is_kind = |word: &String| CacheEntry::KINDS.iter().any(|kind| same_word(kind, word));
            if let Some(word) =
                wanted.iter().find(|word| !is_kind(word) && !entries.iter().any(|entry| names(entry, word)))
            {
                let problem =
                    format!("no entry has the id or kind `{word}`; `millstream cache list` shows them");
                return Err(Error::file(cache.folder(), problem));
            }
            entries.retain(|entry| wanted.is_empty() || wanted.iter().any(|word| names(entry, word)));
            entries.iter().try_for_each(CacheEntry::remove)?;
            "removed from"
        } else {
            let row = |CacheEntry { id, kind, bytes, about, .. }: &CacheEntry| {
                format!(
                    "{id:<12}  {kind:<7}{:>10}  {}",
                    DecimalBytes(*bytes).to_string(),
                    about.replace(char::is_control, " ")
                )
            };
            lines.extend(entries.iter().map(row));
            "in"
        };
        let (bytes, folder) = (entries.iter().map(|entry| entry.bytes).sum(), cache.folder().display());
        let noun = if entries.len() == 1 { "entry" } else { "entries" };
        lines.push(format!("{} {noun}, {}, {verb} {folder}", entries.len(), DecimalBytes(bytes)));
        let json = json!({"folder": folder.to_string(), "bytes": bytes, "entries": entries});
        Output { json: self.json }.report(&json, lines.join("\n"))
    }
}
