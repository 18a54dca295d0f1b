//! The files that hold a project's own secrets.

use std::path::PathBuf;

use super::globs::Globs;
use super::repository::Repo;

/// The names of files that set variables.
const ENV_FILES: [&str; 5] = [".env", ".env.*", "*.env", ".envrc", ".dev.vars"];
const EXAMPLES: &str = "!{.env.{example,sample,template,dist},{example,sample}.env}";

impl Repo {
    /// The `.env` files at the top and in every folder that git does not ignore, although it may ignore them.
    pub fn env_files(&self) -> Vec<PathBuf> {
        let top = std::fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut files: Vec<String> =
            top.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        let may_be_one = |file: &&String| file.contains(".env") || file.ends_with(".vars");
        match &self.git {
            // Where git fails, so does the run, and it says why.
            Some(_) => {
                let ignored = self.status().map_or(&[][..], |status| &status.ignored);
                files.extend(
                    self.files().unwrap_or_default().iter().chain(ignored).filter(may_be_one).cloned(),
                );
            }
            None => {
                let folders = self.files().unwrap_or_default().iter().map(|file| super::paths::parent(file));
                let folders: std::collections::BTreeSet<&str> = folders.collect();
                files.extend(
                    folders.iter().flat_map(|folder| {
                        [".env", ".env.local"].map(|name| super::paths::join(folder, name))
                    }),
                );
            }
        }
        let names: Vec<String> = ENV_FILES.into_iter().chain([EXAMPLES]).map(str::to_owned).collect();
        files.retain(|file| may_be_one(&file));
        if files.is_empty() {
            return Vec::new();
        }
        let names = Globs::new(&names).expect("literal globs");
        files.iter().filter(|file| names.matches(file)).map(|file| self.root.join(file)).collect()
    }
}
