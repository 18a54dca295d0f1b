//! What a result may depend on, named so that another clone can look at the same things.

use serde::{Deserialize, Serialize};

use crate::repo::paths;

/// A path starts at the root, or is absolute.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Input {
    /// What lies at a path: a file's content and mode, where a link points, a folder or nothing.
    #[serde(rename = "p")]
    Path(String),
    /// Only whether a path is a file, a link or a folder.
    Kind(String),
    /// The names in a folder, but for some that the step writes itself.
    Listing(String, Vec<String>),
    /// The content of a file that git does not ignore. A workspace has no other.
    Source(String),
    /// Whether a path is such a file, a folder that holds one, or neither.
    SourceKind(String),
    /// The names in a folder that are, or lead to, such files.
    SourceListing(String),
    /// What has this name in the folders above the root, where tools look for their configuration.
    Above(String),
    /// A variable that otherwise does not count, and that the code which the step read names.
    Variable(String),
    /// The name of the user's branch.
    Branch,
    /// Where the root lies, for a result that spells that out.
    Root,
    /// Every file that git does not ignore, but for these globs.
    Tree(Vec<String>),
    /// Every file that git ignores, but for some. The folders that match `installed` count as those do.
    Ignored { except: Vec<String>, installed: Vec<String> },
    /// The size and change time of each file in a folder of packages, and in those that it links to.
    Installed(String),
}

impl Input {
    pub fn words(&self) -> String {
        match self {
            Self::Path(path) | Self::Kind(path) | Self::Source(path) | Self::SourceKind(path) => path.clone(),
            Self::Listing(folder, _) | Self::SourceListing(folder) => {
                format!("the files in {}/", paths::shown(folder))
            }
            Self::Above(name) => format!("{name} above the repository"),
            Self::Variable(name) => format!("the variable {name}"),
            Self::Branch => "the branch".into(),
            Self::Root => "where the repository lies".into(),
            Self::Tree(_) => "a file of the repository".into(),
            Self::Ignored { .. } => "a file that git ignores".into(),
            Self::Installed(folder) => format!("what is installed in {folder}"),
        }
    }
}

/// What one run of a command was seen to read. It holds no digest, so the bucket learns nothing of any content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reads {
    pub inputs: Vec<Input>,
    /// It may have read more, so all that it could have read counts too.
    pub is_partial: bool,
    /// Some of its tests were reused, so only a run that may select tests can use the result.
    pub is_selective: bool,
}
