//! Logit processors: penalties, biases and bans that depend on the text so far. They apply in greedy decoding too.

use std::collections::BTreeMap;

use crate::settings::{FINITE, POSITIVE, SettingError};

/// The fields apply in this order, as in transformers, and [`Settings`](crate::Settings) says what each means.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of settings documents them")]
pub struct Processors {
    pub sequence_bias: Vec<(Vec<u32>, f32)>,
    pub encoder_repetition_penalty: f32,
    pub repetition_penalty: f32,
    pub frequency_penalty: f32,
    pub presence_penalty: f32,
    pub no_repeat_ngram_size: usize,
    pub encoder_no_repeat_ngram_size: usize,
    pub bad_words_ids: Vec<Vec<u32>>,
    pub min_length: usize,
    pub min_new_tokens: usize,
    pub forced_bos_token_id: Vec<u32>,
    pub forced_eos_token_id: Vec<u32>,
    pub exponential_decay_length_penalty: (usize, f32),
    pub suppress_tokens: Vec<u32>,
    pub begin_suppress_tokens: Vec<u32>,
}

impl Default for Processors {
    /// They change nothing.
    fn default() -> Self {
        Self {
            sequence_bias: Vec::new(),
            encoder_repetition_penalty: 1.0,
            repetition_penalty: 1.0,
            frequency_penalty: 0.0,
            presence_penalty: 0.0,
            no_repeat_ngram_size: 0,
            encoder_no_repeat_ngram_size: 0,
            bad_words_ids: Vec::new(),
            min_length: 0,
            min_new_tokens: 0,
            forced_bos_token_id: Vec::new(),
            forced_eos_token_id: Vec::new(),
            exponential_decay_length_penalty: (0, 1.0),
            suppress_tokens: Vec::new(),
            begin_suppress_tokens: Vec::new(),
        }
    }
}

/// A prompt and the reply so far. Guesses never enter it, so speculation changes no penalty.
pub(crate) struct History {
    tokens: Vec<u32>,
    prompt_length: usize,
    /// The most tokens in the reply.
    limit: usize,
    uses: BTreeMap<u32, Uses>,
}

#[derive(Clone, Copy, Default)]
struct Uses {
    in_prompt: bool,
    in_reply: u32,
}

impl History {
    pub fn new(prompt: &[u32], limit: usize) -> Self {
        let uses = prompt.iter().map(|&id| (id, Uses { in_prompt: true, in_reply: 0 })).collect();
        Self { tokens: prompt.to_vec(), prompt_length: prompt.len(), limit, uses }
    }

    pub fn push(&mut self, id: u32) {
        self.tokens.push(id);
        self.uses.entry(id).or_default().in_reply += 1;
    }

    /// Tokens that the reply may still get.
    pub fn left(&self) -> usize {
        self.limit - self.written()
    }

    fn written(&self) -> usize {
        self.tokens.len() - self.prompt_length
    }

    /// The last token of `sequence`, if the text ends with all the others.
    fn completes(&self, sequence: &[u32]) -> Option<u32> {
        let (&last, before) = sequence.split_last()?;
        self.tokens.ends_with(before).then_some(last)
    }

    /// The tokens that would repeat an n-gram of `source`.
    fn repeats<'a>(&'a self, source: &'a [u32], size: usize) -> impl Iterator<Item = u32> + 'a {
        let ngrams = (size > 0).then(|| source.windows(size)).into_iter().flatten();
        ngrams.filter_map(|ngram| self.completes(ngram))
    }
}

impl Processors {
    pub(crate) fn check(&self) -> Result<(), SettingError> {
        POSITIVE.check("encoder_repetition_penalty", self.encoder_repetition_penalty)?;
        POSITIVE.check("repetition_penalty", self.repetition_penalty)?;
        FINITE.check("frequency_penalty", self.frequency_penalty)?;
        FINITE.check("presence_penalty", self.presence_penalty)?;
        POSITIVE.check("exponential_decay_length_penalty", self.exponential_decay_length_penalty.1)?;
        if self.sequence_bias.iter().any(|(ids, bias)| ids.is_empty() || bias.is_nan()) {
            return Err(SettingError::new("sequence_bias", "have a token and a number in each entry"));
        }
        if self.bad_words_ids.iter().any(Vec::is_empty) {
            return Err(SettingError::new("bad_words_ids", "have a token in each entry"));
        }
        if self.forced_bos_token_id.len() > 1 {
            return Err(SettingError::new("forced_bos_token_id", "be one token id"));
        }
        Ok(())
    }

