//! What more links to DRAM buy.

use millstream_cost_model::{FastMemory, HeldBack, Rates, Stream};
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

#[test]
fn a_named_memory_streams_at_its_rate_at_any_clock() {
    for name in
        ["DDR4-2400x64", "LPDDR4X-3733x16", "LPDDR5X-8533x96", "LPDDR5X x512", "HBM2e x2048", "HBM3e x8192"]
    {
        for clock in [200, 1000, 2500] {
            let settings = [format!("memory.type={name}"), format!("clock_mhz={clock}")];
            let machine = Machine::preset("hbm").unwrap().with_settings(&settings).unwrap();
            assert_eq!(HeldBack::of(&machine), [], "{settings:?}");
            let stream = Stream { reads: 50_000, writes: 0, rounds: 1 };
            let share = 1e3 * stream.gb_per_s(&machine, &mut FastMemory::new(&machine))
                / machine.platform.memory.read_mb_per_s as f64;
            assert!((0.99..=1.0).contains(&share), "{settings:?}: {share}");
        }
    }
}

#[test]
fn a_rate_that_is_held_back_names_each_key_in_its_way_and_what_a_stream_gets() {
    let mut settings = vec!["memory.read_mb_per_s=240e3"];
    let remedies = [
        "memory.link_mb_per_s=512e3",
        "memory.read_bytes_per_cycle=512",
        "memory.link_gap_ps=1000",
        "memory.bursts_in_flight=128",
    ];
    for (done, remedy) in remedies.into_iter().enumerate() {
        let machine = Machine::preset("edge").unwrap().with_settings(&settings).unwrap();
        let held = HeldBack::of(&machine).remove(0);
        assert!(remedy.starts_with(held.keys[0]) && held.keys.len() == remedies.len() - done, "{held}");
        let stream =
            Stream { reads: 20_000, writes: 0, rounds: 1 }.gb_per_s(&machine, &mut FastMemory::new(&machine));
        assert!((0.97..=1.0).contains(&(1e3 * stream / held.carried_mb_per_s as f64)), "{held}: {stream}");
        settings.push(remedy);
    }
    assert_eq!(HeldBack::of(&Machine::preset("edge").unwrap().with_settings(&settings).unwrap()), []);
}
