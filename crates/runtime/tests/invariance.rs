//! For one set of packed weights, nothing about how they are run changes a bit.

mod common;

use common::*;
use millstream_compiler::Options;
use millstream_emulator::Kernels;
use millstream_isa::machine::PRESETS;
use millstream_isa::{Format, Machine};
use millstream_quantize::Precision;

#[test]
fn machines_chunks_and_threads_do_not_matter() {
    let cramped = Machine::preset("tiny")
        .unwrap()
        .with_settings(&["scratchpad.bytes=57344", "sequencer.loop_buffer_instructions=64"]);
    let machines: Vec<_> =
        PRESETS.iter().map(|(name, _)| Machine::preset(name).unwrap()).chain([cramped.unwrap()]).collect();
    for name in every_fixture() {
        let ids = Reference::of(&name).ids("input_ids");
        let default = image(&folder(&name), &options(Format::W8));
        let expected = Scores::of(session(&default), &ids, usize::MAX).bits();
        for (threads, chunk) in [(1, 1), (2, 2), (3, 7), (4, 64)] {
            let bits = Scores::of(session_with(&default, threads, Kernels::best()), &ids, chunk).bits();
            assert!(bits == expected, "{name} on {threads} threads in chunks of {chunk}");
        }
        for machine in &machines {
            let image = image(&folder(&name), &Options { machine: machine.clone(), ..options(Format::W8) });
            for chunk in [1, usize::MAX] {
                assert!(Scores::of(session(&image), &ids, chunk).bits() == expected, "{name} on {machine:?}");
            }
        }
    }
}

#[test]
fn kernels_do_not_matter() {
    for (name, format) in every_fixture().into_iter().zip(Precision::WEIGHT_FORMATS.into_iter().cycle()) {
        let (ids, image) = (Reference::of(&name).ids("input_ids"), image(&folder(&name), &options(format)));
        let bits = |kernels| Scores::of(session_with(&image, 2, kernels), &ids[..28], 27).bits();
        let expected = bits(Kernels::Scalar);
        for kernels in Kernels::available().filter(|&kernels| kernels != Kernels::Scalar) {
            assert!(bits(kernels) == expected, "{name} at {format} with {kernels:?}");
        }
    }
}
