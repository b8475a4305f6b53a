//! Our own controller. It leaves rows open, and of the commands that can go first it takes the oldest access's
//! (first-ready, first-come, first-served). It sleeps between commands, which makes it far quicker than DRAMsim3.

use std::collections::VecDeque;

use super::banks::Banks;
use super::chips::{Chips, Place, Policy};
use super::controller::Controller;
use crate::Direction;

#[derive(Clone, Copy)]
struct Access {
    address: u64,
    place: Place,
    tag: u64,
}

struct Channel {
    banks: Banks,
    /// Of reads and of writes, the oldest first.
    queues: [Vec<Access>; 2],
    direction: Direction,
    /// The accesses since the bus turned.
    run: usize,
    /// Since when the other direction has been waiting.
    waiting_since: u64,
    refresh_at: u64,
    /// No command can go before this, unless an access comes.
    wake_at: u64,
}

impl Channel {
    /// When the other direction gets the bus, if nothing else changes.
    fn turn_at(&self, policy: &Policy) -> u64 {
        let other = self.direction.other() as usize;
        let (waiting, is_idle) = (self.queues[other].len(), self.queues[self.direction as usize].is_empty());
        if waiting == 0 || (!is_idle && self.run < policy.run) {
            u64::MAX
        } else if waiting >= if is_idle { policy.least[other] } else { policy.batch[other] } {
            0
        } else {
            self.waiting_since + policy.patience[other]
        }
    }

    /// The cycle of the next command, and the place in the queue of the access that it is for.
    fn next_command(&self, cycle: u64) -> Option<(u64, usize)> {
        let queue = &self.queues[self.direction as usize];
        let hits = |access: &Access| self.banks.open_row(access.place.bank) == Some(access.place.row);
        // A row stays open while any access wants it.
        let wanted_banks =
            queue.iter().filter(|access| hits(access)).fold(0u64, |banks, hit| banks | 1 << hit.place.bank);
        let (mut seen_banks, mut first) = (0u64, None);
        for (index, access) in queue.iter().enumerate() {
            let (bank, is_hit) = (access.place.bank, hits(access));
            if seen_banks >> bank & 1 != 0 || is_hit != (wanted_banks >> bank & 1 != 0) {
                continue;
            }
            seen_banks |= 1 << bank;
            let at =
                if is_hit { self.banks.access_at(bank, self.direction) } else { self.banks.change_at(bank) };
            if first.is_none_or(|(first_at, _)| at.max(cycle) < first_at) {
                first = Some((at.max(cycle), index));
            }
        }
        first
    }

    /// Issues the command that is due. For a read it gives the cycle of the data, and the tag.
    fn step(&mut self, chips: &Chips, cycle: u64) -> Option<(u64, u64)> {
        if cycle >= self.refresh_at {
            self.banks.refresh(cycle);
            self.refresh_at += chips.timings.refi;
        }
        if cycle >= self.turn_at(&chips.policy) {
            (self.direction, self.run, self.waiting_since) = (self.direction.other(), 0, cycle);
        }
        let command = self.next_command(cycle);
        let command_at = command.map_or(u64::MAX, |(at, _)| at);
        self.wake_at = command_at.min(self.refresh_at).min(self.turn_at(&chips.policy));
        let (_, index) = command.filter(|_| command_at == cycle)?;
        let queue = &mut self.queues[self.direction as usize];
        let Access { place: Place { bank, row, .. }, tag, .. } = queue[index];
        if self.banks.open_row(bank) != Some(row) {
            self.banks.change(bank, row, cycle);
            return None;
        }
        queue.remove(index);
        self.run += 1;
        let end = self.banks.access(bank, self.direction, cycle);
        (self.direction == Direction::Read).then_some((end, tag))
    }
}

pub(super) struct Scheduler {
    chips: Chips,
    channels: Vec<Channel>,
    /// The cycle and the tag of each read whose data is on its way.
    returning: VecDeque<(u64, u64)>,
    buffered: Vec<u64>,
    cycle: u64,
}

impl Scheduler {
    pub(super) fn new(chips: Chips) -> Self {
        let idle = |_| Channel {
            banks: Banks::new(&chips),
            queues: Default::default(),
            direction: Direction::Read,
            run: 0,
            waiting_since: 0,
            refresh_at: chips.timings.refi,
            wake_at: 0,
        };
        let channels = (0..chips.channels).map(idle).collect();
        Self { chips, channels, returning: VecDeque::new(), buffered: Vec::new(), cycle: 0 }
    }
}

impl Controller for Scheduler {
    fn offer(&mut self, direction: Direction, address: u64, tag: u64) -> bool {
        let place = self.chips.place(address);
        let channel = &mut self.channels[place.channel];
        let queue = &mut channel.queues[direction as usize];
        if queue.len() == self.chips.policy.queue[direction as usize] {
            return false;
        }
        if queue.is_empty() && direction != channel.direction {
            channel.waiting_since = self.cycle;
        }
        // A write joins one to the same bytes that is still waiting.
        if direction == Direction::Read || queue.iter().all(|access| access.address != address) {
            queue.push(Access { address, place, tag });
        }
        channel.wake_at = self.cycle;
        self.buffered.extend((direction == Direction::Write).then_some(tag));
        true
    }

    fn tick(&mut self, done: &mut Vec<u64>) {
        let cycle = self.cycle;
        for channel in self.channels.iter_mut().filter(|channel| channel.wake_at <= cycle) {
            self.returning.extend(channel.step(&self.chips, cycle));
        }
        done.append(&mut self.buffered);
        while let Some(&(at, tag)) = self.returning.front()
            && at <= cycle
        {
            self.returning.pop_front();
            done.push(tag);
        }
        self.cycle += 1;
    }
}
