//! The results as Markdown, each marked against its bar.

use super::Plan;
use super::cases::{DEEP_BAR, Phase};
use super::cell::{Cell, Round};
use super::host::{Limits, MultiplyAdd, multiply_adds};
use super::journal::Journal;
use crate::llama_cpp::InstructionSet;
use crate::shell::{median, median_and_range};

/// Decode that reads memory this fast meets its bar at any ratio.
const BANDWIDTH_BAR: f64 = 0.9;
/// Where a ratio would need more than the bound, prefill must reach this share of the bound.
const BOUND_BAR: f64 = 0.85;
/// A narrow format's prefill against that of the format that it must keep up with.
const NARROW_BAR: f64 = 0.95;

/// A cell's medians.
struct Figures {
    ratio: f64,
    /// Of the bound in prefill, and of the memory's bandwidth in decode.
    share: Option<f64>,
    /// Our rate against that of the format that it must keep up with, if there is one and it was run.
    against_wide: Option<f64>,
}

fn verdict(cell: &Cell, figures: &Figures) -> String {
    let Figures { ratio, share, against_wide } = *figures;
    let bar = match cell.phase {
        Phase::Prefill => cell.format.prefill_bar,
        Phase::Decode => Some(cell.format.decode_bar),
        Phase::Deep => Some(DEEP_BAR),
    };
    let Some(bar) = bar else { return "none".to_owned() };
    let outcome = match (cell.phase, share) {
        _ if ratio >= bar => "met",
        (Phase::Decode, Some(share)) if share >= BANDWIDTH_BAR => "met by bandwidth",
        (Phase::Prefill, Some(share)) if ratio / share < bar && share >= BOUND_BAR => "met by the bound",
        (Phase::Prefill, Some(share)) if ratio / share < bar => {
            return format!("**missed**; the bound is {:.2}×", ratio / share);
        }
        _ => return "**missed**".to_owned(),
    };
    match (cell.format.keeps_up_with.filter(|_| cell.phase == Phase::Prefill), against_wide) {
        (Some(wide), None) => format!("`{}` not run", wide.name),
        (Some(wide), Some(share)) if share < NARROW_BAR => format!("**missed**; {share:.2}× `{}`", wide.name),
        _ => outcome.to_owned(),
    }
}

pub struct Tables<'a> {
    pub plan: &'a Plan,
    pub rounds: &'a Journal<Round>,
    /// Not empty.
    pub limits: &'a [Limits],
}

