//! What the cache knows beyond the change: that something which a step's last whole pass rested on is no longer so.
//!
//! That finds an edit to an installed or linked package, which git does not show, and a file that is read by a
//! path which no text spells out.

use super::{Plan, Unit};
use crate::cache::{Basis, Cache, Input, States};
use crate::pipeline::Caching;
use crate::record::ScopeKind;
use crate::repo::paths;

pub struct Recalled<'a> {
    plan: &'a Plan,
    cache: Cache,
    states: States,
}

impl<'a> Recalled<'a> {
    /// Shards must agree on the plan, so they do without.
    pub fn open(plan: &'a Plan) -> Option<Self> {
        let applies =
            plan.scope.kind == ScopeKind::Changed && !plan.request.no_cache && plan.request.shard.is_none();
        let cache = applies.then(|| Cache::open(true))?.ok()?;
        Some(Self { plan, cache, states: States::new(plan.repo.clone(), None) })
    }

    /// `None` if nothing is known of an earlier pass. `is_own` tells the files that the scope hands to the step anyway.
    pub fn is_outdated(&self, unit: &Unit, is_own: impl Fn(&str) -> bool) -> Option<bool> {
        Caching::is_on(&unit.step.cache).then_some(())?;
        let repo = &self.plan.repo;
        let last = self.cache.local(&Basis::last_of(&repo.root, &unit.id, true));
        let last = Basis::from_parts(&last?)?;
        let is_inside = |path: &str| !path.starts_with('/') && !path.starts_with("..");
        let is_changed = |path: &String| self.plan.scope.files.binary_search(path).is_ok();
        let is_in_tree = |path: &String| {
            is_changed(path) || repo.files().is_ok_and(|files| files.binary_search(path).is_ok())
        };
        let matters = |input: &Input| match input {
            Input::Source(path) | Input::SourceKind(path) => is_changed(path) && !is_own(path),
            Input::Path(path) | Input::Kind(path) if is_in_tree(path) => is_changed(path) && !is_own(path),
            Input::Path(path) | Input::Kind(path) => paths::within(".git", path).is_none(),
            // A new file of the tree is part of the change.
            Input::Listing(folder, _) | Input::SourceListing(folder) if is_inside(folder) => {
                let is_elsewhere = folder != unit.folder() && paths::within(unit.folder(), folder).is_none();
                is_elsewhere && !paths::below(&self.plan.scope.files, folder).is_empty()
            }
            // It was not observed, so it may have read any file.
            Input::Tree(_) => self.plan.runs_tests(unit.stage.as_deref()),
            _ => true,
        };
        Some(last.changed(repo, &self.states, matters).map_or(true, |changed| !changed.is_empty()))
    }
}
