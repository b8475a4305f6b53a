//! Measures a netlist of UltraScale+ cells that Yosys has written as JSON.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Design {
    pub modules: HashMap<String, Netlist>,
}

#[derive(Deserialize)]
pub struct Netlist {
    ports: HashMap<String, Port>,
    cells: HashMap<String, Cell>,
}

#[derive(Deserialize)]
struct Port {
    direction: String,
    bits: Vec<Value>,
}

#[derive(Deserialize)]
struct Cell {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    port_directions: HashMap<String, String>,
    /// A number for each net, or a string for a constant.
    connections: HashMap<String, Vec<Value>>,
}

/// What a module takes of the chip.
#[derive(Clone, Copy, Default)]
pub struct Area {
    /// Those used as memory and as shift registers too.
    pub luts: usize,
    pub flip_flops: usize,
    pub dsps: usize,
    /// Two make a BRAM36.
    pub bram18s: usize,
    pub ultra_rams: usize,
}

impl Area {
    pub fn add(&mut self, other: Self, times: usize) {
        self.luts += times * other.luts;
        self.flip_flops += times * other.flip_flops;
        self.dsps += times * other.dsps;
        self.bram18s += times * other.bram18s;
        self.ultra_rams += times * other.ultra_rams;
    }
}

impl Cell {
    fn area(&self) -> Result<Area, String> {
        let none = Area::default();
        Ok(match self.kind.as_str() {
            "LUT1" | "LUT2" | "LUT3" | "LUT4" | "LUT5" | "LUT6" | "INV" | "SRL16E" | "SRLC32E" => {
                Area { luts: 1, ..none }
            }
            "RAM32X1S" | "RAM64X1S" => Area { luts: 1, ..none },
            "RAM32X1D" | "RAM64X1D" | "RAM128X1S" => Area { luts: 2, ..none },
            "RAM32M" | "RAM64M" | "RAM128X1D" | "RAM256X1S" => Area { luts: 4, ..none },
            "RAM32M16" | "RAM64M8" | "RAM32X16DR8" | "RAM64X8SW" => Area { luts: 8, ..none },
            "FDRE" | "FDSE" => Area { flip_flops: 1, ..none },
            "DSP48E2" => Area { dsps: 1, ..none },
            "RAMB18E2" => Area { bram18s: 1, ..none },
            "RAMB36E2" => Area { bram18s: 2, ..none },
            "URAM288" => Area { ultra_rams: 1, ..none },
            "CARRY4" | "CARRY8" | "$scopeinfo" => none,
            module if module.starts_with("ms_") => none,
            // Latches end here too.
            other => return Err(format!("the netlist has a cell of the unexpected type {other}")),
        })
    }

    /// The LUTs that a signal crosses from this input to the outputs; `None` if it waits for the clock.
    fn levels_from(&self, port: &str) -> Option<usize> {
        match self.kind.as_str() {
            "CARRY4" | "CARRY8" | "DSP48E2" => Some(0),
            "RAMB18E2" | "RAMB36E2" => None,
            // LUTs that serve as memory are read without a clock.
            kind if kind.starts_with("RAM") => {
                (port.starts_with('A') || port.starts_with("DPRA")).then_some(1)
            }
            kind => (kind.starts_with("LUT") || kind == "INV").then_some(1),
        }
    }

    fn nets<'a>(&'a self, direction: &'a str) -> impl Iterator<Item = (&'a str, u64)> {
        let ports = self.connections.iter();
        ports
            .filter(move |(port, _)| self.port_directions.get(*port).is_some_and(|found| found == direction))
            .flat_map(|(port, nets)| nets.iter().filter_map(|net| Some((port.as_str(), net.as_u64()?))))
    }
}

impl Netlist {
    /// Of its own cells, without the modules that it leaves as boxes.
    pub fn area(&self) -> Result<Area, String> {
        let mut total = Area::default();
        self.cells.values().try_for_each(|cell| cell.area().map(|area| total.add(area, 1)))?;
        Ok(total)
    }

    pub fn instances(&self, module: &str) -> usize {
        self.cells.values().filter(|cell| cell.kind == module).count()
    }
}

