//! The memory as two clocks, for the read port and for the bus, which serve requests in order. The fetch is moved on
//! only as far as another request needs, so that each finds ahead of it the weights that it really would.

use std::collections::VecDeque;

use millstream_isa::Machine;

use super::semaphores::{Semaphores, Thresholds};
use super::window::Window;
use crate::closed_form::{ProductOccupancy, Transfer};
use crate::memory::Delays;

/// Stretches of streaming that are remembered, for requests that turn out to be earlier than the clocks.
const REMEMBERED: usize = 32;

/// The fetch of one product. Places in the stream buffer count whole buffers from the start.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    pub(super) transfer: Transfer,
    pub(super) issued: f64,
    pub(super) waits: Thresholds,
    pub(super) places: (f64, f64),
    /// When it was first and last served.
    pub(super) served: Option<(f64, f64)>,
}

/// The multipliers take a product's weights out of the buffer evenly.
struct Leaving {
    places: (f64, f64),
    times: (f64, f64),
}

/// A time in which weights were asked for, and how far ahead of that the port and the bus were booked.
#[derive(Clone, Copy)]
struct Stretch {
    start: f64,
    end: f64,
    leads: [f64; 2],
    /// If the buffer was full, the time that the multipliers take to empty it.
    slack: f64,
}

/// Until when the last write offers bursts, and how far apart.
#[derive(Clone, Copy)]
struct Writing {
    until: f64,
    spacing: f64,
}

/// Its clocks leave out the latency of a read.
pub(super) struct Memory {
    delays: Delays,
    bursts_in_flight: f64,
    port: f64,
    bus: f64,
    /// The time of the fetch's last request.
    asked: f64,
    stretches: VecDeque<Stretch>,
    /// What such requests would have taken from the fetch, of the port and of the bus.
    debts: [f64; 2],
    window: Window,
    /// When the last weights from DRAM are there, before which none can come from the scratchpad.
    arrived: f64,
    /// Between the fetch's last bursts.
    spacing: f64,
    writing: Writing,
    /// When the writes so far would all be answered, if only the limit on bursts in flight held them up.
    write_window: f64,
    /// The end of the last write.
    written: f64,
    /// Those that are issued and whose products have not run, and how many of them are done.
    fetches: VecDeque<Fetch>,
    done: usize,
    /// How far the buffer has been filled, and how far fetches have been issued.
    filled: f64,
    issued: f64,
    leaving: VecDeque<Leaving>,
    /// The end of what is known to leave.
    known: f64,
}

impl Memory {
    pub(super) fn new(machine: &Machine) -> Self {
        Self {
            delays: Delays::of(machine),
            bursts_in_flight: machine.core.port.bursts_in_flight as f64,
            port: 0.0,
            bus: f64::MIN,
            asked: 0.0,
            stretches: VecDeque::new(),
            debts: [0.0; 2],
            arrived: 0.0,
            spacing: 1.0,
            write_window: 0.0,
            written: 0.0,
            writing: Writing { until: 0.0, spacing: 1.0 },
            window: Window::new(machine.core.port.bursts_in_flight as f64),
            fetches: VecDeque::new(),
            done: 0,
            filled: 0.0,
            issued: 0.0,
            leaving: VecDeque::new(),
            known: 0.0,
        }
    }

    pub(super) fn queue(&mut self, transfer: Transfer, buffers: f64, issued: f64, waits: Thresholds) {
        let places = (self.issued, self.issued + buffers);
        self.issued = places.1;
        self.fetches.push_back(Fetch { transfer, issued, waits, places, served: None });
    }

    /// When there was room for this place, the cycles for each buffer from there, and up to which place that holds.
    fn room(&mut self, place: f64) -> (f64, f64, f64) {
        while self.leaving.front().is_some_and(|oldest| oldest.places.1 + 1.0 <= place) {
            self.leaving.pop_front();
        }
        match self.leaving.front() {
            None => (0.0, 0.0, self.known + 1.0),
            Some(oldest) if place < oldest.places.0 + 1.0 => (0.0, 0.0, oldest.places.0 + 1.0),
            Some(Leaving { places, times }) => {
                let rate = (times.1 - times.0) / (places.1 - places.0);
                (times.0 + rate * (place - 1.0 - places.0), rate, places.1 + 1.0)
            }
        }
    }

