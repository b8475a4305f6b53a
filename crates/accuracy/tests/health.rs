//! Each health check, with the fault that it is there to catch.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use millstream_accuracy::{Candidate, Contract, Corpus, Source, Study, Window};
use millstream_compiler::{Bundle, Options};
use millstream_emulator::Emulator;
use millstream_import::Checkpoint;
use millstream_io::{ErrorKind, Failure};
use millstream_isa::{Arguments, Device, DeviceError, Entry, Format, Machine};
use millstream_quantize::Precision;

#[derive(Clone, Copy)]
enum Fault {
    /// Says that it ran, from this call on.
    Idles(usize),
    /// The lowest bit of what is read depends on how many runs there have been.
    Drifts,
    /// Reads as zeros.
    Blank,
}

struct Faulty(Emulator, Fault, Arc<AtomicUsize>);

impl Device for Faulty {
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        self.0.write(address, bytes)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.0.read(address, bytes)?;
        match self.1 {
            Fault::Drifts => bytes[0] ^= u8::from(self.2.load(Ordering::Relaxed) > 2),
            Fault::Blank => bytes.fill(0),
            Fault::Idles(_) => {}
        }
        Ok(())
    }

    fn run(&mut self, entry: Entry, arguments: &Arguments) -> Result<(), DeviceError> {
        match (self.1, self.2.fetch_add(1, Ordering::Relaxed)) {
            (Fault::Idles(first), call) if call >= first => Ok(()),
            _ => self.0.run(entry, arguments),
        }
    }
}

fn bundle() -> Bundle {
    let checkpoint = Checkpoint::open(Path::new("../../tests/models/llama")).unwrap();
    Bundle::new(checkpoint.model().unwrap(), checkpoint)
}

fn candidate(format: Format) -> Candidate {
    let options = Options::new(Machine::preset("hbm").unwrap(), Precision::uniform(format));
    Candidate::new(bundle().image_in_memory(&options, None).unwrap())
}

fn faulty(candidate: &Candidate, fault: Fault) -> Candidate {
    let calls = Arc::new(AtomicUsize::new(0));
    candidate.wrapped(move |emulator| Box::new(Faulty(emulator, fault, Arc::clone(&calls))))
}

#[test]
fn an_invalid_run_gives_no_verdict() {
    let (baseline, candidate) = (candidate(Format::W16), candidate(Format::W5));
    let windows = vec![Window::scored_from(100, (0..400).map(|at| 10 + at * 7 % 200).collect())];
    let corpus = Corpus::from(Source { windows, name: String::new(), sha256: String::new(), coverage: None });
    let evaluate = |baseline: &Candidate, candidate: &Candidate, contract: Option<&Contract>| {
        let study = Study {
            bundle: &bundle(),
            encoder: None,
            baseline: Some(baseline),
            entries: &[millstream_accuracy::Entry {
                name: String::new(),
                candidate: candidate.clone(),
                own_formats: None,
            }],
            corpus: &corpus,
            contract,
            seed: 0,
            layer_errors: false,
        };
        study.compare()?.evaluation()
    };
    assert!(
        evaluate(&baseline, &candidate, None).unwrap().candidates[0].report.pooled.measures.kl_mean > 0.0
    );
    let contract = Contract::find("compact-v1").unwrap();
    for (baseline, candidate, contract, cause) in [
        (&faulty(&baseline, Fault::Drifts), &candidate, None, "not bit-equal"),
        (&baseline, &baseline, None, "the very bits of the baseline"),
        (&baseline, &faulty(&candidate, Fault::Idles(0)), None, "did not run"),
        // By then the buffer holds sound logits of earlier positions.
        (&baseline, &faulty(&candidate, Fault::Idles(2)), None, "did not run"),
        (&faulty(&baseline, Fault::Idles(0)), &candidate, None, "did not run"),
        (&baseline, &candidate, Some(&contract), "at least 4096 positions, not 300"),
        (&baseline, &faulty(&candidate, Fault::Blank), None, "candidate's distributions are flat"),
        (&faulty(&baseline, Fault::Blank), &candidate, None, "baseline's distributions are flat"),
    ] {
        let result = evaluate(baseline, candidate, contract);
        assert!(
            matches!(&result, Err(error) if error.kind() == ErrorKind::Untrusted && error.to_string().contains(cause)),
            "{cause}: {result:?}"
        );
    }
}
