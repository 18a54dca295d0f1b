//! Removes what earlier commands left in a workspace.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::mirror::Wanted;
use crate::repo::files;

pub struct Sweep<'a> {
    pub root: &'a Path,
    pub wanted: &'a [&'a Wanted],
    pub survives: &'a dyn Fn(&Stray) -> bool,
}

/// Something that nobody asked for.
pub struct Stray<'a> {
    pub path: &'a Path,
    pub kind: fs::FileType,
    /// Whether the folder that holds it is a stray too.
    pub is_nested: bool,
}

/// How far below a stray folder a cache can lie, as `.next/cache` does.
const DEEPEST_SURVIVOR: usize = 1;

impl Sweep<'_> {
    /// Gives the strays that survived.
    pub fn run(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut survivors = Vec::new();
        self.clear(folder, 0, &mut survivors)?;
        Ok(survivors)
    }

    /// `depth` counts the stray folders on the way, this one included.
    fn clear(&self, folder: &Path, depth: usize, survivors: &mut Vec<PathBuf>) -> io::Result<()> {
        for entry in fs::read_dir(self.root.join(folder))? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if self.wanted.iter().any(|wanted| wanted.get(&path).is_some()) {
                if kind.is_dir() {
                    self.clear(&path, 0, survivors)?;
                }
                continue;
            }
            if (self.survives)(&Stray { path: &path, kind, is_nested: depth > 0 }) {
                survivors.push(path);
                continue;
            }
            let before = survivors.len();
            if kind.is_dir() && depth < DEEPEST_SURVIVOR {
                files::ensure_folder(&entry.path())?;
                self.clear(&path, depth + 1, survivors)?;
            }
            if survivors.len() == before {
                files::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}
