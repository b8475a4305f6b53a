//! Finds the columns of memories that nothing reads. Yosys's `opt_mem` removes only constant ones, so these are
//! written with zeros.

use std::collections::{HashMap, HashSet};

use super::netlist::{Direction, Netlist};

pub const WRITE_PORT: &str = "$memwr_v2";
const READ_PORT: &str = "$memrd_v2";
/// Splits registers and multiplexers into bits, and drops those that lead nowhere.
pub const PROBE: &str = "opt_expr; opt_clean; simplemap; opt_clean -purge";

/// For each memory of a probed circuit, whether each column is read.
pub fn read_in(probe: &Netlist) -> HashMap<String, Vec<bool>> {
    let inputs = probe.cells.values().flat_map(|cell| cell.pins(Direction::Input)).map(|(.., net)| net);
    let ports = probe.ports.values().flat_map(|port| &port.bits).filter_map(|bit| bit.net());
    let used: HashSet<usize> = inputs.chain(ports).collect();
    let mut memories = HashMap::<_, Vec<bool>>::new();
    for port in probe.cells.values().filter(|cell| cell.kind == READ_PORT) {
        let data = &port.connections["DATA"];
        let read = memories.entry(port.parameters["MEMID"].replace('\\', "")).or_default();
        read.resize(data.len(), false);
        read.iter_mut()
            .zip(data)
            .for_each(|(read, bit)| *read |= bit.net().is_none_or(|net| used.contains(&net)));
    }
    memories
}

/// Rewrites the write ports in RTLIL.
pub fn zero_unread(rtlil: &str, memories: &HashMap<String, Vec<bool>>) -> String {
    let mut text = String::new();
    // `before` takes what must be declared ahead of the cell.
    let (mut before, mut in_write_port, mut columns) = (0, false, None);
    for (number, line) in rtlil.lines().enumerate() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["cell", kind, _] => (in_write_port, columns) = (kind == WRITE_PORT, None),
            ["parameter", "\\MEMID", name] if in_write_port => {
                columns = memories.get(&name.replace(['\\', '"'], "")).filter(|read| read.contains(&false));
            }
            ["connect", "\\DATA", ref data @ ..] => {
                if let Some(read) = columns.take() {
                    let wire = format!("$data{number}");
                    text.insert_str(
                        before,
                        &format!("wire width {} {wire}\nconnect {wire} {}\n", read.len(), data.join(" ")),
                    );
                    let bit = |column: usize| {
                        if read[column] { format!("{wire} [{column}] ") } else { "1'0 ".into() }
                    };
                    text += &format!(
                        "connect \\DATA {{ {}}}\n",
                        (0..read.len()).rev().map(bit).collect::<String>()
                    );
                    continue;
                }
            }
            _ => {}
        }
        text.extend([line, "\n"]);
        if ["end", "wire", "memory"].iter().any(|start| line.starts_with(start)) {
            before = text.len();
        }
    }
    text
}

#[test]
fn an_unread_column_is_written_with_zero() {
    let rtlil = "wire width 2 \\d\ncell $memwr_v2 $1\nparameter \\MEMID \"\\\\m\"\nconnect \\DATA \\d\nend\n";
    let with = |read: [bool; 2]| zero_unread(rtlil, &[("m".into(), read.into())].into());
    assert_eq!(with([true, true]), rtlil);
    let trimmed = with([true, false]);
    assert!(
        trimmed.contains("connect $data3 \\d\ncell") && trimmed.contains("DATA { 1'0 $data3 [0] }"),
        "{trimmed}"
    );
}
