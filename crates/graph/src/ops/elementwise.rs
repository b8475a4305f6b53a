//! Functions of single elements, and of pairs of them.

use super::prelude::*;
use crate::evaluate::rows::{map, zip};
use crate::param::Param;
use crate::text::{Keyword, keywords};

/// The weight of the cube in GELU's tanh form.
const GELU_CUBIC: f64 = 0.044715;

/// Functions of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// `x × sigmoid(x)`
    Silu,
    /// `x × Φ(x)`, with the normal distribution's Φ.
    Gelu,
    /// GELU in its tanh form.
    GeluTanh,
    /// `max(x, 0)`
    Relu,
    /// `max(x, 0)²`
    ReluSquared,
    /// `1 ÷ (1 + exp(-x))`
    Sigmoid,
    /// `ln(1 + exp(x))`
    Softplus,
}

keywords!(Unary {
    Silu: "silu",
    Gelu: "gelu",
    GeluTanh: "gelu_tanh",
    Relu: "relu",
    ReluSquared: "relu_squared",
    Sigmoid: "sigmoid",
    Softplus: "softplus",
});

impl Unary {
    fn apply(self, x: f64) -> f64 {
        let sigmoid = || 1.0 / (1.0 + (-x).exp());
        // Unlike `max`, this keeps a NaN, as devices do.
        let relu = x.clamp(0.0, f64::INFINITY);
        match self {
            Self::Silu => x * sigmoid(),
            Self::Gelu => 0.5 * x * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2),
            Self::GeluTanh => {
                0.5 * x * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + GELU_CUBIC * x.powi(3))).tanh())
            }
            Self::Relu => relu,
            Self::ReluSquared => relu.powi(2),
            Self::Sigmoid => sigmoid(),
            Self::Softplus => relu + (-x.abs()).exp().ln_1p(),
        }
    }

    fn slope(self, x: f64) -> f64 {
        let sigmoid = || Self::Sigmoid.apply(x);
        let root = std::f64::consts::FRAC_2_PI.sqrt();
        match self {
            Self::Silu => {
                let sigmoid = sigmoid();
                sigmoid * (1.0 + x * (1.0 - sigmoid))
            }
            Self::Gelu => {
                0.5 * (libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2) + root * x * (-0.5 * x * x).exp())
            }
            Self::GeluTanh => {
                let tanh = (root * (x + GELU_CUBIC * x.powi(3))).tanh();
                0.5 * (1.0 + tanh + x * (1.0 - tanh * tanh) * root * (1.0 + 3.0 * GELU_CUBIC * x * x))
            }
            Self::Relu => f64::from(x > 0.0),
            Self::ReluSquared => 2.0 * x.max(0.0),
            Self::Sigmoid => sigmoid() * (1.0 - sigmoid()),
            Self::Softplus => sigmoid(),
        }
    }
}

/// A function of each element.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    /// The function.
    pub function: Unary,
    /// The input.
    pub x: ValueId,
}

impl Operator for Map {
    const NAMES: &[&str] = Unary::WORDS;
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;
    const FITS_AN_EXPERT: bool = true;

    operands!(x: Tokens);

    fn name(&self) -> &'static str {
        self.function.word()
    }

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print(&self, _: &mut Line) {}

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { function: reader.function()?, x: reader.value()? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        Ok(site.shape(self.x))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(map(frame.rows(self.x), |x| self.function.apply(x)))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![zip(frame.rows(self.x), gradient, |x, gradient| gradient * self.function.slope(x))])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand::per_element(shape, 1)
    }
}

/// Functions of two elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// The sum.
    Add,
    /// The product.
    Mul,
    /// The greater.
    Max,
    /// The lesser.
    Min,
}

keywords!(Binary { Add: "add", Mul: "mul", Max: "max", Min: "min" });

impl Binary {
    fn apply(self, x: f64, y: f64) -> f64 {
        match self {
            Self::Add => x + y,
            Self::Mul => x * y,
            Self::Max => x.max(y),
            Self::Min => x.min(y),
        }
    }

    /// With respect to `x`, then to `y`.
    fn slopes(self, x: f64, y: f64) -> (f64, f64) {
        match self {
            Self::Add => (1.0, 1.0),
            Self::Mul => (y, x),
            Self::Max => ((x >= y).into(), (x < y).into()),
            Self::Min => ((x <= y).into(), (x > y).into()),
        }
    }
}

