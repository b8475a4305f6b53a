//! Puts the names of points where they cover neither a point nor each other.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::plot::{Canvas, Drawn, GREY, anchored, text_width};

const HEIGHT: i32 = 14;
/// Places are tried so far apart on rings around the point, which are so far apart too.
const SPACING: f64 = 7.0;
const RINGS: i32 = 30;
/// A name that is further from its point gets a line to it.
const NEAR: i32 = 10;

/// A point that needs a name, in pixels.
pub(super) struct Labelled {
    pub(super) at: (i32, i32),
    pub(super) radius: i32,
    pub(super) text: String,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Patch {
    pub(super) left: i32,
    pub(super) top: i32,
    pub(super) right: i32,
    pub(super) bottom: i32,
}

impl Patch {
    pub(super) fn around((x, y): (i32, i32), (half_width, half_height): (i32, i32)) -> Self {
        Self { left: x - half_width, top: y - half_height, right: x + half_width, bottom: y + half_height }
    }

    pub(super) fn spanning((xs, ys): (std::ops::Range<i32>, std::ops::Range<i32>)) -> Self {
        Self { left: xs.start, top: ys.start, right: xs.end, bottom: ys.end }
    }

    /// Small patches along a line.
    pub(super) fn along(from: (i32, i32), to: (i32, i32)) -> impl Iterator<Item = Self> {
        let count = ((to.0 - from.0).abs().max((to.1 - from.1).abs()) / 6).max(1);
        let at = move |step: i32| {
            (from.0 + (to.0 - from.0) * step / count, from.1 + (to.1 - from.1) * step / count)
        };
        (0..=count).map(move |step| Self::around(at(step), (1, 1)))
    }

    fn meets(&self, other: &Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }

    fn holds(&self, other: &Self) -> bool {
        self.left <= other.left
            && other.right <= self.right
            && self.top <= other.top
            && other.bottom <= self.bottom
    }

    fn nearest_to(&self, (x, y): (i32, i32)) -> (i32, i32) {
        (x.clamp(self.left, self.right), y.clamp(self.top, self.bottom))
    }
}

/// The nearest free place for each name, in order; `None` if the chart is too crowded.
fn place(points: &[Labelled], chart: Patch, mut taken: Vec<Patch>) -> Vec<Option<Patch>> {
    taken.extend(points.iter().map(|point| Patch::around(point.at, (point.radius, point.radius))));
    let place_one = |point: &Labelled| {
        let half = (text_width(&point.text) / 2 + 2, HEIGHT / 2);
        let on_ring = |ring: i32| {
            let reach = f64::from(point.radius + 2) + SPACING * f64::from(ring);
            let count = 8 + 4 * ring;
            (0..count).map(move |turn| {
                let (sine, cosine) = (std::f64::consts::TAU * f64::from(turn) / f64::from(count)).sin_cos();
                let (x, y) = (cosine * (reach + f64::from(half.0)), sine * (reach + f64::from(half.1)));
                Patch::around((point.at.0 + x as i32, point.at.1 + y as i32), half)
            })
        };
        let is_free = |patch: &Patch| chart.holds(patch) && !taken.iter().any(|other| other.meets(patch));
        let found = (0..RINGS).flat_map(on_ring).find(is_free)?;
        taken.push(found);
        taken.extend(Patch::along(point.at, found.nearest_to(point.at)));
        Some(found)
    };
    points.iter().map(place_one).collect()
}

/// Draws the names inside the `chart`, clear of what is `taken`.
pub(super) fn draw_labels(canvas: &Canvas, points: &[Labelled], chart: Patch, taken: Vec<Patch>) -> Drawn {
    for (point, patch) in points.iter().zip(place(points, chart, taken)) {
        let Some(patch) = patch else { continue };
        let edge = patch.nearest_to(point.at);
        if (edge.0 - point.at.0).abs().max((edge.1 - point.at.1).abs()) > point.radius + NEAR {
            canvas.draw(&PathElement::new([point.at, edge], GREY))?;
        }
        let middle = ((patch.left + patch.right) / 2, (patch.top + patch.bottom) / 2);
        canvas.draw_text(&point.text, &anchored(HPos::Center), middle)?;
    }
    Ok(())
}

#[test]
fn names_of_points_in_a_pile_stay_apart() {
    let points =
        Vec::from_iter((0..10).map(|_| Labelled { at: (200, 100), radius: 6, text: "attention.qkv".into() }));
    let chart = Patch::spanning((0..460, 0..240));
    let patches = Vec::from_iter(place(&points, chart, Vec::new()).into_iter().map(Option::unwrap));
    for (number, patch) in patches.iter().enumerate() {
        assert!(
            chart.holds(patch) && !patches[..number].iter().any(|other| other.meets(patch)),
            "{patches:?}"
        );
    }
}
