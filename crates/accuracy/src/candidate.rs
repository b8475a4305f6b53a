//! A model under measurement, and the rows that it gives for a text.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use millstream_emulator::{Emulator, EmulatorOptions};
use millstream_image::{Image, Manifest};
use millstream_io::{Progress, check_cancelled};
use millstream_isa::Device;
use millstream_runtime::Session;
use rayon::prelude::*;

use crate::float::FloatModel;
use crate::{Corpus, Error, Result, Window, health};

/// Positions whose logits are in memory at once, for each model and thread.
pub(crate) const BLOCK: usize = 128;

/// Puts a device of its own around an emulator.
type Wrap = dyn Fn(Emulator) -> Box<dyn Device> + Send + Sync;

/// An image that runs on the emulator.
#[derive(Clone)]
pub struct Candidate {
    pub(crate) image: Arc<Image>,
    wrap: Arc<Wrap>,
}

/// Where the rows of a text come from. A row is a position's logits, then each layer's weights for its experts.
#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    /// With at most so many tokens in a chunk.
    Live(&'a Candidate, usize),
    Recorded(&'a Recording),
    Float(FloatModel<'a>),
}

/// Gives one window's rows, for each of its [`blocks`] in turn.
pub(crate) type Reader<'a> = Box<dyn FnMut(Range<usize>) -> Result<Vec<f32>> + 'a>;

/// The rows of a whole text, in a file that goes when this does.
pub(crate) struct Recording {
    file: Mutex<File>,
    row_bytes: usize,
    /// The first row of each window, and then the number of rows.
    starts: Vec<usize>,
}

/// The scored positions of a window.
pub(crate) fn blocks(window: &Window) -> impl Iterator<Item = Range<usize>> {
    let of_run = |&Range { start, end }: &Range<usize>| {
        (start..end).step_by(BLOCK).map(move |first| first..end.min(first + BLOCK))
    };
    window.scored.iter().flat_map(of_run)
}

/// The widths of a row's parts.
pub(crate) fn row_parts(manifest: &Manifest) -> Vec<usize> {
    [manifest.widths().logits]
        .into_iter()
        .chain(manifest.routes.iter().map(|routes| routes.weights.width))
        .collect()
}

/// Does `work(window, threads)` for each window, side by side. That beats sharing each window among the threads.
pub(crate) fn each_window<T: Send>(
    task: &str,
    windows: usize,
    work: impl Fn(usize, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let threads = (rayon::current_num_threads() / windows.max(1)).max(1);
    let progress = Mutex::new(Progress::new(task, windows as u64));
    let step = |window| {
        work(window, threads).inspect(|_| progress.lock().unwrap_or_else(PoisonError::into_inner).advance(1))
    };
    (0..windows).into_par_iter().with_max_len(1).map(step).collect()
}

impl Candidate {
    /// On a plain emulator.
    pub fn new(image: Image) -> Self {
        Self { image: Arc::new(image), wrap: Arc::new(|emulator| Box::new(emulator)) }
    }

    /// The same image on a device that `wrap` makes of each emulator, which is how faults are injected.
    pub fn wrapped(&self, wrap: impl Fn(Emulator) -> Box<dyn Device> + Send + Sync + 'static) -> Self {
        Self { image: Arc::clone(&self.image), wrap: Arc::new(wrap) }
    }

    /// The image.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// An empty session of its own.
    pub fn start(&self, threads: usize) -> Result<Session> {
        let Manifest { machine, dram, .. } = self.image.manifest();
        let (writable, options) =
            (dram.writable_bytes(), EmulatorOptions { threads, ..EmulatorOptions::default() });
        let emulator = Emulator::new(machine, self.image.dram(), writable, options)?;
        Ok(Session::new(Arc::clone(&self.image), (self.wrap)(emulator)))
    }

    pub(crate) fn live(&self) -> Rows<'_> {
        Rows::Live(self, BLOCK)
    }
}

fn score(session: &mut Session, ids: &[u32]) -> Result<Vec<f32>> {
    let (image, mut rows) = (Arc::clone(session.image()), Vec::new());
    rows.reserve_exact(ids.len() * row_parts(image.manifest()).iter().sum::<usize>());
    for chunk in ids.chunks(session.chunk()) {
        check_cancelled()?;
        session.spoil_logits(chunk.len())?;
        session.score(chunk)?;
        for row in 0..chunk.len() {
            rows.extend(session.logits(row)?);
            for layer in &image.manifest().routes {
                rows.extend(session.expert_weights(layer, row)?);
            }
        }
    }
    health::device_ran(&rows, session.tokens())?;
    Ok(rows)
}

impl<'a> Rows<'a> {
    /// `number` is the window's among all those of its corpus.
    pub(crate) fn open(self, number: usize, window: &'a Window, threads: usize) -> Result<Reader<'a>> {
        match self {
            Self::Live(candidate, chunk) => {
                let mut session = candidate.start(threads)?;
                session.limit_chunk(chunk);
                Ok(Box::new(move |block| {
                    session.feed_without_logits(&window.ids[session.tokens().len()..block.start])?;
                    score(&mut session, &window.ids[block])
                }))
            }
            Self::Float(model) => model.open(window),
            Self::Recorded(recording) => {
                let mut row = recording.starts[number];
                Ok(Box::new(move |block| {
                    let mut bytes = vec![0; block.len() * recording.row_bytes];
                    recording.at(row, |file| file.read_exact(&mut bytes))?;
                    row += block.len();
                    Ok(bytes.as_chunks().0.iter().map(|&word| f32::from_ne_bytes(word)).collect())
                }))
            }
        }
    }
}

impl Recording {
    pub(crate) fn new(candidate: &Candidate, corpus: &Corpus, folder: &Path) -> Result<Self> {
        let windows = Vec::from_iter(corpus.windows());
        let mut starts = vec![0];
        for (number, window) in windows.iter().enumerate() {
            starts.push(starts[number] + window.count());
        }
        let file = tempfile::tempfile_in(folder).map_err(millstream_io::Error::io("write", folder))?;
        let row_bytes = 4 * row_parts(candidate.image.manifest()).iter().sum::<usize>();
        let recording = Self { file: Mutex::new(file), row_bytes, starts };
        each_window("Running the baseline", windows.len(), |number, threads| {
            let mut read = candidate.live().open(number, windows[number], threads)?;
            let mut row = recording.starts[number];
            for block in blocks(windows[number]) {
                let bytes: Vec<[u8; 4]> = read(block.clone())?.into_iter().map(f32::to_ne_bytes).collect();
                recording.at(row, |file| file.write_all(bytes.as_flattened()))?;
                row += block.len();
            }
            Ok(())
        })?;
        Ok(recording)
    }

    fn at(&self, row: usize, access: impl FnOnce(&mut File) -> std::io::Result<()>) -> Result {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = self.starts[self.starts.len() - 1] as u64 * self.row_bytes as u64;
        let failed = |source| Error::Recording { bytes, source };
        file.seek(SeekFrom::Start(row as u64 * self.row_bytes as u64)).map_err(failed)?;
        access(&mut file).map_err(failed)
    }
}
