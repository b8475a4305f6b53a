//! What all the charts share: the canvas, the colours, and bars.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// A picture, or why there is none.
pub(super) type Svg = Result<String, String>;
pub(super) type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(super) type Drawn = Result<(), Box<dyn Error>>;

pub(super) const HALF: (u32, u32) = (546, 300);
pub(super) const WHOLE_WIDTH: u32 = 1132;
pub(super) const INK: RGBColor = RGBColor(0x33, 0x3d, 0x4b);
pub(super) const GREY: RGBColor = RGBColor(0xb4, 0xbb, 0xc4);
pub(super) const GRID: RGBColor = RGBColor(0xe8, 0xea, 0xee);
/// Told apart by lightness as well as by hue.
pub(super) const COLOURS: [RGBColor; 9] = [
    RGBColor(0x1f, 0x6f, 0xb5),
    RGBColor(0xe8, 0x96, 0x1e),
    RGBColor(0x1a, 0x9a, 0x78),
    RGBColor(0xc8, 0x46, 0x32),
    RGBColor(0x74, 0xbd, 0xe8),
    RGBColor(0x74, 0x4e, 0xa3),
    RGBColor(0xd9, 0x8a, 0xb8),
    RGBColor(0x7a, 0x58, 0x36),
    RGBColor(0xc4, 0xc4, 0x3c),
];

pub(super) fn font() -> TextStyle<'static> {
    ("sans-serif", 15).into_font().color(&INK)
}

/// For text that is placed by the middle of its height.
pub(super) fn anchored(side: HPos) -> TextStyle<'static> {
    font().pos(Pos::new(side, VPos::Center))
}

pub(super) fn draw(size: (u32, u32), paint: impl FnOnce(&Canvas) -> Drawn) -> Svg {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    paint(&canvas).and_then(|()| Ok(canvas.present()?)).map_err(|error| error.to_string())?;
    drop(canvas);
    Ok(svg)
}

/// Three digits at most, with k, M, G or T.
pub(super) fn short(number: f64) -> String {
    let thousands = (number.abs().log10() / 3.0).floor().clamp(0.0, 4.0);
    let scaled = number / 1000f64.powf(thousands);
    let decimals = if scaled == 0.0 { 0.0 } else { (2.0 - scaled.abs().log10().floor()).clamp(0.0, 9.0) };
    let digits = format!("{scaled:.*}", decimals as usize);
    let digits =
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", ["", "k", "M", "G", "T"][thousands as usize])
}

/// A range for a logarithmic axis, with room around the values.
pub(super) fn around(values: impl Iterator<Item = f64>, room: f64) -> std::ops::Range<f64> {
    let (least, most) =
        values.fold((f64::MAX, 0.0), |(least, most), value| (value.min(least), value.max(most)));
    if least <= most { least / room..most * room } else { 0.1..1.0 }
}

/// Gives a chart our light grid and lettering.
macro_rules! mesh {
    ($chart:expr, $x:expr, $y:expr) => {
        $chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style($crate::report::plot::GRID)
            .axis_style($crate::report::plot::GREY)
            .label_style($crate::report::plot::font())
            .x_label_formatter(&|x| $crate::report::plot::short(*x))
            .y_label_formatter(&|y| $crate::report::plot::short(*y))
            .x_labels(8)
            .y_labels(7)
            .x_desc($x)
            .y_desc($y)
    };
}
pub(super) use mesh;

pub(super) fn frame<'a, 'b>(canvas: &'a Canvas<'b>) -> ChartBuilder<'a, 'a, SVGBackend<'b>> {
    let mut frame = ChartBuilder::on(canvas);
    frame.margin(8).margin_right(18).x_label_area_size(40).y_label_area_size(62);
    frame
}

pub(super) struct Bar {
    pub(super) name: String,
    pub(super) length: f64,
    pub(super) label: String,
    pub(super) colour: RGBColor,
}

pub(super) fn bars(height: u32, bars: &[Bar]) -> Svg {
    draw((HALF.0, height), |canvas| {
        let longest = bars.iter().fold(f64::MIN_POSITIVE, |longest, bar| bar.length.max(longest));
        let mut chart = ChartBuilder::on(canvas)
            .margin_left(150)
            .margin_right(110)
            .build_cartesian_2d(0.0..longest, -(bars.len() as f64)..0.0)?;
        for (bar, number) in bars.iter().zip(0..) {
            let middle = -0.5 - f64::from(number);
            chart.draw_series([Rectangle::new(
                [(0.0, middle + 0.36), (bar.length, middle - 0.36)],
                bar.colour.filled(),
            )])?;
            let (start, end) =
                (chart.backend_coord(&(0.0, middle)), chart.backend_coord(&(bar.length, middle)));
            canvas.draw_text(&bar.name, &anchored(HPos::Right), (start.0 - 8, start.1))?;
            canvas.draw_text(&bar.label, &anchored(HPos::Left), (end.0 + 6, end.1))?;
        }
        Ok(())
    })
}

#[test]
fn numbers_are_shortened() {
    assert_eq!(
        [0.0, 0.00125, 0.5, 100.0, 1234.0, 2.5e7].map(short),
        ["0", "0.00125", "0.5", "100", "1.23k", "25M"]
    );
}
