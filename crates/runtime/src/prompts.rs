//! Turns prompts into tokens. It needs no device, so a server can do it while another request runs.

use std::sync::OnceLock;

use millstream_image::Image;
use millstream_io::check_cancelled;
use millstream_tokenizer::{ChatTemplate, Message, TextFiles, Tokenizer};
use serde_json::{Map, Value};

use crate::settings::checkpoint_generation;
use crate::{Context, Error, Generation, Result};

const WINDOW_BYTES: usize = 1 << 16;
/// More than a cut through a word or an added token can add.
const TOKENS_PER_CUT: usize = 64;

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
    context: Context,
    vocabulary: usize,
}

impl Prompter {
    /// Takes them from an image.
    pub fn new(image: &Image, context: Context) -> Result<Self> {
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
        checkpoint_generation(&self.files, &self.tokenizer, self.vocabulary)
    }

    /// The most tokens in a prompt and its reply.
    pub fn context(&self) -> usize {
        self.context.positions
    }

    /// The model's ids are below this.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    /// Refuses a prompt that the model cannot read.
    pub fn check(&self, prompt: &Prompt) -> Result {
        if prompt.ids.is_empty() {
            return Err(Error::EmptyPrompt);
        }
        self.context.check(prompt.ids.len())?;
        let vocabulary = self.vocabulary;
        match prompt.ids.iter().find(|&&id| id as usize >= vocabulary) {
            Some(&id) => Err(Error::UnknownToken { id, vocabulary }),
            None => Ok(()),
        }
    }

    /// Text, with no template. One that has far more than `room` tokens is refused before all of it is read.
    pub fn text(&self, text: &str, room: usize) -> Result<Prompt> {
        self.check_length(text, room)?;
        Ok(Prompt::raw(self.tokenizer.encode(text, true)?))
    }

    /// The same for a conversation, whose turns so far are kept ready. The template also gets `variables`.
    pub fn chat(&self, messages: &[Message], variables: &Map<String, Value>, room: usize) -> Result<Prompt> {
        let template = self.template()?;
        let text = template.render_with(messages, true, variables)?;
        self.check_length(&text, room)?;
        let ids = self.tokenizer.encode_chat(&text)?;
        // A template may rewrite this reply once it is history, but not the turns before it. One that insists on a
        // reply leaves that open.
        let mut shared_prefix = None;
        if self.forgets
            && let Ok(history) = template.render_with(messages, false, variables)
        {
            self.check_length(&history, room)?;
            let history = self.tokenizer.encode_chat(&history)?;
            shared_prefix = Some(ids.iter().zip(&history).take_while(|(now, later)| now == later).count());
        }
        Ok(Prompt { ids, shared_prefix, is_raw: false })
    }

    /// The chat template, unless it is missing or broken.
    pub fn template(&self) -> Result<&ChatTemplate> {
        if let Some(template) = self.template.get() {
            return Ok(template);
        }
        let template = ChatTemplate::for_tokenizer(&self.files, &self.tokenizer)?;
        Ok(self.template.get_or_init(|| template))
    }

    /// A tokenizer takes some hundred bytes for each of its text's, so a long text is first counted window by window.
    fn check_length(&self, text: &str, room: usize) -> Result {
        let mut rest = text;
        let mut tokens = 0;
        while rest.len() > 2 * WINDOW_BYTES {
            check_cancelled()?;
            let end = (WINDOW_BYTES..).find(|&end| rest.is_char_boundary(end)).unwrap_or(rest.len());
            tokens += self.tokenizer.encode_chat(&rest[..end])?.len().saturating_sub(TOKENS_PER_CUT);
            if tokens > room {
                let about = tokens * text.len() / (text.len() - rest.len() + end);
                return Err(Error::FarTooLong { bytes: text.len(), about, context: self.context });
            }
            rest = &rest[end..];
        }
        Ok(())
    }
}
