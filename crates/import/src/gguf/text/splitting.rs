//! How text is cut into words before bytes are merged. A GGUF file has only a name for that.

use millstream_io::note;

use crate::error::Result;
use crate::gguf::metadata::Metadata;

const PRE: &str = "tokenizer.ggml.pre";

const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
/// What may stand before a word.
const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
const SPACES: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";
const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const DIGIT: &str = r"\p{N}";
const THREE_DIGITS: &str = r"\p{N}{1,3}";

#[derive(Clone, Copy)]
pub(super) struct Splitting {
    /// Separated by spaces.
    names: &'static str,
    /// Each cuts what the one before has left.
    pub patterns: fn() -> Vec<String>,
    /// Whether a word that is a token is taken as it is, without merging.
    pub takes_whole_words: bool,
    /// Unless the file says.
    pub adds_bos: bool,
}

const fn plain(names: &'static str, patterns: fn() -> Vec<String>) -> Splitting {
    Splitting { names, patterns, takes_whole_words: false, adds_bos: false }
}

const SPLITTINGS: [Splitting; 15] = [
    plain("default", || owned([r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", "[0-9][0-9][0-9]"])),
    plain("falcon", || owned([r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9][0-9][0-9]"])),
    plain("gpt-2 phi-2 mpt olmo jais gigachat a.x-4.0 mellum exaone4 trillion granite-docling", || {
        owned([GPT2])
    }),
    plain("smollm starcoder refact command-r codeshell exaone minerva-7b", || owned([DIGIT, GPT2])),
    plain("qwen2 deepseek-r1-qwen stablelm2 megrez kormo hunyuan solar-open", || {
        vec![by_letters(r"\p{L}", DIGIT)]
    }),
    plain("qwen35", || vec![by_letters(r"\p{L}\p{M}", DIGIT)]),
    plain("dbrx smaug-bpe chatglm-bpe", llama3),
    Splitting { takes_whole_words: true, ..plain("glm4", llama3) },
    Splitting {
        takes_whole_words: true,
        adds_bos: true,
        ..plain("llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0", llama3)
    },
    Splitting {
        takes_whole_words: true,
        adds_bos: true,
        ..plain("tekken pixtral", || vec![by_case("", "", DIGIT, "/")])
    },
    plain("gpt-4o llama4 kanana2 minimax-m2", || {
        vec![by_case("", &format!("{CONTRACTION}?"), THREE_DIGITS, "/")]
    }),
    plain("kimi-k2", || {
        vec![format!(
            r"\p{{Han}}+|{}",
            by_case(r"&&[^\p{Han}]", &format!("{CONTRACTION}?"), THREE_DIGITS, "")
        )]
    }),
    plain("deepseek-v3 hunyuan-dense joyai-llm", || {
        let words = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*";
        owned([THREE_DIGITS, r"[\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+", &format!("{words}|{SPACES}")])
    }),
    plain("deepseek-coder", || {
        owned([r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", r"[\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+", DIGIT])
    }),
    plain("seed-coder", || {
        vec![format!(r"{CONTRACTION}|{LEAD}\p{{L}}+|{DIGIT}| ?[^\s\p{{L}}\p{{N}}]+|{SPACES}")]
    }),
];

fn owned<const N: usize>(patterns: [&str; N]) -> Vec<String> {
    patterns.map(str::to_owned).into()
}

fn llama3() -> Vec<String> {
    vec![by_letters(r"\p{L}", THREE_DIGITS)]
}

/// A word is a run of these `letters`.
fn by_letters(letters: &str, number: &str) -> String {
    format!(r"{CONTRACTION}|{LEAD}[{letters}]+|{number}| ?[^\s{letters}\p{{N}}]+[\r\n]*|{SPACES}")
}

/// A word also ends where a capital follows a small letter. `except` narrows the letters, and signs may end in `trailing`.
fn by_case(except: &str, contraction: &str, number: &str, trailing: &str) -> String {
    let upper = format!(r"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{except}]");
    let lower = format!(r"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{except}]");
    let words = format!("{LEAD}{upper}*{lower}+{contraction}|{LEAD}{upper}+{lower}*{contraction}");
    format!(r"{words}|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{trailing}]*|{SPACES}")
}

impl Splitting {
    pub fn read(metadata: Metadata) -> Result<Self> {
        let name = metadata.get(PRE)?.unwrap_or_else(|| {
            note(format_args!(
                "{} has no `{PRE}`, so text is split as llama.cpp does by default, which may not be the model's way",
                metadata.path.display()
            ));
            "default"
        });
        let names = |splitting: &Self| splitting.names.split(' ');
        SPLITTINGS.into_iter().find(|splitting| names(splitting).any(|known| known == name)).ok_or_else(
            || {
                let known = Vec::from_iter(SPLITTINGS.iter().flat_map(names)).join(", ");
                metadata.unsupported(
                    PRE,
                    format_args!("use the model's safetensors, or a file with one of {known}"),
                )
            },
        )
    }
}
