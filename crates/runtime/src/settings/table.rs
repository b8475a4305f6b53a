//! The one table of the settings of generation. The library's setters and the command line's flags come from it.

/// Calls a macro with every setting, as `/// Help. name: Type => place,`. The place is where a [`Generation`] holds it.
/// The names are those of `generation_config.json`, but for `max_tokens`, which is `max_new_tokens` there.
///
/// [`Generation`]: crate::Generation
#[macro_export]
macro_rules! for_each_setting {
    ($callback:ident) => {
        $callback! {
            /// The most tokens in the reply: by default 1,024.
            max_tokens: usize => max_tokens,
            /// Divides the logits; 0 is greedy.
            temperature: f32 => sampling.temperature,
            /// Samples among this many of the likeliest tokens; 0 is all.
            top_k: usize => sampling.top_k,
            /// Samples among the fewest likeliest tokens that have this much probability; 1 is all.
            top_p: f32 => sampling.top_p,
            /// Samples among the tokens with at least this share of the likeliest one's probability; 0 is all.
            min_p: f32 => sampling.min_p,
            /// Samples among the likeliest tokens that have this share of the entropy; 0 is all.
            top_h: f32 => sampling.top_h,
            /// Samples among the most typical tokens that have this much probability; 1 is all.
            typical_p: f32 => sampling.typical_p,
            /// Samples among the tokens with at least this probability; 0 is all.
            epsilon_cutoff: f32 => sampling.epsilon_cutoff,
            /// Like the epsilon cutoff, with a threshold that falls as the entropy rises; 0 is all.
            eta_cutoff: f32 => sampling.eta_cutoff,
            /// Discourages the tokens of the prompt and the reply by this factor; 1 is none.
            repetition_penalty: f32 => processors.repetition_penalty,
            /// Is taken from the logit of each token that the reply has used; 0 is none.
            presence_penalty: f32 => processors.presence_penalty,
            /// Is taken from a token's logit for each time that the reply has used it; 0 is none.
            frequency_penalty: f32 => processors.frequency_penalty,
            /// Encourages the tokens of the prompt by this factor; 1 is none.
            encoder_repetition_penalty: f32 => processors.encoder_repetition_penalty,
            /// The reply repeats no run of so many tokens, of its own or of the prompt; 0 allows all.
            no_repeat_ngram_size: usize => processors.no_repeat_ngram_size,
            /// The reply repeats no run of so many tokens of the prompt; 0 allows all.
            encoder_no_repeat_ngram_size: usize => processors.encoder_no_repeat_ngram_size,
            /// Runs of tokens that the reply never completes, such as `[[5], [7, 9]]`.
            bad_words_ids: Vec<Vec<u32>> => processors.bad_words_ids,
            /// Adds a bias to the token that would complete a run, such as `[[[7, 9], -2.5]]`.
            sequence_bias: Vec<(Vec<u32>, f32)> => processors.sequence_bias,
            /// Tokens that are never chosen, such as `[5, 7]`.
            suppress_tokens: Vec<u32> => processors.suppress_tokens,
            /// Tokens that never begin the reply.
            begin_suppress_tokens: Vec<u32> => processors.begin_suppress_tokens,
            /// No stop token is chosen before the reply has so many tokens.
            min_new_tokens: usize => processors.min_new_tokens,
            /// No stop token is chosen before the prompt and the reply have so many tokens.
            min_length: usize => processors.min_length,
            /// The most tokens in the prompt and the reply together.
            max_length: usize => max_length,
            /// The token that follows a prompt of one token; `[]` forces none.
            forced_bos_token_id: Vec<u32> => processors.forced_bos_token_id,
            /// The tokens that may end a reply which reaches its limit; `[]` forces none.
            forced_eos_token_id: Vec<u32> => processors.forced_eos_token_id,
            /// After so many tokens, favours the stop tokens by a growing factor, such as `[50, 1.05]`.
            exponential_decay_length_penalty: (usize, f32) => processors.exponential_decay_length_penalty,
            /// The stop tokens, in place of the checkpoint's.
            eos_token_id: Vec<u32> => stop_tokens,
            /// The stop strings, in place of the checkpoint's, such as `["END"]`.
            stop_strings: Vec<String> => stop_strings,
        }
    };
}
