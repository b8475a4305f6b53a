//! Reads a checkpoint's settings as transformers does, and names those that are not applied.

use millstream_io::names::GENERATION_CONFIG;
use millstream_io::{note, number, plain_word, switch, whole_number};
use millstream_tokenizer::{TextFiles, Tokenizer, generation_config, stop_tokens};
use serde_json::{Map, Value};

use super::{SettingError, Settings};
use crate::{Error, Generation, Result};

/// transformers' default, for a checkpoint that asks for sampling.
const TOP_K: usize = 50;

/// Settings that change transformers' reply and not ours, each with the number at which it is off.
const UNSUPPORTED: [(&str, f64); 11] = [
    ("num_beams", 1.0),
    ("num_return_sequences", 1.0),
    ("penalty_alpha", 0.0),
    ("guidance_scale", 1.0),
    ("dola_layers", 0.0),
    ("constraints", 0.0),
    ("force_words_ids", 0.0),
    ("token_healing", 0.0),
    ("watermarking_config", 0.0),
    ("remove_invalid_values", 0.0),
    ("max_time", 0.0),
];

/// These steer beam search alone, or how a reply is computed or returned, and not what it says.
const WITHOUT_EFFECT: &str = "bos_token_id pad_token_id decoder_start_token_id transformers_version \
    early_stopping length_penalty num_beam_groups diversity_penalty low_memory renormalize_logits \
    use_cache cache_implementation cache_config max_cache_len compile_config disable_compile prefill_chunk_size \
    continuous_batching_config return_legacy_cache \
    output_attentions output_hidden_states output_scores output_logits return_dict_in_generate \
    use_mtp is_assistant num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold \
    assistant_early_exit assistant_lookbehind target_lookbehind prompt_lookup_num_tokens max_matching_ngram_size \
    speculation_type";

/// How the checkpoint generates when nothing else is asked for.
pub(crate) fn checkpoint_generation(
    files: &TextFiles,
    tokenizer: &Tokenizer,
    vocabulary: usize,
) -> Result<Generation> {
    let (file, fields) = generation_config(files)?;
    let (generation, unapplied) = read(file, &fields, vocabulary).map_err(|error| match error {
        Error::Setting(source) => Error::CheckpointSetting { file, source },
        error => error,
    })?;
    if !unapplied.is_empty() {
        let names = unapplied.join(", ");
        note(format_args!("Not applied from {file}, so replies may differ from transformers': {names}"));
    }
    Ok(Generation { stop_tokens: stop_tokens(files, tokenizer)?, ..generation })
}

/// Also gives the names of the fields that it does not apply.
fn read(file: &str, fields: &Map<String, Value>, vocabulary: usize) -> Result<(Generation, Vec<String>)> {
    let mut settings = Settings::default();
    let mut samples = false;
    let mut unapplied = Vec::new();
    for (key, value) in fields {
        match plain_word(key).as_str() {
            "do_sample" => {
                samples = switch(value).ok_or(SettingError::new("do_sample", "be true or false"))?
            }
            "max_new_tokens" => settings.max_tokens = Some(super::read("max_new_tokens", value)?),
            // Some servers write -1 for "no limit".
            "top_k" if whole_number(value) == Some(-1) => settings.top_k = Some(0),
            // The tokenizer has a say in the stop tokens.
            "eos_token_id" => {}
            name if name != "max_tokens" && Settings::ALL.iter().any(|(known, _)| *known == name) => {
                settings.set(name, value)?;
            }
            name if may_change_the_reply(file, name, value) => unapplied.push(name.to_owned()),
            _ => {}
        }
    }
    if settings.max_tokens.is_some() {
        settings.max_length = None;
    }
    if settings.min_new_tokens.is_some() {
        settings.min_length = None;
    }
    if samples {
        settings.temperature.get_or_insert(1.0);
        settings.top_k.get_or_insert(TOP_K);
    }
    let mut generation = settings.over(&Generation::default());
    generation.check()?;
    generation.processors.check_ids(vocabulary)?;
    if !samples {
        generation.sampling.temperature = 0.0;
    }
    Ok((generation, unapplied))
}

fn may_change_the_reply(file: &str, name: &str, value: &Value) -> bool {
    match UNSUPPORTED.into_iter().find(|(known, _)| *known == name) {
        Some((_, off)) => number(value).or(switch(value).map(f64::from)) != Some(off),
        // Most of `config.json` describes the model.
        None if file != GENERATION_CONFIG || name.starts_with('_') => false,
        None => !WITHOUT_EFFECT.split_whitespace().any(|known| known == name),
    }
}
