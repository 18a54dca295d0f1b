//! Finds the file that a pipeline's name stands for.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::Library;
use super::library::Miss;
use crate::repo::paths;
use crate::text;

static PIPELINES: Dir = include_dir!("$CARGO_MANIFEST_DIR/pipelines");
static PRESETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/presets");

/// The name in `.gate/` of the file that replaces the automatic import.
pub const SAVED_IMPORT: &str = "ci";
const LARGEST_FILE: u64 = 4 * text::MIB;
/// Presets that gate loads itself, and that are no pipelines.
const INTERNAL: &[&str] = &[
    "agents",
    "check-options",
    "languages",
    "code-check-options",
    "line-formats",
    "declared",
    "hygiene",
    "integrity-facts",
    "import",
    "runners",
    "toolchains",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A path within `pipelines/` or `presets/`.
    BuiltIn(String),
    File(PathBuf),
    /// A path within a pack, with the pack's name and its folder in the cache.
    Pack {
        name: String,
        folder: PathBuf,
        path: String,
    },
    /// The text that the importer made of the repository's CI and hook files.
    Imported,
}

fn embedded(path: &str) -> Option<&'static str> {
    PIPELINES.get_file(path).or_else(|| PRESETS.get_file(path))?.contents_utf8()
}

fn stems(paths: impl Iterator<Item = PathBuf>) -> Vec<String> {
    let tomls = paths.filter(|path| path.extension().is_some_and(|ending| ending == "toml"));
    let mut names: Vec<String> =
        tomls.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
    names.sort();
    names
}

pub fn shipped() -> Vec<String> {
    stems(PIPELINES.files().map(|file| file.path().to_owned()))
}

pub fn presets() -> Vec<String> {
    let mut names = stems(PRESETS.files().map(|file| file.path().to_owned()));
    names.retain(|name| !INTERNAL.contains(&name.as_str()));
    names
}

/// The names of the pipelines in the repository's `.gate/`.
pub fn own(root: &Path) -> Vec<String> {
    let mut names = stems_in(&root.join(".gate"));
    if saved_import(root).is_some() {
        names.retain(|name| name != SAVED_IMPORT);
    }
    names
}

/// `.gate/ci.toml`, unless that is a pipeline of the name `ci`.
pub fn saved_import(root: &Path) -> Option<Origin> {
    let file = Origin::file(root.join(".gate").join(format!("{SAVED_IMPORT}.toml")))?;
    let text = file.read().unwrap_or_default();
    let Ok(table) = toml::de::DeTable::parse(&text) else { return Some(file) };
    let is_pipeline = ["extends", "steps", "tools"].iter().any(|key| table.get_ref().contains_key(*key));
    (!is_pipeline).then_some(file)
}

/// The text of each of gate's own pipelines and presets.
pub(super) fn built_in_texts() -> impl Iterator<Item = &'static str> {
    let folders = [&PIPELINES, &PRESETS].into_iter().chain(PRESETS.dirs());
    folders.flat_map(Dir::files).filter_map(|file| file.contents_utf8())
}

/// The files of one of gate's own folders of presets.
pub(super) fn presets_in(folder: &str) -> Vec<Origin> {
    let files = PRESETS.get_dir(folder).into_iter().flat_map(Dir::files);
    let names = stems(files.map(|file| file.path().to_owned()));
    names.iter().map(|name| Origin::BuiltIn(format!("{folder}/{name}.toml"))).collect()
}

/// The names of a folder's TOML files.
pub fn stems_in(folder: &Path) -> Vec<String> {
    stems(std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()))
}

fn is_path(name: &str) -> bool {
    name.to_lowercase().ends_with(".toml") || name.contains('/')
}

