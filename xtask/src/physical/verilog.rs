//! Writes a design as the plain Verilog that OpenSTA reads, and turns the names in its reports back into the RTL's.
//!
//! A cell is `c<place>`, and one that ends paths `c<place>_<group>`. A group is all bits and copies of one register.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::asap7::{is_flip_flop, is_ram};
use super::netlist::{Bit, Design, Direction};
use crate::shell::Result;

fn without_indices(name: &str) -> String {
    name.split('[').map(|piece| piece.split_once(']').map_or(piece, |(_, rest)| rest)).collect()
}

/// Ports are split into bits, as `<name>__<place>`. Constants are left undriven, so no path starts at them.
pub fn write(design: &Design, path: &Path) -> Result {
    let (mut out, mut groups) = (BufWriter::new(File::create(path)?), HashMap::new());
    for part in &design.parts {
        let (mut ports, mut port_of_net) = (Vec::new(), HashMap::new());
        for (name, port) in &part.ports {
            for (place, bit) in port.bits.iter().enumerate() {
                ports.push((format!("{name}__{place}"), port.direction));
                port_of_net.extend(bit.net().map(|net| (net, format!("{name}__{place}"))));
            }
        }
        let wire = |bit: &Bit| match bit {
            Bit::Net(net) => port_of_net.get(net).cloned().unwrap_or_else(|| format!("n{net}")),
            Bit::Constant(_) => "tied".into(),
        };
        writeln!(
            out,
            "module {} ({});",
            part.module,
            Vec::from_iter(ports.iter().map(|(name, _)| name.as_str())).join(",\n")
        )?;
        for (name, direction) in &ports {
            writeln!(out, "{} {name};", if *direction == Direction::Input { "input" } else { "output" })?;
        }
        let bits = part.cells.values().flat_map(|cell| cell.connections.values().flatten());
        let nets = BTreeSet::from_iter(
            bits.filter_map(|bit| bit.net()).filter(|net| !port_of_net.contains_key(net)),
        );
        nets.iter().try_for_each(|net| writeln!(out, "wire n{net};"))?;
        writeln!(out, "wire tied;")?;
        for (place, (name, cell)) in part.cells.iter().enumerate() {
            write!(out, "{} c{place}", cell.kind)?;
            if is_flip_flop(&cell.kind) || is_ram(&cell.kind) {
                let next = groups.len();
                write!(out, "_{}", groups.entry((&part.module, without_indices(name))).or_insert(next))?;
            }
            let (mut pins, is_inner) = (Vec::new(), design.part(&cell.kind).is_some());
            for (port, bits) in &cell.connections {
                match &bits[..] {
                    _ if is_inner => pins.extend(
                        (0..).zip(bits).map(|(place, bit)| format!(".{port}__{place}({})", wire(bit))),
                    ),
                    [] => {}
                    [bit] => pins.push(format!(".{port}({})", wire(bit))),
                    _ => pins.push(format!(
                        ".{port}({{{}}})",
                        Vec::from_iter(bits.iter().rev().map(wire)).join(",")
                    )),
                }
            }
            writeln!(out, " ({});", pins.join(","))?;
        }
        writeln!(out, "endmodule")?;
    }
    Ok(out.flush()?)
}

pub struct Names<'a> {
    design: &'a Design,
    cells: HashMap<&'a str, Vec<&'a String>>,
}

impl<'a> Names<'a> {
    pub fn new(design: &'a Design) -> Self {
        Self {
            design,
            cells: design
                .parts
                .iter()
                .map(|part| (part.module.as_str(), part.cells.keys().collect()))
                .collect(),
        }
    }

    /// The part that a pin or port of OpenSTA's lies in, and its name in the RTL.
    pub fn of(&self, pin: &str) -> Option<(&'a str, String)> {
        let mut part = self.design.top();
        let Some((cells, pin)) = pin.rsplit_once('/') else {
            let (port, place) = pin.rsplit_once("__")?;
            return Some((&part.module, format!("{port}[{place}]")));
        };
        let mut names = Vec::new();
        for cell in cells.split('/') {
            let place: usize = cell.strip_prefix('c')?.split('_').next()?.parse().ok()?;
            let name = *self.cells[part.module.as_str()].get(place)?;
            let kind = &part.cells[name].kind;
            names.push(if is_ram(kind) {
                format!("{name}/{pin}")
            } else {
                name.trim_end_matches("_reg").into()
            });
            part = self.design.part(kind).unwrap_or(part);
        }
        Some((&part.module, names.join(".")))
    }
}

#[test]
fn a_pin_is_named_through_the_hierarchy() {
    use super::netlist::example;
    let top = example("top", &[("INV", "A", 1, 2), ("lane", "I", 2, 3)]);
    let design = Design::link(vec![top, example("lane", &[("DFF", "D", 1, 7)])]).unwrap();
    let names = Names::new(&design);
    assert_eq!(names.of("c1/c0_5/D"), Some(("lane", "to3.to7".into())));
    assert_eq!(names.of("sum_o__3"), Some(("top", "sum_o[3]".into())));
    assert_eq!(names.of("c2/D"), None);
    assert_eq!(without_indices("g[1].sum_q[12]"), "g.sum_q");
}
