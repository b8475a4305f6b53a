//! The tokens of a real run, and the experts that they go to.

use std::path::Path;

use millstream_design_space::RecordedRoutes;
use millstream_image::Manifest;
use millstream_io::{Progress, check_cancelled, json, whole_number};

use crate::{Error, Options, Result};

/// The first so many of a JSON array of token ids.
pub(super) fn read_ids(path: &Path, positions: usize, manifest: &Manifest) -> Result<Vec<u32>> {
    let mut ids: Vec<u32> = json::read_numbers(path, "a token id", whole_number)?;
    if ids.len() < positions {
        let problem =
            format!("there are {} ids, but the profile reaches {positions} positions; give more", ids.len());
        return Err(Error::file(path, problem));
    }
    let vocabulary = manifest.logits.width;
    if let Some((entry, id)) = ids.iter().enumerate().find(|&(_, &id)| id as usize >= vocabulary) {
        return Err(Error::file(
            path,
            format!("entry {entry} is {id}, but this model's ids are below {vocabulary}"),
        ));
    }
    ids.truncate(positions);
    Ok(ids)
}

/// Runs the ids, and notes the experts that the device chooses.
pub(super) fn record(model: &Path, ids: &[u32], options: &Options) -> Result<RecordedRoutes> {
    let mut session = options.recipe.session(model, ids.len(), &options.devices)?;
    let layers = session.image().manifest().routes.clone();
    let mut routes = RecordedRoutes::new();
    let mut progress = Progress::new("Routing", ids.len() as u64);
    for chunk in ids.chunks(session.chunk()) {
        check_cancelled()?;
        let first = session.tokens().len();
        session.feed(chunk)?;
        for layer in &layers {
            for row in 0..chunk.len() {
                routes.insert((layer.layer, first + row), session.experts(layer, row)?);
            }
        }
        progress.advance(chunk.len() as u64);
    }
    Ok(routes)
}