/// Why a file that a pipeline names cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("gate has no such file")]
    NotBuiltIn,
    #[error("the pack has no such file")]
    NotInPack,
    #[error("there is no such file beside this one")]
    NotBeside,
    #[error("{0}")]
    Pack(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Origin {
    fn file(path: PathBuf) -> Option<Self> {
        // A link that leads nowhere is a file that cannot be read, not a reason to use the built-in one.
        path.symlink_metadata().is_ok().then(|| Self::File(path.canonicalize().unwrap_or(path)))
    }

    fn built_in(path: String) -> Option<Self> {
        embedded(&path).map(|_| Self::BuiltIn(path))
    }

    /// `from` is the file that names it, if it is not named on the command line.
    pub fn find(name: &str, from: Option<&Self>, library: &Library) -> Result<Self, Miss> {
        let root = &library.root;
        let built_in = |name: &str| Self::built_in(format!("{}.toml", name.trim_end_matches(".toml")));
        let unknown = |wrong: &str, known: Vec<String>| {
            (format!("there is no pipeline `{name}`"), Some(text::suggest(wrong, known)))
        };
        if let Some(rest) = name.strip_prefix("gate:") {
            return built_in(rest).ok_or_else(|| unknown(rest, [shipped(), presets()].concat()));
        }
        if let Some((pack, rest)) = name.split_once(':').filter(|(pack, _)| !pack.contains(['/', '.'])) {
            let folder = library.pack(pack)?;
            return Self::in_pack(pack, &folder, &format!("{}.toml", rest.trim_end_matches(".toml")))
                .ok_or_else(|| unknown(rest, stems_in(&folder)));
        }
        if is_path(name) {
            let found = match from {
                Some(file) => file.beside(name),
                None => Self::file(library.given(name)).or_else(|| Self::file(root.join(".gate").join(name))),
            };
            let place = if from.is_some() { "beside this one" } else { "in this folder or in .gate/" };
            let bare = name.trim_end_matches(".toml");
            let help = built_in(bare).map(|_| format!("for the built-in pipeline, write `{bare}`"));
            return found.ok_or_else(|| (format!("there is no file `{name}` {place}"), help));
        }
        let is_yaml = |ending: &&str| root.join(".gate").join(format!("{name}.{ending}")).is_file();
        if from.is_none()
            && !root.join(format!(".gate/{name}.toml")).exists()
            && ["yml", "yaml"].iter().any(is_yaml)
        {
            return Err((
                format!("`{name}` is YAML, which gate does not read"),
                Some(format!("write it as .gate/{name}.toml")),
            ));
        }
        let own_file = Self::file(root.join(".gate").join(format!("{name}.toml"))).filter(|file| {
            Some(file) != from
                && !from.is_some_and(|from| matches!(from, Self::Pack { .. }) && from.stem() == name)
        });
        own_file.or_else(|| built_in(name)).ok_or_else(|| {
            match Path::new(&format!("{name}.toml")).is_file() {
                true => (
                    format!("there is no pipeline `{name}`"),
                    Some(format!("for the file, write `{name}.toml`")),
                ),
                false => unknown(name, [own(root), shipped(), presets()].concat()),
            }
        })
    }

    fn in_pack(name: &str, folder: &Path, path: &str) -> Option<Self> {
        let path = paths::join("", path);
        (!path.starts_with("..") && !path.starts_with('/') && folder.join(&path).is_file())
            .then(|| Self::Pack { name: name.to_owned(), folder: folder.to_owned(), path })
    }

    /// A prompt or template: `gate:PATH`, `PACK:PATH`, or a path from the file that names it.
    pub fn named(path: &str, from: &Self, library: &Library) -> Result<Self, FileError> {
        match path.split_once(':').filter(|(pack, _)| !pack.contains(['/', '.'])) {
            Some(("gate", rest)) => Self::built_in(rest.to_owned()).ok_or(FileError::NotBuiltIn),
            Some((pack, rest)) => {
                Self::in_pack(pack, &library.pack(pack).map_err(|(fault, _)| FileError::Pack(fault))?, rest)
                    .ok_or(FileError::NotInPack)
            }
            None => from.beside(path).ok_or(FileError::NotBeside),
        }
    }

    /// The TOML files of a folder that this file names, as `tools` or `PACK:tools`.
    pub fn all_in(&self, folder: &str, library: &Library) -> Vec<Self> {
        let on_disk = match folder.split_once(':') {
            Some((pack, inner)) => library.pack(pack).ok().map(|pack| pack.join(inner)),
            None => self.path().and_then(|own| Some(own.parent()?.join(folder))),
        };
        let names = match on_disk {
            Some(folder) => stems_in(&folder),
            None => {
                let built_in = PRESETS.get_dir(folder).into_iter().flat_map(Dir::files);
                stems(built_in.map(|file| file.path().to_owned()))
            }
        };
        names
            .iter()
            .filter_map(|name| Self::named(&format!("{folder}/{name}.toml"), self, library).ok())
            .collect()
    }

    /// The files of the repository's `.gate/tools/`.
    pub fn own_tools(library: &Library) -> Vec<Self> {
        let folder = library.root.join(".gate/tools");
        stems_in(&folder).iter().filter_map(|name| Self::file(folder.join(format!("{name}.toml")))).collect()
    }

    pub(super) fn is_shipped_pipeline(&self) -> bool {
        matches!(self, Self::BuiltIn(path) if PIPELINES.contains(path))
    }

    /// The name of the pack that holds it.
    pub(super) fn pack(&self) -> Option<&str> {
        if let Self::Pack { name, .. } = self { Some(name) } else { None }
    }

    /// Where it is on disk, unless it is built in.
    pub fn path(&self) -> Option<PathBuf> {
        match self {
            Self::BuiltIn(_) | Self::Imported => None,
            Self::File(path) => Some(path.clone()),
            Self::Pack { folder, path, .. } => Some(folder.join(path)),
        }
    }

    /// The file at a path relative to this one.
    pub fn beside(&self, path: &str) -> Option<Self> {
        match self {
            Self::BuiltIn(own) => Self::built_in(paths::join(paths::parent(own), path)),
            Self::Imported => None,
            Self::File(own) => Self::file(own.parent()?.join(path)),
            Self::Pack { name, folder, path: own } => {
                Self::in_pack(name, folder, &paths::join(paths::parent(own), path))
            }
        }
    }

    pub fn read(&self) -> Result<String, FileError> {
        match self {
            Self::BuiltIn(path) => Ok(embedded(path).unwrap_or_default().to_owned()),
            _ => Ok(text::read(&self.path().unwrap_or_default(), LARGEST_FILE)?),
        }
    }

    pub fn label(&self, root: &Path) -> String {
        match self {
            Self::BuiltIn(path) => format!("gate:{path}"),
            Self::Imported => "the imported CI".to_owned(),
            Self::Pack { name, path, .. } => format!("{name}:{path}"),
            Self::File(path) => path.strip_prefix(root).unwrap_or(path).display().to_string(),
        }
    }

    pub fn stem(&self) -> String {
        let path = match self {
            Self::BuiltIn(path) | Self::Pack { path, .. } => Path::new(path),
            Self::File(path) => path,
            Self::Imported => Path::new(SAVED_IMPORT),
        };
        path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }
}