/// The second operand of a [`Zip`].
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A value of the same shape, or of the same heads and width 1.
    Value(ValueId),
    /// `rows × cols` elements in row order, as many as one head is wide. All heads share them. Within an
    /// expert, a row as wide for each expert.
    Param(Param),
    /// A constant.
    Scalar(f32),
}

impl From<ValueId> for Operand {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

impl From<Param> for Operand {
    fn from(param: Param) -> Self {
        Self::Param(param)
    }
}

impl From<f32> for Operand {
    fn from(scalar: f32) -> Self {
        Self::Scalar(scalar)
    }
}

/// A function of each pair of elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Zip {
    /// The function.
    pub function: Binary,
    /// The first operand, which is shaped as the result.
    pub x: ValueId,
    /// The second.
    pub y: Operand,
}

impl Zip {
    /// The second operand's elements, unless it is a value.
    fn constant(&self, frame: Frame) -> Result<Vec<f64>> {
        match &self.y {
            Operand::Value(_) => Ok(Vec::new()),
            Operand::Param(param) => frame.param(param),
            Operand::Scalar(scalar) => Ok(vec![f64::from(*scalar)]),
        }
    }
}

impl Operator for Zip {
    const NAMES: &[&str] = Binary::WORDS;
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;
    const FITS_AN_EXPERT: bool = true;

    fn operands(&self) -> Vec<(ValueId, Axis)> {
        match self.y {
            Operand::Value(y) => vec![(self.x, Axis::Tokens), (y, Axis::Tokens)],
            Operand::Param(_) | Operand::Scalar(_) => vec![(self.x, Axis::Tokens)],
        }
    }

    fn operands_mut(&mut self) -> Vec<&mut ValueId> {
        match &mut self.y {
            Operand::Value(y) => vec![&mut self.x, y],
            Operand::Param(_) | Operand::Scalar(_) => vec![&mut self.x],
        }
    }

    fn name(&self) -> &'static str {
        self.function.word()
    }

    fn stored(&self) -> Vec<Stored<'_>> {
        match &self.y {
            Operand::Param(param) => vec![Stored::Param(param)],
            Operand::Value(_) | Operand::Scalar(_) => Vec::new(),
        }
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        match &self.y {
            Operand::Value(_) => line,
            Operand::Param(param) => line.next(param),
            Operand::Scalar(scalar) => line.next(scalar),
        };
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { function: reader.function()?, x: reader.value()?, y: reader.operand()? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let x = site.shape(self.x);
        let fits = match (&self.y, site.experts) {
            (Operand::Value(y), _) => [x, Shape { width: 1, ..x }].contains(&site.shape(*y)),
            (Operand::Param(param), None) => param.elements() == x.width,
            (Operand::Param(param), Some(experts)) => {
                require(param.rows == experts, "the parameter must have a row for each expert")?;
                param.cols == x.width
            }
            (Operand::Scalar(scalar), _) => scalar.is_finite(),
        };
        require(fits, "the operand must be finite and match the input")?;
        Ok(x)
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        let constant = self.constant(frame)?;
        Ok(frame.by_head(self.x, |token, head, x| {
            let y = match self.y {
                Operand::Value(y) => frame.head(y, token, head, shape.heads),
                Operand::Param(_) | Operand::Scalar(_) => &constant,
            };
            x.iter().zip(y.iter().cycle()).map(|(&x, &y)| self.function.apply(x, y)).collect()
        }))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let Shape { heads, width } = frame.site.shape(self.x);
        let constant = self.constant(frame)?;
        let mut of_y = if let Operand::Value(y) = self.y { Some(frame.zeros(y)) } else { None };
        let mut unused = vec![0.0; constant.len()];
        let of_x = frame.by_head(self.x, |token, head, x| {
            let (y, of_y) = match (&self.y, &mut of_y) {
                (&Operand::Value(y), Some(of_y)) => {
                    (frame.head(y, token, head, heads), frame.head_within(&mut of_y[token], y, head, heads))
                }
                _ => (constant.as_slice(), unused.as_mut_slice()),
            };
            let back = |((&x, gradient), at): ((&f64, &f64), usize)| {
                let (along_x, along_y) = self.function.slopes(x, y[at]);
                of_y[at] += gradient * along_y;
                gradient * along_x
            };
            x.iter().zip(&gradient[token][head * width..]).zip((0..y.len()).cycle()).map(back).collect()
        });
        Ok([of_x].into_iter().chain(of_y).collect())
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        let param_elements = if matches!(self.y, Operand::Param(_)) { shape.width as u64 } else { 0 };
        Demand { param_elements, ..Demand::per_element(shape, 1) }
    }
}
