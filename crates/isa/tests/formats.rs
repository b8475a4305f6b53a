//! Where the bits of a packed matrix lie.

use millstream_isa::Format;
use millstream_isa::format::{TILE_ROWS, trellis};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[test]
fn tiles_have_the_documented_sizes() {
    // 576 columns are 18 blocks, under 5 lines of group scales and one of row scales.
    let sizes = Format::ALL.iter().map(|format| format.tile_bytes(576));
    let lines =
        [(1, 16), (6, 8), (6, 6), (6, 5), (6, 4), (1, 8), (6, 3), (6, 2), (6, 4), (1, 4), (6, 4), (6, 2)];
    let expected = lines.map(|(scales, block)| 64 * (scales + 18 * block));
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
    assert_eq!(changed(Format::W2, 3), [(128 + 15, 3 << 2)]);
    assert_eq!(changed(Format::C4, 9), [(64 + 64 + 14, 0x90)]);
    // Its place is 26: bit 2 of the last byte of the row's word.
    assert_eq!(changed(Format::T2, 3), [(128 + 15, 1 << 2), (128 + 64 + 15, 1 << 2)]);
    assert_eq!(changed(Format::W3, 5), [(128 + 15, 1 << 2), (128 + 64 + 15, 2 << 2)]);
    assert_eq!(changed(Format::T4, 10), [(128 + 64 + 15, 1 << 2), (128 + 192 + 15, 1 << 2)]);
}

#[test]
fn a_trellis_level_follows_from_the_path_as_the_manual_says() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    for format in [Format::T4, Format::W3, Format::T2] {
        let mut tile = vec![0; format.tile_bytes(32)];
        for row in 0..TILE_ROWS {
            let scale: i8 = rng.random();
            format.set_group_scale(&mut tile, row, 0, scale.into());
            let mut u = Vec::from_iter((0..3).map(|bit| (scale >> bit & 1) as usize));
            for col in (0..32).map(trellis::place) {
                let (t, rank) = (u.len(), rng.random_range(0..1 << (format.code_bits() - 1)));
                u.push(rng.random_range(0..2));
                format.set_code(&mut tile, row, col, trellis::code(u[t] as i16, rank as i16));
                let index = 4 * rank + 2 * (u[t] ^ u[t - 2] ^ u[t - 3]) + u[t - 1];
                assert_eq!(
                    format.code(&tile, row, col),
                    i16::from(format.levels().unwrap()[index]),
                    "{format}"
                );
            }
        }
    }
}

#[test]
fn pack_takes_the_nearest_level_and_of_two_the_greater() {
    let packed =
        [i16::MIN, -113, -112, -69, -68, 6, 7, 96, 97, i16::MAX].map(|value| Format::C4.packed_code(value));
    assert_eq!(packed, [0, 0, 1, 2, 3, 8, 9, 14, 15, 15]);
}

#[test]
fn codes_read_back_and_leave_their_neighbours_alone() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for &format in Format::ALL.iter().filter(|format| !format.is_trellis()) {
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
            let value = format.levels().map_or(code, |levels| levels[code as usize % levels.len()].into());
            assert_eq!(format.code(&tile, at / 160, at % 160), value, "{format}");
        }
        assert_eq!(scales(&tile), before);
    }
}
