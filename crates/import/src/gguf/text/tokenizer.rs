//! Writes a vocabulary as `tokenizer.json`.

use millstream_io::limits::CATALOGUE_BYTES;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::splitting::Splitting;
use super::too_large;
use super::vocabulary::{Family, Kind, TOKENS, Token, Vocabulary};
use crate::error::{Error, Result};
use crate::gguf::metadata::Metadata;
use crate::limits;

const MERGES: &str = "tokenizer.ggml.merges";
const SCORES: &str = "tokenizer.ggml.scores";
/// SentencePiece's space.
const SPACE: &str = "▁";

type Merge<'a> = (&'a str, &'a str);

/// The large parts borrow from the header, and are written straight out.
#[derive(Serialize)]
struct Tokenizer<'a> {
    version: &'static str,
    added_tokens: Vec<AddedToken<'a>>,
    normalizer: Value,
    pre_tokenizer: Value,
    post_processor: Value,
    decoder: Value,
    model: Bpe<'a>,
}

#[derive(Serialize)]
struct AddedToken<'a> {
    id: usize,
    content: &'a str,
    special: bool,
    rstrip: bool,
    lstrip: bool,
    single_word: bool,
    normalized: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "BPE")]
struct Bpe<'a> {
    unk_token: Option<&'a str>,
    byte_fallback: bool,
    ignore_merges: bool,
    #[serde(serialize_with = "ids_by_text")]
    vocab: &'a [Token<'a>],
    merges: Vec<Merge<'a>>,
}

fn ids_by_text<S: Serializer>(tokens: &[Token], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    let in_use = tokens.iter().zip(0usize..).filter(|(token, _)| token.kind != Kind::Unused);
    serializer.collect_map(in_use.map(|(token, id)| (token.text, id)))
}

/// What differs between the families, around their merges.
struct Pipeline {
    normalizers: Vec<Value>,
    pre_tokenizer: Value,
    decoder: Value,
    takes_whole_words: bool,
    adds_bos: bool,
}

pub(super) fn json<'a>(metadata: Metadata<'a>, vocabulary: &Vocabulary<'a>) -> Result<Vec<u8>> {
    let family = vocabulary.family;
    let mut pipeline =
        if family == Family::ByteLevel { of_bytes(metadata)? } else { of_characters(metadata, family)? };
    if metadata.get("tokenizer.ggml.normalizer.nfc")? == Some(true) {
        pipeline.normalizers.insert(0, json!({"type": "NFC"}));
    }
    for key in ["tokenizer.ggml.normalizer.lowercase", "tokenizer.ggml.normalizer.strip_accents"] {
        if metadata.get(key)? == Some(true) {
            return Err(metadata.unsupported(key, "use the model's safetensors"));
        }
    }
    let unknown = vocabulary.role("unknown")?.map(|id| &vocabulary.tokens[id]);
    let tokenizer = Tokenizer {
        version: "1.0",
        added_tokens: added_tokens(metadata, vocabulary),
        normalizer: json!(
            (!pipeline.normalizers.is_empty())
                .then(|| json!({"type": "Sequence", "normalizers": pipeline.normalizers}))
        ),
        pre_tokenizer: pipeline.pre_tokenizer,
        post_processor: post_processor(metadata, vocabulary, pipeline.adds_bos)?,
        decoder: pipeline.decoder,
        model: Bpe {
            unk_token: unknown
                .filter(|token| family != Family::ByteLevel && token.kind != Kind::Unused)
                .map(|token| token.text),
            byte_fallback: family != Family::ByteLevel,
            ignore_merges: pipeline.takes_whole_words,
            vocab: &vocabulary.tokens,
            merges: match family {
                Family::SentencePiece => scored_merges(metadata, vocabulary)?,
                Family::ByteLevel | Family::Gemma4 => listed_merges(metadata, vocabulary)?,
            },
        },
    };
    serde_json::to_vec(&tokenizer).map_err(|cause| Error::file(metadata.path, cause))
}

fn of_bytes(metadata: Metadata) -> Result<Pipeline> {
    let Splitting { patterns, takes_whole_words, adds_bos, .. } = Splitting::read(metadata)?;
    let bytes =
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
    let split = |pattern: String| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    let steps = Vec::from_iter(patterns().into_iter().map(split).chain([bytes.clone()]));
    Ok(Pipeline {
        normalizers: Vec::new(),
        pre_tokenizer: json!({"type": "Sequence", "pretokenizers": steps}),
        decoder: bytes,
        takes_whole_words,
        adds_bos,
    })
}

