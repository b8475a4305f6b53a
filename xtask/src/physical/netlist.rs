//! Mapped parts, as Yosys writes them in JSON.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::parts::is_part;
use crate::shell::Result;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Bit {
    Net(usize),
    Constant(char),
}

impl Bit {
    pub fn net(self) -> Option<usize> {
        match self {
            Self::Net(net) => Some(net),
            Self::Constant(_) => None,
        }
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Input,
    Output,
    /// Only in the cell libraries that a linked netlist carries.
    Inout,
}

#[derive(Deserialize)]
pub struct Port {
    pub direction: Direction,
    pub bits: Vec<Bit>,
}

#[derive(Deserialize)]
struct Wire {
    bits: Vec<Bit>,
}

#[derive(Deserialize)]
pub struct Cell {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    #[serde(default)]
    pub port_directions: BTreeMap<String, Direction>,
    pub connections: BTreeMap<String, Vec<Bit>>,
}

impl Cell {
    /// The port, place in the port and net of each pin that is not tied to a constant.
    pub fn pins(&self, direction: Direction) -> impl Iterator<Item = (&str, usize, usize)> {
        let ports = self
            .connections
            .iter()
            .filter(move |(port, _)| self.port_directions.get(*port) == Some(&direction));
        ports.flat_map(|(port, bits)| {
            bits.iter().enumerate().filter_map(|(place, bit)| Some((port.as_str(), place, bit.net()?)))
        })
    }
}

#[derive(Deserialize)]
pub struct Netlist {
    #[serde(default)]
    pub module: String,
    pub ports: BTreeMap<String, Port>,
    pub cells: BTreeMap<String, Cell>,
    #[serde(default, rename = "netnames")]
    wires: BTreeMap<String, Wire>,
}

impl Netlist {
    pub fn read(path: &Path, module: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            modules: BTreeMap<String, Netlist>,
        }
        let mut file: File = serde_json::from_slice(&std::fs::read(path)?)?;
        let netlist =
            file.modules.remove(module).ok_or_else(|| format!("Yosys wrote no netlist for {module}"))?;
        Ok(Self { module: module.into(), ..netlist })
    }

    /// The cells that are not other parts.
    pub fn own_cells(&self) -> impl Iterator<Item = &Cell> {
        self.cells.values().filter(|cell| !is_part(&cell.kind))
    }

    /// What the RTL calls a net, by preference as a register.
    pub fn name_of(&self, net: usize) -> Option<String> {
        let named = self.wires.iter().filter(|(name, _)| !name.starts_with('$'));
        let places = named
            .filter_map(|(name, wire)| Some((name, wire.bits.iter().position(|&bit| bit == Bit::Net(net))?)));
        let (name, place) = places.min_by_key(|(name, _)| (!name.contains("_q"), name.len()))?;
        Some(format!("{name}[{place}]"))
    }
}

/// A top, which comes first, and the parts inside it.
pub struct Design {
    pub parts: Vec<Netlist>,
}

impl Design {
    pub fn link(parts: Vec<Netlist>) -> Result<Self> {
        let design = Self { parts };
        for (name, cell) in design.parts.iter().flat_map(|part| &part.cells) {
            let Some(part) = design.part(&cell.kind) else { continue };
            for (port, bits) in cell.connections.iter().filter(|(_, bits)| !bits.is_empty()) {
                if part.ports.get(port).map(|port| port.bits.len()) != Some(bits.len()) {
                    let kind = &cell.kind;
                    return Err(
                        format!("`{port}` of {name} is not as wide as {kind}'s defaults make it").into()
                    );
                }
            }
        }
        Ok(design)
    }

    pub fn top(&self) -> &Netlist {
        &self.parts[0]
    }

    pub fn part(&self, module: &str) -> Option<&Netlist> {
        self.parts.iter().find(|part| part.module == module)
    }

    /// How often a part occurs in the top.
    pub fn copies(&self, module: &str) -> usize {
        let within = |outer: &Netlist| match outer.cells.values().filter(|cell| cell.kind == module).count() {
            0 => 0,
            instances => instances * self.copies(&outer.module),
        };
        usize::from(module == self.top().module) + self.parts.iter().map(within).sum::<usize>()
    }
}

/// From net 1 at the port `I` to net 3 at `O`. Each cell has its kind, input port, input net and output net.
#[cfg(test)]
pub fn example(module: &str, cells: &[(&str, &str, usize, usize)]) -> Netlist {
    use serde_json::json;
    let cells = BTreeMap::from_iter(cells.iter().map(|&(kind, port, from, to)| {
        let directions = json!({port: "input", "O": "output"});
        let cell =
            json!({"type": kind, "port_directions": directions, "connections": {port: [from], "O": [to]}});
        (format!("to{to}"), cell)
    }));
    let ports = json!({"I": {"direction": "input", "bits": [1]}, "O": {"direction": "output", "bits": [3]}});
    serde_json::from_value(json!({"module": module, "ports": ports, "cells": cells})).unwrap()
}

#[test]
fn copies_are_counted_through_every_parent() {
    let design = Design::link(vec![
        example("top", &[("adder", "I", 1, 2), ("lane", "I", 2, 4), ("lane", "I", 4, 3)]),
        example("adder", &[]),
        example("lane", &[("adder", "I", 1, 2), ("adder", "I", 2, 3)]),
    ]);
    assert_eq!(["top", "lane", "adder"].map(|part| design.as_ref().unwrap().copies(part)), [1, 2, 5]);
    assert!(Design::link(vec![example("top", &[("lane", "X", 1, 3)]), example("lane", &[])]).is_err());
}