impl Tables<'_> {
    pub fn print(&self) {
        self.print_limits();
        for &phase in &self.plan.phases {
            self.print_phase(phase);
        }
    }

    fn rates(&self, sequence: &MultiplyAdd) -> Vec<f64> {
        self.limits.iter().map(|limits| limits.products_per_s[sequence.name]).collect()
    }

    fn bandwidths(&self) -> Vec<f64> {
        self.limits.iter().map(|limits| limits.bytes_per_s).collect()
    }

    /// The most exact products of 16-bit activations in a second.
    fn bound(&self, instructions: InstructionSet) -> Option<f64> {
        let usable = multiply_adds().into_iter().filter(|sequence| sequence.is_in(instructions));
        usable.map(|sequence| greatest(self.rates(&sequence)) / sequence.per_exact_product()).reduce(f64::max)
    }

    fn print_limits(&self) {
        let billions =
            |rates: Vec<f64>, decimals| median_and_range(rates.iter().map(|rate| rate / 1e9), decimals);
        println!("| Limit, on {} threads | Billions a second |\n| --- | --- |", self.plan.engines.threads);
        println!("| Bytes read from memory | {} |", billions(self.bandwidths(), 1));
        for sequence in multiply_adds() {
            let MultiplyAdd { name, operand_bits, .. } = sequence;
            println!("| int{operand_bits} multiply-adds, {name} | {} |", billions(self.rates(&sequence), 0));
        }
        for &instructions in &self.plan.instructions {
            if let Some(bound) = self.bound(instructions) {
                println!("| Bound for 16-bit activations, {} | {:.0} |", title(instructions), bound / 1e9);
            }
        }
    }

    fn print_phase(&self, phase: Phase) {
        let limit = if phase == Phase::Prefill { "bound" } else { "bandwidth" };
        let mut header = vec![phase.title().to_owned(), "Formats".to_owned()];
        for &instructions in &self.plan.instructions {
            header.push(format!("Tokens/s, {}", title(instructions)));
            header.extend(["Ratio".to_owned(), format!("Of {limit}"), "Bar".to_owned()]);
        }
        println!("\n| {} |\n|{}", header.join(" | "), " --- |".repeat(header.len()));
        for &model in &self.plan.rows.models {
            for format in self.plan.rows.formats_with_peer(&model) {
                let cells = self.plan.instructions.iter().map(|&instructions| Cell {
                    model,
                    format,
                    phase,
                    instructions,
                });
                let columns = Vec::from_iter(cells.map(|cell| self.columns(&cell)));
                println!(
                    "| {} | `{}`, {} | {} |",
                    model.title,
                    format.name,
                    format.peer(&model),
                    columns.join(" | ")
                );
            }
        }
    }

    fn median(&self, cell: &Cell, figure: impl Fn(&Round) -> f64) -> Option<f64> {
        let rounds = self.rounds.get(&cell.key());
        (!rounds.is_empty()).then(|| median(rounds.iter().map(figure).collect()))
    }

    fn columns(&self, cell: &Cell) -> String {
        let rounds = self.rounds.get(&cell.key());
        let over_rounds = |figure: fn(&Round) -> f64| Vec::from_iter(rounds.iter().map(figure));
        let ours = median(over_rounds(|round| round.ours));
        let theirs = median(over_rounds(|round| round.theirs));
        let ratios = over_rounds(|round| round.ours / round.theirs);
        let limit = match cell.phase {
            Phase::Prefill => self.bound(cell.instructions),
            Phase::Decode | Phase::Deep => Some(greatest(self.bandwidths())),
        };
        let wide = cell
            .format
            .keeps_up_with
            .and_then(|&format| self.median(&Cell { format, ..*cell }, |round| round.ours));
        let figures = Figures {
            ratio: median(ratios.clone()),
            share: limit.map(|limit| median(over_rounds(|round| round.ours * round.demand)) / limit),
            against_wide: wide.map(|wide| ours / wide),
        };
        let share =
            figures.share.map_or_else(|| "not measured".to_owned(), |share| format!("{:.0}%", 100.0 * share));
        let decimals = usize::from(ours.min(theirs) < 100.0);
        format!(
            "{ours:.decimals$}, {theirs:.decimals$} | {} | {share} | {}",
            median_and_range(ratios, 2),
            verdict(cell, &figures)
        )
    }
}

/// Noise only ever lowers a limit, and a low one would flatter our share of it.
fn greatest(rates: Vec<f64>) -> f64 {
    rates.into_iter().fold(0.0, f64::max)
}

fn title(instructions: InstructionSet) -> &'static str {
    match instructions {
        InstructionSet::Native => "native",
        InstructionSet::Avx2 => "AVX2",
    }
}

#[test]
fn each_cell_is_held_to_its_own_bar() {
    use super::cases::{FORMATS, MODELS};

    let [w8, w5, w4, w3] = FORMATS;
    let cases = [
        (w8, Phase::Prefill, 2.1, 0.5, None, "met"),
        (w8, Phase::Prefill, 2.0, 0.9, None, "**missed**"),
        (w8, Phase::Prefill, 1.7, 0.86, None, "met by the bound"),
        (w8, Phase::Prefill, 1.6, 0.8, None, "**missed**; the bound is 2.00×"),
        (w5, Phase::Prefill, 0.5, 0.1, None, "none"),
        (w4, Phase::Prefill, 1.5, 0.5, Some(0.96), "met"),
        (w4, Phase::Prefill, 1.5, 0.5, Some(0.9), "**missed**; 0.90× `w8`"),
        (w4, Phase::Prefill, 1.5, 0.5, None, "`w8` not run"),
        (w4, Phase::Decode, 1.5, 0.5, None, "met"),
        (w5, Phase::Decode, 1.1, 0.9, None, "met by bandwidth"),
        (w5, Phase::Decode, 1.4, 0.89, None, "**missed**"),
        (w3, Phase::Decode, 1.25, 0.5, None, "met"),
        (w8, Phase::Deep, 1.3, 0.5, None, "met"),
        (w8, Phase::Deep, 1.2, 0.95, None, "**missed**"),
    ];
    for (format, phase, ratio, share, against_wide, expected) in cases {
        let cell = Cell { model: MODELS[0], format, phase, instructions: InstructionSet::Native };
        assert_eq!(verdict(&cell, &Figures { ratio, share: Some(share), against_wide }), expected);
    }
}
