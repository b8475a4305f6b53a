//! Turns prompts into tokens. It needs no device, so a server can do it while another request runs.

use std::sync::OnceLock;

use millstream_image::Image;
use millstream_tokenizer::{
    ChatTemplate, Message, PartialSampling, Sampling, TextFiles, Tokenizer, stop_tokens,
};
use serde_json::{Map, Value};

use crate::{Error, Generation, Result};

/// The most tokens in a reply, unless another limit is asked for.
pub const DEFAULT_MAX_TOKENS: usize = 1024;

/// Few texts have more bytes to a token than this.
const BYTES_PER_TOKEN: usize = 8;

/// What to continue.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// All of it.
    pub ids: Vec<u32>,
    /// How many of them the next prompt is likely to begin with.
    pub lasting: Option<usize>,
    /// Whether the reply goes on with plain text, rather than opening a turn.
    pub is_raw: bool,
}

impl Prompt {
    /// Tokens that stand for plain text.
    pub fn raw(ids: Vec<u32>) -> Self {
        Self { ids, lasting: None, is_raw: true }
    }

    /// The same, for a session that will get more prompts that begin alike.
    #[must_use]
    pub fn kept(self) -> Self {
        Self { lasting: self.lasting.or(Some(self.ids.len())), ..self }
    }
}

/// A checkpoint's tokenizer, template and settings.
pub struct Prompter {
    files: TextFiles,
    pub(crate) tokenizer: Tokenizer,
    /// Built on first use, since raw prompts need none.
    template: OnceLock<ChatTemplate>,
    forgets: bool,
    context: usize,
}

impl Prompter {
    /// Takes them from an image. Text that is far too long for `context` will be refused before all of it is read.
    pub fn new(image: &Image, context: usize) -> Result<Self> {
        let (files, forgets) = (TextFiles::from_blobs(image.text_files())?, image.manifest().forgets());
        Ok(Self { tokenizer: Tokenizer::new(&files)?, files, template: OnceLock::new(), forgets, context })
    }

    /// The checkpoint's own settings: its stop tokens, and greedy choice unless it asks for sampling.
    pub fn default_generation(&self) -> Result<Generation> {
        Ok(Generation {
            sampling: PartialSampling::suggested(&self.files)?.or(Sampling::default()),
            max_tokens: DEFAULT_MAX_TOKENS,
            stop_tokens: stop_tokens(&self.files, &self.tokenizer)?,
            stop_strings: Vec::new(),
            speculate: false,
        })
    }

    /// Text, with no template.
    pub fn text(&self, text: &str) -> Result<Prompt> {
        Ok(Prompt::raw(self.tokenize(text, true)?))
    }

    /// A conversation that ends here.
    pub fn messages(&self, messages: &[Message]) -> Result<Prompt> {
        Ok(Prompt { ids: self.encode(messages, true, &Map::new())?, lasting: None, is_raw: false })
    }

    /// A conversation that may go on, so its turns so far are kept ready. The template also gets `variables`.
    pub fn turn(&self, messages: &[Message], variables: &Map<String, Value>) -> Result<Prompt> {
        let ids = self.encode(messages, true, variables)?;
        // A template may rewrite this reply once it is history, but not the turns before it.
        let history = self.forgets.then(|| self.encode(messages, false, variables)).transpose()?;
        let lasting =
            history.map(|history| ids.iter().zip(&history).take_while(|(now, later)| now == later).count());
        Ok(Prompt { ids, lasting, is_raw: false })
    }

    /// The chat template, unless it is missing or broken.
    pub fn template(&self) -> Result<&ChatTemplate> {
        match self.template.get() {
            Some(template) => Ok(template),
            None => {
                Ok(ChatTemplate::new(&self.files).map(|template| self.template.get_or_init(|| template))?)
            }
        }
    }

    fn encode(
        &self,
        messages: &[Message],
        for_reply: bool,
        variables: &Map<String, Value>,
    ) -> Result<Vec<u32>> {
        self.tokenize(&self.template()?.render_with(messages, for_reply, variables)?, false)
    }

    /// A tokenizer takes some hundred bytes for each of its text's, so a long text is first judged by its start. The
    /// cut can change only the last few tokens, which a margin of a whole context covers.
    fn tokenize(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        let (context, mut length) = (self.context, (BYTES_PER_TOKEN * self.context).max(1 << 16));
        while 2 * length < text.len() {
            let end = (0..=length).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
            let needed = self.tokenizer.encode(&text[..end], add_special_tokens)?.len();
            if needed > 2 * context {
                return Err(Error::FarTooLong { bytes: text.len(), context });
            }
            length *= 2;
        }
        Ok(self.tokenizer.encode(text, add_special_tokens)?)
    }
}
