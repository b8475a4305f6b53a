//! The operators that bring in and arrange elements, and compute nothing.

use super::prelude::*;

/// Rows that the graph is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    /// Such as [`EMBEDDING`](crate::EMBEDDING).
    pub name: String,
}

impl Operator for Input {
    const NAMES: &[&str] = &["input"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;
    const FITS_AN_EXPERT: bool = true;

    operands!();

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.next(&self.name);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { name: reader.next()? })
    }

    fn shape(&self, _: Site, stated: Option<Shape>) -> Check<Shape> {
        stated.ok_or("an input needs its type, such as `: [64]`")
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        let given = frame.inputs.iter().find(|(name, _)| *name == self.name);
        Ok(given.expect("a valid graph reads only what it is given").1.clone())
    }

    fn backward(&self, _: Frame, _: &Rows) -> Result<Vec<Rows>> {
        Ok(Vec::new())
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand { input_elements: shape.elements() as u64, ..Demand::default() }
    }
}

/// The same elements in the node's shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Reshape {
    /// The input.
    pub x: ValueId,
}

impl Operator for Reshape {
    const NAMES: &[&str] = &["reshape"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print(&self, _: &mut Line) {}

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()? })
    }

    fn shape(&self, site: Site, stated: Option<Shape>) -> Check<Shape> {
        let shape = stated.ok_or("a reshape needs its type, such as `: [4, 16]`")?;
        require(site.shape(self.x).elements() == shape.elements(), "elements must be conserved")?;
        Ok(shape)
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        Ok(frame.rows(self.x).clone())
    }

    fn backward(&self, _: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![gradient.clone()])
    }

    fn demand(&self, _: Site, _: Shape) -> Demand {
        Demand::default()
    }
}

/// Each head of one value followed by the same head of another.
#[derive(Clone, Debug, PartialEq)]
pub struct Concat {
    /// The leading elements.
    pub first: ValueId,
    /// Has as many heads.
    pub second: ValueId,
}

impl Operator for Concat {
    const NAMES: &[&str] = &["concat"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(first: Tokens, second: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        Vec::new()
    }

    fn print(&self, _: &mut Line) {}

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { first: reader.value()?, second: reader.value()? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let [first, second] = [self.first, self.second].map(|id| site.shape(id));
        require(first.heads == second.heads, "both values must have the same heads")?;
        let width = first.width.checked_add(second.width).ok_or("the result is too wide")?;
        Ok(Shape { width, ..first })
    }

    fn evaluate(&self, frame: Frame, shape: Shape) -> Result<Rows> {
        Ok(frame.by_head(self.first, |token, head, first| {
            [first, frame.head(self.second, token, head, shape.heads)].concat()
        }))
    }

    fn backward(&self, frame: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        let [first, second] = [self.first, self.second].map(|id| frame.site.shape(id).width);
        let part = |within: std::ops::Range<usize>| {
            let of_row = |row: &Vec<f64>| {
                row.chunks(first + second).flat_map(|head| &head[within.clone()]).copied().collect()
            };
            gradient.iter().map(of_row).collect()
        };
        Ok(vec![part(0..first), part(first..first + second)])
    }

    fn demand(&self, _: Site, _: Shape) -> Demand {
        Demand::default()
    }
}
