//! Reads areas from Liberty files, and rewrites their timing tables. Both rely on one attribute to a line.

/// The name of each cell, with its area.
pub fn areas(library: &str) -> Vec<(String, f64)> {
    let (mut areas, mut cell) = (Vec::new(), None);
    for line in library.lines().map(str::trim) {
        if let Some(("cell", name)) = group(line) {
            cell = Some(name);
        } else if let Some(area) = line.strip_prefix("area") {
            let area = area.trim_matches([' ', ':', ';']).parse().ok();
            areas.extend(cell.take().map(String::from).zip(area));
        }
    }
    areas
}

/// The kind and name of the group that a line opens.
fn group(line: &str) -> Option<(&str, &str)> {
    let (kind, rest) = line.trim_end().strip_suffix('{')?.split_once('(')?;
    Some((kind.trim(), rest.split_once(')')?.0.trim_matches([' ', '"'])))
}

/// The library with `value` for every entry of the tables of these kinds.
pub fn with_tables(library: &str, kinds: &[&str], value: f64) -> String {
    let (mut text, mut in_table) = (String::new(), false);
    for line in library.lines() {
        if let Some((kind, _)) = group(line) {
            in_table = kinds.contains(&kind);
        }
        if in_table && ["values", "\""].iter().any(|start| line.trim_start().starts_with(start)) {
            let row = |row: &str| vec![value.to_string(); row.split(',').count()].join(", ");
            let pieces = line
                .split('"')
                .enumerate()
                .map(|(place, piece)| if place % 2 == 1 { row(piece) } else { piece.into() });
            text += &pieces.collect::<Vec<_>>().join("\"");
        } else {
            text += line;
        }
        text.push('\n');
    }
    text
}

#[test]
fn only_the_named_tables_change() {
    let library = |rise: &str| {
        format!(
            "cell (ram) {{\n area : 1.5;\n cell_rise(t) {{\n index_1 (\"1, 2\");\n values ( \\\n \"{rise}\" \\\n )\n }}\n \
             rise_transition(t) {{\n values (\"3, 4\")\n }}\n}}\n"
        )
    };
    assert_eq!(with_tables(&library("0.2, 0.3"), &["cell_rise"], 0.45), library("0.45, 0.45"));
    assert_eq!(areas(&library("1")), [("ram".into(), 1.5)]);
}
