//! Two tasks, with enough noise that no network gets every sample right.

use std::f32::consts::TAU;

use millstream::network::Shape;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

pub const PICTURE: Shape = Shape::image(SIDE, SIDE, 1);
const SIDE: usize = 8;
const GLYPHS: [[&str; 4]; 4] = [
    ["####", "#..#", "#..#", "####"],
    ["#..#", ".##.", ".##.", "#..#"],
    ["#...", "#...", "#...", "####"],
    ["####", "..#.", ".#..", "####"],
];

pub struct Samples {
    pub inputs: Vec<Vec<f32>>,
    pub classes: Vec<usize>,
}

impl Samples {
    fn generate(count: usize, classes: usize, sample: impl FnMut(usize) -> Vec<f32>) -> Self {
        let classes: Vec<usize> = (0..count).map(|number| number % classes).collect();
        Self { inputs: classes.iter().copied().map(sample).collect(), classes }
    }

    /// The percentage of samples whose class has the greatest output.
    pub fn accuracy<T: PartialOrd>(&self, outputs: &[Vec<T>]) -> f64 {
        let is_right = |&(outputs, &class): &(&Vec<T>, &usize)| {
            outputs.iter().enumerate().all(|(other, output)| other == class || *output < outputs[class])
        };
        100.0 * outputs.iter().zip(&self.classes).filter(is_right).count() as f64 / outputs.len() as f64
    }
}

/// Points on three interleaved arms.
pub fn spirals(count: usize, random: &mut ChaCha8Rng) -> Samples {
    Samples::generate(count, 3, |class| {
        let radius: f32 = random.random_range(0.1..1.0);
        let angle = TAU * (class as f32 / 3.0 + radius);
        [angle.cos(), angle.sin()].map(|side| 2.0 * radius * side + random.random_range(-0.25..0.25)).into()
    })
}

/// Pictures with a glyph somewhere in them.
pub fn glyphs(count: usize, random: &mut ChaCha8Rng) -> Samples {
    Samples::generate(count, GLYPHS.len(), |class| {
        let mut pixels: Vec<f32> = (0..SIDE * SIDE).map(|_| random.random_range(-0.8..0.8)).collect();
        let [top, left] = [(); 2].map(|()| random.random_range(0..=SIDE - GLYPHS[class].len()));
        for (row, line) in GLYPHS[class].iter().enumerate() {
            line.match_indices('#').for_each(|(column, _)| pixels[(top + row) * SIDE + left + column] += 1.0);
        }
        pixels
    })
}
