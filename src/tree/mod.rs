//! A verdict is about one tree: what changed in it during a run, and what that overwrote.

mod originals;
mod sorter;
mod undo;
mod watch;

pub use originals::Originals;
pub use sorter::Sorter;
pub use undo::Rewrites;
pub use watch::Watch;
