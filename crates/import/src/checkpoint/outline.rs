//! A model's shapes, from as little of its files as gives them.

use std::path::Path;

use millstream_graph::Model;

use super::{Checkpoint, folder};
use crate::error::Result;
use crate::gguf::Need;
use crate::{Config, is_gguf, quantized};

/// What work that only counts or times needs of a model. How the weights are quantized makes no difference to it.
#[derive(Debug)]
pub struct Outline(Basis);

#[derive(Debug)]
enum Basis {
    Config(Config),
    /// Its weights may be absent.
    Headers(Box<Checkpoint>),
}

impl Outline {
    /// Reads a config file, a checkpoint's folder, or a GGUF file, which may end after its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let headers = |checkpoint| Self(Basis::Headers(Box::new(checkpoint)));
        if is_gguf(path) {
            return Checkpoint::from_gguf(path, Need::Headers).map(headers);
        }
        if !path.is_dir() {
            return Ok(Self(Basis::Config(Config::read(path)?)));
        }
        let config = Config::read(folder::config_file(path)?)?;
        match quantized::settings(&config)? {
            Some(_) => Ok(Self(Basis::Config(config))),
            None => Checkpoint::from_folder(path).map(headers),
        }
    }

    /// As [`Checkpoint::config`].
    pub fn config(&self) -> &Config {
        match &self.0 {
            Basis::Config(config) => config,
            Basis::Headers(checkpoint) => checkpoint.config(),
        }
    }

    /// Refuses a model whose weights or vocabulary would be refused, as far as its config or its headers show. This
    /// saves a download.
    pub fn check_readable(&self) -> Result<()> {
        match &self.0 {
            Basis::Headers(checkpoint) if checkpoint.gguf().is_some() => {
                Checkpoint::from_gguf(&checkpoint.path, Need::ReadableHeaders)?.text_files().map(drop)
            }
            _ => quantized::check_settings(self.config()),
        }
    }

    /// The graph. It has the checkpoint's operators and shapes, but is not for running its weights.
    pub fn model(&self) -> Result<Model> {
        match &self.0 {
            Basis::Config(config) => config.model(),
            Basis::Headers(checkpoint) => checkpoint.model(),
        }
    }
}
