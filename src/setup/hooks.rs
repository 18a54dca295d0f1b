//! Keeps git's hooks as the user has them. A project's `prepare` script often replaces them with its own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::os;
use crate::repo::Repo;

const SETTING: &str = "core.hooksPath";

#[derive(PartialEq)]
enum Hook {
    Link(PathBuf),
    File(Vec<u8>, fs::Permissions),
}

pub struct SavedHooks<'a> {
    repo: &'a Repo,
    setting: Option<String>,
    folder: PathBuf,
    hooks: BTreeMap<PathBuf, Hook>,
}

impl<'a> SavedHooks<'a> {
    pub fn of(repo: &'a Repo) -> io::Result<Self> {
        let setting = repo.own_setting(SETTING).map_err(io::Error::other)?;
        let folder = repo.hooks_folder().map_err(io::Error::other)?;
        Ok(Self { repo, setting, hooks: read(&folder)?, folder })
    }

    /// Returns whether anything had changed.
    pub fn restore(self) -> io::Result<bool> {
        let now = read(&self.folder)?;
        for (path, hook) in &now {
            if self.hooks.get(path) != Some(hook) {
                fs::remove_file(path)?;
            }
        }
        for (path, hook) in &self.hooks {
            if now.get(path) != Some(hook) {
                fs::create_dir_all(&self.folder)?;
                write(path, hook)?;
            }
        }
        let setting = self.repo.own_setting(SETTING).map_err(io::Error::other)?;
        if setting != self.setting {
            self.repo.set_own_setting(SETTING, self.setting.as_deref()).map_err(io::Error::other)?;
        }
        Ok(now != self.hooks || setting != self.setting)
    }
}

fn read(folder: &Path) -> io::Result<BTreeMap<PathBuf, Hook>> {
    let mut hooks = BTreeMap::new();
    if !folder.is_dir() {
        return Ok(hooks);
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let metadata = path.symlink_metadata()?;
        if metadata.is_symlink() {
            hooks.insert(path.clone(), Hook::Link(path.read_link()?));
        } else if metadata.is_file() {
            hooks.insert(path.clone(), Hook::File(fs::read(&path)?, metadata.permissions()));
        }
    }
    Ok(hooks)
}

fn write(path: &Path, hook: &Hook) -> io::Result<()> {
    match hook {
        Hook::Link(target) => os::link(path, target),
        Hook::File(content, permissions) => {
            fs::write(path, content)?;
            fs::set_permissions(path, permissions.clone())
        }
    }
}
