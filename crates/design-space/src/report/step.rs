//! The charts of one profile.

use millstream_cost_model::Rates;
use millstream_isa::Machine;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::plot::{Bar, COLOURS, GREY, HALF, INK, Svg, anchored, around, bars, draw, frame, mesh, short};
use crate::floor::multipliers;
use crate::numbers::{Grouped, percent};
use crate::{Profile, Share};

const SHORT_HEIGHT: u32 = 170;

/// The costliest operators, each of which has the colour of its place.
pub(super) struct Colours(Vec<String>);

impl Colours {
    pub(super) fn of(profile: &Profile) -> Self {
        Self(profile.operators.iter().take(COLOURS.len()).map(|share| share.name.clone()).collect())
    }

    pub(super) fn get(&self, name: &str) -> RGBColor {
        self.0.iter().position(|known| known == name).map_or(GREY, |place| COLOURS[place])
    }
}

pub(super) fn operators(profile: &Profile, colours: &Colours) -> Svg {
    let bar = |name: &str, cycles: u64| Bar {
        name: name.to_owned(),
        length: cycles as f64,
        label: format!("{}, {}", short(cycles as f64), percent(Some(cycles as f64 / profile.cycles as f64))),
        colour: colours.get(name),
    };
    let (named, others): (Vec<&Share>, Vec<_>) =
        profile.operators.iter().partition(|share| colours.0.contains(&share.name));
    let others =
        (!others.is_empty()).then(|| bar("all others", others.iter().map(|share| share.cycles).sum()));
    bars(HALF.1, &Vec::from_iter(named.iter().map(|share| bar(&share.name, share.cycles)).chain(others)))
}

pub(super) fn ledger(profile: &Profile) -> Svg {
    let beyond = (profile.dram_read_bytes + profile.dram_write_bytes).saturating_sub(profile.floor_bytes);
    let bar = |(name, bytes): (&str, u64), colour| Bar {
        name: name.to_owned(),
        length: bytes as f64,
        label: format!("{}B", short(bytes as f64)),
        colour,
    };
    let needed =
        profile.ledger.entries().into_iter().filter(|(_, bytes)| *bytes > 0).map(|entry| bar(entry, INK));
    bars(SHORT_HEIGHT, &Vec::from_iter(needed.chain([bar(("beyond the floor", beyond), GREY)])))
}

pub(super) fn units(profile: &Profile) -> Svg {
    let units = profile.units.iter().map(|unit| Bar {
        name: unit.name.to_owned(),
        length: unit.busy_share,
        label: percent(Some(unit.busy_share)),
        colour: INK,
    });
    bars(SHORT_HEIGHT, &Vec::from_iter(units))
}

pub(super) fn roofline(profile: &Profile, machine: &Machine, colours: &Colours) -> Svg {
    let bytes_per_cycle = Rates::of(machine).read;
    let multipliers = 2.0 * multipliers(machine) as f64;
    let place =
        |flops: u64, bytes: u64, cycles: u64| (flops as f64 / bytes as f64, flops as f64 / cycles as f64);
    let shown = profile
        .operators
        .iter()
        .filter(|share| colours.0.contains(&share.name) && share.flops * share.cycles.min(1) > 0);
    let points: Vec<((f64, f64), &Share)> =
        shown.map(|share| (place(share.flops, share.dram_bytes, share.cycles), share)).collect();
    let whole = place(profile.flops, profile.dram_read_bytes + profile.dram_write_bytes, profile.cycles);
    let ridge = multipliers / bytes_per_cycle;
    let lanes = 2.0 * machine.core.vector.lanes as f64;
    let all = || points.iter().map(|(point, _)| *point).chain([whole, (ridge, multipliers)]);
    let (xs, ys) = (around(all().map(|(x, _)| x), 4.0), around(all().map(|(_, y)| y).chain([lanes]), 2.5));
    draw(HALF, |canvas| {
        let mut chart = frame(canvas).build_cartesian_2d(xs.clone().log_scale(), ys.clone().log_scale())?;
        mesh!(chart, "FLOPs for each byte of DRAM", "FLOPs a cycle").draw()?;
        let start = xs.start.max(ys.start / bytes_per_cycle);
        let roof = [(start, start * bytes_per_cycle), (ridge, multipliers), (xs.end, multipliers)];
        chart.draw_series(LineSeries::new(roof, INK.stroke_width(2)))?;
        chart.draw_series(LineSeries::new(
            [((lanes / bytes_per_cycle).clamp(xs.start, xs.end), lanes), (xs.end, lanes)],
            GREY,
        ))?;
        for (name, height) in [("multipliers", multipliers), ("vector lanes", lanes)] {
            let (x, y) = chart.backend_coord(&(xs.end, height));
            canvas.draw_text(name, &anchored(HPos::Right), (x, y - 10))?;
        }
        chart.draw_series(points.iter().map(|(point, share)| {
            let radius = 3.0 + 14.0 * share.cycle_share.sqrt();
            Circle::new(*point, radius, colours.get(&share.name).mix(0.8).filled())
        }))?;
        chart.draw_series([Cross::new(whole, 5, BLACK.stroke_width(2))])?;
        let (x, y) = chart.backend_coord(&whole);
        Ok(canvas.draw_text("the whole", &anchored(HPos::Right), (x - 16, y - 14))?)
    })
}

pub(super) fn operator_table(profile: &Profile) -> Vec<Vec<String>> {
    let row = |share: &Share| {
        let shares = [share.cycle_share, share.flop_share, share.byte_share].map(Some).into_iter();
        let shares = shares.chain([share.multiplier_utilisation, share.lane_utilisation]).map(percent);
        [Grouped(share.cycles).to_string()].into_iter().chain(shares).chain([share.name.clone()]).collect()
    };
    let heading =
        ["cycles", "of cycles", "of FLOPs", "of bytes", "multipliers used", "lanes used", "operator"];
    [heading.map(str::to_owned).into()].into_iter().chain(profile.operators.iter().map(row)).collect()
}
