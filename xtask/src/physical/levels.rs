//! Counts the levels of logic on the paths of an UltraScale+ design, which no open tool times.
//!
//! A LUT is one level, and so is a carry chain of any length.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::netlist::{Cell, Design, Direction, Netlist};

const MULTIPLIER_LEVELS: usize = 3;
/// For a DSP's pre-adder, and for the post-adder that every result crosses.
const DSP_ADDER_LEVELS: usize = 1;

/// The levels from an input of a cell to its outputs, or to a register inside it.
#[derive(Debug, PartialEq)]
enum Reach {
    Output(usize),
    Register(usize),
}

fn is_set(cell: &Cell, parameter: &str) -> bool {
    cell.parameters.get(parameter).is_some_and(|value| value.contains('1') || value == "TRUE")
}

/// The levels before each register that an input of a DSP may meet.
fn dsp_stages(cell: &Cell, port: &str) -> Vec<(usize, &'static str)> {
    let product = [(MULTIPLIER_LEVELS, "MREG"), (DSP_ADDER_LEVELS, "PREG")];
    let pre_adder: &[_] = if is_set(cell, "USE_DPORT") { &[(DSP_ADDER_LEVELS, "ADREG")] } else { &[] };
    match port {
        "A" | "ACIN" => [&[(0, "AREG")], pre_adder, &product].concat(),
        "D" => [&[(0, "DREG")], pre_adder, &product].concat(),
        "B" | "BCIN" => [&[(0, "BREG")][..], &product].concat(),
        "C" => vec![(0, "CREG"), (DSP_ADDER_LEVELS, "PREG")],
        "PCIN" | "OPMODE" | "ALUMODE" | "CARRYIN" => vec![(DSP_ADDER_LEVELS, "PREG")],
        _ => Vec::new(),
    }
}

fn reach(cell: &Cell, port: &str) -> Reach {
    match cell.kind.as_str() {
        "DSP48E1" => {
            let (stages, mut levels) = (dsp_stages(cell, port), 0);
            for &(more, register) in &stages {
                levels += more;
                if is_set(cell, register) {
                    return Reach::Register(levels);
                }
            }
            if stages.is_empty() { Reach::Register(0) } else { Reach::Output(levels) }
        }
        kind if is_lut_ram(kind) && (port.starts_with('A') || port.starts_with("DPRA")) => Reach::Output(1),
        kind if is_lut(kind) || is_carry(kind) => Reach::Output(1),
        _ => Reach::Register(0),
    }
}

/// The levels from the last registers inside a cell to its outputs.
fn launch(cell: &Cell) -> usize {
    if cell.kind != "DSP48E1" {
        return usize::from(is_lut_ram(&cell.kind));
    }
    let stages = dsp_stages(cell, "A");
    stages.iter().rev().take_while(|(_, register)| !is_set(cell, register)).map(|(levels, _)| levels).sum()
}

fn is_lut(kind: &str) -> bool {
    kind.starts_with("LUT") || kind == "INV"
}

fn is_carry(kind: &str) -> bool {
    kind.starts_with("CARRY")
}

fn is_lut_ram(kind: &str) -> bool {
    kind.starts_with("RAM") && !kind.starts_with("RAMB")
}

/// Whether an input pin of a wide cell bears on an output pin.
fn bears_on(kind: &str, (input, input_place): (&str, usize), (output, output_place): (&str, usize)) -> bool {
    match (input.strip_prefix("ADDR"), output.strip_prefix("DO")) {
        (Some(address), Some(data)) => address == data,
        _ if output == "DPO" => input.starts_with("DPRA"),
        _ => !is_carry(kind) || input_place <= output_place,
    }
}

/// A net in one copy of a part.
type Net = (usize, usize);

#[derive(Clone, Copy)]
enum Driver<'a> {
    /// The net on the other side of a part's port.
    Port(Net),
    Pin {
        name: &'a str,
        cell: &'a Cell,
        pin: (&'a str, usize),
    },
}

pub struct Path {
    pub levels: usize,
    pub start: String,
    pub cells: Vec<String>,
    pub end: String,
}

impl std::fmt::Display for Path {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { levels, start, cells, end } = self;
        write!(out, "{levels} levels from `{start}` to `{end}`: {}", cells.join(" "))
    }
}

pub struct Levels<'a> {
    /// The deepest of the paths that end in each part.
    pub deepest: BTreeMap<&'a str, Path>,
    /// For each register that is reached above the limit, its deepest path. Copies and bits count as one.
    pub offenders: Vec<Path>,
    /// The parts that have LUTs on a path above the limit.
    pub too_deep: BTreeSet<&'a str>,
}

#[derive(Default)]
struct Graph<'a> {
    /// The prefix of each copy's names, and its part.
    copies: Vec<(String, &'a Netlist)>,
    drivers: HashMap<Net, Driver<'a>>,
    /// Each net's levels, and the net before it on its deepest path.
    arrivals: HashMap<Net, (usize, Option<Net>)>,
}

