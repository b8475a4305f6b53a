//! Links that compete for a controller. Each answers its bursts in order. Times are in picoseconds.

use std::collections::VecDeque;
use std::ops::Range;

use millstream_isa::Machine;

use super::controller::Controller;
use super::wiring::Wiring;
use super::{DramModel, DramModelError};
use crate::Direction;

/// A tag holds a burst's number above its port and its direction.
const TAGS_OF_BURST: u64 = 16;

struct Burst {
    link: usize,
    /// It cannot begin before this.
    ready_at: f64,
    bytes: u64,
    /// What the controller has yet to take.
    unsent: Range<u64>,
    /// Accesses that are not done, and when the first and the latest were.
    open: u64,
    done_at: Option<(f64, f64)>,
}

#[derive(Default)]
struct Link {
    waiting: VecDeque<Burst>,
    /// Bursts that a port has.
    begun: usize,
    begin_at: f64,
    free_at: f64,
    /// When the bursts that have left their port are answered. The caller retires them.
    answers: VecDeque<f64>,
}

impl Link {
    fn can_begin(&self, wiring: &Wiring, now: f64) -> bool {
        let unanswered = || self.begun + self.answers.len() - self.answers.partition_point(|&at| at <= now);
        self.waiting.front().is_some_and(|burst| burst.ready_at.max(self.begin_at) <= now)
            && unanswered() < wiring.link_bursts
    }
}

/// One of the controller's.
#[derive(Default)]
struct Port {
    /// They end in this order. Only the last can have anything unsent.
    bursts: VecDeque<Burst>,
    /// The number of the oldest.
    first: u64,
    next_link: usize,
    /// Of its path for data.
    free_at: f64,
}

/// The reads, or the writes.
struct Way {
    direction: Direction,
    links: Vec<Link>,
    ports: Vec<Port>,
    next_port: usize,
    /// Bursts with anything unsent.
    unsent: usize,
}

impl Way {
    fn new(direction: Direction, wiring: &Wiring) -> Self {
        let ports = wiring.ports.iter().max().map_or(0, |last| last + 1);
        Self {
            direction,
            links: wiring.ports.iter().map(|_| Link::default()).collect(),
            ports: (0..ports).map(|_| Port::default()).collect(),
            next_port: 0,
            unsent: 0,
        }
    }

    /// Whether a port has an access to send, for which it may begin the next of its links' bursts.
    fn prepare(&mut self, number: usize, wiring: &Wiring, now: f64) -> bool {
        let port = &mut self.ports[number];
        if self.direction == Direction::Write && port.free_at > now {
            return false;
        }
        if port.bursts.back().is_some_and(|burst| !burst.unsent.is_empty()) {
            return true;
        }
        let mut in_turn = (port.next_link..self.links.len()).chain(0..port.next_link);
        let Some(chosen) =
            in_turn.find(|&link| wiring.ports[link] == number && self.links[link].can_begin(wiring, now))
        else {
            return false;
        };
        let link = &mut self.links[chosen];
        port.bursts.extend(link.waiting.pop_front());
        (link.begun, link.begin_at, port.next_link) = (link.begun + 1, now + wiring.link_gap, chosen + 1);
        true
    }

    /// Hands the controller one access, if a port has one and it has room. A port keeps its turn for a whole burst.
    fn send(
        &mut self,
        controller: &mut dyn Controller,
        wiring: &Wiring,
        access_bytes: u64,
        now: f64,
    ) -> bool {
        let mut in_turn = (self.next_port..self.ports.len()).chain(0..self.next_port);
        let Some(number) = in_turn.find(|&number| self.prepare(number, wiring, now)) else { return false };
        let port = &mut self.ports[number];
        let newest = port.bursts.len() - 1;
        let tag = (port.first + newest as u64) * TAGS_OF_BURST + 2 * number as u64 + self.direction as u64;
        let unsent = &mut port.bursts[newest].unsent;
        if !controller.offer(self.direction, unsent.start, tag) {
            return false;
        }
        unsent.start += access_bytes;
        self.unsent -= usize::from(unsent.is_empty());
        self.next_port = number + usize::from(unsent.is_empty());
        if self.direction == Direction::Write {
            // The controller's clock rounds this up.
            port.free_at = now + (access_bytes - 1) as f64 * wiring.port_per_byte;
        }
        true
    }

