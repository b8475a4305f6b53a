//! Generation, speculation, and going on from an earlier prompt.

mod common;

use std::ops::ControlFlow;

use common::*;
use millstream_compiler::Options;
use millstream_isa::Format;
use millstream_runtime::{
    Chat, Ending, Error, Generation, Processors, Sampling, Session, Speculation, generate,
};
use millstream_tokenizer::Message;

fn greedy(max_tokens: usize) -> Generation {
    Generation { max_tokens, ..Generation::default() }
}

fn go_on(_: usize) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

fn continuation(
    session: &mut Session,
    prompt: &[u32],
    settings: &Generation,
) -> (Vec<u32>, Ending, Speculation) {
    if settings.speculate {
        session.enable_drafting();
    }
    session.resume(prompt, None, &mut go_on).unwrap();
    let mut ids = Vec::new();
    let emit = &mut |id| {
        ids.push(id);
        ControlFlow::Continue(())
    };
    let (ending, speculation) = generate(session, settings, emit).unwrap();
    (ids, ending, speculation)
}

fn last_bits(session: &mut Session) -> Vec<u32> {
    session.logits(0).unwrap().iter().map(|x| x.to_bits()).collect()
}

#[test]
fn greedy_replies_follow_the_reference_up_to_a_near_tie() {
    let mut compared = 0;
    for name in TRAINED {
        let (reference, image) = (Reference::of(name), image(&folder(name), &options(Format::W16)));
        let clear =
            reference.floats("greedy_margins").unwrap().iter().take_while(|&&margin| margin > 0.01).count();
        let (ids, ending, _) =
            continuation(&mut session(&image), &reference.ids("input_ids")[..32], &greedy(32));
        assert_eq!(
            (&ids[..clear], ending),
            (&reference.ids("greedy_ids")[..clear], Ending::MaxTokens),
            "{name}"
        );
        compared += clear;
    }
    assert!(compared > 128);
}

#[test]
fn speculation_changes_no_token_and_no_state() {
    for name in TRAINED {
        let (prompt, image) =
            (Reference::of(name).ids("input_ids"), image(&folder(name), &options(Format::W8)));
        let (mut hits, mut misses) = (0, 0);
        let penalties = Processors {
            repetition_penalty: 1.05,
            frequency_penalty: 0.05,
            no_repeat_ngram_size: 6,
            ..Processors::default()
        };
        for (temperature, processors) in [(0.0, Processors::default()), (0.3, penalties)] {
            let plain = Generation {
                processors,
                sampling: Sampling { temperature, seed: 5, ..Sampling::default() },
                ..greedy(150)
            };
            let (mut one, mut other) = (session(&image), session(&image));
            let (expected, ..) = continuation(&mut one, &prompt, &plain);
            let (ids, _, tally) = continuation(&mut other, &prompt, &Generation { speculate: true, ..plain });
            assert_eq!((&ids, one.tokens()), (&expected, other.tokens()), "{name}");
            assert_eq!(other.computed() - one.computed(), (tally.drafts - tally.hits) as u64, "{name}");
            [&mut one, &mut other].into_iter().for_each(|session| session.feed(&[3, 4]).unwrap());
            assert!(last_bits(&mut one) == last_bits(&mut other), "{name}");
            (hits, misses) = (hits + tally.hits, misses + tally.drafts - tally.hits);
            // With a draft network, every pass but perhaps the last verifies a guess.
            assert!(!name.starts_with("qwen3_5") || tally.rounds + tally.hits >= 148, "{name}: {tally:?}");
        }
        assert!(hits > 10 && misses > 10, "{name} had {hits} hits and {misses} misses");
    }
}

#[test]
fn generation_ends_at_a_stop_token_or_a_full_context() {
    let image = image(&folder("qwen3_5"), &Options { context: Some(40), ..options(Format::W8) });
    let prompt = long_text(30, 512);
    for speculate in [false, true] {
        let (ids, ending, _) =
            continuation(&mut session(&image), &prompt, &Generation { speculate, ..greedy(99) });
        assert_eq!((ids.len(), ending), (11, Ending::ContextFull));
        let stop = ids.iter().position(|&id| id == ids[5]).unwrap();
        let stopped = continuation(
            &mut session(&image),
            &prompt,
            &Generation { stop_tokens: vec![511, ids[5]], speculate, ..greedy(99) },
        );
        assert_eq!((&stopped.0[..], stopped.1), (&ids[..=stop], Ending::Stop));
    }
    let mut session = session(&image);
    assert!(matches!(
        session.resume(&[1; 41], None, &mut go_on),
        Err(Error::ContextFull { needed: 41, context: millstream_runtime::Context { positions: 40, .. } })
    ));
    assert!(matches!(session.resume(&[], None, &mut go_on), Err(Error::EmptyPrompt)));
    assert!(matches!(session.feed(&[1, 512]), Err(Error::UnknownToken { id: 512, .. })));
}

