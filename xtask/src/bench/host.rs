//! What this machine can do at best: the rate at which it reads memory, and its rates of integer multiply-adds.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use serde::{Deserialize, Serialize};

use crate::llama_cpp::InstructionSet;
use crate::shell::Result;

/// Far more than any processor's caches hold.
const BUFFER_BYTES: usize = 1 << 30;
const LINE_BYTES: usize = 64;
const PASSES: usize = 3;
/// New threads often share a core at first, as do threads that wake each other. Spinning so long spreads them out.
const SETTLING: Duration = Duration::from_millis(100);
/// Of a loop of multiply-adds: some 20 ms.
const ITERATIONS: u64 = 5_000_000;
/// Independent sums in that loop, enough to hide the latency of each.
const ACCUMULATORS: u64 = 12;

/// The shortest sequence of instructions that multiplies integers and adds the products to a sum.
pub struct MultiplyAdd {
    pub name: &'static str,
    pub operand_bits: u32,
    is_avx2: bool,
    products: u64,
    /// Safe to call if [`multiply_adds`] returned it.
    repeat: unsafe fn(u64),
}

impl MultiplyAdd {
    pub fn is_in(&self, instructions: InstructionSet) -> bool {
        self.is_avx2 || instructions == InstructionSet::Native
    }

    /// How many of these make one exact product of a 16-bit activation and a weight.
    pub fn per_exact_product(&self) -> f64 {
        f64::from(16 / self.operand_bits)
    }
}

/// Those that this processor has.
#[cfg(target_arch = "x86_64")]
pub fn multiply_adds() -> Vec<MultiplyAdd> {
    macro_rules! sequence {
        ($name:literal, $bits:literal, $width:literal, $($instruction:literal),+) => {{
            unsafe fn repeat(iterations: u64) {
                // SAFETY: the caller has checked for the instructions, which touch only registers that are declared.
                unsafe {
                    std::arch::asm!(
                        "2:",
                        ".irp sum, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
                        $($instruction),+,
                        ".endr",
                        "dec rcx",
                        "jnz 2b",
                        "vzeroupper",
                        inout("rcx") iterations => _,
                        clobber_abi("C"),
                        options(nomem, nostack),
                    );
                }
            }
            MultiplyAdd { name: $name, operand_bits: $bits, is_avx2: $width == 256, products: $width / $bits, repeat }
        }};
    }
    let mut all = Vec::new();
    if is_x86_feature_detected!("avx2") {
        all.push(sequence!(
            "AVX2 `vpmaddwd`, `vpaddd`",
            16,
            256,
            "vpmaddwd ymm13, ymm14, ymm15",
            r"vpaddd ymm\sum, ymm\sum, ymm13"
        ));
        all.push(sequence!(
            "AVX2 `vpmaddubsw`, `vpaddw`",
            8,
            256,
            "vpmaddubsw ymm13, ymm14, ymm15",
            r"vpaddw ymm\sum, ymm\sum, ymm13"
        ));
    }
    if is_x86_feature_detected!("avx512bw") {
        all.push(sequence!(
            "AVX-512 `vpmaddwd`, `vpaddd`",
            16,
            512,
            "vpmaddwd zmm13, zmm14, zmm15",
            r"vpaddd zmm\sum, zmm\sum, zmm13"
        ));
        all.push(sequence!(
            "AVX-512 `vpmaddubsw`, `vpaddw`",
            8,
            512,
            "vpmaddubsw zmm13, zmm14, zmm15",
            r"vpaddw zmm\sum, zmm\sum, zmm13"
        ));
    }
    if is_x86_feature_detected!("avx512vnni") {
        all.push(sequence!("VNNI `vpdpwssd`", 16, 512, r"vpdpwssd zmm\sum, zmm14, zmm15"));
        all.push(sequence!("VNNI `vpdpbusd`", 8, 512, r"vpdpbusd zmm\sum, zmm14, zmm15"));
    }
    all
}