    /// An access is done, which may let bursts leave their port.
    fn finish(&mut self, port: usize, burst: u64, wiring: &Wiring, access_bytes: u64, now: f64) {
        let port = &mut self.ports[port];
        let Burst { open, done_at, .. } = &mut port.bursts[(burst - port.first) as usize];
        (*open, *done_at) = (*open - 1, Some((done_at.map_or(now, |(first, _)| first), now)));
        while port.bursts.front().is_some_and(|burst| burst.open == 0)
            && let Some(burst) = port.bursts.pop_front()
        {
            let (link, (first_done, last_done)) =
                (&mut self.links[burst.link], burst.done_at.unwrap_or_default());
            let (bytes, latency) = (burst.bytes as f64, wiring.latency[self.direction as usize]);
            let answer = if self.direction == Direction::Read {
                // Data flows as it comes, but not ahead of its last access.
                let ahead = burst.bytes.saturating_sub(access_bytes) as f64 * wiring.port_per_byte;
                let start = port.free_at.max(first_done).max(last_done - ahead);
                port.free_at = start + bytes * wiring.port_per_byte;
                link.free_at = link.free_at.max(start + latency) + bytes * wiring.link_per_byte;
                link.free_at
            } else {
                now + latency
            };
            link.answers.push_back(answer);
            (link.begun, port.first) = (link.begun - 1, port.first + 1);
        }
    }
}

/// A DRAM with its links. Behind a Zynq they are [its ports](millstream_isa::machine::zynq::PORTS), and otherwise there is one.
pub struct Interconnect {
    controller: Box<dyn Controller>,
    pub(super) wiring: Wiring,
    ways: [Way; 2],
    access_bytes: u64,
    /// Of DRAM's clock.
    period: f64,
    cycle: u64,
    done: Vec<u64>,
}

impl Interconnect {
    /// An idle memory. Of the machine it takes only the clock of a Zynq's ports.
    pub fn new(machine: &Machine, model: DramModel) -> Result<Self, DramModelError> {
        let (chips, wiring) = (model.dram().chips(), Wiring::of(model.dram(), machine));
        Ok(Self {
            controller: model.controller()?,
            ways: [Direction::Read, Direction::Write].map(|direction| Way::new(direction, &wiring)),
            wiring,
            access_bytes: chips.access_bytes(),
            period: 1e6 / chips.mhz as f64,
            cycle: 0,
            done: Vec::new(),
        })
    }

    /// Queues a burst whose request, or for a write whose last data, has crossed the link at `ready_at`.
    pub fn offer(&mut self, link: usize, direction: Direction, bytes: Range<u64>, ready_at: f64) {
        let (way, length) = (&mut self.ways[direction as usize], bytes.end - bytes.start);
        let open = length.div_ceil(self.access_bytes);
        way.links[link].waiting.push_back(Burst {
            link,
            ready_at,
            bytes: length,
            unsent: bytes,
            open,
            done_at: None,
        });
        way.unsent += 1;
    }

    /// Runs DRAM up to a time.
    pub fn run_until(&mut self, time: f64) {
        let Self { controller, wiring, ways, access_bytes, period, cycle, done } = self;
        while (*cycle + 1) as f64 * *period <= time {
            let now = *cycle as f64 * *period;
            for way in ways.iter_mut().filter(|way| way.unsent > 0 && cycle.is_multiple_of(wiring.cadence)) {
                (0..wiring.accesses).all(|_| way.send(&mut **controller, wiring, *access_bytes, now));
            }
            controller.tick(done);
            for tag in done.drain(..) {
                let (direction, port) = (tag as usize % 2, (tag % TAGS_OF_BURST) as usize / 2);
                ways[direction].finish(port, tag / TAGS_OF_BURST, wiring, *access_bytes, now + *period);
            }
            *cycle += 1;
        }
    }

    /// When a link's oldest burst has its last data or its response. That is known at least the link's latency ahead.
    pub fn answer(&self, link: usize, direction: Direction) -> Option<f64> {
        self.ways[direction as usize].links[link].answers.front().copied()
    }

    /// Forgets that burst, once it has been answered.
    pub fn retire(&mut self, link: usize, direction: Direction) {
        self.ways[direction as usize].links[link].answers.pop_front();
    }
}
