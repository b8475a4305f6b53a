//! Machine files and settings.

use millstream_isa::Machine;
use millstream_isa::machine::{KEYS, Key, MemoryType, PRESETS, SramPort};

#[test]
fn presets_are_valid_machine_files() {
    for (name, text) in PRESETS {
        assert_eq!(Machine::from_toml(text).unwrap(), Machine::preset(name).unwrap());
    }
}

#[test]
fn a_file_gives_only_what_differs_from_its_base() {
    let mut expected = Machine::preset("edge").unwrap();
    expected.core.vector.lanes = 1024;
    for lanes in ["1024", "1_024", "0x400", "1024.0", "\" 1.024e3\""] {
        let text = format!("base = \"Edge\"\r\n[matrix]\r\n[Vector]\r\nLanes = {lanes}\r\n");
        assert_eq!(Machine::from_toml(&text).unwrap(), expected);
    }
    assert_eq!(Machine::preset("edge").unwrap().with_settings(&[" vector.lanes = 1024"]).unwrap(), expected);
}

#[test]
fn bad_descriptions_are_refused_by_name() {
    for (text, cause) in [
        ("[vector]\nlames = 64", "`vector.lames` is no key"),
        ("[cache]", "`cache` is no key"),
        (
            "vector.lanes = 48",
            "`vector.lanes` is 48, but must be a power of two from 8 to 32, or a multiple of 32",
        ),
        ("vector.lanes = -32", "`vector.lanes` is -32"),
        ("vector.lanes = 32.5", "`vector.lanes` is 32.5"),
        ("vector.special_lanes = 64", "more than `vector.lanes`"),
        ("memory.bytes = 5e9", "`sequencer.address_bits`"),
        ("version = 2", "`version` is 2"),
        ("base = \"zcu\"", "one of kv260, kv260-fast"),
        ("base = 3", "`base` is 3"),
        ("vector.lanes = 32\nVector.Lanes = 64", "`vector.lanes` is given twice"),
        ("clock_mhz 100", "line 1"),
    ] {
        let error = Machine::from_toml(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn only_what_a_machine_can_lack_may_be_zero() {
    let kv260 = Machine::preset("kv260").unwrap();
    let in_use = ["matrix.tile_packing", "vector.row_packing", "memory.link_pair_mb_per_s"];
    for key in KEYS {
        match kv260.with_settings(&[format!("{}=0", key.name)]) {
            Ok(machine) => assert!(machine == kv260 || in_use.contains(&key.name), "{}", key.name),
            Err(error) => assert!(error.to_string().contains(key.name)),
        }
    }
}

#[test]
fn a_switch_is_a_number_or_a_word() {
    for (value, on) in [("true", 1), ("'On'", 1), ("1", 1), ("false", 0), ("' no'", 0)] {
        let machine = Machine::from_toml(&format!("Sram.own-port = {value}")).unwrap();
        assert_eq!((Key::named("sram.own_port").unwrap().get)(&machine), on);
        assert_eq!(machine.experiments.sram_port == SramPort::Own, on == 1);
    }
    assert!(
        Machine::from_toml("sram.own_port = 2").is_err() && Machine::from_toml("bus.cores = true").is_err()
    );
}

#[test]
fn a_stored_machine_takes_the_default_of_each_key_that_it_lacks() {
    let hbm = Machine::preset("hbm").unwrap();
    assert_eq!(Machine::from_stored(hbm.to_stored()).unwrap(), hbm);

    let older = hbm.to_stored().filter(|(name, _)| *name != "memory.links");
    assert_eq!(Machine::from_stored(older).unwrap(), hbm.with_settings(&["memory.links=4"]).unwrap());

    let newer = hbm.to_stored().chain([("memory.channels", 8)]);
    assert!(
        Machine::from_stored(newer).unwrap_err().to_string().contains("`memory.channels` is no machine key")
    );
}

#[test]
fn each_preset_states_every_key() {
    for (name, text) in PRESETS {
        assert_eq!(text.lines().filter(|line| line.contains(" = ")).count(), KEYS.len(), "{name}");
    }
}

#[test]
fn the_presets_memories_have_names() {
    for (preset, name) in [("edge", "LPDDR4X-4266x32"), ("hbm", "HBM2-2000x4096")] {
        let machine = Machine::preset(preset).unwrap();
        assert_eq!(machine.with_settings(&[format!("memory.type={name}")]).unwrap(), machine);
        assert_eq!(MemoryType::of(&machine).unwrap().to_string(), name);
    }
    assert_eq!(MemoryType::of(&Machine::preset("kv260").unwrap()), None);
}

#[test]
fn a_memory_is_the_same_however_it_is_spelt_and_wherever_it_is_given() {
    let edge = Machine::preset("edge").unwrap();
    let expected = edge.with_settings(&["memory.type=LPDDR5X-8533x128", "clock_mhz=500"]).unwrap();
    assert_eq!(
        (expected.platform.memory.link_mb_per_s, expected.core.port.read_bytes_per_cycle),
        (136_528, 512)
    );
    for name in
        ["LPDDR5X-8533 x128", "lpddr5x_8533_x128", "lpddr5x x128", " LPDDR5X 8533×128 ", "lpddr5xx128"]
    {
        let file = format!("base = 'edge'\nclock_mhz = '0.5 GHz'\n[memory]\ntype = '{name}'");
        assert_eq!(Machine::from_toml(&file).unwrap(), expected, "{name}");
    }
    let slower = edge.with_settings(&["memory.read_mb_per_s=68GB/s", "memory.type=hbm3e"]).unwrap();
    assert_eq!(
        (slower.platform.memory.read_mb_per_s, slower.platform.memory.link_mb_per_s),
        (68_000, 1_228_800)
    );
    for (name, problem) in [
        ("GDDR6", "the names are DDR4"),
        ("DDR4-6400", "from 1600 to 3200"),
        ("HBM2e x128", "multiple of 1024"),
    ] {
        let error = edge.with_settings(&[format!("memory.type={name}")]).unwrap_err().to_string();
        assert!(error.contains("memory.type") && error.contains(problem), "{error}");
    }
}

#[test]
fn a_bare_k_is_binary_in_a_size_and_refused_in_a_rate() {
    let edge = Machine::preset("edge").unwrap();
    assert_eq!(edge.with_settings(&["scratchpad.bytes=512k"]).unwrap().core.scratchpad.bytes, 512 << 10);
    assert!(edge.with_settings(&["memory.read_mb_per_s=68k"]).is_err());
}