#[test]
fn a_rewritten_turn_is_computed_from_the_nearest_point_that_survives() {
    // The prompt is cut back to 130 of 900 tokens. A full cache resumes there, while state and rings go back to
    // their checkpoint at 100. Then it is cut back to 50, before that checkpoint, which only the ring's slack covers.
    for (name, resumed_at) in
        [("llama", [130, 50]), ("gemma3", [100, 50]), ("mamba2", [100, 0]), ("qwen3_5_moe", [100, 0])]
    {
        let (image, text) = (image(&folder(name), &options(Format::W8)), long_text(900, 512));
        let mut used = session(&image);
        used.resume(&text[..120], Some(100), &mut go_on).unwrap();
        used.resume(&text, None, &mut go_on).unwrap();
        assert_eq!(used.computed(), 900, "{name}");
        for (kept, resumed_at) in [130, 50].into_iter().zip(resumed_at) {
            let (prompt, before) = ([&text[..kept], &[9, 8, 7]].concat(), used.computed());
            used.resume(&prompt, None, &mut go_on).unwrap();
            let mut fresh = session(&image);
            fresh.feed(&prompt).unwrap();
            assert!(last_bits(&mut used) == last_bits(&mut fresh), "{name} cut to {kept}");
            assert_eq!(used.computed() - before, (prompt.len() - resumed_at) as u64, "{name} cut to {kept}");
        }
    }
}

#[test]
fn later_turns_do_not_compute_earlier_ones_again() {
    for name in ["llama", "qwen3_5"] {
        // This template drops the text of old replies, as those of reasoning models drop their thoughts.
        let copy = copy_of(name);
        let template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content if m.role == 'user' else '...' }}<|im_end|>\n{% endfor %}\
                        {% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
        std::fs::write(copy.path().join("chat_template.jinja"), template).unwrap();
        let image = image(copy.path(), &options(Format::W8));
        let (mut chat, mut messages) = (Chat::new(session(&image)).unwrap(), Vec::new());
        for turn in 0..4 {
            messages
                .push(Message::new("user", "It was a dark night, and the hound was on the moor. ".repeat(3)));
            let mut streamed = String::new();
            let stream = &mut |piece: &str| {
                streamed += piece;
                ControlFlow::Continue(())
            };
            let prompt = chat.prompter.chat(&messages, &Default::default(), 999).unwrap();
            let reply = chat.reply(&prompt, &greedy(12), stream).unwrap();
            let fresh = Chat::new(session(&image)).unwrap().reply(
                &chat.prompter.chat(&messages, &Default::default(), 999).unwrap(),
                &greedy(12),
                &mut |_| ControlFlow::Continue(()),
            );
            assert_eq!((&reply.ids, &reply.text), (&fresh.unwrap().ids, &streamed), "{name}");
            assert!(
                prompt.ids.len() - reply.reused < prompt.ids.len() / (turn + 1) + 20,
                "{name}, turn {turn}: {}",
                reply.reused
            );
            messages.push(Message::new("assistant", reply.text));
        }
    }
}

#[test]
fn prompts_that_branch_off_one_trunk_compute_it_at_most_twice() {
    // A ring has room for this much going back, and state has none.
    for (name, trunks) in [("llama", 1), ("gemma3", 1), ("kimi_linear", 2)] {
        let image = image(&folder(name), &options(Format::W8));
        let mut used = session(&image);
        for branch in 1..=5 {
            let prompt = [long_text(100, 512), vec![branch; 10]].concat();
            used.resume(&prompt, Some(108), &mut go_on).unwrap();
            let mut fresh = session(&image);
            fresh.feed(&prompt).unwrap();
            assert!(last_bits(&mut used) == last_bits(&mut fresh), "{name}");
        }
        assert_eq!(used.computed(), trunks * 100 + 5 * 10, "{name}");
    }
}

#[test]
fn a_prompt_that_is_given_up_at_any_chunk_spoils_no_later_one() {
    for name in ["gemma3", "qwen3_5"] {
        let (image, text) = (image(&folder(name), &options(Format::W8)), long_text(60, 512));
        let mut fresh = session(&image);
        fresh.feed(&text).unwrap();
        for (calls, fed) in [0, 16, 32, 48, 60].into_iter().enumerate() {
            let (mut used, mut left) = (session(&image), 0..calls);
            used.limit_chunk(16);
            let give_up = &mut |_| left.next().map_or(ControlFlow::Break(()), go_on);
            assert!(!used.resume(&text, Some(32), give_up).unwrap());
            assert_eq!(used.computed(), fed, "{name}");
            assert!(used.resume(&text, Some(32), &mut go_on).unwrap());
            assert!(last_bits(&mut used) == last_bits(&mut fresh), "{name} after {fed}");
        }
    }
}

#[test]
fn skipping_leaves_nothing_of_earlier_tokens() {
    for family in ["llama", "gemma3", "qwen3_5"] {
        let image = image(&folder(family), &options(Format::W8));
        let after = |earlier: &[u32], position| {
            let mut session = session(&image);
            session.feed_without_logits(earlier).unwrap();
            session.skip_to(position).unwrap();
            session.feed(&[7]).unwrap();
            assert_eq!(
                (session.tokens().len(), session.computed()),
                (position + 1, earlier.len() as u64 + 1)
            );
            last_bits(&mut session)
        };
        let fresh = after(&[], 40);
        assert!(fresh.iter().all(|&bits| f32::from_bits(bits).is_finite()), "{family}");
        assert_eq!(fresh, after(&long_text(50, image.vocabulary()), 40), "{family}");
        assert_ne!(fresh, after(&[], 0), "{family}: the skipped positions take part in attention");
    }
}