/// Only x86's are measured. Elsewhere the tables give no share of the peak.
#[cfg(not(target_arch = "x86_64"))]
pub fn multiply_adds() -> Vec<MultiplyAdd> {
    Vec::new()
}

pub fn has_avx2() -> bool {
    multiply_adds().iter().any(|sequence| sequence.is_avx2)
}

/// The processor's name and features, as far as the system tells them.
pub fn processor() -> String {
    let all = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first = all.lines().take_while(|line| !line.is_empty());
    let lasting = ["model", "cpu family", "flags", "Features", "CPU part"];
    first.filter(|line| lasting.iter().any(|key| line.starts_with(key))).collect()
}

/// One measurement of each limit, over all threads.
#[derive(Serialize, Deserialize)]
pub struct Limits {
    pub bytes_per_s: f64,
    /// By the name of the [`MultiplyAdd`].
    pub products_per_s: BTreeMap<String, f64>,
}

pub struct Host {
    buffer: MmapMut,
    threads: usize,
}

impl Host {
    pub fn new(threads: u16) -> Result<Self> {
        let mut buffer = MmapMut::map_anon(BUFFER_BYTES)?;
        // A system without huge pages has none for the engines either.
        #[cfg(target_os = "linux")]
        let _ = buffer.advise(memmap2::Advice::HugePage);
        buffer.fill(1);
        Ok(Self { buffer, threads: threads.into() })
    }

    pub fn measure(&self) -> Limits {
        let share = BUFFER_BYTES / self.threads;
        let readers: [fn(&[u8]); PASSES] = [read_in_order, read_streams::<4>, read_streams::<8>];
        let passes = readers.map(|read| self.seconds(|thread| read(&self.buffer[thread * share..][..share])));
        let rates =
            multiply_adds().into_iter().map(|sequence| (sequence.name.to_owned(), self.rate(&sequence)));
        Limits { bytes_per_s: BUFFER_BYTES as f64 / least(passes), products_per_s: rates.collect() }
    }

    fn rate(&self, sequence: &MultiplyAdd) -> f64 {
        // SAFETY: `multiply_adds` gives only what this processor has.
        let passes = [(); PASSES].map(|()| self.seconds(|_| unsafe { (sequence.repeat)(ITERATIONS) }));
        (self.threads as u64 * ITERATIONS * ACCUMULATORS * sequence.products) as f64 / least(passes)
    }

    /// From when the first thread starts its work until the last has finished.
    fn seconds(&self, work: impl Fn(usize) + Sync) -> f64 {
        let origin = Instant::now();
        let timed = &|thread| {
            while origin.elapsed() < SETTLING {
                std::hint::spin_loop();
            }
            let start = origin.elapsed().as_secs_f64();
            work(thread);
            start..origin.elapsed().as_secs_f64()
        };
        let spans: Vec<_> = std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..self.threads).map(|thread| scope.spawn(move || timed(thread))));
            threads.into_iter().map(|thread| thread.join().expect("the work does not panic")).collect()
        });
        spans.iter().map(|span| span.end).fold(0.0, f64::max) - least(spans.iter().map(|span| span.start))
    }
}

fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

/// With the C library's widest loads, by a search for a byte that is not there.
fn read_in_order(bytes: &[u8]) {
    // SAFETY: the pointer and the length are those of one slice.
    black_box(unsafe { libc::memchr(bytes.as_ptr().cast(), 0, bytes.len()) });
}

/// A byte of every line, at several places at once, which keeps more prefetchers busy.
fn read_streams<const STREAMS: usize>(bytes: &[u8]) {
    let length = bytes.len() / STREAMS;
    let mut seen = 0;
    for offset in (0..length).step_by(LINE_BYTES) {
        for stream in 0..STREAMS {
            seen |= bytes[stream * length + offset];
        }
    }
    black_box(seen);
}
