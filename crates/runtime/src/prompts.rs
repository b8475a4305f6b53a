//! Turns prompts into tokens. It needs no device, so a server can do it while another request runs.

use std::sync::OnceLock;

use millstream_image::Image;
use millstream_tokenizer::{ChatTemplate, Message, TextFiles, Tokenizer};
use serde_json::{Map, Value};

use crate::settings::checkpoint_generation;
use crate::{Error, Generation, Result};

/// Few texts have more bytes to a token than this.
const BYTES_PER_TOKEN: usize = 8;

/// What to continue.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// All of it.
    pub ids: Vec<u32>,
    /// How many of them the next prompt is likely to begin with.
    pub shared_prefix: Option<usize>,
    /// Whether the reply goes on with plain text, rather than opening a turn.
    pub is_raw: bool,
}

impl Prompt {
    /// Tokens that stand for plain text.
    pub fn raw(ids: Vec<u32>) -> Self {
        Self { ids, shared_prefix: None, is_raw: true }
    }

    /// The same, for a session that will get more prompts that begin alike.
    #[must_use]
    pub fn kept(self) -> Self {
        Self { shared_prefix: self.shared_prefix.or(Some(self.ids.len())), ..self }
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
    vocabulary: usize,
}

impl Prompter {
    /// Takes them from an image. Text that is far too long for `context` will be refused before all of it is read.
    pub fn new(image: &Image, context: usize) -> Result<Self> {
        let files = TextFiles::from_blobs(image.text_files())?;
        Ok(Self {
            tokenizer: Tokenizer::new(&files)?,
            files,
            template: OnceLock::new(),
            forgets: image.manifest().forgets(),
            context,
            vocabulary: image.vocabulary(),
        })
    }

    /// The checkpoint's own settings. A note names any that is not applied.
    pub fn default_generation(&self) -> Result<Generation> {
        checkpoint_generation(&self.files, &self.tokenizer)
    }

    /// The most tokens in a prompt and its reply.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The model's ids are below this.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    /// Refuses a prompt that the model cannot read.
    pub fn check(&self, prompt: &Prompt) -> Result {
        let Self { context, vocabulary, .. } = *self;
        let needed = prompt.ids.len();
        match prompt.ids.iter().find(|&&id| id as usize >= vocabulary) {
            _ if needed == 0 => Err(Error::EmptyPrompt),
            _ if needed > context => Err(Error::ContextFull { needed, context }),
            Some(&id) => Err(Error::UnknownToken { id, vocabulary }),
            None => Ok(()),
        }
    }

    /// Text, with no template.
    pub fn text(&self, text: &str) -> Result<Prompt> {
        Ok(Prompt::raw(self.tokenize(text, true)?))
    }

    /// A conversation that ends here.
    pub fn messages(&self, messages: &[Message]) -> Result<Prompt> {
        Ok(Prompt { ids: self.encode(messages, true, &Map::new())?, shared_prefix: None, is_raw: false })
    }

    /// A conversation that may go on, so its turns so far are kept ready. The template also gets `variables`.
    pub fn turn(&self, messages: &[Message], variables: &Map<String, Value>) -> Result<Prompt> {
        let ids = self.encode(messages, true, variables)?;
        // A template may rewrite this reply once it is history, but not the turns before it.
        let history = self.forgets.then(|| self.encode(messages, false, variables)).transpose()?;
        let shared_prefix =
            history.map(|history| ids.iter().zip(&history).take_while(|(now, later)| now == later).count());
        Ok(Prompt { ids, shared_prefix, is_raw: false })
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
