//! Packs: shared presets, pinned by the lock file and kept in the cache by their content.

mod content;
mod tags;

use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::record::{PackVersion, store};
use crate::repo::remote;
use crate::{os, text};
use content::{Content, ContentError};

pub const LOCK: &str = ".gate/packs.lock";
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("cannot read {0}: {1}")]
    Read(String, io::Error),
    #[error("cannot write {0}: {1}")]
    Write(String, io::Error),
    #[error("{file}:{line}: {message}")]
    Toml { file: String, line: u32, message: String },
    #[error("a newer gate wrote {LOCK}; upgrade gate")]
    NewerLock,
    #[error("{0}:pack.toml: `min_gate` must be a version such as 0.1.0")]
    MinGate(String),
    #[error("the pack `{pack}` needs gate {least} or later, and this is {}", env!("CARGO_PKG_VERSION"))]
    NeedsLaterGate { pack: String, least: String },
    #[error("the pack `{0}` cannot be fetched: {1}")]
    Fetch(String, ContentError),
    #[error("the pack `{0}` is not what {LOCK} pins; to take it as it is now, run `gate pack update {0}`")]
    NotAsPinned(String),
    #[error(transparent)]
    Cache(#[from] os::NoCacheFolder),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// A git URL, or a folder's path from the repository's root.
    pub url: String,
    /// What `gate pack update` follows.
    pub rev: Option<String>,
    /// `None` for a plain folder.
    pub commit: Option<String>,
    pub digest: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    version: u32,
    #[serde(default)]
    pub packs: IndexMap<String, Pin>,
}

/// A pack's own `pack.toml`. Keys that a later gate knows are passed over, so that it can say which gate it needs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub description: String,
    min_gate: Option<String>,
}

pub fn read_toml<T: serde::de::DeserializeOwned>(path: &Path, shown: &str) -> Result<Option<T>, PackError> {
    let source = match text::read(path, text::MIB) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| PackError::Read(shown.to_owned(), error))?,
    };
    let line =
        |error: &toml::de::Error| error.span().map_or(1, |span| text::line_finder(&source)(span.start));
    toml::from_str(&source).map(Some).map_err(|error| PackError::Toml {
        file: shown.to_owned(),
        line: line(&error),
        message: error.message().to_owned(),
    })
}

impl Lock {
    pub fn read(root: &Path) -> Result<Self, PackError> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        if read_toml::<Head>(&root.join(LOCK), LOCK)?.is_some_and(|head| head.version > VERSION) {
            return Err(PackError::NewerLock);
        }
        Ok(read_toml(&root.join(LOCK), LOCK)?.unwrap_or(Self { version: VERSION, packs: IndexMap::new() }))
    }

    pub fn write(&self, root: &Path) -> Result<(), PackError> {
        let write = |file: &mut dyn io::Write| {
            let body = toml::to_string(self).map_err(io::Error::other)?;
            write!(file, "# Written by `gate pack`. Commit it.\n{body}")
        };
        store::write_atomically(&root.join(LOCK), write)
            .map_err(|error| PackError::Write(LOCK.to_owned(), error))
    }
}

impl Manifest {
    /// Refuses a pack that needs a later gate.
    pub fn of(name: &str, folder: &Path) -> Result<Self, PackError> {
        let manifest: Self =
            read_toml(&folder.join("pack.toml"), &format!("{name}:pack.toml"))?.unwrap_or_default();
        let Some(least) = &manifest.min_gate else { return Ok(manifest) };
        let needed = semver::VersionReq::parse(&format!(">={least}"))
            .map_err(|_| PackError::MinGate(name.to_owned()))?;
        match semver::Version::parse(env!("CARGO_PKG_VERSION")).is_ok_and(|own| needed.matches(&own)) {
            true => Ok(manifest),
            false => Err(PackError::NeedsLaterGate { pack: name.to_owned(), least: least.clone() }),
        }
    }
}

pub fn without_credentials(url: &str) -> String {
    text::re!("^(https?://)[^/]*@").replace(url, "$1").into_owned()
}

