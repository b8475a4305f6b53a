//! The keywords that several calls share, in the groups that the command line has for its flags.

use std::path::PathBuf;

use millstream::{
    Device, Engine, Exec, Generation, Kernels, Machine, MemoryModel, Options, Precision, Recurrence, Scoring,
    TokenIds, Work,
};
use pyo3::prelude::*;

use crate::convert::{Argument, Convert, Matrix, Settings, Several};
use crate::errors::exception;
use crate::keywords::Keywords;

/// Some keywords, and how they change the options.
pub type Group = fn(&mut Keywords, Options) -> PyResult<Options>;

/// Everything that it takes to run a model.
pub const RUN: &[Group] = &[machine, set, target, precision, chunk, threads, device, cache];

impl Keywords<'_> {
    /// Takes the keywords of these groups, which must be the last.
    pub fn options(mut self, groups: &[Group]) -> PyResult<Options> {
        let options = groups.iter().try_fold(Options::new(), |options, group| group(&mut self, options))?;
        self.finish()?;
        Ok(options)
    }

    pub fn work(&mut self) -> PyResult<Work> {
        let speculate = self.take("speculate")?.unwrap_or(false);
        let work =
            Work::choose(self.take("position")?, self.take("prefill")?, speculate).map_err(exception)?;
        self.set(work, "seed", Work::seed)
    }

    /// The same, if any keyword chooses it.
    pub fn given_work(&mut self) -> PyResult<Option<Work>> {
        let mut is_given = self.take("speculate")?.unwrap_or(false);
        for name in ["position", "prefill", "seed"] {
            is_given |= self.argument(name)?.is_some();
        }
        is_given.then(|| self.work()).transpose()
    }

    /// What a hand-written program starts from.
    pub fn launch(&mut self) -> PyResult<Exec> {
        let registers: Vec<i64> = self.take("arg")?.unwrap_or_default();
        let request = registers.into_iter().fold(Exec::new(), Exec::arg);
        let request = match self.argument("input")? {
            Some(input) if input.is_path() => request.input(input.get::<PathBuf>()?),
            Some(input) => request.input_floats(input.get::<Vec<f32>>()?),
            None => request,
        };
        let matrices: Vec<Matrix> = self.take("matrix")?.unwrap_or_default();
        let request = matrices.into_iter().fold(request, |request, Matrix(address, format, inputs, file)| {
            request.matrix(address, format, inputs, file)
        });
        self.set(request, "place_waits", Exec::place_waits)
    }

    pub fn scoring(&mut self) -> PyResult<Scoring> {
        let scoring = self.set(Scoring::new(), "positions", Scoring::positions)?;
        let scoring = self.set(scoring, "window", Scoring::window)?;
        let scoring = self.set(scoring, "from_start", Scoring::from_start)?;
        let scoring = self.set(scoring, "assistant_only", Scoring::assistant_only)?;
        self.set(scoring, "seed", Scoring::seed)
    }

    pub fn generation(&mut self) -> PyResult<Generation> {
        let mut generation = Generation::new();
        for (name, _) in Generation::SETTINGS {
            if let Some(value) = self.take(name)? {
                generation = generation.set(name, &value).map_err(exception)?;
            }
        }
        let generation = self.set(generation, "stop", |generation, Several::<String>(strings)| {
            strings.into_iter().fold(generation, Generation::stop)
        })?;
        let generation = self.set(generation, "seed", Generation::seed)?;
        self.set(generation, "speculate", Generation::speculate)
    }
}

pub fn machine(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    keywords.set(options, "machine", Options::machine)
}

pub fn set(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    keywords
        .set(options, "set", |options, Settings(settings)| settings.into_iter().fold(options, Options::set))
}

pub fn target(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    let options = keywords.set(options, "context", Options::context)?;
    keywords.set(options, "recurrence", Options::recurrence)
}

pub fn precision(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    keywords.set(options, "precision", Options::precision)
}

pub fn chunk(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    keywords.set(options, "chunk", Options::chunk)
}

pub fn threads(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    keywords.set(options, "threads", Options::threads)
}

pub fn device(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    let options = keywords.set(options, "device", Options::device)?;
    let options = keywords.set(options, "kernels", Options::kernels)?;
    let options = keywords.set(options, "stalls", Options::stalls)?;
    let options = keywords.set::<_, PathBuf>(options, "waveform", Options::waveform)?;
    let options = keywords.set(options, "waveform_cycles", Options::waveform_cycles)?;
    let options = keywords.set::<_, PathBuf>(options, "rtl_sources", Options::rtl_sources)?;
    let options = keywords.set(options, "cycle_limit", Options::cycle_limit)?;
    keywords.set(options, "timeout", Options::timeout)
}

pub fn cache(keywords: &mut Keywords, options: Options) -> PyResult<Options> {
    keywords.set::<_, PathBuf>(options, "cache", Options::cache)
}

impl Convert for Machine {
    fn convert(argument: &Argument) -> PyResult<Self> {
        Self::find(argument.get::<PathBuf>()?).map_err(exception)
    }
}

impl Convert for Precision {
    fn convert(argument: &Argument) -> PyResult<Self> {
        Self::find(argument.get::<PathBuf>()?).map_err(exception)
    }
}

impl Convert for TokenIds {
    fn convert(argument: &Argument) -> PyResult<Self> {
        if argument.is_path() {
            return Self::read(argument.get::<PathBuf>()?).map_err(exception);
        }
        argument.get::<Vec<u32>>().map(Self::from)
    }
}

macro_rules! choices {
    ($($type:ident by $word:ident),*) => {$(
        impl Convert for $type {
            fn convert(argument: &Argument) -> PyResult<Self> {
                argument.one_of(&Self::ALL[..], Self::$word)
            }
        }
    )*};
}

choices!(Device by keyword, Engine by keyword, MemoryModel by keyword, Kernels by name, Recurrence by name);