/// A net, or a cell's place among its module's, in one copy of that module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Net { copy: usize, net: u64 },
    Cell { copy: usize, place: usize },
}

/// The combinational paths of a design, with each box replaced by its module's netlist.
#[derive(Default)]
pub struct Paths<'a> {
    /// The module of each copy.
    copies: Vec<&'a str>,
    /// What drives each node, and through how many LUTs.
    drivers: HashMap<Node, Vec<(Node, usize)>>,
}

impl<'a> Paths<'a> {
    /// For each module, the most LUTs on a path that reaches one of its cells from a register or a port of `top`.
    /// Carry chains and DSPs on the way count for nothing.
    pub fn depths(modules: &'a HashMap<&str, Netlist>, top: &'a str) -> HashMap<&'a str, usize> {
        let (mut paths, mut known, mut deepest) = (Self::default(), HashMap::new(), HashMap::new());
        paths.add(modules, top);
        for &node in paths.drivers.keys() {
            if let Node::Cell { copy, .. } = node {
                let most: &mut usize = deepest.entry(paths.copies[copy]).or_default();
                *most = paths.depth(node, &mut known).max(*most);
            }
        }
        deepest
    }

    fn add(&mut self, modules: &'a HashMap<&str, Netlist>, module: &'a str) -> usize {
        let copy = self.copies.len();
        self.copies.push(module);
        let own = |net| Node::Net { copy, net };
        for (place, cell) in modules[module].cells.values().enumerate() {
            let Some(part) = modules.get(cell.kind.as_str()) else {
                let node = Node::Cell { copy, place };
                let inputs =
                    cell.nets("input").filter_map(|(port, net)| Some((own(net), cell.levels_from(port)?)));
                self.drivers.insert(node, inputs.collect());
                self.drivers.extend(cell.nets("output").map(|(_, net)| (own(net), vec![(node, 0)])));
                continue;
            };
            let inner = self.add(modules, &cell.kind);
            for (name, port) in &part.ports {
                let bits = port.bits.iter().zip(cell.connections.get(name).into_iter().flatten());
                for (net, outer) in bits.filter_map(|(net, outer)| net.as_u64().zip(outer.as_u64())) {
                    let (inner, outer) = (Node::Net { copy: inner, net }, own(outer));
                    let (driven, driver) =
                        if port.direction == "input" { (inner, outer) } else { (outer, inner) };
                    self.drivers.insert(driven, vec![(driver, 0)]);
                }
            }
        }
        copy
    }

    fn depth(&self, node: Node, known: &mut HashMap<Node, usize>) -> usize {
        if let Some(&depth) = known.get(&node) {
            return depth;
        }
        // Taking a wide cell as one node can close a loop that its bits do not.
        known.insert(node, 0);
        let drivers = self.drivers.get(&node).into_iter().flatten();
        let depth = drivers.map(|&(driver, levels)| levels + self.depth(driver, known)).max().unwrap_or(0);
        known.insert(node, depth);
        depth
    }
}

#[test]
fn a_path_runs_through_boxes_and_stops_at_registers() {
    use serde_json::json;
    let cell = |kind: &str, from: u64, to: u64| json!({"type": kind, "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [from], "O": [to]}});
    let netlist = |cells: Value| {
        let ports =
            json!({"I": {"direction": "input", "bits": [1]}, "O": {"direction": "output", "bits": [3]}});
        serde_json::from_value::<Netlist>(json!({"ports": ports, "cells": cells})).unwrap()
    };
    let part = netlist(json!({"a": cell("LUT1", 1, 2), "b": cell("LUT1", 2, 3)}));
    let top = netlist(json!({
        "a": cell("LUT1", 1, 4), "b": cell("FDRE", 4, 5), "c": cell("ms_part", 5, 6), "d": cell("ms_part", 6, 7),
        "e": cell("LUT1", 7, 3),
    }));
    assert_eq!((top.area().unwrap().luts, top.instances("ms_part")), (2, 2));
    assert!(netlist(json!({"latch": cell("LDCE", 1, 3)})).area().is_err());
    let modules = HashMap::from([("ms_top", top), ("ms_part", part)]);
    assert_eq!(Paths::depths(&modules, "ms_top"), [("ms_top", 5), ("ms_part", 4)].into());
}
