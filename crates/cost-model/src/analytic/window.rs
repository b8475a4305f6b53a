//! The limit on read bursts in flight: when one more can be asked for.

use std::collections::VecDeque;

use crate::closed_form::{PORT_STAGES, Transfer};

/// Bursts that are answered evenly over a time. They are numbered from the start.
struct Booked {
    numbers: (f64, f64),
    answers: (f64, f64),
}

pub(super) struct Window {
    size: f64,
    /// Those that hold the last `size` bursts.
    booked: VecDeque<Booked>,
    count: f64,
}

impl Window {
    pub(super) fn new(size: f64) -> Self {
        Self { size, booked: VecDeque::new(), count: 0.0 }
    }

    /// Accounts a share of a transfer that has the port from `first` and the bus from `on_bus`, and is not all served before
    /// `least`. Gives when it ends. The bus can work ahead of the port, by as much as is in flight.
    pub(super) fn book(
        &mut self,
        [first, on_bus]: [f64; 2],
        least: f64,
        share: f64,
        transfer: &Transfer,
    ) -> f64 {
        let bursts = share * transfer.bursts;
        let served = |count: f64, port: f64| {
            (first + count / transfer.bursts * port).max(on_bus + count / transfer.bursts * transfer.bus)
        };
        let port = transfer.port.max(transfer.asking);
        let each = transfer.cycles() / transfer.bursts;
        let beyond = bursts - self.size;
        let latency = transfer.latency - PORT_STAGES;
        let last_slot = match beyond > 0.0 {
            true => latency + served(beyond, port.max(transfer.windowed)),
            false => self.answer(self.count + beyond),
        };
        let end = least.max(served(bursts, port)).max(last_slot + each * bursts.min(1.0));
        if bursts > 0.0 {
            let answers = (first + latency, end + latency);
            self.booked.push_back(Booked { numbers: (self.count, self.count + bursts), answers });
            self.count += bursts;
        }
        while self.booked.front().is_some_and(|oldest| oldest.numbers.1 < self.count - self.size) {
            self.booked.pop_front();
        }
        end
    }

    fn answer(&self, number: f64) -> f64 {
        let found = self.booked.get(self.booked.partition_point(|booked| booked.numbers.1 < number));
        found.filter(|_| number > 0.0).map_or(0.0, |Booked { numbers, answers }| {
            answers.0 + (answers.1 - answers.0) * (number - numbers.0) / (numbers.1 - numbers.0)
        })
    }

    /// When the last burst could be asked for. The next is taken to follow it at once, as in a fluid.
    pub(super) fn last_slot(&self) -> f64 {
        self.answer(self.count - self.size)
    }

    /// How many bursts of a transfer that is served from `first` can be asked for by `time`.
    pub(super) fn free_at(&self, time: f64, first: f64, transfer: &Transfer) -> f64 {
        let share = |(start, end): (f64, f64)| ((time - start) / (end - start)).clamp(0.0, 1.0);
        let unanswered = self.booked.iter().rev().take_while(|booked| booked.answers.1 > time);
        let held: f64 = unanswered
            .map(|Booked { numbers, answers }| (numbers.1 - numbers.0) * (1.0 - share(*answers)))
            .sum();
        let own = (time - first - transfer.latency + PORT_STAGES).max(0.0)
            / transfer.cycles().max(transfer.windowed)
            * transfer.bursts;
        (self.size - held).max(0.0) + own
    }
}
