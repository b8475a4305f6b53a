//! The result at each position, and the worst positions in their context.

use std::fmt;

use serde::Serialize;

use crate::measures::Comparison;
use crate::{Corpus, Encoder, Figure, Position, Source, Window};

/// So many positions of each source are shown for their KL.
const WORST: usize = 5;
/// The tokens that are shown before each.
const CONTEXT: usize = 16;

/// One scored position. `docs/quality.md` defines each field. Texts are `None` without a tokenizer.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the manual defines them")]
pub struct Token {
    pub candidate: String,
    pub source: String,
    pub window: usize,
    pub position: usize,
    /// That of the token which came next, unless the window ends here.
    pub id: Option<u32>,
    pub text: Option<String>,
    pub kl: f64,
    pub baseline_logprob: Option<f64>,
    pub logprob: Option<f64>,
    pub baseline_top_id: u32,
    pub baseline_top_text: Option<String>,
    pub top_id: u32,
    pub top_text: Option<String>,
    pub top1_displaced: f64,
}

/// One of the worst positions.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Worst {
    #[serde(flatten)]
    pub(super) token: Token,
    /// The text up to it.
    context: Option<String>,
}

/// One candidate's positions.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    pub(super) candidate: &'a str,
    pub(super) corpus: &'a Corpus,
    pub(super) encoder: Option<&'a Encoder>,
    pub(super) comparison: &'a Comparison,
}

/// A position with its source, and the number of its window there.
type Placed<'a> = (&'a Source, usize, &'a Position);

fn placed<'a>((source, positions): (&'a Source, &'a [Position])) -> impl Iterator<Item = Placed<'a>> {
    let repeated = |(number, window): (usize, &Window)| std::iter::repeat_n(number, window.count());
    let numbers = source.windows.iter().enumerate().flat_map(repeated);
    numbers.zip(positions).map(move |(number, position)| (source, number, position))
}

impl<'a> Tokens<'a> {
    pub(super) fn all(self) -> impl Iterator<Item = Token> + 'a {
        self.sources().flat_map(placed).map(move |placed| self.token(placed))
    }

    /// For each source, those of the largest KL, and the one that decides `top1_displaced_max`.
    pub(super) fn worst(self) -> Vec<Worst> {
        let mut worst = Vec::new();
        for source in self.sources() {
            let mut ranked = Vec::from_iter(placed(source));
            ranked.sort_by(|a, b| b.2.kl.total_cmp(&a.2.kl));
            let displaced = |rank: usize| Some((rank, ranked[rank].2.top1_displaced?));
            let most_displaced = (0..ranked.len()).filter_map(displaced).max_by(|a, b| a.1.total_cmp(&b.1));
            let further = most_displaced.map(|(rank, _)| rank).filter(|&rank| rank >= WORST);
            worst.extend(
                (0..WORST.min(ranked.len())).chain(further).map(|rank| self.in_context(ranked[rank])),
            );
        }
        worst
    }

    fn sources(self) -> impl Iterator<Item = (&'a Source, &'a [Position])> {
        self.corpus.sources.iter().zip(self.comparison.by_source())
    }

    fn token(self, (source, window, position): Placed) -> Token {
        let id = source.windows[window].ids.get(position.index + 1).copied();
        let text = |id: u32| self.encoder.map(|encoder| encoder.spell(&[id]));
        let [baseline_top_id, top_id] = position.top;
        Token {
            candidate: self.candidate.to_owned(),
            source: source.name.clone(),
            window,
            position: position.index,
            id,
            text: id.and_then(text),
            kl: position.kl,
            baseline_logprob: position.surprise.map(|[baseline, _]| -baseline),
            logprob: position.surprise.map(|[_, candidate]| -candidate),
            baseline_top_id,
            baseline_top_text: text(baseline_top_id),
            top_id,
            top_text: text(top_id),
            top1_displaced: position.top1_displaced.unwrap_or(0.0),
        }
    }

    fn in_context(self, placed @ (source, window, position): Placed) -> Worst {
        let end = position.index + 1;
        let before = &source.windows[window].ids[end.saturating_sub(CONTEXT)..end];
        Worst { token: self.token(placed), context: self.encoder.map(|encoder| encoder.spell(before)) }
    }
}

/// Texts are quoted with escapes, so that none can steer a terminal.
impl fmt::Display for Worst {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { token, context } = self;
        let shown = |text: &Option<String>, id: u32| {
            text.as_ref().map_or(format!("id {id}"), |text| format!("{text:?}"))
        };
        write!(out, "KL {} in window {} at position {}", Figure(token.kl), token.window, token.position)?;
        context.iter().try_for_each(|context| write!(out, ", after {context:?}"))?;
        write!(
            out,
            "\n    likeliest {}, against the baseline's {}",
            shown(&token.top_text, token.top_id),
            shown(&token.baseline_top_text, token.baseline_top_id)
        )?;
        let (Some(id), Some(ours), Some(baseline)) = (token.id, token.logprob, token.baseline_logprob) else {
            return Ok(());
        };
        write!(out, "; next came {} at ln p {ours:.2}, against {baseline:.2}", shown(&token.text, id))
    }
}