fn of_characters(metadata: Metadata, family: Family) -> Result<Pipeline> {
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let mut normalizers = vec![replace(" ", SPACE)];
    let mut pre_tokenizer = Value::Null;
    let mut decoders = vec![replace(SPACE, " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
    let strip = json!({"type": "Strip", "content": " ", "start": 1, "stop": 0});
    if family == Family::SentencePiece && metadata.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(true) {
        // As in llama.cpp, the text after each added token gets one too.
        normalizers.push(json!({"type": "Prepend", "prepend": SPACE}));
        decoders.push(strip);
    } else if family == Family::Gemma4
        && metadata.get("tokenizer.ggml.metaspace.prepend_scheme")? == Some("first")
    {
        pre_tokenizer =
            json!({"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "first", "split": false});
        decoders.push(strip);
    }
    let decoder = json!({"type": "Sequence", "decoders": decoders});
    Ok(Pipeline { normalizers, pre_tokenizer, decoder, takes_whole_words: false, adds_bos: true })
}

fn added_tokens<'a>(metadata: Metadata, vocabulary: &Vocabulary<'a>) -> Vec<AddedToken<'a>> {
    // Phi-3's tokens swallow the spaces after them. No key says so, and llama.cpp goes by the model's name.
    let name = metadata.get::<&str>("general.name").ok().flatten().unwrap_or_default().to_lowercase();
    let is_phi3 = name.contains("phi-3") || name.contains("phi3");
    let added = vocabulary
        .tokens
        .iter()
        .enumerate()
        .filter(|(_, token)| matches!(token.kind, Kind::Special | Kind::Added));
    let describe = |(id, token): (usize, &Token<'a>)| AddedToken {
        id,
        content: token.text,
        special: token.kind == Kind::Special,
        rstrip: is_phi3 && !["<unk>", "<s>", "<|endoftext|>"].contains(&token.text),
        lstrip: false,
        single_word: false,
        normalized: false,
    };
    added.map(describe).collect()
}

/// Puts BOS and EOS around plain text, where the file asks for them.
fn post_processor(metadata: Metadata, vocabulary: &Vocabulary, usually_adds_bos: bool) -> Result<Value> {
    let mut tokens = json!({});
    let mut around = |role: &str, usually: bool| -> Result<Option<Value>> {
        // Gemma 4 needs its BOS, whatever early files say.
        let is_forced = role == "bos" && vocabulary.family == Family::Gemma4;
        let is_added =
            is_forced || metadata.get(&format!("tokenizer.ggml.add_{role}_token"))?.unwrap_or(usually);
        Ok(vocabulary.role(role)?.filter(|_| is_added).map(|id| {
            tokens[role] = json!({"id": role, "ids": [id], "tokens": [vocabulary.tokens[id].text]});
            json!({"SpecialToken": {"id": role, "type_id": 0}})
        }))
    };
    let sequence = |name| json!({"Sequence": {"id": name, "type_id": 0}});
    let pieces = [around("bos", usually_adds_bos)?, Some(sequence("A")), around("eos", false)?];
    let single = Vec::from_iter(pieces.into_iter().flatten());
    Ok(
        json!({"type": "TemplateProcessing", "single": single, "pair": [sequence("A"), sequence("B")], "special_tokens": tokens}),
    )
}

fn listed_merges<'a>(metadata: Metadata<'a>, vocabulary: &Vocabulary<'a>) -> Result<Vec<Merge<'a>>> {
    let listed: Vec<&str> =
        metadata.list(MERGES, limits::VOCABULARY)?.ok_or_else(|| metadata.must_be(MERGES, "a list"))?;
    let mut merges = Vec::new();
    for (index, merge) in listed.into_iter().enumerate() {
        // The first token may itself be a space.
        let gap = merge.match_indices(' ').map(|(at, _)| at).find(|&at| at > 0);
        let gap = gap
            .ok_or_else(|| metadata.must_be(MERGES, format_args!("one whose entry {index} is two tokens")))?;
        let (left, right) = (&merge[..gap], &merge[gap + 1..]);
        // The converter respells added tokens, and leaves the merges that made them.
        if [left, right, &[left, right].concat()].iter().all(|text| vocabulary.ids.contains_key(text)) {
            merges.push((left, right));
        }
    }
    Ok(merges)
}

/// SentencePiece joins the neighbours that give the token with the highest score. So every way to cut a token in two is a merge.
fn scored_merges<'a>(metadata: Metadata<'a>, vocabulary: &Vocabulary<'a>) -> Result<Vec<Merge<'a>>> {
    let tokens = &vocabulary.tokens;
    let scores = metadata.list::<f64>(SCORES, limits::VOCABULARY)?.unwrap_or_else(|| vec![0.0; tokens.len()]);
    if scores.len() != tokens.len() {
        return Err(metadata.must_be(SCORES, format_args!("one for each of the {} tokens", tokens.len())));
    }
    let mut ranked =
        Vec::from_iter(tokens.iter().zip(scores).filter(|(token, _)| token.kind == Kind::Normal));
    ranked.sort_by(|(_, one), (_, other)| (other + 0.0).total_cmp(&(one + 0.0)));
    let (mut merges, mut bytes) = (Vec::new(), 0);
    for (&Token { text, .. }, _) in ranked {
        if text.len() > limits::PIECE_BYTES {
            let problem = format!(
                "has a piece over the limit of {} bytes; convert the model again",
                limits::PIECE_BYTES
            );
            return Err(metadata.error(TOKENS, problem));
        }
        let before = merges.len();
        let cuts = text.char_indices().skip(1).map(|(at, _)| text.split_at(at));
        merges.extend(
            cuts.filter(|(left, right)| {
                vocabulary.ids.contains_key(left) && vocabulary.ids.contains_key(right)
            }),
        );
        bytes += (merges.len() - before) * (text.len() + r#"["",""],"#.len());
        if bytes as u64 > CATALOGUE_BYTES {
            return Err(too_large(metadata));
        }
    }
    Ok(merges)
}
