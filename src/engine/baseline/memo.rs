//! The metrics of bases that were measured earlier, in one small file of gate's cache.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::ExactMetrics;
use crate::record::store;

const MOST_KEPT: usize = 256;

fn file() -> Option<PathBuf> {
    Some(crate::os::cache_folder().ok()?.join("base-metrics.json"))
}

/// Oldest first. A file that cannot be read only means that the base is measured again.
fn all() -> IndexMap<String, ExactMetrics> {
    let bytes = file().and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

pub(super) fn read(key: &str) -> Option<ExactMetrics> {
    all().swap_remove(key)
}

pub(super) fn keep(key: String, metrics: &ExactMetrics) {
    let Some(file) = file() else { return };
    let mut all = all();
    all.insert(key, metrics.clone());
    all.drain(..all.len().saturating_sub(MOST_KEPT));
    store::write_atomically(&file, |file| Ok(serde_json::to_writer(file, &all)?)).ok();
}
