//! Moves to narrower formats, from the best bargain to the worst. Rung `n` of the ladder has the first `n` made.

use millstream_isa::Format;

use super::parts::Choice;

struct Move {
    part: usize,
    from: Format,
    to: Format,
    cost: f64,
    saving: f64,
}

impl Move {
    fn price(&self) -> f64 {
        self.cost / self.saving
    }
}

pub(super) struct Ladder {
    parts: usize,
    moves: Vec<Move>,
}

impl Ladder {
    /// `point` gives the size and the cost of a part in a format.
    pub(super) fn new(parts: usize, point: impl Fn(usize, Format) -> (f64, f64)) -> Self {
        let mut moves = Vec::new();
        for part in 0..parts {
            // Following the lower convex hull makes each of a part's moves dearer than the one before.
            let (mut from, mut least) = (Format::W16, 0.0);
            loop {
                let (size, cost) = point(part, from);
                let step = |to| Move {
                    part,
                    from,
                    to,
                    cost: point(part, to).1 - cost,
                    saving: size - point(part, to).0,
                };
                let steps = crate::tune::FORMATS.map(step).into_iter().filter(|step| step.saving > 0.0);
                let Some(best) = steps.min_by(|a, b| a.price().total_cmp(&b.price())) else { break };
                (from, least) = (best.to, best.price().max(least));
                moves.push((least, best));
            }
        }
        moves.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self { parts, moves: moves.into_iter().map(|(_, step)| step).collect() }
    }

    /// The rung with every move made.
    pub(super) fn last(&self) -> usize {
        self.moves.len()
    }

    pub(super) fn choice(&self, rung: usize) -> Choice {
        let mut choice = vec![Format::W16; self.parts];
        self.moves[..rung].iter().for_each(|step| choice[step.part] = step.to);
        choice
    }

    pub(super) fn cost(&self, rung: usize) -> f64 {
        self.moves[..rung].iter().map(|step| step.cost).sum()
    }

    /// The furthest rung that costs at most this much.
    pub(super) fn rung_within(&self, cost: f64) -> usize {
        let mut sum = 0.0;
        let is_within = |step: &&Move| {
            sum += step.cost;
            sum <= cost
        };
        self.moves.iter().take_while(is_within).count()
    }

    /// The first rung that `fits`, with its slack spent on taking back the worst bargains.
    pub(super) fn fill(&self, fits: impl Fn(&Choice) -> bool) -> Choice {
        let rungs: Vec<usize> = (0..self.last()).collect();
        let rung = rungs.partition_point(|&rung| !fits(&self.choice(rung)));
        let mut choice = self.choice(rung);
        for step in self.moves[..rung].iter().rev() {
            if choice[step.part] == step.to {
                choice[step.part] = step.from;
                choice[step.part] = if fits(&choice) { step.from } else { step.to };
            }
        }
        choice
    }
}

#[test]
fn cheap_parts_go_first_and_slack_goes_back() {
    use Format::*;
    let (sizes, frailty) = ([10.0, 1.0, 1.0], [150.0, 1.0, 10.0]);
    let size = |part: usize, format: Format| sizes[part] * format.code_bits() as f64;
    let ladder = Ladder::new(3, |part, format| {
        (size(part, format), frailty[part] * 0.25f64.powi(format.code_bits() as i32))
    });
    assert_eq!((ladder.last(), ladder.choice(3), ladder.choice(12)), (12, vec![W8; 3], vec![W4; 3]));
    assert_eq!((ladder.choice(4), ladder.rung_within(ladder.cost(4))), (vec![W8, W6, W8], 4));
    let total =
        |choice: &Choice| choice.iter().enumerate().map(|(part, &format)| size(part, format)).sum::<f64>();
    assert_eq!(ladder.fill(|choice| total(choice) <= 74.0), [W6, W6, W8]);
}
