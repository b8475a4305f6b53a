//! Registers, loops, the loop buffer and the semaphores.

use std::fmt::Write;

use millstream_isa::op::ScalarFn;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::bench::{Test, WRITABLE, tiny, words};

/// Shows a register's 64 bits in DRAM: each four of them place a mark in a line of their own.
fn show(register: &str, place: usize) -> String {
    let address = 1024 * place;
    format!(
        "loop index=r20 count=16 {{
           reg.mul dst=r21 a=r20 b=4
           reg.shr dst=r21 a={register} b=r21
           reg.and dst=r21 a=r21 b=15
           reg.mul dst=r22 a=r20 b=16
           reg.add dst=r21 a=r21 b=r22
           reg.mul dst=r21 a=r21 b=4
           copy dst=[r21+{address}] src=1.0 rows=1 cols=1
         }}\n"
    )
}

#[test]
fn register_arithmetic_has_all_64_bits() {
    let cols = 256 * (ScalarFn::ALL.len() + 2);
    let mut text = format!("copy dst=[0] src=0.0 rows=1 cols={cols}\n");
    for (place, function) in ScalarFn::ALL.iter().enumerate() {
        write!(text, "reg.{} dst=r9 a=r1-5 b=r8\n{}", function.name(), show("r9", place)).unwrap();
    }
    // `r0` ignores writes, and every run starts with `r31` at zero.
    write!(
        text,
        "reg.add dst=r0 a=7 b=0\nreg.add dst=r31 a=r31+1 b=r0\n{}",
        show("r31", ScalarFn::ALL.len())
    )
    .unwrap();
    let word = "copy dst=[65540] src=0xfedcba98 rows=1 cols=1\nread dst=r9 src=65540";
    write!(text, "{word}\n{}", show("r9", ScalarFn::ALL.len() + 1)).unwrap();
    writeln!(text, "store dst=dram[{WRITABLE}] src=[0] rows=1 cols={cols}").unwrap();

    let (mut test, mut rng) = (Test::new(&tiny(), &text, &[], 4 * cols, 2), ChaCha8Rng::seed_from_u64(0));
    let random = [(); 8].map(|()| [(); 8].map(|()| rng.random::<i64>() >> rng.random_range(0..40)));
    // The difference of these needs 65 bits.
    let far_apart = [i64::MIN + 5, 0, 0, 0, 0, 0, 0, i64::MAX];
    for arguments in random.into_iter().chain([far_apart]) {
        let (dram, _) = test.run(&arguments, |_| format!("{arguments:?}"));
        assert_eq!(words(&dram).iter().filter(|&&word| word != 0).count(), cols / 16);
    }
}

#[test]
fn loops_nest_end_together_and_may_run_no_times() {
    let text = format!(
        "bound reg=r1 most=5
         copy dst=[0] src=0.0 rows=1 cols=8
         loop index=r9 count=r1 {{
           loop index=r10 count=r9 {{
             binary.add dst=[0] a=[0] b=100.0 rows=1 cols=r10+1
             loop index=r11 count=2 {{
               loop index=r12 count=r11 {{
                 binary.add dst=[0] a=[0] b=1.0 rows=1 cols=r9+1
               }}
             }}
           }}
         }}
         store dst=dram[{WRITABLE}] src=[0] rows=1 cols=5"
    );
    let mut test = Test::new(&tiny(), &text, &[], 20, 2);
    for (count, sums) in [(4, [606.0, 306.0, 105.0, 3.0, 0.0]), (0, [0.0; 5])] {
        let (dram, _) = test.run(&[count, 0, 0, 0, 0, 0, 0, 0], |_| format!("{count} iterations"));
        assert_eq!(words(&dram), sums.map(f32::to_bits));
    }
}

#[test]
fn a_body_may_fill_the_loop_buffer_wherever_it_starts() {
    let length = tiny().core.sequencer.loop_buffer_instructions as usize;
    let body: String =
        (1..=length).map(|term| format!("binary.add dst=[0] a=[0] b={term}.0 rows=1 cols=1\n")).collect();
    let loops = [3, 0, 2, 2].map(|count| format!("loop index=r9 count={count} {{\n{body}}}\n")).concat();
    let text = format!("{loops}store dst=dram[{WRITABLE}] src=[0] rows=1 cols=1");
    let (dram, _) = Test::new(&tiny(), &text, &[], 4, 2).run(&[0; 8], |_| "the sum".to_owned());
    assert_eq!(words(&dram), [((7 * length * (length + 1) / 2) as f32).to_bits()]);
}

#[test]
fn an_empty_product_passes_on_the_waits_of_its_fetch() {
    let text = format!(
        "special.exp dst=[0] src=0.0 rows=1 cols=1024
         matmul.w8.plain dst=[0] src=[0] step=[0] weights=dram[0] rows=0 inputs=0 outputs=0 fetch=vector:0
         store dst=dram[{WRITABLE}] src=[0] rows=1 cols=1024 wait=matrix:0"
    );
    let (dram, _) = Test::new(&tiny(), &text, &[], 4096, 1).run(&[0; 8], |_| "exp(0)".to_owned());
    assert_eq!(words(&dram), [1f32.to_bits(); 1024]);
}

#[test]
fn a_loop_that_never_runs_leaves_its_index_alone() {
    let text = format!(
        "reg.add dst=r9 a=3 b=0
         loop index=r9 count=0 {{\nsync\n}}
         bound reg=r9 most=4
         copy dst=[0] src=1.0 rows=1 cols=r9
         store dst=dram[{WRITABLE}] src=[0] rows=1 cols=4"
    );
    let (dram, _) = Test::new(&tiny(), &text, &[], 16, 1).run(&[0; 8], |_| "the marks".to_owned());
    assert_eq!(words(&dram), [1.0, 1.0, 1.0, 0.0].map(f32::to_bits));
}

#[test]
#[ignore = "runs for millions of cycles"]
fn waits_hold_while_a_semaphore_wraps() {
    let text = format!(
        "loop index=r9 count=1100 {{
           loop index=r10 count=1000 {{
             copy dst=[0] src=0.0 rows=0 cols=0
           }}
           binary.add dst=[0] a=[0] b=1.0 rows=1 cols=1
           store dst=dram[{WRITABLE}] src=[0] rows=1 cols=1
           load dst=[0] src=dram[{WRITABLE}] rows=1 cols=1
         }}"
    );
    let mut test = Test::new(&tiny(), &text, &[], 4, 2);
    test.pair.rtl.set_cycle_limit(Some(5_000_000));
    let (dram, _) = test.run(&[0; 8], |_| "the count".to_owned());
    assert_eq!(words(&dram), [1100f32.to_bits()]);
}
