//! The convolution over a feature map.

use super::prelude::*;
use crate::demand::MatrixUse;
use crate::evaluate::rows::accumulate;
use crate::param::Role;
use crate::value::BankId;

/// Slides a window over a feature map whose pixels are heads, row by row, and whose channels are their elements.
/// Each pair is a height, then a width.
#[derive(Clone, Debug, PartialEq)]
pub struct Conv2d {
    /// The feature map.
    pub x: ValueId,
    /// One matrix with a row for each output channel: the window's pixels in order, each with all its channels.
    pub weights: BankId,
    /// The feature map's pixels.
    pub size: [usize; 2],
    /// The window's pixels.
    pub window: [usize; 2],
    /// From one place of the window to the next.
    pub stride: [usize; 2],
    /// Zeros on each side of the feature map.
    pub padding: [usize; 2],
}

impl Conv2d {
    /// The feature map's pixels with the padding.
    pub fn padded(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.padding[axis].saturating_mul(2).saturating_add(self.size[axis]))
    }

    /// The result's pixels: the places that the window can take. An axis with none has 0.
    pub fn places(&self) -> [usize; 2] {
        let along =
            |axis: usize| self.padded()[axis].checked_sub(self.window[axis])?.checked_div(self.stride[axis]);
        [0, 1].map(|axis| along(axis).map_or(0, |steps| steps.saturating_add(1)))
    }

    /// The pixel under each of the window's at one of its places; `None` in the padding.
    fn covered(&self, place: [usize; 2]) -> impl Iterator<Item = Option<usize>> {
        pixels(self.window).map(move |within| {
            let along = |axis: usize| {
                let at = (place[axis] * self.stride[axis] + within[axis]).checked_sub(self.padding[axis]);
                at.filter(|&at| at < self.size[axis])
            };
            Some(along(0)? * self.size[1] + along(1)?)
        })
    }

    /// What the window covers at each of its places.
    fn patches(&self, map: &[f64], channels: usize) -> Rows {
        let padding = vec![0.0; channels];
        let pixel = |pixel: Option<usize>| pixel.map_or(&padding[..], |at| &map[at * channels..][..channels]);
        pixels(self.places()).map(|place| self.covered(place).flat_map(pixel).copied().collect()).collect()
    }
}

impl Operator for Conv2d {
    const NAMES: &[&str] = &["conv2d"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        vec![Stored::Bank(self.weights)]
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.bank(self.weights).named("size", &self.size).named("window", &self.window);
        line.unless("stride", &self.stride, &[1, 1]).unless("padding", &self.padding, &[0, 0]);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self {
            x: reader.value()?,
            weights: reader.bank(Role::Mlp)?,
            size: reader.named("size")?,
            window: reader.named("window")?,
            stride: reader.optional("stride")?.unwrap_or([1, 1]),
            padding: reader.optional("padding")?.unwrap_or([0, 0]),
        })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let area = |[height, width]: [usize; 2]| height.saturating_mul(width);
        let x = site.shape(self.x);
        let bank = site.bank(self.weights)?;
        require(x.heads == area(self.size), "the input must have a head for each pixel")?;
        require(area(self.places()) > 0, "the window must fit the padded input, and move")?;
        let matches = bank.matrices == 1 && bank.inputs == area(self.window).saturating_mul(x.width);
        require(matches, "the weights must have a column for each channel of each of the window's pixels")?;
        Ok(Shape { heads: area(self.places()), width: bank.outputs })
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        let channels = frame.site.shape(self.x).width;
        let convolve = |map: &Vec<f64>| {
            let patches = self.patches(map, channels);
            let patches: Vec<&[f64]> = patches.iter().map(Vec::as_slice).collect();
            Ok(frame.products.project(self.weights, 0, &patches)?.concat())
        };
        frame.rows(self.x).iter().map(convolve).collect()
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let channels = frame.site.shape(self.x).width;
        let mut of_maps = frame.zeros(self.x);
        for ((map, of_map), gradient) in frame.rows(self.x).iter().zip(&mut of_maps).zip(gradient) {
            let patches = self.patches(map, channels);
            let patches = Vec::from_iter(patches.iter().map(Vec::as_slice));
            let of_pixels = Vec::from_iter(gradient.chunks(gradient.len() / patches.len()));
            let of_patches = frame.products.project_back(self.weights, 0, &patches, &of_pixels)?;
            for (place, of_patch) in pixels(self.places()).zip(of_patches) {
                for (pixel, part) in self.covered(place).zip(of_patch.chunks(channels)) {
                    pixel.into_iter().for_each(|at| accumulate(&mut of_map[at * channels..], 1.0, part));
                }
            }
        }
        Ok(vec![of_maps])
    }

    fn demand(&self, site: Site, shape: Shape) -> Demand {
        Demand::products(vec![MatrixUse::new(site.banks, self.weights, 1, shape.heads)])
    }
}

fn pixels([height, width]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..height).flat_map(move |row| (0..width).map(move |column| [row, column]))
}