/// Paths cross the ports of the parts that are `linked`, and stop at the others. `limit` is for the part that one ends in.
pub fn measure<'a>(
    design: &'a Design,
    linked: &dyn Fn(&str) -> bool,
    limit: &dyn Fn(&str) -> usize,
) -> Levels<'a> {
    let mut graph = Graph::default();
    graph.add(design, linked, design.top(), String::new());
    let (mut deepest, mut too_deep) = (BTreeMap::<_, (usize, Net, &String, &str)>::new(), BTreeSet::new());
    let mut offenders = BTreeMap::new();
    for copy in 0..graph.copies.len() {
        let part = graph.copies[copy].1;
        let mut ends = Vec::new();
        for (name, cell) in
            part.cells.iter().filter(|(_, cell)| design.part(&cell.kind).is_none() || !linked(&cell.kind))
        {
            for (port, _, net) in cell.pins(Direction::Input) {
                if let Reach::Register(levels) = reach(cell, port) {
                    ends.push((net, levels, name, port));
                }
            }
        }
        for (name, port) in
            part.ports.iter().filter(|(_, port)| copy == 0 && port.direction == Direction::Output)
        {
            ends.extend(port.bits.iter().filter_map(|bit| Some((bit.net()?, 0, name, ""))));
        }
        for (net, more, name, port) in ends {
            let end = (graph.arrival((copy, net)) + more, (copy, net), name, port);
            let worst = deepest.entry(part.module.as_str()).or_insert(end);
            if end.0 > worst.0 {
                *worst = end;
            }
            if end.0 > limit(&part.module) {
                let register =
                    graph.cell_name(copy, name).replace(|character: char| character.is_ascii_digit(), "");
                let worst = offenders.entry(register).or_insert(end);
                *worst = end.max(*worst);
                let luts = graph.cells_before(end.1).filter(|(_, _, cell)| is_lut(&cell.kind));
                too_deep.extend(luts.map(|(copy, ..)| graph.copies[copy].1.module.as_str()));
            }
        }
    }
    let describe = |(levels, net, name, port): (usize, Net, &String, &str)| {
        let mut cells = Vec::from_iter(graph.cells_before(net).map(|(_, _, cell)| cell.kind.clone()));
        cells.reverse();
        let end = graph.cell_name(net.0, name) + if port.is_empty() { "" } else { "/" } + port;
        Path { levels, start: graph.start_name(net), cells, end }
    };
    Levels {
        deepest: deepest.into_iter().map(|(part, end)| (part, describe(end))).collect(),
        offenders: offenders.into_values().map(describe).collect(),
        too_deep,
    }
}

impl<'a> Graph<'a> {
    fn add(
        &mut self,
        design: &'a Design,
        linked: &dyn Fn(&str) -> bool,
        part: &'a Netlist,
        prefix: String,
    ) -> usize {
        let copy = self.copies.len();
        self.copies.push((prefix.clone(), part));
        for (name, cell) in &part.cells {
            let Some(inner) = design.part(&cell.kind).filter(|_| linked(&cell.kind)) else {
                for (port, place, net) in cell.pins(Direction::Output) {
                    self.drivers.insert((copy, net), Driver::Pin { name, cell, pin: (port, place) });
                }
                continue;
            };
            let inner_copy = self.add(design, linked, inner, format!("{prefix}{name}."));
            for (name, port) in &inner.ports {
                let bits = port.bits.iter().zip(cell.connections.get(name).into_iter().flatten());
                for (inside, outside) in bits.filter_map(|(inside, outside)| inside.net().zip(outside.net()))
                {
                    let (inside, outside) = ((inner_copy, inside), (copy, outside));
                    match port.direction {
                        Direction::Input => self.drivers.insert(inside, Driver::Port(outside)),
                        Direction::Output | Direction::Inout => {
                            self.drivers.insert(outside, Driver::Port(inside))
                        }
                    };
                }
            }
        }
        copy
    }

    fn arrival(&mut self, net: Net) -> usize {
        if let Some(&(levels, _)) = self.arrivals.get(&net) {
            return levels;
        }
        // Taking a DSP's bits together can close a loop that they do not.
        self.arrivals.insert(net, (0, None));
        let arrival = match self.drivers.get(&net).copied() {
            None => (0, None),
            Some(Driver::Port(other)) => (self.arrival(other), Some(other)),
            // A DSP hands its operands on to the next, through at most their input registers.
            Some(Driver::Pin { cell, pin: (cascade @ ("ACOUT" | "BCOUT"), _), .. }) => {
                let operand = &cascade[..1];
                let passes = |port: &str| {
                    [operand, &format!("{operand}CIN")].contains(&port)
                        && !is_set(cell, &format!("{operand}REG"))
                };
                let inputs = cell.pins(Direction::Input).filter(|(port, ..)| passes(port));
                inputs
                    .map(|(.., input)| (self.arrival((net.0, input)), Some((net.0, input))))
                    .max()
                    .unwrap_or_default()
            }
            Some(Driver::Pin { cell, pin, .. }) => {
                let mut latest = (launch(cell), None);
                for (port, place, input) in cell.pins(Direction::Input) {
                    let Reach::Output(levels) = reach(cell, port) else { continue };
                    if bears_on(&cell.kind, (port, place), pin) {
                        let input = (net.0, input);
                        let continues_chain = port == "CI" && self.is_carry_out(input);
                        latest = latest.max((
                            self.arrival(input) + if continues_chain { 0 } else { levels },
                            Some(input),
                        ));
                    }
                }
                latest
            }
        };
        self.arrivals.insert(net, arrival);
        arrival.0
    }

