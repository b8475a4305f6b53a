//! What more links to DRAM buy.

use millstream_cost_model::{FastMemory, Rates, Stream};
use millstream_isa::Machine;

/// The rates of a stream of reads on `edge` with one to four links, when DRAM and the port are faster than all four.
fn gb_per_s(pair_mb_per_s: Option<u64>) -> [f64; 4] {
    [1, 2, 3, 4].map(|links| {
        let fast = "memory.read_mb_per_s=100000 memory.read_bytes_per_cycle=128 memory.bursts_in_flight=64";
        let mut settings = Vec::from_iter(fast.split(' ').map(String::from));
        settings.push(format!("memory.links={links}"));
        settings.extend(pair_mb_per_s.map(|rate| format!("memory.link_pair_mb_per_s={rate}")));
        let machine = Machine::preset("edge").unwrap().with_settings(&settings).unwrap();
        let stream = Stream { reads: 1, writes: 0, rounds: 20_000 };
        let rate = stream.gb_per_s(&machine, &mut FastMemory::new(&machine));
        assert!(rate <= Rates::of(&machine).read, "{links} links beat the floor");
        rate
    })
}

#[test]
fn links_that_share_no_port_add_up() {
    for (links, rate) in (1..).zip(gb_per_s(None)) {
        assert!((rate / (17.064 * f64::from(links)) - 1.0).abs() < 0.01, "{links} links give {rate}");
    }
}

#[test]
fn a_third_link_that_shares_a_port_holds_the_others_back() {
    let [_, two, three, _] = gb_per_s(Some(17_064));
    assert!(three < 0.8 * two, "{two} and {three}");
}
