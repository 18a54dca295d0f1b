//! Turns the paths that tools print into paths relative to the repository's root.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;

use crate::record::Coverage;
use crate::repo::generated::Generated;
use crate::repo::{Repo, paths};
use crate::text::re;

pub struct Locator<'a> {
    root: String,
    /// The folder that the tool ran in, relative to the root.
    folder: &'a str,
    repo: Option<&'a Repo>,
    by_name: OnceCell<HashMap<String, Vec<String>>>,
    found: RefCell<HashMap<String, Option<String>>>,
}

impl<'a> Locator<'a> {
    /// With `repo`, a path that lacks its first folders is looked up among the repository's files.
    pub fn new(root: &Path, folder: &'a str, repo: Option<&'a Repo>) -> Self {
        let root = paths::join("", &root.to_string_lossy().replace('\\', "/"));
        Self { root, folder, repo, by_name: OnceCell::new(), found: RefCell::default() }
    }

    /// The file that is meant or, if there is none, the path as it would be.
    pub fn resolve(&self, printed: &str) -> String {
        // A task runner puts its label before each line, as in `web:build: src/a.ts`.
        let unlabelled = || self.find(printed.rsplit_once(": ")?.1);
        self.find(printed).or_else(unlabelled).unwrap_or_else(|| self.as_given(printed))
    }

    /// The file that is meant, if it exists in the repository.
    pub fn find(&self, printed: &str) -> Option<String> {
        if let Some(known) = self.found.borrow().get(printed) {
            return known.clone();
        }
        let found = self.search(printed);
        self.found.borrow_mut().insert(printed.to_owned(), found.clone());
        found
    }

    /// A path from the root as the tool would write it.
    pub fn local(&self, file: &str) -> String {
        paths::relative(self.folder, file)
    }

    /// Whether a stack frame in this file is the project's own code.
    pub fn is_own(&self, file: &str) -> bool {
        !re!(
            r"^(/|\.\./|[A-Za-z]:/)|(^|/)(node:|internal/|<)|(^|/)(node_modules|site-packages|vendor|\.venv)/"
        )
        .is_match(file)
            || file.contains("internal/") && self.exists(file)
    }

    fn exists(&self, path: &str) -> bool {
        !path.starts_with(['/']) && !path.starts_with("../") && Path::new(&self.root).join(path).is_file()
    }

    fn cleaned(printed: &str) -> String {
        let path = match printed.trim().strip_prefix("file:") {
            Some(uri) => percent_encoding::percent_decode_str(uri.trim_start_matches("//localhost"))
                .decode_utf8_lossy(),
            None => printed.trim().into(),
        };
        re!(r"^/+([A-Za-z]:/)").replace(&path.replace('\\', "/"), "$1").into_owned()
    }

    fn as_given(&self, printed: &str) -> String {
        let path = Self::cleaned(printed);
        if path.is_empty() {
            return path;
        }
        if !is_absolute(&path) {
            return paths::join(self.folder, &path);
        }
        let path = paths::join("", &path);
        let inside = |path: &str| paths::within(self.root.trim_end_matches('/'), path).map(str::to_owned);
        // The tool may have reached the root through a link.
        inside(&path).or_else(|| inside(Path::new(&path).canonicalize().ok()?.to_str()?)).unwrap_or(path)
    }

    fn search(&self, printed: &str) -> Option<String> {
        let (path, given) = (Self::cleaned(printed), self.as_given(printed));
        if let Some(found) =
            [paths::join(self.folder, printed), given].into_iter().find(|path| self.exists(path))
        {
            return Some(found);
        }
        if is_absolute(&path) {
            return None;
        }
        // Cargo prints paths from the workspace's root, and Java and Go without their first folders.
        let mut above = paths::upwards(self.folder).map(|folder| paths::join(folder, &path));
        above.find(|path| self.exists(path)).or_else(|| self.by_ending(&paths::join("", &path), self.folder))
    }

    /// The only file below `folder` whose path ends like this.
    pub fn by_ending(&self, ending: &str, folder: &str) -> Option<String> {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name: HashMap<String, Vec<String>> = HashMap::new();
            for file in self.repo.and_then(|repo| repo.files().ok()).unwrap_or_default() {
                by_name.entry(paths::name(file).to_owned()).or_default().push(file.clone());
            }
            by_name
        });
        let mut fitting = by_name
            .get(paths::name(ending))?
            .iter()
            .filter(|file| file.ends_with(&format!("/{ending}")) && paths::within(folder, file).is_some());
        fitting.next().filter(|_| fitting.next().is_none()).cloned()
    }

    /// The file that a path from elsewhere ends in: a Go import path, or one from another machine.
    pub fn find_tail(&self, printed: &str) -> Option<String> {
        let path = Self::cleaned(printed);
        let tails = path.match_indices('/').map(|(slash, _)| paths::join(self.folder, &path[slash + 1..]));
        self.find(printed).or_else(|| tails.into_iter().find(|tail| self.exists(tail)))
    }

    /// The file that a report within a package names from that package's folder, or from another machine's copy of that.
    pub fn beside(&self, report: &Path, printed: &str) -> Option<String> {
        let (report, path) = (self.as_given(report.to_str()?), Self::cleaned(printed));
        if is_absolute(&report) || is_absolute(&path) && self.find(printed).is_some() {
            return None;
        }
        let folders = || {
            paths::upwards(paths::parent(&report))
                .take_while(|folder| *folder != self.folder && paths::within(self.folder, folder).is_some())
        };
        let mut tails = match is_absolute(&path) {
            true => path.match_indices('/').map(|(slash, _)| &path[slash + 1..]).collect(),
            false => vec![path.as_str()],
        }
        .into_iter();
        tails
            .find_map(|tail| folders().map(|folder| paths::join(folder, tail)).find(|file| self.exists(file)))
    }

    /// Takes the files that a program wrote out of a report.
    pub fn drop_generated(&self, coverage: &mut Coverage) {
        let generated = Generated::new(Path::new(&self.root));
        coverage.drop_generated(|file| generated.holds(file));
    }

    /// The content of a file in the repository.
    pub fn text(&self, file: &str) -> Option<String> {
        let path = self.exists(file).then(|| Path::new(&self.root).join(file))?;
        crate::text::read(&path, 16 * crate::text::MIB).ok()
    }

    /// The first line of `file` that names the module `other` in quotes.
    pub fn line_importing(&self, file: &str, other: &str) -> Option<u32> {
        let source = self.text(file)?;
        let stem = |path: &str| Some(Path::new(path).file_stem()?.to_str()?.to_owned());
        let name = stem(other).filter(|name| name != "index").or_else(|| stem(paths::parent(other)))?;
        let import = regex::Regex::new(&format!(r#"/{}(/index)?(\.\w+)?["']"#, regex::escape(&name))).ok()?;
        source.lines().position(|line| import.is_match(line)).map(|index| index as u32 + 1)
    }
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.get(1..3) == Some(":/")
}
