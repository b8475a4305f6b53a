//! Moves to narrower settings, from the best bargain to the worst. Rung `n` of the ladder has the first `n` made.

struct Move<S> {
    part: usize,
    from: S,
    to: S,
    cost: f64,
    saving: f64,
}

impl<S> Move<S> {
    fn price(&self) -> f64 {
        self.cost / self.saving
    }
}

pub(super) struct Ladder<S> {
    widest: Vec<S>,
    moves: Vec<Move<S>>,
}

impl<S: Copy + PartialEq> Ladder<S> {
    /// Each part has its `settings`, the widest first, and `point` gives its size and its cost in one.
    pub(super) fn new<'a>(
        settings: impl Iterator<Item = &'a [S]>,
        point: impl Fn(usize, S) -> (f64, f64),
    ) -> Self
    where
        S: 'a,
    {
        let (mut widest, mut moves) = (Vec::new(), Vec::new());
        for (part, settings) in settings.enumerate() {
            widest.push(settings[0]);
            // Following the lower convex hull makes each of a part's moves dearer than the one before.
            let (mut from, mut least) = (settings[0], 0.0);
            loop {
                let (size, cost) = point(part, from);
                let step = |&to| Move {
                    part,
                    from,
                    to,
                    cost: point(part, to).1 - cost,
                    saving: size - point(part, to).0,
                };
                let steps = settings.iter().map(step).filter(|step| step.saving > 0.0);
                let Some(best) = steps.min_by(|a, b| a.price().total_cmp(&b.price())) else { break };
                (from, least) = (best.to, best.price().max(least));
                moves.push((least, best));
            }
        }
        moves.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self { widest, moves: moves.into_iter().map(|(_, step)| step).collect() }
    }

    /// The rung with every move made.
    pub(super) fn last(&self) -> usize {
        self.moves.len()
    }

    pub(super) fn choice(&self, rung: usize) -> Vec<S> {
        let mut choice = self.widest.clone();
        self.moves[..rung].iter().for_each(|step| choice[step.part] = step.to);
        choice
    }

    pub(super) fn cost(&self, rung: usize) -> f64 {
        self.moves[..rung].iter().map(|step| step.cost).sum()
    }

    /// The furthest rung that costs at most this much.
    pub(super) fn rung_within(&self, cost: f64) -> usize {
        let mut sum = 0.0;
        let is_within = |step: &&Move<S>| {
            sum += step.cost;
            sum <= cost
        };
        self.moves.iter().take_while(is_within).count()
    }

    /// The first rung after the top that `fits`, by bisection; the last if none before it does.
    pub(super) fn first_rung<E>(&self, fits: impl Fn(&Vec<S>) -> Result<bool, E>) -> Result<usize, E> {
        let (mut too_large, mut fitting) = (0, self.last());
        while too_large + 1 < fitting {
            let middle = too_large.midpoint(fitting);
            *if fits(&self.choice(middle))? { &mut fitting } else { &mut too_large } = middle;
        }
        Ok(fitting)
    }

    /// The first rung that `fits`, with its slack spent on taking back the worst bargains.
    pub(super) fn fill(&self, fits: impl Fn(&Vec<S>) -> bool) -> Vec<S> {
        let Ok(rung) = self.first_rung(|choice| Ok::<_, std::convert::Infallible>(fits(choice)));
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
    let (sizes, frailty, bits) = ([10.0, 1.0, 1.0], [150.0, 1.0, 10.0], [16, 8, 6, 5, 4]);
    let size = |part: usize, bits: i32| sizes[part] * f64::from(bits);
    let ladder = Ladder::new([&bits[..]; 3].into_iter(), |part, bits| {
        (size(part, bits), frailty[part] * 0.25f64.powi(bits))
    });
    assert_eq!((ladder.last(), ladder.choice(3), ladder.choice(12)), (12, vec![8; 3], vec![4; 3]));
    assert_eq!((ladder.choice(4), ladder.rung_within(ladder.cost(4))), (vec![8, 6, 8], 4));
    let total =
        |choice: &Vec<i32>| choice.iter().enumerate().map(|(part, &bits)| size(part, bits)).sum::<f64>();
    assert_eq!(ladder.fill(|choice| total(choice) <= 74.0), [6, 6, 8]);
}
