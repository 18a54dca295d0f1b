//! `gate import`: prints the jobs and hooks that gate takes from the repository's CI and hook files.

use super::{Exit, print};
use crate::import;
use crate::pipeline::{self, Library};

pub fn run() -> Exit {
    let repo = super::repo()?;
    let loaded = pipeline::load_from("stack", &Library::at(&repo.root), &[])?;
    print(&import::translate(&repo, &loaded.pipeline))
}
