//! The tokens of a real run, and the experts that they go to.

use std::path::Path;

use millstream_design_space::RecordedRoutes;
use millstream_image::Manifest;
use millstream_io::{Progress, check_cancelled};

use crate::{Options, Result, TokenIds};

/// Those that a profile of so many positions reaches.
pub(super) fn first_ids(ids: &TokenIds, positions: usize, manifest: &Manifest) -> Result<Vec<u32>> {
    let first = ids.within(manifest.widths().logits)?.get(..positions);
    first.map(<[u32]>::to_vec).ok_or_else(|| {
        ids.refusal(format!(
            "there are {} ids, but the profile reaches {positions} positions; give more",
            ids.len()
        ))
    })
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
