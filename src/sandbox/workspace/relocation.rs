//! Turns paths into the user's folders into paths into their copies.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// Pairs of an original folder and its copy. The first that holds a path decides.
#[derive(Clone, Default)]
pub struct Relocation(pub Vec<(PathBuf, PathBuf)>);

/// Resolves `.` and `..` without a look at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            Component::CurDir => {}
            part => normal.push(part),
        }
    }
    normal
}

/// Where a link leads, from what it holds.
pub fn destination(link: &Path, written: &Path) -> PathBuf {
    normalize(&link.parent().unwrap_or(link).join(written))
}

fn continues_a_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(byte) || !byte.is_ascii()
}

impl Relocation {
    pub fn with_first(&self, original: &Path, copy: &Path) -> Self {
        let mut pairs = vec![(original.to_owned(), copy.to_owned())];
        pairs.extend(self.0.iter().cloned());
        Self(pairs)
    }

    pub fn path(&self, path: &Path) -> Option<PathBuf> {
        for (original, copy) in &self.0 {
            if let Ok(inner) = path.strip_prefix(original) {
                return Some(normalize(&copy.join(inner)));
            }
        }
        None
    }

    /// Replaces each whole path in a script or a list of paths.
    pub fn text(&self, text: &[u8]) -> Vec<u8> {
        let mut moved = Vec::with_capacity(text.len());
        let mut rest = text;
        while let Some((first, others)) = rest.split_first() {
            if !moved.last().is_some_and(continues_a_name)
                && let Some((copy, after)) = self.at_start(rest)
            {
                moved.extend(copy.as_os_str().as_bytes());
                rest = after;
            } else {
                moved.push(*first);
                rest = others;
            }
        }
        moved
    }

    fn at_start<'a>(&self, text: &'a [u8]) -> Option<(&Path, &'a [u8])> {
        for (original, copy) in &self.0 {
            if let Some(after) = text.strip_prefix(original.as_os_str().as_bytes())
                && !after.first().is_some_and(continues_a_name)
            {
                return Some((copy, after));
            }
        }
        None
    }
}
