//! What the steps of a run share when they look results up.

use super::known::Known;
use super::lookup::Caches;
use crate::cache::Cache;
use crate::pipeline::Caching;
use crate::plan::{Plan, Unit};

pub struct Reuse {
    pub cache: Cache,
    pub(super) known: Known,
    /// In a watch: names it. Every step then reuses its results, within that watch alone.
    pub(super) watch: Option<String>,
}

impl Reuse {
    pub fn open(plan: &Plan) -> Option<Self> {
        let watch = std::env::var("GATE_WATCH").ok();
        let is_cached = |unit: &Unit| Caching::is_on(&unit.step.cache) || unit.step.ask.is_some();
        let is_wanted =
            watch.is_some() || plan.units.iter().any(|unit| is_cached(unit) && unit.gate.may_run());
        if plan.request.no_cache || !is_wanted {
            return None;
        }
        Some(Self { cache: Cache::open(plan.request.cache_read_only).ok()?, known: Known::new(plan), watch })
    }

    pub(super) fn caches<'a>(&'a self, plan: &'a Plan) -> Caches<'a> {
        Caches { plan, cache: &self.cache, known: &self.known }
    }
}
