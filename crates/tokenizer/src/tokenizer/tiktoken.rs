//! Kimi's `tiktoken.model`: a line for each token, with its bytes in base64 and its rank.
//!
//! The file holds nothing else. The split pattern, the reserved ids and the cutting of long texts
//! are fixed by the `tokenization_kimi.py` that these checkpoints ship.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use aho_corasick::AhoCorasick;
use base64::prelude::{BASE64_STANDARD, Engine};
use fancy_regex::Regex;
use millstream_io::names::{TIKTOKEN, TOKENIZER_CONFIG};
use tokenizers::AddedToken;

use super::longest_match_finder;
use crate::config::TokenizerConfig;
use crate::error::{Error, bad_field, in_file};

/// Ids after the ranks that are special tokens, named or not.
const RESERVED_IDS: u32 = 256;
/// A text is encoded in separate parts of this many characters.
const PART_CHARS: usize = 400_000;
/// A part is cut again within a longer run of whitespace, or of anything else.
const RUN_CHARS: usize = 25_000;

fn split_pattern() -> String {
    let lead = r"[^\r\n\p{L}\p{N}]?";
    let upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]";
    let lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]";
    let contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?";
    let words = format!("{lead}{upper}*{lower}+{contraction}|{lead}{upper}+{lower}*{contraction}");
    [r"\p{Han}+", &words, r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"]
        .join("|")
}

pub(super) struct Tiktoken {
    /// A token's rank is both its id and its priority in merging.
    ranks: HashMap<Vec<u8>, u32>,
    tokens: Vec<Vec<u8>>,
    added: BTreeMap<u32, AddedToken>,
    added_ids: HashMap<String, u32>,
    added_finder: AhoCorasick,
    split_pattern: Regex,
}

impl Tiktoken {
    pub fn new(lines: &str, config: &TokenizerConfig) -> Result<Self, Error> {
        let tokens = parse_tokens(lines)?;
        let ranks: HashMap<_, _> = tokens.iter().cloned().zip(0..).collect();
        if ranks.len() != tokens.len() {
            return Err(damaged("a token appears twice"));
        }
        if let Some(byte) = (0..=u8::MAX).find(|&byte| !ranks.contains_key(&[byte][..])) {
            return Err(damaged(format!("there is no token for the byte {byte}")));
        }
        let added = added_tokens(config, tokens.len() as u32)?;
        let added_ids: HashMap<_, _> = added.iter().map(|(&id, token)| (token.content.clone(), id)).collect();
        let added_finder = longest_match_finder(added_ids.keys())?;
        let split_pattern = Regex::new(&split_pattern()).map_err(cannot_split)?;
        Ok(Self { ranks, tokens, added, added_ids, added_finder, split_pattern })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        let mut ids = Vec::new();
        for part in parts(text) {
            let mut start = 0;
            for found in self.added_finder.find_iter(part) {
                self.encode_ordinary(&part[start..found.start()], &mut ids)?;
                ids.push(self.added_ids[&part[found.range()]]);
                start = found.end();
            }
            self.encode_ordinary(&part[start..], &mut ids)?;
        }
        Ok(ids)
    }

    pub fn encode_as_text(&self, text: &str) -> Result<Vec<u32>, Error> {
        let mut ids = Vec::new();
        self.encode_ordinary(text, &mut ids).map(|()| ids)
    }

    pub fn added_tokens(&self) -> Vec<AddedToken> {
        self.added.values().cloned().collect()
    }

    fn encode_ordinary(&self, text: &str, ids: &mut Vec<u32>) -> Result<(), Error> {
        for word in self.split_pattern.find_iter(text) {
            let word = word.map_err(cannot_split)?.as_str().as_bytes();
            match self.ranks.get(word) {
                Some(&rank) => ids.push(rank),
                None => self.merge(word, ids),
            }
        }
        Ok(())
    }

