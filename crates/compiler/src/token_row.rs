//! The row that the host gives for a token: its embedding, and then its row of each table that the graph looks up.

use std::ops::Range;

use millstream_graph::{Model, Param, Weights};
use millstream_isa::GROUP;

pub(crate) struct TokenRow<'a> {
    /// Each table and its first column, which starts a group.
    tables: Vec<(&'a Param, usize)>,
    pub(crate) width: usize,
}

impl<'a> TokenRow<'a> {
    /// The model's main graph must be in canonical order.
    pub(crate) fn of(model: &'a Model) -> Self {
        let mut row = Self { tables: Vec::new(), width: 0 };
        for table in std::iter::once(&model.embedding).chain(model.lookups()) {
            let first = row.width.next_multiple_of(GROUP);
            row.tables.push((table, first));
            row.width = first + table.cols;
        }
        row
    }

    pub(crate) fn first_column(&self, table: &Param) -> usize {
        let found = self.tables.iter().find(|&&(known, _)| known == table);
        found.expect("only the main graph looks tokens up").1
    }

    /// The rows of these token ids, with zeros between the tables.
    pub(crate) fn read(
        &self,
        weights: &dyn Weights,
        ids: Range<usize>,
    ) -> Result<Vec<f32>, millstream_graph::Error> {
        let mut rows = vec![0.0; ids.len() * self.width];
        for &(table, first) in &self.tables {
            let mut parts = vec![0.0; ids.len() * table.cols];
            weights.read_rows(table, ids.clone(), &mut parts)?;
            for (row, part) in rows.chunks_mut(self.width).zip(parts.chunks(table.cols)) {
                row[first..][..part.len()].copy_from_slice(part);
            }
        }
        Ok(rows)
    }
}