    /// Serves what the first `count` fetches ask for until `until`, as far as their waits and their room are known.
    fn stream(&mut self, until: f64, count: usize, semaphores: &Semaphores) {
        while self.done < count.min(self.fetches.len()) {
            let Fetch { transfer, issued, waits, places, served } = self.fetches[self.done];
            let Some(ready) = semaphores.passed(waits, issued) else { return };
            let (room, rate, edge) = self.room(self.filled);
            let size = places.1 - places.0;
            let uses_port = transfer.port > 0.0;
            let slot = match uses_port {
                true => self.window.last_slot(),
                false if transfer.scratchpad > 0.0 => self.arrived,
                false => 0.0,
            };
            let start = ready.max(room).max(self.asked).max(slot);
            if start >= until || edge <= self.filled && size > 0.0 {
                return;
            }
            let first = if uses_port { start.max(self.port).max(self.bus) } else { start };
            let mut next = edge.min(places.1);
            if size > 0.0 && until < f64::MAX {
                let by_window = if uses_port {
                    self.window.free_at(until, first, &transfer) / transfer.bursts * size
                } else {
                    size
                };
                let by_room = if rate > 0.0 { (until - room) / rate } else { f64::MAX };
                next = next
                    .min(self.filled + by_window.min(by_room).min((until - start) / transfer.asking * size));
            }
            let share = if size > 0.0 { (next - self.filled) / size } else { 1.0 };
            self.asked = (start + share * transfer.asking).max(room + rate * (next - self.filled));
            let mut end = self.asked;
            if uses_port {
                let debts = std::mem::take(&mut self.debts);
                let on_bus = self.bus.max(start) + debts[1];
                end = self.window.book([on_bus.max(first + debts[0]), on_bus], end, share, &transfer);
                self.arrived = end + transfer.latency;
                self.spacing = transfer.cycles().max(transfer.windowed) / transfer.bursts;
                self.asked = self.asked.max(self.window.last_slot()).min(until);
                (self.port, self.bus) = (end, (on_bus + share * transfer.bus).max(self.asked));
                self.remember(
                    start,
                    if room + rate * (next - self.filled) >= self.asked { rate } else { 0.0 },
                );
            }
            self.fetches[self.done].served = Some((served.map_or(first, |served| served.0), end));
            self.filled = next;
            if next < edge.min(places.1) {
                return;
            }
            self.done += usize::from(next == places.1);
        }
    }

    fn remember(&mut self, start: f64, slack: f64) {
        let stretch =
            Stretch { start, end: self.asked, leads: [self.port - self.asked, self.bus - self.asked], slack };
        if self.stretches.len() == REMEMBERED {
            self.stretches.pop_front();
        }
        self.stretches.push_back(stretch);
    }

    /// The oldest fetch cannot end before this.
    pub(super) fn expected_end(&self) -> f64 {
        let left = |oldest: &Fetch| (oldest.places.1 - self.filled) / (oldest.places.1 - oldest.places.0);
        let oldest = self.fetches.front().filter(|oldest| oldest.places.1 > self.filled);
        oldest.map_or(0.0, |oldest| self.port.max(oldest.issued) + left(oldest) * oldest.transfer.cycles())
    }

    /// Runs the oldest fetch to its end, under multipliers that could start its product at `ready`. Gives when they
    /// do start, and the fetch.
    pub(super) fn feed(
        &mut self,
        ready: f64,
        product: &ProductOccupancy,
        semaphores: &Semaphores,
    ) -> (f64, Option<Fetch>) {
        self.stream(f64::MAX, 1, semaphores);
        let Some(oldest) = self.fetches.front() else { return (ready, None) };
        let first = oldest.served.map_or(self.port, |served| served.0);
        let start = ready.max(first + oldest.transfer.latency + 2.0 + product.gathering);
        let places = oldest.places;
        if places.1 > places.0 {
            self.leaving.push_back(Leaving { places, times: (start, start + product.work.multiplying) });
            self.known = places.1;
        }
        self.stream(f64::MAX, 1, semaphores);
        self.done = self.done.saturating_sub(1);
        (start, self.fetches.pop_front())
    }

