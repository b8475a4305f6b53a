//! The sampler, against its definition.

use std::collections::BTreeSet;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::{Error, Sampler, Sampling};

#[track_caller]
fn assert_says<T>(result: Result<T, Error>, words: &str) {
    let Err(error) = result else { panic!("expected an error that says {words:?}") };
    assert!(error.to_string().contains(words), "{error} lacks {words:?}");
}

fn draws(sampling: Sampling, logits: &[f32], count: usize) -> Vec<u32> {
    let mut sampler = Sampler::new(sampling).unwrap();
    (0..count).map(|_| sampler.sample(logits).unwrap()).collect()
}

fn sampling(temperature: f32, top_k: usize, top_p: f32) -> Sampling {
    Sampling { temperature, top_k, top_p, seed: 7, ..Sampling::default() }
}

/// The definition, with a full sort in f64.
fn probabilities(sampling: Sampling, logits: &[f32]) -> Vec<f64> {
    let weight = |id: usize| (f64::from(logits[id]) / f64::from(sampling.temperature)).exp();
    let mut ids: Vec<_> = (0..logits.len()).collect();
    ids.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    ids.truncate(if sampling.top_k == 0 { logits.len() } else { sampling.top_k });
    let needed = f64::from(sampling.top_p) * ids.iter().map(|&id| weight(id)).sum::<f64>();
    let (mut weights, mut total) = (vec![0.0; logits.len()], 0.0);
    for id in ids {
        weights[id] = weight(id);
        total += weight(id);
        if total >= needed {
            break;
        }
    }
    weights.into_iter().map(|weight| weight / total).collect()
}

/// Whether every token's count is within five standard deviations, and zero where it must be.
fn fits(drawn: &[u32], probabilities: &[f64]) -> bool {
    probabilities.iter().zip(0..).all(|(&probability, id)| {
        let count = drawn.iter().filter(|&&drawn| drawn == id).count() as f64;
        let mean = probability * drawn.len() as f64;
        (count - mean).abs() <= 5.0 * (mean * (1.0 - probability)).sqrt()
    })
}

#[test]
fn frequencies_fit_their_own_settings_and_no_others() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut logits: Vec<_> = (0..45).map(|_| (random.next_u32() % 400) as f32 / 100.0 - 3.5).collect();
    logits[3] = f32::NEG_INFINITY;
    let settings =
        [(1.0, 0, 1.0), (0.8, 0, 1.0), (2.0, 999, 1.0), (1.0, 9, 1.0), (1.0, 0, 0.8), (0.7, 9, 0.6)]
            .map(|(temperature, top_k, top_p)| sampling(temperature, top_k, top_p));
    for used in settings {
        let drawn = draws(used, &logits, 60_000);
        for assumed in settings {
            assert_eq!(
                fits(&drawn, &probabilities(assumed, &logits)),
                used == assumed,
                "{used:?} {assumed:?}"
            );
        }
    }
}

/// The sets are those that transformers 5.27.1 leaves.
#[test]
fn each_cutoff_keeps_the_tokens_that_transformers_keeps() {
    let logits = Vec::from_iter((0..41).map(|id| (id * 37 % 41) as f32 / 8.0 - 2.0));
    let plain = sampling(1.0, 0, 1.0);
    let all =
        Sampling { top_h: 0.9, min_p: 0.35, typical_p: 0.7, epsilon_cutoff: 0.07, ..sampling(2.0, 25, 0.9) };
    for (used, expected) in [
        (Sampling { min_p: 0.4, ..plain }, &[1, 2, 11, 12, 21, 22, 31, 32][..]),
        (Sampling { top_h: 0.4, ..plain }, &[1, 11, 21, 31, 32]),
        (Sampling { typical_p: 0.4, ..plain }, &[1, 2, 3, 12, 13, 22, 23, 32, 33]),
        (Sampling { epsilon_cutoff: 0.04, ..plain }, &[1, 2, 11, 12, 21, 22, 31, 32, 33]),
        (Sampling { epsilon_cutoff: 0.9, ..plain }, &[31]),
        (Sampling { eta_cutoff: 0.5, ..plain }, &[1, 2, 11, 12, 13, 21, 22, 23, 31, 32, 33]),
        (all, &[1, 2, 11, 12, 21, 22, 32, 33]),
    ] {
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(draws(used, &logits, 1000))), expected, "{used:?}");
    }
}

#[test]
fn greedy_takes_the_first_maximum_wherever_it_lies() {
    for position in 0..70 {
        let mut logits = vec![-2.0; 70];
        (logits[69], logits[position]) = (-1.0, -1.0);
        assert_eq!(draws(Sampling::default(), &logits, 1), [position as u32]);
    }
}

#[test]
fn cuts_break_ties_towards_lower_ids() {
    let logits = [-1.0, -0.0, 0.0, -0.0, 0.0];
    for (used, expected) in [
        (sampling(1.0, 2, 1.0), &[1, 2][..]),
        (sampling(1.0, 4, 0.75), &[1, 2, 3]),
        (sampling(1.0, 0, 0.0), &[1]),
    ] {
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(draws(used, &logits, 200))), expected);
    }
}

#[test]
fn extreme_values_still_give_the_likeliest_token() {
    assert_eq!(draws(sampling(1e-45, 0, 0.9), &[1.0, 3.0, 2.0], 1), [1]);
    assert_eq!(draws(sampling(1.0, 0, 1.0), &[f32::MIN, f32::MAX], 1), [1]);
    assert_eq!(draws(sampling(f32::MAX, 0, 1.0), &[f32::NEG_INFINITY, 0.0], 1), [1]);
    assert_eq!(draws(sampling(1.0, 0, 1.0), &[0.0, f32::INFINITY], 1), [1]);
}

#[test]
fn a_seed_fixes_the_tokens_on_every_platform() {
    let logits: Vec<_> =
        (0..250_000u32).map(|id| (id.wrapping_mul(2_654_435_761) >> 20) as f32 / 512.0).collect();
    let used = sampling(0.9, 100_000, 0.9);
    // Recorded from this sampler: if they change, so does every seeded reply.
    assert_eq!(draws(used, &logits, 4), [39446, 41996, 176058, 181668]);
    assert_ne!(draws(Sampling { seed: 8, ..used }, &logits, 4), draws(used, &logits, 4));
}

#[test]
fn bad_settings_and_logits_are_errors() {
    for value in [-0.1, f32::NAN, f32::INFINITY] {
        assert_says(Sampler::new(sampling(value, 0, 1.0)), "`temperature` option must be");
        assert_says(Sampler::new(sampling(1.0, 0, value)), "`top_p` option must be");
    }
    for temperature in [0.0, 1.0] {
        let mut sampler = Sampler::new(sampling(temperature, 0, 1.0)).unwrap();
        assert_says(sampler.sample(&[]), "0 logits");
        assert_says(sampler.sample(&[f32::NEG_INFINITY; 3]), "minus infinity");
        for position in 0..70 {
            let mut logits = [0.0; 70];
            logits[position] = f32::NAN;
            assert_says(sampler.sample(&logits), "NaN");
        }
    }
}
