//! How the bridge on a Zynq UltraScale+ spreads the core's bursts over the ports to DRAM.

use super::Memory;

/// The bridge uses so many ports at a time.
pub const LINKS: usize = 4;
/// The ports that it has.
pub const PORTS: [&str; 5] = ["HP0", "HP1", "HP2", "HP3", "HPC0"];
/// What a port moves in a cycle.
pub const WORD_BYTES: u64 = 16;
/// A port cuts any burst at this length.
pub const PIECE_BYTES: u64 = 256;
/// A row of a KV260's DRAM.
pub const ROW_BYTES: u64 = 8192;
/// The ports' clock on the boards that have been measured.
const MEASURED_PORT_MHZ: u64 = 250;

/// Which ports the bridge uses, and how it deals bursts to them. The driver sets it when it loads an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arrangement {
    /// `memory.use_hpc`
    pub use_hpc: bool,
    /// `memory.deal_rows`
    pub deal_rows: bool,
}

impl Arrangement {
    /// The first is the one that boards have measured.
    pub const ALL: [Self; 4] = [
        Self { use_hpc: false, deal_rows: false },
        Self { use_hpc: false, deal_rows: true },
        Self { use_hpc: true, deal_rows: false },
        Self { use_hpc: true, deal_rows: true },
    ];

    /// The place in [`PORTS`] of a link's port.
    pub fn port(self, link: usize) -> usize {
        if self.use_hpc && link == 1 { LINKS } else { link }
    }

    /// The link that an address must take. Without one, pieces take the links in turn.
    pub fn link(self, address: u64) -> Option<usize> {
        self.deal_rows.then_some((address / PIECE_BYTES) as usize % LINKS)
    }

    /// Where an address of the core's lies in DRAM, before paging. With rows dealt, consecutive pieces go round the
    /// quarters of their row. So all links read one row at a time, and each reads its quarter in order.
    pub fn placed(self, address: u64) -> u64 {
        let Some(link) = self.link(address) else { return address };
        let turn = address % ROW_BYTES / PIECE_BYTES / LINKS as u64;
        let quarter = address - address % ROW_BYTES + link as u64 * (ROW_BYTES / LINKS as u64);
        quarter + turn * PIECE_BYTES + address % PIECE_BYTES
    }

    /// How many bytes from an address on lie together in DRAM and may be one burst.
    pub fn piece_bytes(self, address: u64) -> u64 {
        // No AXI burst may cross 4 KiB.
        let boundary = if self.deal_rows { PIECE_BYTES } else { 4096 };
        PIECE_BYTES.min(boundary - address % boundary)
    }
}

impl Memory {
    /// Its two keys for the bridge.
    pub fn arrangement(&self) -> Arrangement {
        Arrangement { use_hpc: self.use_hpc, deal_rows: self.deal_rows }
    }

    /// The ports' clock. The links of a machine that has not four are no such ports, and say nothing of it.
    pub fn port_mhz(&self) -> f64 {
        match self.links as usize {
            LINKS => self.link_mb_per_s as f64 / WORD_BYTES as f64,
            _ => MEASURED_PORT_MHZ as f64,
        }
    }
}

#[test]
fn a_dealt_row_gives_each_link_its_quarter_in_order() {
    let dealt = Arrangement { use_hpc: false, deal_rows: true };
    let row = (0..ROW_BYTES).step_by(64).map(|offset| 3 * ROW_BYTES + offset);
    let of_link = |link| row.clone().filter(move |&address| dealt.link(address) == Some(link));
    let placed = (0..LINKS).flat_map(of_link).map(|address| dealt.placed(address));
    assert!(placed.eq(row.clone()));
    assert!(row.clone().all(|address| Arrangement::default().placed(address) == address));
}
