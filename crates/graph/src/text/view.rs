//! Views of tensors as text: `"name"[rows, cols]`, with whatever is not plain after the sizes.

use super::literal::Literal;
use super::syntax::{Atom, Term, Terms, error};
use crate::error::Result;
use crate::param::{Param, Strides, Transform};
use crate::site::check_view;

/// In the name of a series, what each matrix's index replaces.
const INDEX: &str = "{}";

impl Literal for Param {
    fn description() -> String {
        r#"a view such as `"name"[64, 32]`"#.to_owned()
    }

    fn read(term: Term) -> Result<Self> {
        let (param, rest) = read_view(term)?;
        rest.finish()?;
        Ok(param)
    }

    fn write(&self) -> String {
        write_view(self, &[])
    }
}

/// Also gives the terms in the brackets that are no part of a view.
fn read_view(term: Term<'_>) -> Result<(Param, Terms<'_>)> {
    let Term { line, atom: Atom::Quoted(tensor), list: Some(mut terms) } = term else {
        return Err(term.expected(Param::description()));
    };
    let sizes: Vec<usize> = terms.rest()?;
    let (rows, cols) = match sizes[..] {
        [cols] => (1, cols),
        [rows, cols] => (rows, cols),
        _ => return Err(error(line, "expected `[length]` or `[rows, columns]` after a tensor's name")),
    };
    let mut param = Param::leading(tensor, &terms.optional("of")?.unwrap_or(sizes), rows, cols);
    for (key, stride) in strides(&mut param.strides) {
        *stride = terms.optional(key)?.unwrap_or(*stride);
    }
    param.transform = terms.optional("transform")?.unwrap_or(Transform::Plain);
    check_view(&param).map_err(|rule| error(line, rule))?;
    Ok((param, terms))
}

fn write_view(param: &Param, more: &[String]) -> String {
    let is_vector = param.rows == 1 && param.stored_shape.len() == 1;
    let sizes = if is_vector { vec![param.cols] } else { vec![param.rows, param.cols] };
    let mut terms = Vec::from_iter(sizes.iter().map(usize::write));
    if param.stored_shape != sizes {
        terms.push(format!("of={}", param.stored_shape.write()));
    }
    let mut plain = Param::matrix("", param.rows, param.cols).strides;
    let mut actual = param.strides;
    for ((key, stride), (_, plain)) in strides(&mut actual).into_iter().zip(strides(&mut plain)) {
        if stride != plain {
            terms.push(format!("{key}={stride}"));
        }
    }
    if param.transform != Transform::Plain {
        terms.push(format!("transform={}", param.transform.write()));
    }
    terms.extend_from_slice(more);
    format!("{}[{}]", param.tensor.write(), terms.join(", "))
}

fn strides(strides: &mut Strides) -> [(&'static str, &mut usize); 5] {
    let Strides { offset, run, run_stride, row_stride, col_stride } = strides;
    [
        ("offset", offset),
        ("run", run),
        ("run_stride", run_stride),
        ("row_stride", row_stride),
        ("col_stride", col_stride),
    ]
}

/// Matrices that differ only by a number in their names, or by even steps through one tensor.
pub(super) struct Series {
    first: Param,
    /// `None` for a lone view, whose name is taken as it is.
    count: Option<usize>,
    /// From one matrix's offset to the next.
    step: usize,
}

impl Series {
    /// One series if that gives exactly these matrices, and otherwise one for each.
    pub fn of(matrices: &[Param]) -> Vec<Self> {
        let lone = |first: &Param| Self { first: first.clone(), count: None, step: 0 };
        match Self::guess(matrices) {
            Some(series) if series.matrices().eq(matrices.iter().cloned()) => vec![series],
            _ => matrices.iter().map(lone).collect(),
        }
    }

    /// The series that the first two matrices suggest.
    fn guess(matrices: &[Param]) -> Option<Self> {
        let [first, second, ..] = matrices else { return None };
        let step = second.strides.offset.checked_sub(first.strides.offset)?;
        let mut first = first.clone();
        let differs = first.tensor.bytes().zip(second.tensor.bytes()).position(|pair| pair == (b'0', b'1'));
        if let Some(at) = differs {
            first.tensor.replace_range(at..=at, INDEX);
        }
        Some(Self { first, count: Some(matrices.len()), step })
    }

    pub fn matrices(&self) -> impl Iterator<Item = Param> {
        (0..self.count.unwrap_or(1)).map(|index| {
            let mut matrix = self.first.clone();
            if self.count.is_some() {
                matrix.tensor = matrix.tensor.replacen(INDEX, &index.to_string(), 1);
            }
            matrix.strides.offset = matrix.strides.offset.saturating_add(index.saturating_mul(self.step));
            matrix
        })
    }

    /// About how much memory the matrices take.
    pub fn bytes(&self) -> usize {
        let each = size_of::<Param>() + self.first.tensor.len() + size_of_val(&self.first.stored_shape[..]);
        each.saturating_mul(self.count.unwrap_or(1))
    }
}

impl Literal for Series {
    fn description() -> String {
        Param::description()
    }

    fn read(term: Term) -> Result<Self> {
        let (first, mut rest) = read_view(term)?;
        let count = rest.optional("count")?;
        let step = if count.is_some() { rest.optional("step")?.unwrap_or(0) } else { 0 };
        rest.finish()?;
        Ok(Self { first, count, step })
    }

    fn write(&self) -> String {
        let count = self.count.map(|count| format!("count={count}"));
        let step = (self.step != 0).then(|| format!("step={}", self.step));
        write_view(&self.first, &Vec::from_iter(count.into_iter().chain(step)))
    }
}
