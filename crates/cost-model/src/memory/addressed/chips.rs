//! The DRAMs that are modelled by address, as data. Our controller and DRAMsim3 both take their timings from here.

/// A DRAM whose banks, rows and refresh are modelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dram {
    /// A KV260's 64-bit DDR4, behind a Zynq's ports.
    Ddr4,
    /// LPDDR4X-4266 x32, as on the `edge` preset.
    Lpddr4x,
    /// Four stacks of HBM2 at 2 Gb/s a pin, as on the `hbm` preset.
    Hbm2,
}

/// The data sheets' timings without their `t`, in cycles of DRAM's clock. `_s` is between bank groups, and `_l` within one.
#[derive(Clone, Copy)]
pub(super) struct Timings {
    pub(super) cl: u64,
    pub(super) cwl: u64,
    pub(super) ccd_s: u64,
    pub(super) ccd_l: u64,
    pub(super) rcd: u64,
    pub(super) rp: u64,
    pub(super) ras: u64,
    pub(super) wr: u64,
    pub(super) rtp: u64,
    pub(super) rrd_s: u64,
    pub(super) rrd_l: u64,
    pub(super) faw: u64,
    pub(super) wtr_s: u64,
    pub(super) wtr_l: u64,
    /// The idle bus between a read's data and a write's.
    pub(super) rtrs: u64,
    pub(super) rfc: u64,
    pub(super) refi: u64,
}

/// How a channel's controller shares its time. Pairs are for reads and for writes.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// The accesses that it holds.
    pub(super) queue: [usize; 2],
    /// A direction claims the bus when it has waited so many cycles, or so many of its accesses wait.
    pub(super) patience: [u64; 2],
    pub(super) batch: [usize; 2],
    /// So many take a bus that is idle.
    pub(super) least: [usize; 2],
    /// The accesses that a direction may make before it has to yield.
    pub(super) run: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Chips {
    pub(super) mhz: u64,
    pub(super) channels: usize,
    pub(super) bus_bits: u64,
    /// The transfers of an access, two in a cycle.
    pub(super) burst_length: u64,
    pub(super) bank_groups: usize,
    pub(super) banks_in_group: usize,
    pub(super) rows: u64,
    /// Of one channel.
    pub(super) row_bytes: u64,
    pub(super) timings: Timings,
    pub(super) policy: Policy,
}

/// Where an access lies.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) channel: usize,
    /// Its remainder by the number of groups is its group.
    pub(super) bank: usize,
    pub(super) row: u64,
}

impl Dram {
    #[rustfmt::skip]
    pub(super) const fn chips(self) -> Chips {
        match self {
            // As the K26's boot code sets up its controller, which runs the DDR4-2400 chips at 2,133 MT/s.
            Self::Ddr4 => Chips {
                mhz: 1067,
                channels: 1,
                bus_bits: 64,
                burst_length: 8,
                bank_groups: 2,
                banks_in_group: 4,
                rows: 1 << 16,
                row_bytes: 8192,
                timings: Timings {
                    cl: 16, cwl: 14, ccd_s: 4, ccd_l: 6, rcd: 16, rp: 16, ras: 36, wr: 16, rtp: 8, rrd_s: 6, rrd_l: 8,
                    faw: 32, wtr_s: 4, wtr_l: 8, rtrs: 6, rfc: 374, refi: 8256,
                },
                // The queues and the patience are fitted to a board.
                policy: Policy { queue: [16, 20], patience: [64; 2], batch: [usize::MAX; 2], least: [1; 2], run: 8 },
            },
            // Typical values, without bus inversion.
            Self::Lpddr4x => Chips {
                mhz: 2133,
                channels: 2,
                bus_bits: 16,
                burst_length: 16,
                bank_groups: 1,
                banks_in_group: 8,
                rows: 1 << 17,
                row_bytes: 2048,
                timings: Timings {
                    cl: 36, cwl: 18, ccd_s: 8, ccd_l: 8, rcd: 39, rp: 39, ras: 90, wr: 39, rtp: 16, rrd_s: 16, rrd_l: 16,
                    faw: 64, wtr_s: 22, wtr_l: 22, rtrs: 10, rfc: 811, refi: 8327,
                },
                policy: Policy { queue: [64, 64], patience: [0, 8327], batch: [1, 64], least: [1, 9], run: 64 },
            },
            // The standard leaves the array's timings to the maker, and these are typical.
            Self::Hbm2 => Chips {
                mhz: 1000,
                channels: 32,
                bus_bits: 128,
                burst_length: 4,
                bank_groups: 4,
                banks_in_group: 4,
                rows: 1 << 15,
                row_bytes: 2048,
                timings: Timings {
                    cl: 14, cwl: 4, ccd_s: 2, ccd_l: 4, rcd: 14, rp: 14, ras: 34, wr: 16, rtp: 6, rrd_s: 4, rrd_l: 6,
                    faw: 30, wtr_s: 6, wtr_l: 8, rtrs: 2, rfc: 350, refi: 3900,
                },
                // The queues are fitted to streams in DRAMsim3.
                policy: Policy { queue: [10, 64], patience: [0, 3900], batch: [1, 64], least: [1, 32], run: 64 },
            },
        }
    }
}

impl Chips {
    pub(super) fn access_bytes(&self) -> u64 {
        self.bus_bits / 8 * self.burst_length
    }

    pub(super) fn banks(&self) -> usize {
        self.bank_groups * self.banks_in_group
    }

    /// Neighbouring accesses go round the channels and then the bank groups, which hides `ccd_l`. They finish their rows
    /// before they change bank. Addresses beyond the last row wrap.
    pub(super) fn place(&self, address: u64) -> Place {
        let mut rest = address >> self.access_bytes().ilog2();
        let mut digit = |count: u64| {
            let digit = rest & (count - 1);
            rest >>= count.ilog2();
            digit
        };
        let channel = digit(self.channels as u64) as usize;
        let group = digit(self.bank_groups as u64) as usize;
        let _column = digit(self.row_bytes / self.access_bytes());
        let bank = digit(self.banks_in_group as u64) as usize * self.bank_groups + group;
        Place { channel, bank, row: digit(self.rows) }
    }
}
