//! The part of a page that says what a search for a precision map found.

use plotters::prelude::*;

use super::Report;
use super::depth::{DepthCurve, depth};
use super::plot::{COLOURS, HALF, Svg, draw, frame, log_axis, mesh};
use super::ticks::around;

/// A map that was run.
pub struct QualityPoint {
    /// Its size.
    pub bits_per_weight: f64,
    /// Of a decode step.
    pub cycles: u64,
    /// Against the baseline.
    pub kl_mean: f64,
}

fn quality_against(axis: &str, points: &[QualityPoint], x: impl Fn(&QualityPoint) -> f64) -> Svg {
    let places =
        Vec::from_iter(points.iter().map(|point| (x(point), point.kl_mean)).filter(|(_, kl)| *kl > 0.0));
    let (xs, ys) =
        (around(places.iter().map(|place| place.0), 1.1), around(places.iter().map(|place| place.1), 2.0));
    draw(HALF, |canvas| {
        let mut chart =
            frame(canvas).y_label_area_size(84).build_cartesian_2d(log_axis!(xs), log_axis!(ys))?;
        mesh!(chart, axis, "mean KL").draw()?;
        chart.draw_series(
            LineSeries::new(places.iter().copied(), COLOURS[0].filled().stroke_width(2)).point_size(4),
        )?;
        Ok(())
    })
}

impl Report {
    /// Adds the headline figures of a search.
    pub fn figures(&mut self, figures: &[(String, String)]) {
        self.page.figures(figures);
    }

    /// Adds what each family costs, layer by layer.
    pub fn depth_curves(&mut self, curves: &[DepthCurve]) {
        let caption = "The mean KL of one family at w4 in one layer, for each megabyte that this saves against w8. It is \
                       estimated from gradients, and scaled to runs that lower each kind of tensor in all layers.";
        self.page.wide_chart("Depth curves", &depth(curves), caption);
    }

    /// Adds the quality of the best map at each size.
    pub fn quality_front(&mut self, points: &[QualityPoint]) {
        let by_size = quality_against("bits per weight", points, |point| point.bits_per_weight);
        self.page.chart("Quality against size", &by_size, "Each map was run on the selection text.");
        let by_cycles =
            quality_against("thousands of cycles a token", points, |point| point.cycles as f64 / 1e3);
        self.page.chart(
            "Quality against cycles",
            &by_cycles,
            "The same maps, with a decode step simulated for each.",
        );
    }

    /// Adds a table whose first row is its heading, and whose columns are figures but for these `words`.
    pub fn table(&mut self, title: &str, rows: &[Vec<String>], words: &[usize]) {
        self.page.collapsed_table(title, rows, words);
    }
}
