//! Precision maps: whatever is read is written back with the same meaning, and if it suits a model, it gives every row
//! of every matrix one format.
#![no_main]

use std::sync::LazyLock;

use millstream_fuzz::text;
use millstream_graph::Model;
use millstream_import::Config;
use millstream_isa::GROUP;
use millstream_quantize::Precision;

/// Between them they have every family of matrices.
static MODELS: LazyLock<[Model; 2]> = LazyLock::new(|| {
    ["kimi_linear", "qwen3_5_moe"].map(|name| {
        let path = format!("{}/../tests/models/{name}/config.json", env!("CARGO_MANIFEST_DIR"));
        Config::read(path).unwrap().model().unwrap()
    })
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(Ok(map)) = text(bytes).as_deref().map(Precision::from_toml) else { return };
    assert_eq!(Precision::from_toml(&map.to_toml()).ok().as_ref(), Some(&map));
    for bank in MODELS.iter().filter(|model| map.check(model).is_ok()).flat_map(|model| &model.banks) {
        let end = map.bands(bank).into_iter().fold(0, |end, (rows, _)| {
            assert!(rows.start == end && !rows.is_empty() && end % GROUP == 0, "{rows:?} after {end}");
            rows.end
        });
        assert_eq!(end, bank.outputs());
    }
});
