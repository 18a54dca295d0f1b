//! What lies at a path at one moment.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::os;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    Absent,
    Folder,
    /// With its [`os::write_stamp`].
    File([i64; 4]),
    /// With where it points.
    Link(String),
    /// A pipe, a socket or a device.
    Other,
}

impl Found {
    /// A link is not followed.
    pub fn at(path: &Path) -> Self {
        let Ok(facts) = path.symlink_metadata() else { return Self::Absent };
        if facts.is_dir() {
            Self::Folder
        } else if facts.is_file() {
            Self::File(os::write_stamp(&facts))
        } else {
            fs::read_link(path)
                .map_or(Self::Other, |target| Self::Link(target.to_string_lossy().into_owned()))
        }
    }
}

/// The names in a folder, sorted, each with a letter for its kind.
pub type Listing = Vec<(String, u8)>;

/// A folder that is not there holds nothing.
pub fn list(folder: &Path) -> Listing {
    let describe = |entry: fs::DirEntry| {
        let kind = match entry.file_type() {
            Ok(kind) if kind.is_dir() => b'd',
            Ok(kind) if kind.is_symlink() => b'l',
            _ => b'f',
        };
        (entry.file_name().to_string_lossy().into_owned(), kind)
    };
    let mut names: Listing = fs::read_dir(folder).into_iter().flatten().flatten().map(describe).collect();
    names.sort_unstable();
    names
}
