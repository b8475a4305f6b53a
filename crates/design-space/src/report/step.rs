//! The charts of one profile.

use millstream_cost_model::Rates;
use millstream_isa::Machine;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::colours::of_operator;
use super::labels::{Labelled, Patch, draw_labels};
use super::plot::{Bar, GREY, HALF, INK, Svg, anchored, bars, draw, frame, log_axis, mesh, text_width};
use super::ticks::around;
use crate::floor::peak_flops;
use crate::numbers::{percent, short};
use crate::{Profile, Resource, Share};

/// The other operators share a bar, and are left off the roofline.
const NAMED_OPERATORS: usize = 10;
/// Those that move the most beyond their needs have a bar in the ledger.
const NAMED_IN_LEDGER: usize = 3;
const PILE_PIXELS: u32 = 4;

/// FLOPs a byte, and FLOPs a cycle.
type Point = (f64, f64);

/// The costliest operators, and the rest.
pub(super) fn named(profile: &Profile) -> (&[Share], &[Share]) {
    profile.operators.split_at(NAMED_OPERATORS.min(profile.operators.len()))
}

pub(super) fn operators(profile: &Profile) -> Svg {
    let bar = |name: &str, cycles: u64, colour| Bar {
        name: name.to_owned(),
        length: cycles as f64,
        label: format!("{}, {}", short(cycles as f64), percent(Some(cycles as f64 / profile.cycles as f64))),
        colour,
    };
    let (named, others) = named(profile);
    let named = named.iter().map(|share| bar(&share.name, share.cycles, of_operator(&share.name)));
    let others =
        (!others.is_empty()).then(|| bar("all others", others.iter().map(|share| share.cycles).sum(), GREY));
    bars(&Vec::from_iter(named.chain(others)))
}

pub(super) fn ledger(profile: &Profile) -> Svg {
    let bar = |name: String, bytes: u64, colour| Bar {
        name,
        length: bytes as f64,
        label: format!("{}B", short(bytes as f64)),
        colour,
    };
    let needed = profile.ledger.entries().map(|(name, bytes)| bar(name.to_owned(), bytes, INK));
    let beyond = |share: &Share| share.dram_bytes.saturating_sub(share.needed_bytes);
    let mut by_excess = Vec::from_iter(&profile.operators);
    by_excess.sort_by_key(|share| std::cmp::Reverse(beyond(share)));
    let (named, others) = by_excess.split_at(NAMED_IN_LEDGER.min(by_excess.len()));
    let named = named
        .iter()
        .map(|share| bar(format!("more by {}", share.name), beyond(share), of_operator(&share.name)));
    let others = bar("more by all others".to_owned(), others.iter().map(|share| beyond(share)).sum(), GREY);
    bars(&Vec::from_iter(needed.into_iter().chain(named).chain([others]).filter(|bar| bar.length > 0.0)))
}

pub(super) fn resources(profile: &Profile) -> Svg {
    let bar = |resource: Resource| {
        let share = profile.busy_share(resource)?;
        let binds = profile.bottleneck.as_ref().is_some_and(|bottleneck| bottleneck.bound == resource);
        Some(Bar {
            name: resource.name().to_owned(),
            length: share,
            label: percent(Some(share)) + if binds { ", binds" } else { "" },
            colour: if binds { INK } else { GREY },
        })
    };
    bars(&Vec::from_iter(Resource::ALL.into_iter().filter_map(bar)))
}

