//! What the records of all coverage formats share.

use crate::formats::parsed::{Parsed, Reading};
use crate::formats::source::Source;
use crate::record::Coverage;

/// A report may come from another machine or a container, with that one's folders in its paths.
pub fn file(source: &Source, printed: &str) -> String {
    let near = source.locator.beside(source.path, printed);
    near.or_else(|| source.locator.find_tail(printed)).unwrap_or_else(|| source.file(printed))
}

pub fn done(coverage: Coverage) -> Reading {
    Ok(Parsed { coverage: Some(coverage), ..Parsed::default() })
}

/// Counts may be huge, negative or fractions.
pub fn ran(hits: &str) -> Option<bool> {
    hits.trim().parse::<f64>().ok().map(|hits| hits > 0.0)
}
