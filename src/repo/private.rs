//! The files that hold a project's own secrets.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::globs::Globs;
use super::paths;
use super::repository::Repo;

/// The names of files that set variables.
const ENV_FILES: [&str; 5] = [".env", ".env.*", "*.env", ".envrc", ".dev.vars"];
const EXAMPLES: &str = "!{.env.{example,sample,template,dist},{example,sample}.env}";
/// How many entries of ignored folders are searched, the shallowest first.
const MOST_IGNORED_ENTRIES: usize = 20_000;

fn may_be_env_file(file: &str) -> bool {
    file.contains(".env") || file.ends_with(".vars")
}

/// Installed packages and caches hold no settings of the user's, and would use up the search.
fn is_searched(folder: &Path) -> bool {
    let is_marked = ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| folder.join(mark).exists());
    !is_marked
        && !["node_modules", ".git", crate::record::store::OUT].iter().any(|name| folder.ends_with(name))
}

impl Repo {
    /// The `.env` files in the tree, whether git ignores them or their folders or not.
    pub fn env_files(&self) -> Vec<PathBuf> {
        self.env_files.get_or_init(|| self.find_env_files()).clone()
    }

    fn find_env_files(&self) -> Vec<PathBuf> {
        // Where git fails, so does the run, and it says why.
        let listed = self.files().unwrap_or_default();
        let mut files: BTreeSet<String> =
            listed.iter().filter(|file| may_be_env_file(file)).cloned().collect();
        let mut unsearched = VecDeque::from([String::new()]);
        if let (Some(_), Ok(status)) = (&self.git, self.status()) {
            files.extend(status.ignored.iter().filter(|file| may_be_env_file(file)).cloned());
            unsearched =
                status.ignored.iter().filter_map(|path| path.strip_suffix('/')).map(str::to_owned).collect();
        }
        self.search_folders(unsearched, &mut files);
        if files.is_empty() {
            return Vec::new();
        }
        let names: Vec<String> = ENV_FILES.into_iter().chain([EXAMPLES]).map(str::to_owned).collect();
        let names = Globs::new(&names).expect("literal globs");
        files.iter().filter(|file| names.matches(file)).map(|file| self.root.join(file)).collect()
    }

    fn search_folders(&self, mut unsearched: VecDeque<String>, files: &mut BTreeSet<String>) {
        let mut room = MOST_IGNORED_ENTRIES;
        while let Some(folder) = unsearched.pop_front().filter(|_| room > 0) {
            let whole = self.root.join(&folder);
            if !folder.is_empty() && !is_searched(&whole) {
                continue;
            }
            // One huge folder must not hide the others.
            for entry in
                std::fs::read_dir(whole).into_iter().flatten().flatten().take(MOST_IGNORED_ENTRIES / 10)
            {
                room = room.saturating_sub(1);
                let path = paths::join(&folder, &entry.file_name().to_string_lossy());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    unsearched.push_back(path);
                } else if may_be_env_file(&path) {
                    files.insert(path);
                }
            }
        }
    }
}
