//! Drafts without a draft network: what followed the latest tokens the last time that they occurred.

/// Matches longer than this are no better evidence.
const LONGEST_MATCH: usize = 4;
/// A single token recurs too often to be worth a guess.
const SHORTEST_MATCH: usize = 2;
/// How far back to look, which keeps the cost of a token constant.
const HORIZON: usize = 1 << 15;

/// Up to `most` guesses at what follows `history` and then `next`. The longest match wins, and then the latest.
pub(crate) fn guess(history: &[u32], next: u32, most: usize) -> Vec<u32> {
    let history = &history[history.len().saturating_sub(HORIZON)..];
    let match_length = |at: usize| {
        let before = history[..at].iter().rev().zip(history.iter().rev());
        1 + before.take(LONGEST_MATCH - 1).take_while(|(then, now)| then == now).count()
    };
    let places = (0..history.len()).filter(|&at| history[at] == next).map(|at| (match_length(at), at));
    let best = places.max().filter(|&(length, _)| length >= SHORTEST_MATCH);
    // A match near the end means a short cycle, which is guessed to go on.
    best.map_or_else(Vec::new, |(_, at)| {
        history[at + 1..].iter().chain([&next]).cycle().take(most).copied().collect()
    })
}

#[cfg(test)]
mod tests {
    use super::guess;

    #[test]
    fn the_longest_and_then_the_latest_match_wins() {
        assert_eq!(guess(&[1, 2, 3, 7, 8, 9, 2, 3, 5, 1, 2], 3, 2), [7, 8]);
        assert_eq!(guess(&[2, 3, 7, 2, 3, 5, 6, 2], 3, 3), [5, 6, 2]);
        assert_eq!(guess(&[4, 5, 4], 5, 3), [4, 5, 4]);
        assert_eq!(guess(&[3, 7, 8], 3, 3), [0; 0]);
        assert_eq!(guess(&[], 3, 3), [0; 0]);
    }
}
