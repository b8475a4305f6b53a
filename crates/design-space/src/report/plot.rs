//! What all the charts share: the canvas, the colours, and bars.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// A picture, or why there is none.
pub(super) type Svg = Result<String, String>;
pub(super) type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(super) type Drawn = Result<(), Box<dyn Error>>;

pub(super) const HALF: (u32, u32) = (546, 340);
pub(super) const WHOLE_WIDTH: u32 = 1132;
const BAR_PITCH: u32 = 30;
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

/// About so many pixels, since the browser chooses the typeface.
pub(super) fn text_width(text: &str) -> i32 {
    (6.9 * text.chars().count() as f64) as i32
}

/// A logarithmic axis with round ticks.
macro_rules! log_axis {
    ($range:expr) => {
        $range.clone().log_scale().with_key_points($crate::report::ticks::round_ticks(&$range))
    };
}
pub(super) use log_axis;

/// Gives a chart our light grid and lettering.
macro_rules! mesh {
    ($chart:expr, $x:expr, $y:expr) => {
        $chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style($crate::report::plot::GRID)
            .axis_style($crate::report::plot::GREY)
            .label_style($crate::report::plot::font())
            .x_label_formatter(&|x| $crate::numbers::short(*x))
            .y_label_formatter(&|y| $crate::numbers::short(*y))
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

pub(super) fn bars(bars: &[Bar]) -> Svg {
    let widest = |of: fn(&Bar) -> &String| bars.iter().map(|bar| text_width(of(bar))).max().unwrap_or(0) + 16;
    draw((HALF.0, BAR_PITCH * bars.len().max(1) as u32), |canvas| {
        let longest = bars.iter().fold(f64::MIN_POSITIVE, |longest, bar| bar.length.max(longest));
        let mut chart = ChartBuilder::on(canvas)
            .margin_left(widest(|bar| &bar.name).min(HALF.0 as i32 / 2))
            .margin_right(widest(|bar| &bar.label))
            .build_cartesian_2d(0.0..longest, -(bars.len().max(1) as f64)..0.0)?;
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
