//! DRAMsim3 as a controller, which our own is held to.

use std::collections::BTreeSet;
use std::io;

use dramsim3::MemorySystem;

use super::chips::{Chips, Dram, Timings};
use super::controller::Controller;
use crate::Direction;

fn configuration(dram: Dram) -> String {
    let chips = dram.chips();
    let Chips { mhz, channels, bus_bits, burst_length, bank_groups, banks_in_group, rows, row_bytes, .. } =
        chips;
    let Timings {
        cl,
        cwl,
        ccd_s,
        ccd_l,
        rcd,
        rp,
        ras,
        wr,
        rtp,
        rrd_s,
        rrd_l,
        faw,
        wtr_s,
        wtr_l,
        rtrs,
        rfc,
        refi,
    } = chips.timings;
    let columns = row_bytes * 8 / bus_bits;
    let (protocol, device_bits, columns, ppd, commands, transactions) = match dram {
        Dram::Ddr4 => ("DDR4", 16, columns, 0, 8, 32),
        Dram::Lpddr4x => ("LPDDR4", 16, columns, 4, 16, 64),
        // DRAMsim3 doubles an HBM's columns.
        Dram::Hbm2 => ("HBM2", 128, columns / 2, 0, 8, 32),
    };
    let (period_ns, channel_mib) = (1e3 / mhz as f64, (chips.banks() as u64 * rows * row_bytes) >> 20);
    let sections = [
        format!(
            "[dram_structure] protocol={protocol} bankgroups={bank_groups} banks_per_group={banks_in_group} rows={rows} \
             columns={columns} device_width={device_bits} BL={burst_length}"
        ),
        format!(
            "[timing] tCK={period_ns} CL={cl} CWL={cwl} tCCD_S={ccd_s} tCCD_L={ccd_l} tPPD={ppd} tRCD={rcd} tRCDRD={rcd} \
             tRCDWR={rcd} tRP={rp} tRAS={ras} tWR={wr} tRTP={rtp} tRRD_S={rrd_s} tRRD_L={rrd_l} tFAW={faw} tWTR_S={wtr_s} \
             tWTR_L={wtr_l} tRTRS={rtrs} tRFC={rfc} tREFI={refi}"
        ),
        format!(
            "[system] channels={channels} channel_size={channel_mib} bus_width={bus_bits} address_mapping=rorabacobgch \
             row_buf_policy=OPEN_PAGE queue_structure=PER_BANK cmd_queue_size={commands} trans_queue_size={transactions}"
        ),
        // No epoch ever ends, so no statistics are written.
        "[other] epoch_period=-1 output_level=0".to_owned(),
    ];
    sections.join(" ").replace(' ', "\n")
}

pub(super) struct Dramsim3 {
    system: MemorySystem,
    /// Of each access under way: whether it writes, its address, and its tag. DRAMsim3 reports only the first two.
    accesses: BTreeSet<(bool, u64, u64)>,
}

impl Dramsim3 {
    /// DRAMsim3 reads its configuration only from a file, which is gone when this returns.
    pub(super) fn new(dram: Dram) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("dram.ini");
        std::fs::write(&path, configuration(dram))?;
        let system = MemorySystem::new(&path, folder.path())
            .map_err(|error| io::Error::other(format!("{error:?}")))?;
        Ok(Self { system, accesses: BTreeSet::new() })
    }
}

impl Controller for Dramsim3 {
    fn offer(&mut self, direction: Direction, address: u64, tag: u64) -> bool {
        let writes = direction == Direction::Write;
        let has_room = self.system.can_add(address, writes);
        if has_room {
            self.system.add(address, writes);
            self.accesses.insert((writes, address, tag));
        }
        has_room
    }

    fn tick(&mut self, done: &mut Vec<u64>) {
        let Self { system, accesses } = self;
        system.tick(|address, writes| {
            if let Some(&oldest @ (.., tag)) =
                accesses.range((writes, address, 0)..=(writes, address, u64::MAX)).next()
            {
                accesses.remove(&oldest);
                done.push(tag);
            }
        });
    }
}
