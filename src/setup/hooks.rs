//! Keeps the user's git hooks. A project's `prepare` script often replaces them with its own.
//!
//! Nothing is deleted, and the files of the working tree are left alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::os;
use crate::repo::{Repo, files, paths};

const SETTING: &str = "core.hooksPath";
/// The ending under which a hook that replaced one of the user's is kept.
const DISPLACED: &str = "replaced";

#[derive(PartialEq)]
struct Hook {
    /// Where it leads, if it is a link. A script may write through that.
    target: Option<PathBuf>,
    content: Vec<u8>,
    permissions: fs::Permissions,
}

impl Hook {
    fn read(path: &Path) -> Option<Self> {
        let permissions = path.metadata().ok().filter(fs::Metadata::is_file)?.permissions();
        Some(Self { target: path.read_link().ok(), content: fs::read(path).ok()?, permissions })
    }

    /// Returns whether it had changed.
    fn restore(&self, path: &Path) -> io::Result<bool> {
        if Self::read(path).as_ref() == Some(self) {
            return Ok(false);
        }
        if path.symlink_metadata().is_ok() {
            fs::rename(path, path.with_added_extension(DISPLACED))?;
        }
        if let Some(target) = &self.target {
            os::link(path, target)?;
        }
        let other = Self::read(path);
        if other.as_ref() == Some(self) {
            return Ok(true);
        }
        if let Some(Self { content, .. }) = other {
            files::remove(&path.with_added_extension(DISPLACED))?;
            fs::write(path.with_added_extension(DISPLACED), content)?;
        }
        fs::write(path, &self.content)?;
        fs::set_permissions(path, self.permissions.clone())?;
        Ok(true)
    }
}

pub struct SavedHooks<'a> {
    repo: &'a Repo,
    setting: Option<String>,
    hooks: BTreeMap<PathBuf, Hook>,
}

impl<'a> SavedHooks<'a> {
    pub fn of(repo: &'a Repo) -> io::Result<Self> {
        let setting = repo.own_setting(SETTING).map_err(io::Error::other)?;
        let folders =
            [repo.own_hooks_folder(), repo.hooks_folder()].map(|folder| folder.ok()?.canonicalize().ok());
        let listed = repo.files().map_err(io::Error::other)?;
        let mut hooks = BTreeMap::new();
        for folder in folders.iter().flatten().filter(|folder| folder.is_dir()) {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                let inner = path.strip_prefix(&repo.root).ok().and_then(Path::to_str);
                let is_unused =
                    path.extension().is_some_and(|ending| ending == "sample" || ending == DISPLACED);
                if !is_unused && !inner.is_some_and(|file| paths::has(listed, file)) {
                    hooks.extend(Hook::read(&path).map(|hook| (path, hook)));
                }
            }
        }
        Ok(Self { repo, setting, hooks })
    }

    /// Returns whether anything had changed.
    pub fn restore(self) -> io::Result<bool> {
        let mut has_changed = false;
        for (path, hook) in &self.hooks {
            // A link in the folder's place may lead into the working tree.
            if let Some(folder) = path.parent().filter(|folder| folder.is_symlink() || !folder.is_dir()) {
                files::ensure_folder(folder)?;
            }
            has_changed |= hook.restore(path)?;
        }
        if self.repo.own_setting(SETTING).map_err(io::Error::other)? != self.setting {
            self.repo.set_own_setting(SETTING, self.setting.as_deref()).map_err(io::Error::other)?;
            has_changed = true;
        }
        Ok(has_changed)
    }
}
