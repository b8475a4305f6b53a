//! Tables for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, presets};

/// Names on the left, and figures to their right.
pub(crate) struct Table(comfy_table::Table);

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self::of_words(header);
        table.0.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        table
    }

    /// With every column to the left.
    pub(crate) fn of_words(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self(comfy_table::Table::new());
        table.0.load_style(presets::NOTHING);
        table.row(header);
        for column in table.0.column_iter_mut() {
            column.set_padding((0, 2));
        }
        table
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        self.0.add_row(cells.into_iter().map(|cell| cell.to_string()));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.trim_fmt())
    }
}
