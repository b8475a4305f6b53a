//! Adds operators to a graph, and checks each as it comes.

use std::sync::atomic::{AtomicUsize, Ordering};

use millstream_graph::{
    BankId, Binary, Concat, Conv2d, EMBEDDING, Input, LayerNorm, Linear, Map, Model, OUTPUT, Op, Param,
    Reshape, RmsNorm, Role, Softmax, Unary, ValueId, Zip,
};
use millstream_isa::{MAX_COUNT, MAX_INPUTS};

use super::{Network, Shape, Tensors, Window};
use crate::{Error, Result};

/// The result of an operator, or the input. It may be used any number of times, with the builder that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    builder: usize,
    id: ValueId,
    shape: Shape,
}

impl Value {
    /// Its size for one sample.
    pub fn shape(self) -> Shape {
        self.shape
    }
}

/// A network under construction.
///
/// Each [`dense`](Self::dense) or [`conv2d`](Self::conv2d) begins a layer. A precision map can name those by number.
pub struct Builder {
    serial: usize,
    graph: millstream_graph::Builder,
    tensors: Tensors,
    inputs: usize,
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Builder").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}

impl Builder {
    /// Starts a network, and gives its input.
    pub fn new(input: Shape) -> Result<(Self, Value)> {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        check_size("the input", input)?;
        let (serial, inputs) = (SERIAL.fetch_add(1, Ordering::Relaxed), input.elements());
        let mut builder = Self { serial, graph: Default::default(), tensors: Tensors::default(), inputs };
        let flat = builder.push("input", Input { name: EMBEDDING.to_owned() }, Shape::vector(inputs));
        let input = builder.reshape(flat, input)?;
        Ok((builder, input))
    }

    /// `weights × x + bias`. The weights have a row for each output, as long as `x` has elements.
    pub fn dense(&mut self, x: Value, weights: &[f32], bias: Option<&[f32]>) -> Result<Value> {
        let x = self.reshape(x, Shape::vector(x.shape.elements()))?;
        let shape = Shape::vector(outputs("dense", weights, x.shape.channels)?);
        self.layer("dense", weights, bias, shape, |weights| Op::Linear(Linear { x: x.id, weights }))
    }

    /// Slides a window over an image. The weights are `[outputs][window height][window width][channels of x]`.
    pub fn conv2d(
        &mut self,
        x: Value,
        window: Window,
        weights: &[f32],
        bias: Option<&[f32]>,
    ) -> Result<Value> {
        let Window { size, stride, padding } = window;
        let input_size = [x.shape.height, x.shape.width];
        let mut op =
            Conv2d { x: self.own(x)?, weights: BankId(0), size: input_size, window: size, stride, padding };
        // Any stride beyond the image leaves the window one place.
        op.stride = [0, 1].map(|axis| stride[axis].min(op.padded()[axis]));
        let ([height, width], patch) = (op.places(), Shape::image(size[0], size[1], x.shape.channels));
        if height == 0 || width == 0 || padding[0] >= size[0] || padding[1] >= size[1] {
            return Err(Error::refusal(format!(
                "conv2d cannot slide {window:?} over {}; the window must be larger than the padding and fit the \
                 padded image, and its stride must be at least 1",
                x.shape
            )));
        }
        let shape = Shape::image(height, width, outputs("conv2d", weights, patch.elements())?);
        self.layer("conv2d", weights, bias, shape, |weights| Op::Conv2d(Conv2d { weights, ..op }))
    }

    /// Brings each pixel's channels, or a whole vector, to a mean of 0 and a variance of 1. Follow it with
    /// [`scale`](Self::scale) and [`shift`](Self::shift) for a learnt gain and bias.
    pub fn layer_norm(&mut self, x: Value, epsilon: f32) -> Result<Value> {
        let op = LayerNorm { x: self.own(x)?, epsilon: check_epsilon(epsilon)? };
        Ok(self.push("layer_norm", op, x.shape))
    }

    /// Brings them to a mean square of 1.
    pub fn rms_norm(&mut self, x: Value, epsilon: f32) -> Result<Value> {
        let op = RmsNorm { x: self.own(x)?, epsilon: check_epsilon(epsilon)? };
        Ok(self.push("rms_norm", op, x.shape))
    }

    /// The softmax of each pixel's channels.
    pub fn softmax(&mut self, x: Value) -> Result<Value> {
        Ok(self.push("softmax", Softmax { x: self.own(x)? }, x.shape))
    }

    /// Multiplies each channel by its own factor.
    pub fn scale(&mut self, x: Value, factors: &[f32]) -> Result<Value> {
        let factors = self.by_channel("scale", factors, x.shape)?;
        Ok(self.push("scale", Zip { function: Binary::Mul, x: self.own(x)?, y: factors.into() }, x.shape))
    }

    /// Adds to each channel its own term.
    pub fn shift(&mut self, x: Value, terms: &[f32]) -> Result<Value> {
        let terms = self.by_channel("shift", terms, x.shape)?;
        Ok(self.push("shift", Zip { function: Binary::Add, x: self.own(x)?, y: terms.into() }, x.shape))
    }

    /// `max(x, 0)`
    pub fn relu(&mut self, x: Value) -> Result<Value> {
        self.unary("relu", Unary::Relu, x)
    }

    /// GELU in its tanh form.
    pub fn gelu(&mut self, x: Value) -> Result<Value> {
        self.unary("gelu", Unary::GeluTanh, x)
    }

    /// GELU with the normal distribution itself, which is PyTorch's default.
    pub fn gelu_exact(&mut self, x: Value) -> Result<Value> {
        self.unary("gelu_exact", Unary::Gelu, x)
    }

    /// `x × sigmoid(x)`
    pub fn silu(&mut self, x: Value) -> Result<Value> {
        self.unary("silu", Unary::Silu, x)
    }

