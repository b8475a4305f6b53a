//! Drives the loads that ABC does not see: the pins of RAMs, flip-flops and other parts, and a part's own outputs.

use std::collections::{BTreeMap, HashSet};

use super::asap7::{is_flip_flop, is_ram};
use super::netlist::{Bit, Cell, Direction, Netlist};
use super::parts::is_part;

const BUFFER: &str = "BUFx4f_ASAP7_75t_R";
/// Loads, in about the input of a small gate.
const FLIP_FLOP_LOAD: usize = 1;
const BUFFER_LOAD: usize = 3;
const PORT_LOAD: usize = 3;
const RAM_LOAD: usize = 4;
/// What a gate may drive besides the gates that ABC sized it for.
const MOST_ON_GATE: usize = 6;
/// Four pins of RAMs, or five buffers.
const MOST_ON_BUFFER: usize = 16;

pub fn is_clock(port: &str) -> bool {
    port.eq_ignore_ascii_case("clk") || port.ends_with("clk_i")
}

#[derive(Default)]
struct Buffers {
    first_net: usize,
    /// Each buffer's input. The outputs are numbered from `first_net`.
    inputs: Vec<usize>,
}

enum Sink<'a> {
    Pin(&'a mut Bit),
    Buffer(usize),
}

impl Buffers {
    fn add(&mut self, input: usize) -> usize {
        self.inputs.push(input);
        self.first_net + self.inputs.len() - 1
    }

    /// Builds a net's tree from the leaves up.
    fn drive(&mut self, net: usize, mut sinks: Vec<(Sink, usize)>) {
        while sinks.iter().map(|(_, load)| load).sum::<usize>() > MOST_ON_GATE {
            let (mut room, mut output) = (0, net);
            for (sink, load) in std::mem::take(&mut sinks) {
                if load > room {
                    sinks.push((Sink::Buffer(self.inputs.len()), BUFFER_LOAD));
                    (room, output) = (MOST_ON_BUFFER, self.add(net));
                }
                room -= load;
                match sink {
                    Sink::Pin(bit) => *bit = Bit::Net(output),
                    Sink::Buffer(buffer) => self.inputs[buffer] = output,
                }
            }
        }
    }
}

/// Afterwards no two bits of ports share a net, which OpenSTA would not follow. The clock stays ideal.
pub fn insert(part: &mut Netlist) {
    let pins = part.cells.values().flat_map(|cell| cell.connections.values());
    let last_net =
        pins.chain(part.ports.values().map(|port| &port.bits)).flatten().filter_map(|bit| bit.net()).max();
    let mut buffers = Buffers { first_net: last_net.unwrap_or(0) + 1, inputs: Vec::new() };

    let mut sinks = BTreeMap::<usize, Vec<_>>::new();
    let mut loaded = Vec::new();
    for Cell { kind, port_directions, connections, .. } in part.cells.values_mut() {
        let load = match kind.as_str() {
            kind if is_ram(kind) => RAM_LOAD,
            kind if is_part(kind) => PORT_LOAD,
            kind if is_flip_flop(kind) => FLIP_FLOP_LOAD,
            _ => continue,
        };
        let is_data = |port: &str| port_directions.get(port) == Some(&Direction::Input) && !is_clock(port);
        loaded.extend(connections.iter_mut().filter(|(port, _)| is_data(port)).map(|(_, bits)| (bits, load)));
    }
    let outputs = part.ports.values_mut().filter(|port| port.direction == Direction::Output);
    loaded.extend(outputs.map(|port| (&mut port.bits, PORT_LOAD)));
    for (bits, load) in loaded {
        for bit in bits {
            if let Some(net) = bit.net() {
                sinks.entry(net).or_default().push((Sink::Pin(bit), load));
            }
        }
    }
    sinks.into_iter().for_each(|(net, sinks)| buffers.drive(net, sinks));

    let (inputs, outputs): (Vec<_>, Vec<_>) =
        part.ports.values_mut().partition(|port| port.direction == Direction::Input);
    let mut taken = HashSet::new();
    for bit in inputs.into_iter().chain(outputs).flat_map(|port| &mut port.bits) {
        if let Some(net) = bit.net().filter(|&net| !taken.insert(net)) {
            *bit = Bit::Net(buffers.add(net));
        }
    }

    for (output, input) in (buffers.first_net..).zip(buffers.inputs) {
        let connections = [("A".into(), vec![Bit::Net(input)]), ("Y".into(), vec![Bit::Net(output)])].into();
        let cell =
            Cell { kind: BUFFER.into(), parameters: [].into(), port_directions: [].into(), connections };
        part.cells.insert(format!("$buffer{output}"), cell);
    }
}

#[cfg(test)]
mod tests {
    use super::super::netlist::example;
    use super::*;

    /// The net at the root of a bit's tree, and the buffers on the way.
    fn root(part: &Netlist, bit: Bit) -> (Bit, usize) {
        let buffer = part.cells.values().find(|cell| cell.kind == BUFFER && cell.connections["Y"] == [bit]);
        buffer.map_or((bit, 0), |buffer| {
            let (root, buffers) = root(part, buffer.connections["A"][0]);
            (root, buffers + 1)
        })
    }

    #[test]
    fn many_pins_get_a_tree_but_a_clock_does_not() {
        for (port, depth) in [("ce_in", 3), ("clk", 0)] {
            let mut part =
                example("top", &Vec::from_iter((10..110).map(|to| ("fakeram7_dp_64x32", port, 1, to))));
            insert(&mut part);
            let pins =
                Vec::from_iter(part.cells.values().filter_map(|cell| Some(cell.connections.get(port)?[0])));
            assert!(pins.len() == 100 && pins.iter().all(|&pin| root(&part, pin) == (Bit::Net(1), depth)));
            assert!(
                depth == 0 || pins.iter().all(|pin| pins.iter().filter(|other| *other == pin).count() == 4)
            );
        }
    }

    #[test]
    fn a_feed_through_gets_a_buffer() {
        let mut part = example("top", &[]);
        part.ports.get_mut("O").unwrap().bits = vec![Bit::Net(1)];
        insert(&mut part);
        assert_eq!(root(&part, part.ports["O"].bits[0]), (Bit::Net(1), 1));
    }
}