/// Operators whose dots would hide each other share the dot of the costliest.
fn piles<'a>(
    points: &[(Point, &'a Share)],
    pixel: impl Fn(&Point) -> (i32, i32),
) -> Vec<(Point, Vec<&'a Share>)> {
    let mut piles = Vec::<(Point, Vec<&Share>)>::new();
    for (point, share) in points {
        let at = pixel(point);
        let is_near = |(x, y): (i32, i32)| x.abs_diff(at.0).max(y.abs_diff(at.1)) <= PILE_PIXELS;
        match piles.iter_mut().find(|(first, _)| is_near(pixel(first))) {
            Some((_, shares)) => shares.push(share),
            None => piles.push((*point, vec![share])),
        }
    }
    piles
}

pub(super) fn roofline(profile: &Profile, machine: &Machine) -> Svg {
    let rates = Rates::of(machine);
    // Reads and writes have a path each, so together they can pass the rate of either.
    let whole_bytes = profile.dram_read_bytes + profile.dram_write_bytes;
    let rate = |share: &Share| share.dram_bytes as f64 / share.dram_cycles.max(1) as f64;
    let bytes_per_cycle = named(profile).0.iter().map(rate).fold(rates.read, f64::max);
    let peak = peak_flops(machine) as f64;
    let lanes = 2.0 * machine.core.vector.lanes as f64;
    let ridge = peak / bytes_per_cycle;

    let place =
        |flops: u64, bytes: u64, cycles: u64| (flops as f64 / bytes as f64, flops as f64 / cycles as f64);
    let shown =
        named(profile).0.iter().filter(|share| share.flops.min(share.cycles).min(share.dram_bytes) > 0);
    // Where two resources work at once, an operator can be charged less than it takes of its own.
    let time = |share: &Share| share.cycles.max(share.dram_cycles).max(share.matrix_steps);
    let points =
        Vec::from_iter(shown.map(|share| (place(share.flops, share.dram_bytes, time(share)), share)));
    let whole = (profile.flops > 0).then(|| place(profile.flops, whole_bytes, profile.cycles));
    let all = || points.iter().map(|(point, _)| *point).chain(whole).chain([(ridge, peak)]);
    let (xs, ys) = (around(all().map(|(x, _)| x), 5.0), around(all().map(|(_, y)| y).chain([lanes]), 3.0));
    draw(HALF, |canvas| {
        let mut chart = frame(canvas).build_cartesian_2d(log_axis!(xs), log_axis!(ys))?;
        mesh!(chart, "FLOPs for each byte of DRAM", "FLOPs a cycle").draw()?;
        let start = xs.start.max(ys.start / bytes_per_cycle);
        let roof = [(start, start * bytes_per_cycle), (ridge, peak), (xs.end, peak)];
        let lower_roof = [((lanes / bytes_per_cycle).clamp(xs.start, xs.end), lanes), (xs.end, lanes)];
        chart.draw_series(LineSeries::new(lower_roof, GREY))?;
        chart.draw_series(LineSeries::new(roof, INK.stroke_width(2)))?;
        let line =
            |ends: &[(f64, f64)]| Patch::along(chart.backend_coord(&ends[0]), chart.backend_coord(&ends[1]));
        let mut taken = Vec::from_iter(roof.windows(2).chain(lower_roof.windows(2)).flat_map(line));
        // The lanes' name goes under their line, which can be the roof itself.
        for (name, height, shift) in [("multipliers", peak, -10), ("vector lanes", lanes, 10)] {
            let (x, y) = chart.backend_coord(&(xs.end, height));
            canvas.draw_text(name, &anchored(HPos::Right), (x, y + shift))?;
            taken.push(Patch::around((x - text_width(name) / 2, y + shift), (text_width(name) / 2, 7)));
        }

        let mut labels = Vec::new();
        for (point, shares) in piles(&points, |point| chart.backend_coord(point)) {
            let radius =
                (3.0 + 9.0 * shares.iter().map(|share| share.cycle_share).sum::<f64>().sqrt()) as i32;
            let text = match &shares[1..] {
                [] => shares[0].name.clone(),
                [second] => format!("{} and {}", shares[0].name, second.name),
                [second, others @ ..] => {
                    format!("{}, {} and {} more", shares[0].name, second.name, others.len())
                }
            };
            labels.push(Labelled { at: chart.backend_coord(&point), radius, text });
            chart.draw_series([Circle::new(point, radius, of_operator(&shares[0].name).filled())])?;
        }
        chart.draw_series(whole.map(|whole| Cross::new(whole, 4, BLACK.stroke_width(2))))?;
        labels.extend(whole.map(|at| Labelled {
            at: chart.backend_coord(&at),
            radius: 4,
            text: "the whole".into(),
        }));
        draw_labels(canvas, &labels, Patch::spanning(chart.plotting_area().get_pixel_range()), taken)
    })
}