    /// Joins the neighbours that form the lowest rank, leftmost first, until none form a token.
    fn merge(&self, word: &[u8], ids: &mut Vec<u32>) {
        // Indexed by the byte at which a piece starts. A piece that was absorbed has no end.
        let mut ends: Vec<_> = (1..=word.len()).map(Some).collect();
        let mut previous: Vec<_> = (0..word.len()).map(|start| start.checked_sub(1)).collect();
        let pair_at = |ends: &[Option<usize>], start: usize| {
            let middle = ends[start]?;
            let end = (*ends.get(middle)?)?;
            Some(Reverse((*self.ranks.get(&word[start..end])?, start, middle, end)))
        };
        let mut pairs: BinaryHeap<_> = (0..word.len()).filter_map(|start| pair_at(&ends, start)).collect();
        while let Some(Reverse((_, start, middle, end))) = pairs.pop() {
            if ends[start] != Some(middle) || ends[middle] != Some(end) {
                continue;
            }
            (ends[start], ends[middle]) = (Some(end), None);
            if let Some(link) = previous.get_mut(end) {
                *link = Some(start);
            }
            pairs
                .extend(previous[start].into_iter().chain([start]).filter_map(|start| pair_at(&ends, start)));
        }
        ids.extend(
            ends.iter().enumerate().filter_map(|(start, end)| Some(self.ranks[&word[start..(*end)?]])),
        );
    }

    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.added_ids.get(token).or_else(|| self.ranks.get(token.as_bytes())).copied()
    }

    pub fn spell(&self, id: u32, skip_special: bool) -> Option<Vec<u8>> {
        self.tokens.get(id as usize).cloned().or_else(|| {
            let token = self.added.get(&id)?;
            (!(skip_special && token.special)).then(|| token.content.clone().into_bytes())
        })
    }
}

/// The tokens in order of rank.
fn parse_tokens(lines: &str) -> Result<Vec<Vec<u8>>, Error> {
    let parse = |line: &str| {
        let (token, rank) = line.trim().split_once([' ', '\t'])?;
        Some((rank.trim().parse::<usize>().ok()?, BASE64_STANDARD.decode(token).ok()?))
    };
    let mut ranked = (lines.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()))
        .map(|(index, line)| {
            parse(line).ok_or_else(|| damaged(format!("line {} is not base64 and a rank", index + 1)))
        })
        .collect::<Result<Vec<_>, _>>()?;
    ranked.sort_unstable_by_key(|(rank, _)| *rank);
    if let Some(rank) = (0..ranked.len()).find(|&rank| ranked[rank].0 != rank) {
        return Err(damaged(format!("the ranks skip or repeat at {rank}")));
    }
    Ok(ranked.into_iter().map(|(_, token)| token).collect())
}

fn added_tokens(config: &TokenizerConfig, first_id: u32) -> Result<BTreeMap<u32, AddedToken>, Error> {
    const FIELD: &str = "added_tokens_decoder";
    let named = config.added_tokens_decoder(true)?;
    let named = named.ok_or_else(|| {
        bad_field(TOKENIZER_CONFIG, FIELD, "present, to name tiktoken.model's special tokens")
    })?;
    if let Some((id, _)) = named.iter().find(|(id, token)| *id < first_id || token.content.is_empty()) {
        let expected = format!("a token with content and an id of at least {first_id}");
        return Err(bad_field(TOKENIZER_CONFIG, &format!("{FIELD}.{id}"), &expected));
    }
    let reserved = |id| (id, AddedToken::from(format!("<|reserved_token_{id}|>"), true));
    Ok((first_id..first_id + RESERVED_IDS).map(reserved).chain(named).collect())
}

/// Cuts `text` where Kimi's tokenizer does, which also bounds the split pattern's backtracking.
fn parts(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let (mut start, mut run, mut run_is_space) = (0, 0, false);
    for (index, (offset, character)) in text.char_indices().enumerate() {
        // Python counts the four ASCII separators as whitespace.
        let is_space = character.is_whitespace() || ('\x1c'..='\x1f').contains(&character);
        run = if is_space == run_is_space { run + 1 } else { 1 };
        run_is_space = is_space;
        if run > RUN_CHARS || index % PART_CHARS == 0 {
            parts.push(&text[start..offset]);
            (start, run) = (offset, 1);
        }
    }
    parts.push(&text[start..]);
    parts
}

fn damaged(problem: impl AsRef<str>) -> Error {
    in_file(TIKTOKEN, format!("{}; download it again", problem.as_ref()))
}

fn cannot_split(cause: fancy_regex::Error) -> Error {
    in_file(TIKTOKEN, format!("cannot split the text into words: {cause}; shorten it"))
}
