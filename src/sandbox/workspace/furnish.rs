//! The second half of opening a workspace: packages and ignored files come in, and what earlier commands left goes.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ignored::{Finder, Found, Selection};
use super::ledger::Ledger;
use super::mirror::{Mirror, Wanted};
use super::packages::{Kind, PackageCopy};
use super::pool::Slot;
use super::relocation::Relocation;
use super::settings::{Rules, is_cache_among_packages};
use super::sweep::{Stray, Sweep};
use super::{Packages, fault, neighbours};
use crate::repo::globs::Globs;
use crate::repo::{Repo, RepoError, files};
use crate::text;

/// In the workspace's folder: the copies of virtual environments.
pub const ENVIRONMENTS: &str = "envs";

pub struct Furnisher<'a> {
    pub slot: &'a Slot,
    pub user: &'a Repo,
    pub rules: Rules<'a>,
    pub packages: Packages,
    pub are_copies_unwritten: bool,
    pub relocation: Relocation,
    pub furnished: Furnished,
}

#[derive(Default)]
pub struct Furnished {
    /// What the tree holds beside its sources, from its root.
    pub extras: Vec<PathBuf>,
    /// The ignored files that were copied, from the tree's root.
    pub copied: Vec<PathBuf>,
    pub too_large: Vec<PathBuf>,
    pub stores: Vec<PathBuf>,
    /// Each with the folder of its project.
    pub environments: Vec<(String, PathBuf)>,
    /// Every copy of packages, those of neighbours included.
    package_copies: Vec<PathBuf>,
    caches: Arc<Globs>,
    pub has_written: bool,
}

impl Furnished {
    /// Whether an absolute path lies in a copy of packages, and in no cache there.
    pub fn is_package_file(&self, path: &Path) -> bool {
        let mut inner = self.package_copies.iter().filter_map(|copy| path.strip_prefix(copy).ok());
        inner.any(|inner| !inner.ancestors().any(|above| is_cache_among_packages(&self.caches, above)))
    }
}

/// Removes every entry of a folder but some.
pub fn remove_others(folder: &Path, kept: &[PathBuf]) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if !kept.contains(&path) {
            files::remove(&path)?;
        }
    }
    Ok(())
}