fn place(digest: &str) -> Result<PathBuf, PackError> {
    Ok(os::cache_folder()?.join("packs").join(store::file_name(digest.trim_start_matches("blake3:"))))
}

fn fetch(
    url: &str,
    rev: Option<&str>,
    root: &Path,
) -> Result<(Option<remote::Commit>, Content), ContentError> {
    let local = root.join(url);
    if rev.is_none() && local.is_dir() && !local.join(".git").exists() && !local.join("objects").is_dir() {
        return Ok((None, Content::of_folder(&local)?));
    }
    let url = if local.exists() { local.to_string_lossy() } else { url.into() };
    let (commit, files) = remote::fetch(&url, rev.unwrap_or("HEAD"), content::LARGEST)?;
    Ok((Some(commit), Content::new(files)?))
}

impl Pin {
    /// Fetches the pack as it is now into the cache.
    pub fn new(name: &str, url: &str, rev: Option<&str>, root: &Path) -> Result<Self, PackError> {
        let (commit, content) =
            fetch(url, rev, root).map_err(|cause| PackError::Fetch(name.to_owned(), cause))?;
        let id = commit.as_ref().map(|commit| commit.id.clone());
        let pin =
            Self { url: url.to_owned(), rev: rev.map(str::to_owned), commit: id, digest: content.digest() };
        let folder = place(&pin.digest)?;
        if pin.cached().is_none() {
            content.put(&folder).map_err(|error| PackError::Write(folder.display().to_string(), error))?;
        }
        if let Some((commit, file)) = commit.zip(pin.time_file()) {
            // Without it, only the overview's mark for an old pin is lost.
            store::write_atomically(&file, |file| file.write_all(commit.time.as_bytes())).ok();
        }
        Manifest::of(name, &folder).map(|_| pin)
    }

    /// A later release than the tag that is pinned.
    pub fn newer_tag(&self, name: &str, root: &Path) -> Result<Option<String>, PackError> {
        let Some(commit) = &self.commit else { return Ok(None) };
        let local = root.join(&self.url);
        let url = if local.exists() { local.to_string_lossy() } else { self.url.as_str().into() };
        tags::newer(&url, self.rev.as_deref(), commit)
            .map_err(|cause| PackError::Fetch(name.to_owned(), cause.into()))
    }

    /// Where the cache keeps the time of the commit, which the lock file does not hold.
    fn time_file(&self) -> Option<PathBuf> {
        Some(os::cache_folder().ok()?.join("pack-times").join(store::file_name(self.commit.as_ref()?)))
    }

    pub fn version(&self, name: &str) -> PackVersion {
        let committed_at =
            self.time_file().and_then(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
        let Self { url, rev, commit, digest } = self.clone();
        PackVersion {
            name: name.to_owned(),
            url: without_credentials(&url),
            rev,
            commit,
            digest,
            committed_at,
        }
    }

    /// The cache's copy, if it still holds just what was pinned.
    pub fn cached(&self) -> Option<PathBuf> {
        place(&self.digest)
            .ok()
            .filter(|folder| Content::of_folder(folder).is_ok_and(|content| content.digest() == self.digest))
    }

    /// The files that differ, if the cache holds both.
    pub fn differences(&self, other: &Self) -> Option<Vec<String>> {
        let [own, theirs] = [self, other].map(|pin| Content::of_folder(&pin.cached()?).ok());
        Some(own?.differences(&theirs?).into_iter().collect())
    }

    /// The folder with the pinned content. Only a pack that is not in the cache is fetched.
    pub fn open(&self, name: &str, root: &Path) -> Result<PathBuf, PackError> {
        if self.cached().is_none()
            && Self::new(name, &self.url, self.commit.as_deref(), root)?.digest != self.digest
        {
            return Err(PackError::NotAsPinned(name.to_owned()));
        }
        place(&self.digest).and_then(|folder| Manifest::of(name, &folder).map(|_| folder))
    }
}
