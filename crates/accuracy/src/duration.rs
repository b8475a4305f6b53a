//! How long calibration and a search take on this computer.

use millstream_graph::Model;
use millstream_io::note;
use millstream_quantize::{Fits, measure_flops_per_second};

/// The time of each kind of work, as the floating-point operations of a large product that take as long. They are set
/// roughly from SmolLM2-135M on a processor with AVX2.
struct Flops {
    /// For each token, and each weight that it meets.
    each_use: f64,
    /// For each token, and each element of every value.
    each_element: f64,
    /// For each weight, whatever the text.
    each_weight: f64,
}

const LEARNING: Flops = Flops { each_use: 11.0, each_element: 1200.0, each_weight: 4000.0 };
const FITTING: Flops = Flops { each_use: 7.0, each_element: 600.0, each_weight: 40_000.0 };
const SCORING: Flops = Flops { each_use: 2.0, each_element: 50.0, each_weight: 0.0 };
const LINKING: Flops = Flops { each_use: 0.0, each_element: 0.0, each_weight: 1500.0 };

/// What is done besides one calibration.
pub(crate) struct Work {
    pub(crate) fits: usize,
    pub(crate) images: usize,
    pub(crate) scored_tokens: usize,
}

impl Flops {
    fn of(&self, model: &Model, tokens: usize) -> f64 {
        let (mut uses, mut elements) = (0, 0);
        for node in &model.main.nodes {
            let matrices = node.demand(model, &model.main).matrices;
            uses += matrices
                .iter()
                .map(|used| used.products * model[used.bank].matrices[0].elements() as u64)
                .sum::<u64>();
            elements += node.shape.elements();
        }
        let weights: u64 = model.main_banks().map(|bank| model[bank].weights()).sum();
        tokens as f64 * (self.each_use * uses as f64 + self.each_element * elements as f64)
            + self.each_weight * weights as f64
    }
}

impl Work {
    pub(crate) fn announce(&self, model: &Model, fits: &Fits) {
        let tokens = fits.text().tokens();
        let flops = LEARNING.of(model, tokens)
            + self.fits as f64 * FITTING.of(model, tokens)
            + self.images as f64 * LINKING.of(model, 0)
            + SCORING.of(model, self.scored_tokens);
        note(format_args!(
            "This will take {} on this computer, less any work that the cache holds. It resumes if it is stopped",
            in_words(flops / measure_flops_per_second())
        ));
    }
}

fn in_words(seconds: f64) -> String {
    match seconds / 60.0 {
        ..1.5 => "a minute or less".to_owned(),
        minutes @ ..100.0 => format!("about {minutes:.0} minutes"),
        minutes => format!("about {:.1} hours", minutes / 60.0),
    }
}