    /// `1 ÷ (1 + exp(-x))`
    pub fn sigmoid(&mut self, x: Value) -> Result<Value> {
        self.unary("sigmoid", Unary::Sigmoid, x)
    }

    /// The sum of two values of one shape.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary("add", Binary::Add, a, b)
    }

    /// Their product, element by element.
    pub fn mul(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary("mul", Binary::Mul, a, b)
    }

    /// Each pixel's channels in `a`, then those in `b`.
    pub fn concat(&mut self, a: Value, b: Value) -> Result<Value> {
        let shape = Shape { channels: a.shape.channels + b.shape.channels, ..a.shape };
        if (a.shape.height, a.shape.width) != (b.shape.height, b.shape.width) {
            return Err(Error::refusal(format!(
                "concat needs the same pixels, but has {} and {}",
                a.shape, b.shape
            )));
        }
        check_size("the result of concat", shape)?;
        Ok(self.push("concat", Concat { first: self.own(a)?, second: self.own(b)? }, shape))
    }

    /// The same elements in another shape.
    pub fn reshape(&mut self, x: Value, shape: Shape) -> Result<Value> {
        let id = self.own(x)?;
        if shape.elements() != x.shape.elements() {
            return Err(Error::refusal(format!(
                "{} cannot be reshaped to {shape}; keep the number of elements",
                x.shape
            )));
        }
        let moves = shape.channels != x.shape.channels;
        Ok(if moves { self.push("reshape", Reshape { x: id }, shape) } else { Value { shape, ..x } })
    }

    /// Ends the network with the value that it gives.
    pub fn finish(mut self, output: Value) -> Result<Network> {
        let output = self.reshape(output, Shape::vector(output.shape.elements()))?;
        let model = Model {
            architecture: "network".to_owned(),
            max_context: None,
            embedding: Param::vector("input", self.inputs),
            main: self.graph.finish(&[(OUTPUT, output.id)]),
            banks: self.graph.banks,
            draft: None,
        };
        model.validate()?;
        Ok(Network { model, tensors: self.tensors })
    }

    fn own(&self, x: Value) -> Result<ValueId> {
        let refusal =
            || Error::refusal("this value belongs to another builder; use it with the one that made it");
        (x.builder == self.serial).then_some(x.id).ok_or_else(refusal)
    }

    fn push(&mut self, label: &'static str, op: impl Into<Op>, shape: Shape) -> Value {
        let id = self
            .graph
            .label(label)
            .push(op, millstream_graph::Shape { heads: shape.pixels(), width: shape.channels });
        Value { builder: self.serial, id, shape }
    }

    fn layer(
        &mut self,
        label: &'static str,
        weights: &[f32],
        bias: Option<&[f32]>,
        shape: Shape,
        op: impl FnOnce(BankId) -> Op,
    ) -> Result<Value> {
        check_size(&format!("the result of {label}"), shape)?;
        let matrix =
            self.tensors.add(&format!("{label}.weights"), weights, weights.len() / shape.channels)?;
        let bias = bias.map(|bias| self.by_channel(&format!("{label}.bias"), bias, shape)).transpose()?;
        self.graph.layer = Some(self.graph.banks.len());
        let bank = self.graph.bank(vec![matrix], Role::Mlp);
        let product = self.push(label, op(bank), shape);
        Ok(bias.map_or(product, |bias| {
            self.push(label, Zip { function: Binary::Add, x: product.id, y: bias.into() }, shape)
        }))
    }

    fn by_channel(&mut self, what: &str, elements: &[f32], shape: Shape) -> Result<Param> {
        if elements.len() != shape.channels {
            let found = elements.len();
            return Err(Error::refusal(format!(
                "{what} has {found} elements; give one for each of {} channels",
                shape.channels
            )));
        }
        self.tensors.add(what, elements, shape.channels)
    }

    fn unary(&mut self, label: &'static str, function: Unary, x: Value) -> Result<Value> {
        Ok(self.push(label, Map { function, x: self.own(x)? }, x.shape))
    }

    fn binary(&mut self, label: &'static str, function: Binary, a: Value, b: Value) -> Result<Value> {
        if a.shape != b.shape {
            return Err(Error::refusal(format!(
                "{label} needs one shape, but has {} and {}",
                a.shape, b.shape
            )));
        }
        Ok(self.push(label, Zip { function, x: self.own(a)?, y: self.own(b)?.into() }, a.shape))
    }
}

fn check_size(what: &str, shape: Shape) -> Result<()> {
    match (1..=MAX_COUNT).contains(&(shape.elements() as u64)) {
        true => Ok(()),
        false => {
            Err(Error::refusal(format!("{what} is {shape}; it must have from 1 to {MAX_COUNT} elements")))
        }
    }
}

/// Without a positive one, a constant pixel would give NaN. The device takes a subnormal one for zero.
fn check_epsilon(epsilon: f32) -> Result<f32> {
    let refusal = || Error::refusal(format!("epsilon is {epsilon}; give a positive number, such as 1e-5"));
    (epsilon.is_normal() && epsilon > 0.0).then_some(epsilon).ok_or_else(refusal)
}

/// The rows that some weights have.
fn outputs(operator: &str, weights: &[f32], inputs: usize) -> Result<usize> {
    if inputs as u64 > MAX_INPUTS {
        return Err(Error::refusal(format!(
            "{operator} sums {inputs} inputs, but the limit is {MAX_INPUTS}; use fewer"
        )));
    }
    if weights.is_empty() || !weights.len().is_multiple_of(inputs) {
        let found = weights.len();
        return Err(Error::refusal(format!("{operator} has {found} weights; give {inputs} for each output")));
    }
    Ok(weights.len() / inputs)
}
