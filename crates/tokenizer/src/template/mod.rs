//! Chat templates, rendered as transformers renders them.

mod bounds;
mod conversation;
mod engine;
mod program;
mod python;
mod source;
mod vocabulary;

use conversation::Conversation;
use serde_json::{Map, Value};
use source::TemplateSources;

use crate::config::TokenizerConfig;
use crate::tokenizer::ControlTokens;
use crate::{Error, Message, TextFiles, Tokenizer};

/// These come from the conversation.
const OWN_VARIABLES: [&str; 2] = ["messages", "add_generation_prompt"];

/// Turns a conversation into the prompt that a model was trained on.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    sources: TemplateSources,
    /// The variables that every rendering starts with.
    defaults: Map<String, Value>,
    control_tokens: Option<ControlTokens>,
}

impl ChatTemplate {
    /// Takes the template from `chat_template.jinja`, `tokenizer_config.json` or `chat_template.json`,
    /// whichever has one first, and checks its syntax.
    pub fn new(files: &TextFiles) -> Result<Self, Error> {
        let sources = TemplateSources::find(files)?;
        engine::check(sources.file, &sources.default.text)?;
        let roles = TokenizerConfig::read(files)?.roles;
        let tokens = roles.into_iter().map(|(role, token)| (role, Value::String(token.content)));
        let defaults = tokens.chain(["tools", "documents"].map(|name| (name.into(), Value::Null))).collect();
        Ok(Self { sources, defaults, control_tokens: None })
    }

    /// The same, for prompts that go to [`Tokenizer::encode_chat`]. If the checkpoint sets `sanitize_control_tokens`,
    /// a control token that a message spells out then stays text.
    pub fn for_tokenizer(files: &TextFiles, tokenizer: &Tokenizer) -> Result<Self, Error> {
        let template = Self::new(files)?;
        let TemplateSources { default, tool_use, .. } = &template.sources;
        let is_written =
            |text: &str| tool_use.iter().chain([default]).any(|source| source.vocabulary.writes(text));
        Ok(Self { control_tokens: tokenizer.control_tokens(is_written)?, ..template })
    }

    /// The text of the token that the checkpoint calls its BOS, if it names one.
    pub fn bos_token(&self) -> Option<&str> {
        self.defaults.get("bos_token")?.as_str()
    }

    /// The prompt for `messages`. With `add_generation_prompt`, it ends by opening the assistant's turn.
    pub fn render(&self, messages: &[Message], add_generation_prompt: bool) -> Result<String, Error> {
        self.render_with(messages, add_generation_prompt, &Map::new())
    }

    /// As [`render`](Self::render), with more variables, such as `tools` or `enable_thinking`.
    pub fn render_with(
        &self,
        messages: &[Message],
        add_generation_prompt: bool,
        variables: &Map<String, Value>,
    ) -> Result<String, Error> {
        let has_tools = variables.get("tools").is_some_and(|tools| !tools.is_null());
        let source = self.sources.tool_use.as_ref().filter(|_| has_tools).unwrap_or(&self.sources.default);
        let is_taken = |name: &str| source.vocabulary.names(name) && !OWN_VARIABLES.contains(&name);
        if let Some(name) = variables.keys().find(|name| !is_taken(name)) {
            return Err(Error::Variable { name: name.clone() });
        }
        let render = |messages: Vec<Value>| {
            let mut context = self.defaults.clone();
            let own = OWN_VARIABLES
                .map(str::to_owned)
                .into_iter()
                .zip([messages.into(), add_generation_prompt.into()]);
            for (name, mut value) in variables.clone().into_iter().chain(own) {
                self.control_tokens.iter().for_each(|tokens| tokens.mark(&mut value));
                context.insert(name, value);
            }
            engine::render(self.sources.file, &source.text, &context)
        };
        Conversation { messages, vocabulary: &source.vocabulary, render: &render }.prompt()
    }
}