    /// To suppress a token that the model lacks is harmless, as in transformers. To favour or to force one is not.
    pub(crate) fn check_ids(&self, vocabulary: usize) -> Result<(), SettingError> {
        let check = |setting, ids: &[u32]| match ids.iter().find(|&&id| id as usize >= vocabulary) {
            Some(id) => Err(SettingError::new(setting, format!("hold ids below {vocabulary}, but has {id}"))),
            None => Ok(()),
        };
        self.sequence_bias.iter().try_for_each(|(ids, _)| check("sequence_bias", ids))?;
        self.bad_words_ids.iter().try_for_each(|ids| check("bad_words_ids", ids))?;
        check("forced_bos_token_id", &self.forced_bos_token_id)?;
        check("forced_eos_token_id", &self.forced_eos_token_id)
    }

    /// Changes the logits of the token that follows `history`.
    pub(crate) fn apply(&self, logits: &mut [f32], history: &History, stop_tokens: &[u32]) {
        let mut row = Row(logits);
        // Of two entries for one sequence, the later counts.
        let biases = BTreeMap::from_iter(self.sequence_bias.iter().map(|(ids, bias)| (ids, bias)));
        for (sequence, bias) in biases {
            row.change(history.completes(sequence), |logit| logit + bias);
        }
        for (&id, &uses) in &history.uses {
            row.change([id], |logit| self.penalized(logit, uses));
        }

        let prompt = &history.tokens[..history.prompt_length];
        row.ban(history.repeats(&history.tokens, self.no_repeat_ngram_size));
        row.ban(history.repeats(prompt, self.encoder_no_repeat_ngram_size));
        let is_stop_token = |word: &[u32]| matches!(word, [id] if stop_tokens.contains(id));
        let bad_words = self.bad_words_ids.iter().filter(|word| !is_stop_token(word));
        row.ban(bad_words.filter_map(|word| history.completes(word)));

        let (length, written) = (history.tokens.len(), history.written());
        if length < self.min_length || written < self.min_new_tokens {
            row.ban(stop_tokens.iter().copied());
        }
        if length == 1 {
            row.force(&self.forced_bos_token_id);
        }
        if history.left() == 1 {
            row.force(&self.forced_eos_token_id);
        }
        let (start, factor) = self.exponential_decay_length_penalty;
        if written > start {
            let growth = (libm::pow(factor.into(), (written - start) as f64) - 1.0) as f32;
            let raise = |logit: f32| if logit.is_normal() { logit + logit.abs() * growth } else { logit };
            row.change(stop_tokens.iter().copied(), raise);
        }

        row.ban(self.suppress_tokens.iter().copied());
        let forces_bos = prompt.len() == 1 && !self.forced_bos_token_id.is_empty();
        if written == usize::from(forces_bos) {
            row.ban(self.begin_suppress_tokens.iter().copied());
        }
    }

    /// transformers has no penalties for frequency and presence. They are OpenAI's, which count the reply alone.
    fn penalized(&self, mut logit: f32, uses: Uses) -> f32 {
        let discourage =
            |logit: f32, penalty: f32| if logit < 0.0 { logit * penalty } else { logit / penalty };
        if uses.in_prompt {
            logit = discourage(logit, 1.0 / self.encoder_repetition_penalty);
        }
        logit = discourage(logit, self.repetition_penalty);
        if uses.in_reply > 0 {
            logit = logit - self.frequency_penalty * uses.in_reply as f32 - self.presence_penalty;
        }
        logit
    }
}

/// A row of logits. Ids beyond it are passed over.
struct Row<'a>(&'a mut [f32]);

impl Row<'_> {
    fn change(&mut self, ids: impl IntoIterator<Item = u32>, change: impl Fn(f32) -> f32) {
        for id in ids {
            if let Some(logit) = self.0.get_mut(id as usize) {
                *logit = change(*logit);
            }
        }
    }

    fn ban(&mut self, ids: impl IntoIterator<Item = u32>) {
        self.change(ids, |_| f32::NEG_INFINITY);
    }

    /// Leaves only these, if there are any.
    fn force(&mut self, ids: &[u32]) {
        if !ids.is_empty() {
            self.0.fill(f32::NEG_INFINITY);
            self.change(ids.iter().copied(), |_| 0.0);
        }
    }
}
