//! The cache, the observer, the order of steps, watching and shards.

mod bucket;
mod edits;
#[cfg(target_os = "linux")]
pub mod observe;
mod order;
mod reach;
mod results;
mod shards;

use crate::support::Repo;

/// Runs `p`, whose step `a` adds a line to `../runs`, and says whether that was reused.
#[track_caller]
fn reuses(repo: &Repo, flags: &str) -> bool {
    let before = repo.sh("cat ../runs 2>/dev/null || true");
    let cached = repo.run(&format!("p {flags}")).step("a")["cached"] == true;
    assert_eq!(cached, before == repo.read("../runs"), "`cached` must say whether the tool ran");
    cached
}
