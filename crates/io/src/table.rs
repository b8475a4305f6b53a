//! Tables for a terminal.

use comfy_table::{CellAlignment, Table, presets};

/// Rows of cells, the heading first.
pub type Rows = Vec<Vec<String>>;

/// A row of fixed cells, such as a heading.
pub fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).into()
}

/// Columns as wide as their cells, and two spaces apart. Those of `words` go to the left, and figures to the right.
pub fn text_table(rows: Rows, words: &[usize]) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for (number, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if words.contains(&number) {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

#[test]
fn long_figures_stay_apart() {
    let rows = vec![row(["", "A", "B"]), row(["ms", "7.585 at 1000 MHz", "140000.730 at 1000 MHz"])];
    assert_eq!(text_table(rows, &[0]).lines().last(), Some("ms  7.585 at 1000 MHz  140000.730 at 1000 MHz"));
}
