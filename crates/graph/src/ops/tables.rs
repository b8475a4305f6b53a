//! The operators that read one row of a stored table for each token.

use super::prelude::*;
use crate::evaluate::rows::read_row;
use crate::param::Param;

/// The row of each token's id. The host looks it up, as it does the embedding.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    /// Has a row for each token of the vocabulary.
    pub table: Param,
}

impl Operator for Lookup {
    const NAMES: &[&str] = &["lookup"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!();

    fn stored(&self) -> Vec<Stored<'_>> {
        vec![Stored::Param(&self.table)]
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.next(&self.table);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { table: reader.next()? })
    }

    fn shape(&self, _: Site, _: Option<Shape>) -> Check<Shape> {
        Ok(Shape::flat(self.table.cols))
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        frame.ids.iter().map(|&id| read_row(frame.weights, &self.table, id as usize)).collect()
    }

    fn backward(&self, _: Frame, _: &Rows) -> Result<Vec<Rows>> {
        Ok(Vec::new())
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand { input_elements: shape.elements() as u64, ..Demand::default() }
    }
}

/// Each token plus the row of its position: a learned position embedding.
#[derive(Clone, Debug, PartialEq)]
pub struct AddPositions {
    /// A flat value.
    pub x: ValueId,
    /// Has a row for each position that the model allows.
    pub table: Param,
}

impl Operator for AddPositions {
    const NAMES: &[&str] = &["add_positions"];
    const AXIS: Axis = Axis::Tokens;
    const IS_RECURRENT: bool = false;

    operands!(x: Tokens);

    fn stored(&self) -> Vec<Stored<'_>> {
        vec![Stored::Param(&self.table)]
    }

    fn print<'a>(&'a self, line: &mut Line<'a>) {
        line.next(&self.table);
    }

    fn parse(reader: &mut Reader) -> Result<Self> {
        Ok(Self { x: reader.value()?, table: reader.next()? })
    }

    fn shape(&self, site: Site, _: Option<Shape>) -> Check<Shape> {
        let x = site.shape(self.x);
        require(x == Shape::flat(self.table.cols), "the input must be flat and as wide as the table")?;
        Ok(x)
    }

    fn evaluate(&self, frame: Frame, _: Shape) -> Result<Rows> {
        let add = |(position, x): (usize, &Vec<f64>)| {
            let row = read_row(frame.weights, &self.table, position)?;
            Ok(x.iter().zip(row).map(|(x, term)| x + term).collect())
        };
        frame.rows(self.x).iter().enumerate().map(add).collect()
    }

    fn backward(&self, _: Frame, gradient: &Rows) -> Result<Vec<Rows>> {
        Ok(vec![gradient.clone()])
    }

    fn demand(&self, _: Site, shape: Shape) -> Demand {
        Demand { input_elements: shape.elements() as u64, ..Demand::per_element(shape, 1) }
    }
}
