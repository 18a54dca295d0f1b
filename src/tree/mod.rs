//! A verdict is about one tree: what changed in it during a run, and what that overwrote.

mod ignored_reads;
mod originals;
mod sorter;
mod undo;
mod watch;

pub use ignored_reads::IgnoredReads;
pub use originals::Originals;
pub use sorter::Sorter;
pub use undo::{Rewrites, Writer};
pub use watch::Watch;