impl Furnisher<'_> {
    /// `own` are the paths in the tree that gate fills by other means.
    pub fn run(
        mut self,
        sources: &Wanted,
        own: &[PathBuf],
        selection: Selection,
        with_neighbours: bool,
    ) -> Result<Furnished, RepoError> {
        let (root, working_tree) = (&self.slot.root, &self.user.root);
        self.furnished.caches = self.rules.caches.clone();
        let mut beside: Vec<OsString> = Vec::new();
        if with_neighbours {
            let manifests = Globs::new(&self.rules.carrying.manifests)?;
            beside.extend(neighbours::named(working_tree, root, sources, &manifests));
        }
        // The folder that holds the pool cannot be copied into it.
        beside.retain(|name| !root.starts_with(working_tree.with_file_name(name)));
        let mut tops = vec![root.clone()];
        for name in &beside {
            self.relocation.0.push((working_tree.with_file_name(name), root.with_file_name(name)));
            tops.push(root.with_file_name(name));
        }
        remove_others(root.parent().unwrap_or(root), &tops).map_err(fault)?;

        let found = match (selection, self.packages) {
            (Selection::Nothing, Packages::None) => Found::default(),
            _ => Finder::new(working_tree, sources, &self.rules, selection, &self.relocation)
                .in_repository(self.user)?,
        };
        let survivors = self.fill(working_tree, root, sources, &found, own)?;
        self.furnished.extras = survivors.into_iter().chain(found.tops).collect();
        self.furnished.too_large = found.too_large;
        let files = found.wanted.0.into_iter().filter(|(_, item)| !item.is_folder());
        self.furnished.copied = files.map(|(path, _)| path).collect();

        for name in &beside {
            let (original, copy) = (working_tree.with_file_name(name), root.with_file_name(name));
            let none = Wanted::default();
            let mut found =
                Finder::new(&original, &none, &self.rules, Selection::All, &self.relocation).in_folder();
            found.wanted.date_as_sources();
            files::ensure_folder(&copy).map_err(fault)?;
            self.fill(&original, &copy, &none, &found, &[])?;
            self.furnished
                .too_large
                .extend(found.too_large.iter().map(|path| Path::new("..").join(name).join(path)));
        }
        let environments = files::make_folder(&self.slot.folder, ENVIRONMENTS).map_err(fault)?;
        remove_others(&environments, &self.furnished.package_copies).map_err(fault)?;
        Ok(self.furnished)
    }

    fn ledger_file(&self, kind: &str, copy: &Path) -> PathBuf {
        self.slot.state.join(format!("{kind}-{}", &text::digest([&*copy.to_string_lossy()])[..12]))
    }

    /// Gives the paths that stay although they are neither sources nor ignored files of the user's.
    fn fill(
        &mut self,
        original: &Path,
        copy: &Path,
        sources: &Wanted,
        found: &Found,
        own: &[PathBuf],
    ) -> Result<Vec<PathBuf>, RepoError> {
        let file = self.ledger_file("ignored", copy);
        let ledger = Ledger::load(&file);
        let has_written = Mirror::new(copy, &file, &ledger).update(&found.wanted, &self.relocation);
        self.furnished.has_written |= has_written.map_err(fault)?;

        let packages = if self.packages == Packages::CopyOfUsers { &found.packages[..] } else { &[] };
        let mut holders = Wanted::default();
        for path in packages.iter().chain(own) {
            holders.insert_folder(path.parent().unwrap_or(path));
        }
        for path in packages {
            files::make_folder(copy, path.parent().unwrap_or(path)).map_err(fault)?;
            self.copy_packages(original, copy, path)?;
        }
        let survives = |stray: &Stray| {
            packages.iter().chain(own).any(|path| path == stray.path) || self.survives(copy, stray)
        };
        let sweep = Sweep { root: copy, wanted: &[sources, &found.wanted, &holders], survives: &survives };
        let survivors = sweep.run(Path::new("")).map_err(fault)?;
        for path in &survivors {
            let cache = if self.rules.is_packages(path) { path.join(".cache") } else { path.clone() };
            self.clear_left_out(copy, &cache).map_err(fault)?;
        }
        Ok(survivors)
    }

    /// Many tools share a folder named `.cache` or `cache`, so what stays of it is decided entry by entry.
    fn clear_left_out(&self, root: &Path, cache: &Path) -> std::io::Result<()> {
        let is_folder = |path: &Path| root.join(path).symlink_metadata().is_ok_and(|facts| facts.is_dir());
        let is_shared = cache.ends_with(".cache") || cache.ends_with("cache");
        if !is_shared || !cache.ancestors().all(is_folder) {
            return Ok(());
        }
        for entry in fs::read_dir(root.join(cache))? {
            let path = cache.join(entry?.file_name());
            if self.rules.left_out.matches(&path.to_string_lossy()) {
                files::remove(&root.join(path))?;
            }
        }
        Ok(())
    }

    fn survives(&self, root: &Path, stray: &Stray) -> bool {
        if self.rules.carrying.drops_caches || !stray.kind.is_dir() && !stray.kind.is_file() {
            return false;
        }
        if self.rules.left_out.matches(&stray.path.to_string_lossy()) {
            return false;
        }
        if stray.is_nested {
            // `.next/cache` is named with its folder, but `dist/__pycache__` goes with `dist`.
            let name = stray.path.file_name().unwrap_or_default().to_string_lossy();
            return self.rules.caches.matches(&stray.path.to_string_lossy())
                && !self.rules.caches.matches(&name);
        }
        if self.rules.is_packages(stray.path) {
            return self.packages == Packages::None && stray.kind.is_dir();
        }
        self.rules.is_cache(root, stray.path, stray.kind.is_dir())
    }

    fn copy_packages(
        &mut self,
        original_root: &Path,
        copy_root: &Path,
        path: &Path,
    ) -> Result<(), RepoError> {
        let (named, in_tree) = (original_root.join(path), copy_root.join(path));
        let kind = Kind::of(&named, original_root);
        let original = named.canonicalize().map_err(fault)?;
        let mut copy = in_tree.clone();
        match kind {
            Kind::Folder => {}
            Kind::Store => self.furnished.stores.push(original.clone()),
            Kind::VirtualEnvironment => {
                // Linters walk a folder in the tree, but do not follow a link.
                let name = &text::digest([&*in_tree.to_string_lossy()])[..8];
                copy = files::make_folder(&self.slot.folder, ENVIRONMENTS).map_err(fault)?.join(name);
                files::point(&in_tree, &copy).map_err(fault)?;
                if copy_root == self.slot.root {
                    let project = path.parent().unwrap_or(path).to_string_lossy().into_owned();
                    self.furnished.environments.push((project, copy.clone()));
                }
            }
        }
        self.furnished.package_copies.push(copy.clone());
        let relocated = Globs::new(&self.rules.carrying.relocated)?;
        let packages = PackageCopy {
            kind,
            is_unwritten: self.are_copies_unwritten,
            relocation: self.relocation.with_first(&original, &copy).with_first(&named, &copy),
            ledger_file: self.ledger_file("packages", &copy),
            original,
            copy,
            rules: &self.rules,
            relocated: &relocated,
        };
        if packages.update().map_err(fault)? {
            self.furnished.has_written = true;
            self.slot.forget_size();
        }
        Ok(())
    }
}