    /// For a time that the fetch has passed: until when the port and the bus were booked then.
    fn booked_at(&self, time: f64) -> [f64; 2] {
        self.stretch_at(time)
            .map_or([0.0, f64::MIN], |stretch| stretch.leads.map(|lead| time.min(stretch.end) + lead))
    }

    /// How long the fetch could have been held up then at no cost.
    fn slack_at(&self, time: f64) -> f64 {
        let streaming =
            self.stretch_at(time).filter(|_| self.booked_at(time)[0] + self.delays.latency[0] > time);
        let next = self.stretches.iter().find(|stretch| stretch.start > time);
        let idle = next.map_or(f64::MAX, |next| next.start - time + next.slack);
        streaming.map_or(idle, |stretch| stretch.slack)
    }

    fn stretch_at(&self, time: f64) -> Option<&Stretch> {
        self.stretches.iter().rfind(|stretch| stretch.start <= time)
    }

    /// When a read that is asked for at `time` begins and ends, without its latency.
    pub(super) fn read(&mut self, time: f64, read: &Transfer, semaphores: &Semaphores) -> (f64, f64) {
        self.stream(time, usize::MAX, semaphores);
        if time < self.asked {
            let start = time.max(self.booked_at(time)[0]);
            let slack = self.slack_at(time);
            for (debt, cycles) in self.debts.iter_mut().zip([read.port, read.bus]) {
                *debt += (cycles.max(read.windowed) - slack).max(0.0);
            }
            return (start, start + read.cycles());
        }
        // A write under way has booked only a window of its bursts. The read comes between the rest, and sets them back.
        let Writing { until, spacing } = self.writing;
        let each = read.cycles().max(read.windowed) / read.bursts;
        let between =
            ((until - time) / spacing).min(read.bursts * (each / spacing).min(1.0).max(1.0 / read.bursts));
        let turns = 2.0 * self.delays.turnaround * between.max(0.0);
        let start = time.max(self.port).max(self.bus);
        let firsts = [start, self.bus.max(time)].map(|first| first.max(self.window.last_slot()) + turns);
        self.port = self.window.book(firsts, 0.0, 1.0, read);
        self.bus = (self.bus.max(time) + read.bus + turns).max(self.window.last_slot());
        (start, self.port)
    }

    /// When the next write can be offered and when this one is over, without its latency. While weights stream, each
    /// window of its bursts waits for those that are booked.
    pub(super) fn write(&mut self, mut time: f64, write: &Transfer, semaphores: &Semaphores) -> (f64, f64) {
        let latency = self.delays.latency[0];
        let mut left = write.bursts;
        // Earlier writes leave the window one after another, and this one's last burst needs a place in it.
        let round_trip = write.windowed * self.bursts_in_flight / write.bursts;
        self.write_window = self.write_window.max(time) + write.windowed;
        time = time.max(self.write_window - round_trip - write.port);
        loop {
            self.stream(time, usize::MAX, semaphores);
            let is_past = time < self.asked;
            let [port, booked] = if is_past { self.booked_at(time) } else { [self.port, self.bus] };
            let start = time.max(latency + booked);
            let is_beside = start > time && (is_past || self.asked + latency > time);
            let bursts = if is_beside { left.min(self.bursts_in_flight) } else { left };
            let share = bursts / write.bursts;
            // Behind a full window, bursts are offered only as fast as they are served.
            let offering = if self.written > time { write.cycles() } else { write.asking };
            let turns = if is_beside {
                2.0 * self.delays.turnaround
                    * (1.0 + (bursts - 1.0) * (offering / write.bursts / self.spacing).min(1.0))
            } else {
                0.0
            };
            let bus = share * write.bus + turns;
            let end = (start + bus).max(start + share * write.port);
            match is_past {
                true => self.debts[1] += if is_beside { (bus - (port - booked)).max(0.0) } else { 0.0 },
                false => self.bus = start + bus - latency,
            }
            (left, self.written) = (left - bursts, end);
            if left <= 0.0 {
                self.writing = Writing {
                    until: (time + share * write.port).max(end - write.lead),
                    spacing: write.asking / write.bursts,
                };
                return (self.writing.until, end);
            }
            time = (time + share * write.port).max(start + (end - start) / 2.0);
        }
    }
}