    fn is_carry_out(&self, net: Net) -> bool {
        matches!(self.drivers.get(&net), Some(Driver::Pin { cell, pin, .. }) if is_carry(&cell.kind) && pin.0 == "CO")
    }

    /// A net's deepest path, backwards.
    fn nets_before(&self, net: Net) -> impl Iterator<Item = Net> {
        let mut seen = BTreeSet::new();
        std::iter::successors(Some(net), |net| self.arrivals[net].1).take_while(move |&net| seen.insert(net))
    }

    fn cells_before(&self, net: Net) -> impl Iterator<Item = (usize, &'a str, &'a Cell)> {
        self.nets_before(net).filter_map(|net| match *self.drivers.get(&net)? {
            Driver::Pin { name, cell, .. } => Some((net.0, name, cell)),
            Driver::Port(_) => None,
        })
    }

    fn start_name(&self, end: Net) -> String {
        let (copy, net) = self.nets_before(end).last().unwrap_or(end);
        let (prefix, part) = &self.copies[copy];
        match (part.name_of(net), self.drivers.get(&(copy, net))) {
            (Some(name), _) => format!("{prefix}{name}"),
            (None, Some(Driver::Pin { name, .. })) => self.cell_name(copy, name),
            (None, _) => format!("{prefix}?"),
        }
    }

    /// Yosys numbers most cells, so these go by what they drive.
    fn cell_name(&self, copy: usize, name: &str) -> String {
        let (prefix, part) = &self.copies[copy];
        let cell = part.cells.get(name).filter(|_| name.starts_with('$'));
        let driven =
            cell.and_then(|cell| cell.pins(Direction::Output).find_map(|(_, _, net)| part.name_of(net)));
        format!("{prefix}{}", driven.as_deref().unwrap_or(name))
    }
}

#[cfg(test)]
mod tests {
    use super::super::netlist::example;
    use super::*;

    #[test]
    fn a_path_runs_through_parts_and_stops_at_registers() {
        let top = [
            ("LUT1", "I", 1, 4),
            ("FDRE", "D", 4, 5),
            ("part", "I", 5, 6),
            ("part", "I", 6, 7),
            ("FDRE", "D", 7, 3),
        ];
        let part = [("LUT1", "I", 1, 2), ("LUT2", "I", 2, 3)];
        let design = Design::link(vec![example("top", &top), example("part", &part)]).unwrap();
        let levels = measure(&design, &|_| true, &|_| 3);
        let path = &levels.deepest["top"];
        assert_eq!((path.levels, &*path.start, &*path.end), (4, "to5", "to3/D"));
        assert_eq!(path.cells, ["FDRE", "LUT1", "LUT2", "LUT1", "LUT2"]);
        assert_eq!(levels.too_deep, ["part"].into());
        assert!(measure(&design, &|_| true, &|_| 4).too_deep.is_empty());
        assert_eq!(measure(&design, &|_| false, &|_| 3).deepest["top"].levels, 1);
    }

    #[test]
    fn a_carry_chain_is_one_level() {
        let levels = |output: &str, input: &str| {
            let mut top = example("top", &[("CARRY4", "S", 1, 2), ("CARRY4", input, 2, 3)]);
            let first = top.cells.get_mut("to2").unwrap();
            let bits = first.connections.remove("O").unwrap();
            first.connections.insert(output.into(), bits);
            first.port_directions.insert(output.into(), Direction::Output);
            measure(&Design::link(vec![top]).unwrap(), &|_| true, &|_| 8).deepest["top"].levels
        };
        assert_eq!([levels("CO", "CI"), levels("O", "CI"), levels("CO", "S")], [1, 2, 2]);
    }

    #[test]
    fn a_dsp_is_timed_by_the_registers_in_it() {
        let timing = |registers: &[&str]| {
            let mut dsp = example("top", &[("DSP48E1", "A", 1, 3)]).cells.remove("to3").unwrap();
            dsp.parameters.extend(registers.iter().map(|&register| (register.into(), "01".into())));
            (reach(&dsp, "A"), reach(&dsp, "PCIN"), launch(&dsp))
        };
        assert_eq!(timing(&[]), (Reach::Output(4), Reach::Output(1), 4));
        assert_eq!(timing(&["AREG"]), (Reach::Register(0), Reach::Output(1), 4));
        assert_eq!(timing(&["MREG"]), (Reach::Register(3), Reach::Output(1), 1));
        assert_eq!(timing(&["PREG"]), (Reach::Register(4), Reach::Register(1), 0));
    }
}
