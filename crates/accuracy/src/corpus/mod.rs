//! Named texts, cut into windows of tokens.

pub(crate) mod built_in;
mod documents;
mod passages;
mod plain;
mod records;
mod replies;
mod text;
mod window;

pub use self::records::RecordError;
pub use self::text::Text;
pub use self::window::{Window, Windows};
use crate::{Encoder, Error, Result};

/// One source or more, each of which is judged by itself.
#[derive(Clone, Debug)]
pub struct Corpus {
    /// In the order in which they were given.
    pub sources: Vec<Source>,
}

/// The windows of one text.
#[derive(Clone, Debug)]
pub struct Source {
    /// The text's name, or how it was generated.
    pub name: String,
    /// Of a text with plain line ends, or of generated ids as little-endian words.
    pub sha256: String,
    /// In the text's order.
    pub windows: Vec<Window>,
    /// `None` for generated text.
    pub coverage: Option<Coverage>,
}

/// The text that some windows were taken from, and how.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub(crate) tokens: usize,
    /// Whether `tokens` is scaled up from the parts that were tokenized.
    pub(crate) is_estimate: bool,
    pub(crate) from_start: bool,
    pub(crate) assistant_only: bool,
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn as_bytes(ids: &[u32]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_le_bytes()).collect()
}

impl Corpus {
    /// Windows to score, with `windows.positions` positions in each text.
    pub fn read(texts: &[Text], encoder: &Encoder, windows: Windows) -> Result<Self> {
        let read = |text: &Text| match text.documents(encoder, windows.assistant_only)? {
            Some(documents) => documents::to_score(text, &documents, encoder, windows),
            None => plain::to_score(text, encoder, windows),
        };
        Self::of(texts.iter().map(read).collect::<Result<_>>()?)
    }

    /// Windows of up to `length` tokens that are spread over the texts, to calibrate on. All their positions count, or
    /// in a text that has replies only the assistant's.
    ///
    /// The texts have equal shares of the tokens of `budget` whole windows, and what a short one leaves goes to the
    /// longer ones. Each gives at least one window.
    pub fn sample(
        texts: &[Text],
        encoder: &Encoder,
        length: usize,
        budget: usize,
        assistant_only: bool,
    ) -> Result<Self> {
        let mut shortest_first = Vec::from_iter(texts.iter().enumerate());
        shortest_first.sort_by_key(|(_, text)| text.contents.len());
        let (mut sources, mut left) = (Vec::new(), budget * length);
        for (place, text) in shortest_first {
            let share = (left / (texts.len() - sources.len())).max(length);
            let (documents, is_masked) = match text.documents(encoder, assistant_only) {
                Err(Error::NoReplies { .. }) => (text.documents(encoder, false)?, false),
                documents => (documents?, assistant_only),
            };
            let source = match documents {
                Some(documents) => {
                    documents::to_calibrate(text, &documents, encoder, length, share, is_masked)?
                }
                None => plain::to_calibrate(text, encoder, length, share / length)?,
            };
            left = left.saturating_sub(source.tokens());
            sources.push((place, source));
        }
        sources.sort_by_key(|(place, _)| *place);
        Self::of(sources.into_iter().map(|(_, source)| source).collect())
    }

    /// Refuses a text that is given twice, which would count double.
    fn of(sources: Vec<Source>) -> Result<Self> {
        for (place, second) in sources.iter().enumerate() {
            if let Some(first) = sources[..place].iter().find(|first| first.sha256 == second.sha256) {
                return Err(Error::SameText { first: first.name.clone(), second: second.name.clone() });
            }
        }
        Ok(Self { sources })
    }

    /// The windows of every source in turn.
    pub fn windows(&self) -> impl Iterator<Item = &Window> {
        self.sources.iter().flat_map(|source| &source.windows)
    }

    /// How many positions count, in all the sources.
    pub fn positions(&self) -> usize {
        self.sources.iter().map(Source::positions).sum()
    }

    /// The names of the sources.
    pub fn name(&self) -> String {
        Vec::from_iter(self.sources.iter().map(|source| source.name.as_str())).join(", ")
    }
}

impl From<Source> for Corpus {
    fn from(source: Source) -> Self {
        Self { sources: vec![source] }
    }
}

impl Source {
    fn new(text: &Text, windows: Vec<Window>, coverage: Coverage) -> Self {
        let sha256 = sha256(text.contents.as_bytes());
        Self { name: text.name.clone(), sha256, windows, coverage: Some(coverage) }
    }

    /// Windows that come from no file.
    pub(crate) fn of_tokens(name: String, windows: Vec<Window>) -> Self {
        let bytes = Vec::from_iter(windows.iter().flat_map(|window| as_bytes(&window.ids)));
        Self { name, sha256: sha256(&bytes), windows, coverage: None }
    }

    /// How many positions count.
    pub fn positions(&self) -> usize {
        self.windows.iter().map(Window::count).sum()
    }

    /// How many tokens its windows have.
    pub fn tokens(&self) -> usize {
        self.windows.iter().map(|window| window.ids.len()).sum()
    }
}
