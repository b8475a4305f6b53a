//! The names of a checkpoint's files, so that what is downloaded is what is read.

/// The model's shapes.
pub const CONFIG: &str = "config.json";
/// All the weights.
pub const WEIGHTS: &str = "model.safetensors";
/// Lists the shards that stand in for [`WEIGHTS`].
pub const WEIGHTS_INDEX: &str = "model.safetensors.index.json";
/// The tokenizer.
pub const TOKENIZER: &str = "tokenizer.json";
/// The ranks that stand in for [`TOKENIZER`].
pub const TIKTOKEN: &str = "tiktoken.model";
/// Sampling and stop tokens.
pub const GENERATION_CONFIG: &str = "generation_config.json";
/// Special tokens, and often the chat template.
pub const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
/// The older place for special tokens.
pub const SPECIAL_TOKENS: &str = "special_tokens_map.json";
/// The chat template alone.
pub const TEMPLATE_JINJA: &str = "chat_template.jinja";
/// The chat template, as a processor saves it.
pub const TEMPLATE_JSON: &str = "chat_template.json";

/// A checkpoint has one of these.
pub const TOKENIZERS: [&str; 2] = [TOKENIZER, TIKTOKEN];
/// The small files that a checkpoint may lack.
pub const OPTIONAL: [&str; 5] =
    [GENERATION_CONFIG, TOKENIZER_CONFIG, SPECIAL_TOKENS, TEMPLATE_JINJA, TEMPLATE_JSON];
