//! Just enough of a training framework: four layers, and gradient descent on one sample at a time.

use millstream::network::Shape;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::data::Samples;

pub const EPSILON: f32 = 1e-5;
const FIRST_RATE: f32 = 0.01;

/// A row of weights and a bias for each output.
pub struct Affine {
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

pub enum Layer {
    Dense(Affine),
    /// A 3 × 3 window, with one pixel of padding. Each place lists the inputs that it covers.
    Conv {
        filters: Affine,
        stride: usize,
        places: Vec<Vec<Option<usize>>>,
    },
    Norm {
        gain: Vec<f32>,
        bias: Vec<f32>,
    },
    Relu,
}

/// Layers with random weights, each fitting the one before.
pub struct Stack<'a> {
    pub layers: Vec<Layer>,
    shape: Shape,
    random: &'a mut ChaCha8Rng,
}

impl<'a> Stack<'a> {
    pub fn new(shape: Shape, random: &'a mut ChaCha8Rng) -> Self {
        Self { layers: Vec::new(), shape, random }
    }

    pub fn dense(mut self, outputs: usize) -> Self {
        let layer = Layer::Dense(self.affine(outputs, self.shape.elements()));
        self.then(layer, Shape::vector(outputs))
    }

    pub fn conv(mut self, outputs: usize, stride: usize) -> Self {
        let Shape { height, width, channels, .. } = self.shape;
        let covered = |row: usize, column: usize| {
            let input = |at: usize| {
                let row = (row + at / channels / 3).checked_sub(1).filter(|&row| row < height)?;
                let column = (column + at / channels % 3).checked_sub(1).filter(|&column| column < width)?;
                Some((row * width + column) * channels + at % channels)
            };
            (0..9 * channels).map(input).collect()
        };
        let rows = (0..height).step_by(stride);
        let places =
            rows.flat_map(|row| (0..width).step_by(stride).map(move |column| covered(row, column))).collect();
        let layer = Layer::Conv { filters: self.affine(outputs, 9 * channels), stride, places };
        self.then(layer, Shape::image(height.div_ceil(stride), width.div_ceil(stride), outputs))
    }

    pub fn norm(self) -> Self {
        let shape = self.shape;
        self.then(Layer::Norm { gain: vec![1.0; shape.channels], bias: vec![0.0; shape.channels] }, shape)
    }

    pub fn relu(self) -> Self {
        let shape = self.shape;
        self.then(Layer::Relu, shape)
    }

    fn then(mut self, layer: Layer, shape: Shape) -> Self {
        self.layers.push(layer);
        Self { shape, ..self }
    }

    fn affine(&mut self, outputs: usize, inputs: usize) -> Affine {
        let most = (3.0 / inputs as f32).sqrt();
        let mut draw = |count| (0..count).map(|_| self.random.random_range(-most..most)).collect();
        Affine { weights: draw(outputs * inputs), bias: draw(outputs) }
    }
}

/// Lowers the cross-entropy, at a rate that falls to zero.
pub fn fit(layers: &mut [Layer], samples: &Samples, epochs: usize) {
    let steps = epochs * samples.inputs.len();
    for (step, (input, &class)) in samples.inputs.iter().zip(&samples.classes).cycle().take(steps).enumerate()
    {
        let mut values = vec![input.clone()];
        layers.iter().for_each(|layer| values.push(layer.forward(&values[values.len() - 1])));
        let logits = &values[layers.len()];
        let share = |logit: &f32| 1.0 / logits.iter().map(|other| (other - logit).exp()).sum::<f32>();
        let mut gradient: Vec<f32> = logits.iter().map(share).collect();
        gradient[class] -= 1.0;
        let rate = FIRST_RATE * (1.0 - step as f32 / steps as f32);
        for (layer, x) in layers.iter_mut().zip(&values).rev() {
            gradient = layer.backward(x, &gradient, rate);
        }
    }
}

impl Layer {
    fn forward(&self, x: &[f32]) -> Vec<f32> {
        match self {
            Self::Dense(dense) => dense.forward(x),
            Self::Conv { filters, places, .. } => {
                places.iter().flat_map(|place| filters.forward(&patch(x, place))).collect()
            }
            Self::Norm { gain, bias } => {
                let normal = x.chunks(gain.len()).flat_map(|pixel| normalise(pixel).0);
                normal.zip(gain.iter().zip(bias).cycle()).map(|(x, (gain, bias))| x * gain + bias).collect()
            }
            Self::Relu => x.iter().map(|x| x.max(0.0)).collect(),
        }
    }

    /// Takes a step against the gradient at the output, and gives the gradient at the input.
    fn backward(&mut self, x: &[f32], gradient: &[f32], rate: f32) -> Vec<f32> {
        match self {
            Self::Dense(dense) => dense.backward(x, gradient, rate),
            Self::Conv { filters, places, .. } => {
                let mut before = vec![0.0; x.len()];
                for (place, gradient) in places.iter().zip(gradient.chunks(filters.bias.len())) {
                    let parts = place.iter().zip(filters.backward(&patch(x, place), gradient, rate));
                    parts.for_each(|(input, part)| input.iter().for_each(|&input| before[input] += part));
                }
                before
            }
            Self::Norm { gain, bias } => {
                let (width, mut before) = (gain.len(), Vec::new());
                for (pixel, gradient) in x.chunks(width).zip(gradient.chunks(width)) {
                    let (normal, deviation) = normalise(pixel);
                    let inner: Vec<f32> =
                        gradient.iter().zip(&*gain).map(|(gradient, gain)| gradient * gain).collect();
                    let (mean, slope) =
                        (inner.iter().sum::<f32>() / width as f32, dot(&inner, &normal) / width as f32);
                    for channel in 0..width {
                        before.push((inner[channel] - mean - slope * normal[channel]) / deviation);
                        gain[channel] -= rate * gradient[channel] * normal[channel];
                        bias[channel] -= rate * gradient[channel];
                    }
                }
                before
            }
            Self::Relu => {
                x.iter().zip(gradient).map(|(&x, &gradient)| if x > 0.0 { gradient } else { 0.0 }).collect()
            }
        }
    }
}

impl Affine {
    fn forward(&self, x: &[f32]) -> Vec<f32> {
        self.weights.chunks(x.len()).zip(&self.bias).map(|(row, bias)| dot(row, x) + bias).collect()
    }

    fn backward(&mut self, x: &[f32], gradient: &[f32], rate: f32) -> Vec<f32> {
        let mut before = vec![0.0; x.len()];
        for ((row, bias), gradient) in self.weights.chunks_mut(x.len()).zip(&mut self.bias).zip(gradient) {
            for ((weight, x), before) in row.iter_mut().zip(x).zip(&mut before) {
                *before += gradient * *weight;
                *weight -= rate * gradient * x;
            }
            *bias -= rate * gradient;
        }
        before
    }
}

fn patch(x: &[f32], place: &[Option<usize>]) -> Vec<f32> {
    place.iter().map(|input| input.map_or(0.0, |input| x[input])).collect()
}

/// The values with mean 0 and variance 1, and what they were divided by.
fn normalise(x: &[f32]) -> (Vec<f32>, f32) {
    let mean = x.iter().sum::<f32>() / x.len() as f32;
    let centred: Vec<f32> = x.iter().map(|x| x - mean).collect();
    let deviation = (dot(&centred, &centred) / x.len() as f32 + EPSILON).sqrt();
    (centred.iter().map(|x| x / deviation).collect(), deviation)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
