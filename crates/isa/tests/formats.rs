//! Where the bits of a packed matrix lie.

use millstream_isa::Format;
use millstream_isa::format::{TILE_ROWS, W4_LEVELS};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[test]
fn tiles_have_the_documented_sizes() {
    // 576 columns are 18 blocks, under 5 lines of group scales and one of row scales.
    let sizes = Format::ALL.iter().map(|format| format.tile_bytes(576));
    let expected =
        [64 + 18 * 1024, 384 + 18 * 512, 384 + 18 * 384, 384 + 18 * 320, 384 + 18 * 256, 64 + 18 * 512];
    assert_eq!(sizes.collect::<Vec<_>>(), expected);
    assert_eq!((Format::W8.scales_offset(5), Format::W8.block_offset(5)), (128 + 2048 + 16, 192 + 5 * 512));
}

#[test]
fn a_code_lies_where_the_manual_says() {
    // Row 3, column 11 is lane 7 of step 5.
    let changed = |format: Format, code: i16| {
        let mut tile = vec![0; format.tile_bytes(32)];
        format.set_code(&mut tile, 3, 11, code);
        tile.into_iter().enumerate().filter(|&(_, byte)| byte != 0).collect::<Vec<_>>()
    };
    assert_eq!(changed(Format::W16, 0x0102), [(64 + 5 * 64 + 14, 2), (64 + 5 * 64 + 15, 1)]);
    assert_eq!(changed(Format::W8, -2), [(128 + 5 * 32 + 7, 0xfe)]);
    assert_eq!(changed(Format::W4, 9), [(128 + 64 + 14, 0x90)]);
    assert_eq!(changed(Format::W5, -15), [(128 + 64 + 14, 0x10), (128 + 256 + 14, 1 << 5)]);
    assert_eq!(changed(Format::W6, -31), [(128 + 64 + 14, 0x10), (128 + 256 + 15, 2 << 2)]);
}

#[test]
fn codes_read_back_and_leave_their_neighbours_alone() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for &format in Format::ALL {
        let mut tile: Vec<u8> = (0..format.tile_bytes(160)).map(|_| rng.random()).collect();
        let scales =
            |tile: &[u8]| (0..80).map(|at| format.group_scale(tile, at % 16, at / 16)).collect::<Vec<_>>();
        let before = scales(&tile);
        let codes: Vec<i16> =
            (0..TILE_ROWS * 160).map(|_| rng.random::<i16>() >> (16 - format.code_bits())).collect();
        for (at, &code) in codes.iter().enumerate() {
            format.set_code(&mut tile, at / 160, at % 160, code);
        }
        for (at, &code) in codes.iter().enumerate() {
            let value = if format == Format::W4 { W4_LEVELS[code as usize & 15].into() } else { code };
            assert_eq!(format.code(&tile, at / 160, at % 160), value, "{format}");
        }
        assert_eq!(scales(&tile), before);
    }
}
