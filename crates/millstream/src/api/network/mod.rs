//! Networks of your own, built from the graph's operators and run on any device.
//!
//! A network takes separate samples, each a vector or a picture. Everything is laid out with channels last: a picture
//! is its rows of pixels in order, and each pixel is its channels.
//!
//! ```
//! use millstream::Options;
//! use millstream::network::{Builder, Shape};
//!
//! let (mut builder, x) = Builder::new(Shape::vector(2))?;
//! let hidden = builder.dense(x, &[1.0, -1.0, -1.0, 1.0], None)?;
//! let hidden = builder.relu(hidden)?;
//! let distance = builder.dense(hidden, &[1.0, 1.0], Some(&[0.5]))?;
//! let network = builder.finish(distance)?;
//!
//! assert_eq!(network.evaluate(&[[3.0, 7.0]])?, [[4.5]]);
//! let outputs = network.load(&Options::new())?.run(&[[3.0, 7.0]])?;
//! assert!((outputs[0][0] - 4.5).abs() < 0.02);
//! # Ok::<(), millstream::Error>(())
//! ```

mod builder;
mod runner;
mod shape;
mod tensors;

pub use builder::{Builder, Value};
use millstream_compiler::compile;
use millstream_design_space::{Engine, Inquiry, Profiler, Programs, Work};
use millstream_image::ProgramKind;
pub use runner::Runner;
pub use shape::{Shape, Window};

use self::tensors::Tensors;
use super::{Options, Profile};
use crate::{Error, Result};

/// A finished graph with its weights.
pub struct Network {
    model: millstream_graph::Model,
    tensors: Tensors,
}

impl std::fmt::Debug for Network {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Network").field("inputs", &self.model.hidden()).finish_non_exhaustive()
    }
}

impl Network {
    /// Computes each sample's outputs in f64, with the weights as they were given. This is the graph's meaning.
    pub fn evaluate(&self, samples: &[impl AsRef<[f32]>]) -> Result<Vec<Vec<f64>>> {
        check_samples(samples, self.model.hidden())?;
        // The evaluator keeps every value of every sample that it is given.
        let evaluate = |sample: &[f32]| {
            let row = sample.iter().copied().map(f64::from).collect();
            Ok(millstream_graph::evaluate_rows(&self.model, &self.tensors, vec![row])?.concat())
        };
        samples.iter().map(AsRef::as_ref).map(evaluate).collect()
    }

    /// Quantizes and compiles the network, and puts it on the options' device.
    pub fn load(&self, options: &Options) -> Result<Runner> {
        let (manifest, read_only) = options.run_parallel(|| {
            options.devices.check()?;
            let plan = compile(&self.model, &Self::compiler_options(options)?)?;
            let mut read_only = Vec::new();
            plan.write_image(&self.tensors, None, &mut read_only)?;
            Ok((plan.manifest, read_only))
        })?;
        Runner::new(options, manifest, read_only)
    }

    /// Simulates a lone sample on the options' machine.
    pub fn profile(&self, options: &Options) -> Result<Profile> {
        options.run_parallel(|| {
            let compiling = Self::compiler_options(options)?;
            let programs = Programs::compile(&self.model, &compiling, &[ProgramKind::Decode])?;
            let inquiry = Inquiry { source: Some((&self.model, &compiling)), ..Inquiry::new(Engine::Cycle) };
            let profile = inquiry.profile(&programs.workload(Work::Decode(0))?, Profiler::default())?;
            Ok(Profile::new(profile, &compiling.machine))
        })
    }

    fn compiler_options(options: &Options) -> Result<millstream_compiler::Options> {
        if options.recipe.context.is_some() {
            return Err(Error::refusal(
                "a network takes separate samples, so it has no context; leave the `context` option out",
            ));
        }
        options.recipe.options(0)
    }
}

fn check_samples(samples: &[impl AsRef<[f32]>], width: usize) -> Result<()> {
    match samples.iter().map(|sample| sample.as_ref().len()).enumerate().find(|&(_, found)| found != width) {
        Some((index, found)) => {
            Err(Error::refusal(format!("sample {index} has {found} elements, but the network takes {width}")))
        }
        None => Ok(()),
    }
}
