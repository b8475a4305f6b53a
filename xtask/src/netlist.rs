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
    cells: HashMap<String, Cell>,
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
            "RAM32M" | "RAM64M" => Area { luts: 4, ..none },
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
            "RAM32M" | "RAM64M" | "RAM32M16" | "RAM64M8" => port.starts_with("ADDR").then_some(1),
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

    /// The most LUTs on a path between registers or ports. Carry chains and DSPs on the way count for nothing.
    pub fn depth(&self) -> usize {
        let cells: Vec<_> = self.cells.values().collect();
        let outputs = |(index, cell): (usize, &&Cell)| {
            cell.nets("output").map(|(_, net)| (net, index)).collect::<Vec<_>>()
        };
        let drivers: HashMap<u64, usize> = cells.iter().enumerate().flat_map(outputs).collect();
        let mut depths = vec![None; cells.len()];
        (0..cells.len()).map(|cell| depth_of(cell, &cells, &drivers, &mut depths)).max().unwrap_or(0)
    }
}

fn depth_of(
    index: usize,
    cells: &[&Cell],
    drivers: &HashMap<u64, usize>,
    depths: &mut [Option<usize>],
) -> usize {
    if let Some(depth) = depths[index] {
        return depth;
    }
    // Taking a wide cell as one node can close a loop that its bits do not.
    depths[index] = Some(0);
    let through = |(port, net)| {
        let levels = cells[index].levels_from(port)?;
        Some(levels + drivers.get(&net).map_or(0, |&driver| depth_of(driver, cells, drivers, depths)))
    };
    let depth = cells[index].nets("input").filter_map(through).max().unwrap_or(0);
    *depths[index].insert(depth)
}
