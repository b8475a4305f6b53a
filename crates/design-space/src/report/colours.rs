//! An operator's colour, which follows from its name alone and so is the same in every picture.
//!
//! The part before the dot chooses the hue, and the rest the shade: dark for what leads in, strong for the core, and
//! light for what leads out.

use plotters::prelude::{Color, HSLColor, RGBColor};

/// In degrees.
const HUES: [(&str, f64); 7] = [
    ("attention", 212.0),
    ("mlp", 32.0),
    ("moe", 350.0),
    ("delta", 150.0),
    ("mamba", 278.0),
    ("head", 55.0),
    ("draft", 185.0),
];

/// A turn of the hue, a saturation and a lightness.
type Shade = (f64, f64, f64);

const SHADES: [(&[&str], Shade); 5] = [
    (&["qkv", "in", "up", "shared"], (-6.0, 0.6, 0.31)),
    (&["core", "state", "experts", "act"], (8.0, 0.62, 0.5)),
    (&["out", "down", "latent"], (-2.0, 0.55, 0.73)),
    (&["route", "conv", "absorb"], (22.0, 0.45, 0.58)),
    (&[""], (0.0, 0.55, 0.42)),
];

/// A share that stands for some text, the same on every computer.
fn fraction_of(text: &str) -> f64 {
    let number = text.bytes().fold(0u32, |number, byte| (number ^ u32::from(byte)).wrapping_mul(0x9e37_79b1));
    f64::from(number) / f64::from(u32::MAX)
}

pub(super) fn of_operator(name: &str) -> RGBColor {
    let (block, part) = name.split_once('.').unwrap_or((name, ""));
    let other = fraction_of(name);
    let (hue, (turn, saturation, lightness)) = match HUES.iter().find(|(known, _)| *known == block) {
        Some(&(_, hue)) => {
            let shade = SHADES.iter().find(|(parts, _)| parts.contains(&part));
            (
                hue,
                shade.map_or((40.0 * other - 20.0, 0.3, 0.5 + 0.3 * fraction_of(part)), |(_, shade)| *shade),
            )
        }
        None => (360.0 * other, (0.0, 0.22, 0.52)),
    };
    let (red, green, blue) = HSLColor((hue + turn).rem_euclid(360.0) / 360.0, saturation, lightness).rgb();
    RGBColor(red, green, blue)
}

#[test]
fn the_costly_operators_are_told_apart() {
    let names = "attention.qkv attention.core attention.out mlp.up mlp.down moe.experts moe.shared moe.route \
                 delta.in delta.state delta.out mamba.in mamba.state mamba.out head";
    let colours = Vec::from_iter(names.split_whitespace().map(|name| (name, of_operator(name))));
    for (place, (name, one)) in colours.iter().enumerate() {
        for (other_name, other) in &colours[..place] {
            let channels = [(one.0, other.0), (one.1, other.1), (one.2, other.2)];
            let distance: u32 = channels.iter().map(|(one, other)| u32::from(one.abs_diff(*other))).sum();
            assert!(distance > 50, "{name} and {other_name}");
        }
    }
}
