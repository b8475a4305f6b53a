//! Which components the clock need not step. This is no part of the hardware: a component sleeps only through cycles in
//! which it would do nothing, and it is always safe to wake one.

use crate::Component;

const ALL: u8 = (1 << Component::ALL.len()) - 1;

/// What wakes a component, like a process's sensitivity list. So does any completion, and an
/// instruction or a beat for it.
#[derive(Clone, Copy)]
pub(crate) struct Alarm {
    cycle: u64,
    on_port: bool,
    on_stream: bool,
}

impl Alarm {
    pub(super) const NONE: Self = Self { cycle: u64::MAX, on_port: false, on_stream: false };

    /// Also this cycle, unless it has come already.
    pub(super) fn or_at(self, cycle: u64, now: u64) -> Self {
        if cycle > now { Self { cycle: self.cycle.min(cycle), ..self } } else { self }
    }

    /// Also any cycle in which the read port can take a request.
    pub(super) fn or_port(self, on_port: bool) -> Self {
        Self { on_port, ..self }
    }

    /// Also any change in the stream buffer.
    pub(super) fn or_stream(self, on_stream: bool) -> Self {
        Self { on_stream, ..self }
    }
}

/// Each set has a bit for each component.
pub(crate) struct Sleepers {
    may_sleep: bool,
    awake: u8,
    on_port: u8,
    on_stream: u8,
    alarms: [u64; Component::ALL.len()],
    /// No alarm is earlier.
    next_alarm: u64,
}

fn bit(component: Component) -> u8 {
    1 << component.number()
}

impl Sleepers {
    pub(crate) fn new(may_sleep: bool) -> Self {
        let alarms = [u64::MAX; Component::ALL.len()];
        Self { may_sleep, awake: ALL, on_port: 0, on_stream: 0, alarms, next_alarm: u64::MAX }
    }

    #[inline]
    pub(super) fn sleep(&mut self, component: Component, alarm: Alarm, now: u64) {
        if !self.may_sleep || alarm.cycle == now + 1 {
            return;
        }
        let own = bit(component);
        self.awake &= !own;
        self.on_port = if alarm.on_port { self.on_port | own } else { self.on_port & !own };
        self.on_stream = if alarm.on_stream { self.on_stream | own } else { self.on_stream & !own };
        self.alarms[component.number()] = alarm.cycle;
        self.next_alarm = self.next_alarm.min(alarm.cycle);
    }

    /// Wakes those whose time has come, the one that a beat is for, and those that wait for a port that is open.
    #[inline]
    pub(crate) fn begin_cycle(&mut self, now: u64, beat_for: Option<Component>, is_port_open: bool) {
        self.awake |= beat_for.map_or(0, bit) | if is_port_open { self.on_port } else { 0 };
        if now < self.next_alarm {
            return;
        }
        self.next_alarm = u64::MAX;
        for (number, alarm) in self.alarms.iter_mut().enumerate() {
            if *alarm <= now {
                self.awake |= 1 << number;
                *alarm = u64::MAX;
            }
            self.next_alarm = self.next_alarm.min(*alarm);
        }
    }

    #[inline]
    pub(crate) fn stream_changed(&mut self) {
        self.awake |= self.on_stream;
    }

    #[inline]
    pub(super) fn wake(&mut self, component: Component) {
        self.awake |= bit(component);
    }

    #[inline]
    pub(crate) fn wake_all(&mut self) {
        self.awake = ALL;
    }

    #[inline]
    pub(crate) fn is_awake(&self, component: Component) -> bool {
        self.awake & bit(component) != 0
    }

    #[inline]
    pub(crate) fn all_sleep(&self) -> bool {
        self.awake == 0
    }

    pub(crate) fn await_port(&self) -> bool {
        self.on_port != 0
    }

    pub(crate) fn next_alarm(&self) -> u64 {
        self.next_alarm
    }
}
