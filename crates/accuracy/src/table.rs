//! A table that grows row by row.

use std::fmt;

use millstream_io::table::{Rows, text_table};

/// Names on the left, and figures to their right.
pub(crate) struct Table {
    rows: Rows,
    columns_of_words: Vec<usize>,
}

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self { rows: Rows::new(), columns_of_words: vec![0] };
        table.row(header);
        table
    }

    /// With every column to the left.
    pub(crate) fn of_words(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let Self { rows, .. } = Self::new(header);
        Self { columns_of_words: Vec::from_iter(0..rows[0].len()), rows }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.rows.push(cells.into_iter().map(|cell| cell.to_string()).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&text_table(self.rows.clone(), &self.columns_of_words))
    }
}
