//! The schema of a contract's file.

use std::path::Path;

use millstream_io::{Error, Settings, files, limits, number};

use crate::Criterion;
use crate::contract::NAMED;

const VERSION: u64 = 1;

/// The limits that a file sets or takes from its `base`.
pub(crate) fn read(path: &Path) -> Result<Vec<(Criterion, f64)>, Error> {
    let bad = |problem| Error::file(path, problem);
    let text = files::read_text(path, limits::SETTINGS_BYTES)?;
    let keys = Criterion::ALL.map(Criterion::name);
    let mut file = Settings::parse(&text, VERSION, &[&["base"], &keys[..]].concat()).map_err(bad)?;
    let base = file.choice("base", &NAMED).map_err(bad)?.unwrap_or_default();
    let mut limits = Vec::new();
    for criterion in Criterion::ALL {
        let (must_be, most) = match criterion {
            _ if criterion.is_kl() => ("a number above 0", f64::MAX),
            _ if criterion.is_floor() => ("a share from 0 up to, but not, 1", 1.0),
            _ => ("a share above 0 and at most 1", 1.0),
        };
        let allowed = |&limit: &f64| criterion.loss(limit) > 0.0 && criterion.loss(limit) <= most;
        let given =
            file.read(criterion.name(), must_be, |value| number(value).filter(allowed)).map_err(bad)?;
        let inherited = base.iter().find(|(name, _)| *name == criterion).map(|(_, limit)| *limit);
        limits.extend(given.or(inherited).map(|limit| (criterion, limit)));
    }
    if limits.is_empty() {
        return Err(Error::file(path, format!("it sets no limit; give some of {}", keys.join(", "))));
    }
    Ok(limits)
}
