//! A search's depth curves.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::plot::{COLOURS, HALF, Svg, WHOLE_WIDTH, anchored, draw, frame, log_axis, mesh};
use super::ticks::around;

const LEGEND_WIDTH: u32 = 160;

/// What lowering one family costs, layer by layer.
pub struct DepthCurve {
    /// Its name in a precision map.
    pub family: String,
    /// The mean KL for each megabyte saved, in each layer. A family outside the layers has one point, with no layer.
    pub points: Vec<(Option<usize>, f64)>,
}

/// A family outside the layers is a level line.
pub(super) fn depth(curves: &[DepthCurve]) -> Svg {
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let last = points().filter_map(|(layer, _)| *layer).max().unwrap_or(0).max(1);
    let ys = around(points().map(|(_, kl)| *kl).filter(|kl| *kl > 0.0), 3.2);
    draw((WHOLE_WIDTH, HALF.1), |canvas| {
        let mut chart = frame(canvas)
            .y_label_area_size(84)
            .margin_right(LEGEND_WIDTH)
            .build_cartesian_2d(0.0..last as f64, log_axis!(ys))?;
        mesh!(chart, "layer", "KL per MB").x_labels(last.min(16) + 1).draw()?;
        for ((curve, &colour), place) in curves.iter().zip(COLOURS.iter().cycle()).zip(0..) {
            let span = |&(layer, kl): &(Option<usize>, f64)| {
                layer
                    .map_or(vec![0, last], |layer| vec![layer])
                    .into_iter()
                    .map(move |layer| (layer as f64, kl.max(ys.start)))
            };
            let line = LineSeries::new(curve.points.iter().flat_map(span), colour.filled().stroke_width(2))
                .point_size(3);
            chart.draw_series(line)?;
            let (x, y) = ((WHOLE_WIDTH - LEGEND_WIDTH) as i32 + 20, 20 + 22 * place);
            canvas.draw(&Rectangle::new([(x, y - 2), (x + 16, y + 2)], colour.filled()))?;
            canvas.draw_text(&curve.family, &anchored(HPos::Left), (x + 24, y))?;
        }
        Ok(())
    })
}
