//! Fits a model's matrices to some text.
//!
//! Calibration first learns how the model's KL curves with each matrix, which no format changes. A precision map's matrices
//! are then rounded by that. Each piece of work is kept in the cache as it is done, so both resume.

mod costs;
mod curvature;
mod drift;
mod fitting;
mod folder;
mod folding;
mod head;
mod moments;
mod overflow;
mod products;
mod rows;
mod siblings;
mod stream;
mod text;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use millstream_graph::{BankId, Model, Weights};
use millstream_io::{Progress, note};
use millstream_isa::Format;

pub use self::costs::Sensitivity;
use self::curvature::{Curvature, Learner};
pub use self::fitting::{Band, Fitted, Fitting};
use self::folder::Folder;
pub use self::overflow::check_overflow;
pub use self::products::FastProducts;
use self::siblings::{Siblings, stages};
pub use self::text::{CalibrationText, CalibrationWindow};
use crate::{Error, Precision};

/// What a fit does besides GPTQ's feedback from column to column.
#[derive(Clone, Copy, Debug)]
pub struct Methods {
    /// Rows make up for one another's errors, by the gradients at their outputs.
    pub two_sided: bool,
    /// Channel scales are folded into the weights.
    pub channel_scales: bool,
    /// Each matrix is fitted to the quantized ones before it. Without this, no fit depends on another's format.
    pub sequential: bool,
}

impl Default for Methods {
    fn default() -> Self {
        Self { sequential: true, ..Self::INDEPENDENT }
    }
}

impl Methods {
    /// All but sequential fitting, which takes ten times as long as the others.
    pub const INDEPENDENT: Self = Self { two_sided: true, channel_scales: true, sequential: false };
}

/// One checkpoint's calibration on one text.
#[derive(Clone)]
pub struct Fits {
    /// Its nodes are in the one order that its structure gives, so that their given order changes no fit.
    model: Arc<Model>,
    text: Arc<CalibrationText>,
    folder: Folder,
    methods: Methods,
    has_noted_rounding: Arc<AtomicBool>,
}

impl Fits {
    /// They are kept in `folder`, which belongs to this checkpoint and text. Nothing is computed until it is needed.
    pub fn new(model: &Model, text: CalibrationText, folder: PathBuf) -> Self {
        Self {
            model: Arc::new(Model { main: model.main.canonical(), ..model.clone() }),
            text: Arc::new(text),
            folder: Folder(folder),
            methods: Methods::default(),
            has_noted_rounding: Arc::default(),
        }
    }

    /// The same calibration, for fits by other methods.
    pub fn by(&self, methods: Methods) -> Self {
        Self { methods, ..self.clone() }
    }

    /// Where they are kept. It is named for everything that shapes them.
    pub fn folder(&self) -> &Path {
        &self.folder.0
    }

    /// What they are fitted to.
    pub fn text(&self) -> &CalibrationText {
        &self.text
    }

    /// Fits the main network's matrices to the formats of a map.
    pub fn fit<'a>(&'a self, weights: &'a dyn Weights, precision: &Precision) -> Result<Fitting<'a>, Error> {
        let (all, nodes) = (self.siblings(), stages(&self.model.main).concat());
        self.with_curvature(weights, || {
            let fitting = Fitting::new(&self.model, weights, &self.folder, self.methods, &all, precision)?;
            fitting.complete(&nodes, &all, precision, &self.text.weighed())?;
            Ok(fitting)
        })
    }

    /// What each bank of the main network is expected to cost in each format.
    pub fn sensitivities(&self, weights: &dyn Weights) -> Result<HashMap<BankId, Sensitivity>, Error> {
        let all = self.siblings();
        self.with_curvature(weights, || {
            let narrow = Precision::uniform(Format::W4);
            let fitting = Fitting::new(&self.model, weights, &self.folder, self.methods, &all, &narrow)?;
            let mut progress = Progress::new("Estimating costs", all.len() as u64);
            let mut of_banks = HashMap::new();
            for siblings in &all {
                let name = format!("{}.costs", siblings.eldest().0);
                if self.folder.find::<Vec<Sensitivity>>(&name).is_none() {
                    self.folder.keep(&name, &costs::sensitivities(&self.model, &fitting, siblings)?)?;
                }
                of_banks.extend(siblings.banks().zip(self.folder.get::<Vec<Sensitivity>>(&name)?));
                siblings
                    .banks()
                    .flat_map(|bank| &self.model[bank].matrices)
                    .for_each(|param| weights.release(param));
                progress.advance(1);
            }
            Ok(of_banks)
        })
    }

    /// In the order that they are needed.
    fn siblings(&self) -> Vec<Siblings<'_>> {
        stages(&self.model.main).iter().flat_map(|stage| Siblings::among(&self.model.main, stage)).collect()
    }

    /// Does some work once the curvature is in the cache. If a part of that has gone since, all of it is learnt again.
    fn with_curvature<T>(
        &self,
        weights: &dyn Weights,
        work: impl Fn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let windows = self.text.weighed();
        let attempt = || {
            Learner { model: &self.model, weights, windows: &windows, folder: &self.folder }.run()?;
            self.note_rounding()?;
            work()
        };
        match attempt() {
            Err(Error::Vanished { .. }) => {
                Curvature(&self.folder).forget();
                attempt()
            }
            outcome => outcome,
        }
    }

    fn note_rounding(&self) -> Result<(), Error> {
        let mut rounded = 0;
        for siblings in self.siblings() {
            let scales = Curvature(&self.folder).scales(&siblings)?;
            rounded += siblings.products.len() * scales.iter().filter(|scales| scales.is_none()).count();
        }
        if rounded > 0 && !self.has_noted_rounding.swap(true, Ordering::Relaxed) {
            note(format_args!(
                "Calibration reached {rounded} matrices too rarely to fit them, so they are simply rounded; \
                 a longer and more varied text reaches more"
            ));
        }
        Ok(())
    }
}
