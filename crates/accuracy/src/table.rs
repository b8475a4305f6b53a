//! Tables for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, presets};

/// Names on the left, and figures to their right.
pub(crate) struct Table(comfy_table::Table);

impl Table {
    pub(crate) fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self(comfy_table::Table::new());
        table.0.load_style(presets::NOTHING);
        table.row(header);
        for column in table.0.column_iter_mut() {
            let is_name = column.index == 0;
            column.set_padding((if is_name { 0 } else { 2 }, 0));
            column.set_cell_alignment(if is_name { CellAlignment::Left } else { CellAlignment::Right });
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
