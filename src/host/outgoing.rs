//! What of a repository may be shown to a model.

use super::Host;
use crate::record::redact;
use crate::repo::globs::Globs;
use crate::repo::{Edit, paths};

impl Host {
    /// The edit as a unified diff, without secrets.
    pub fn diff_of(&self, edit: &Edit) -> String {
        let masked =
            |content: &Option<String>| content.as_ref().map(|content| redact::mask(content).into_owned());
        let body = match edit {
            _ if self.is_private(&edit.path) => {
                "(changed; it may hold credentials, and is not shown)\n".to_owned()
            }
            _ if edit.is_binary() => "(changed; it is binary or very large)\n".to_owned(),
            _ => Edit { path: String::new(), before: masked(&edit.before), after: masked(&edit.after) }
                .diff()
                .unified_diff()
                .to_string(),
        };
        let side = |content: &Option<String>, mark: &str| {
            if content.is_some() { format!("{mark}/{}", edit.path) } else { "/dev/null".to_owned() }
        };
        format!(
            "diff --git a/{0} b/{0}\n--- {1}\n+++ {2}\n{body}",
            edit.path,
            side(&edit.before, "a"),
            side(&edit.after, "b")
        )
    }

    fn is_private(&self, file: &str) -> bool {
        Globs::new(&self.paths.private).map_or(true, |private| private.matches(&file.to_lowercase()))
    }

    /// Whether the file, and any that it links to, is in the repository, not ignored and without credentials.
    pub fn may_share(&self, file: &str) -> bool {
        let is_open =
            |file: &str| !self.is_private(file) && self.repo.files().is_ok_and(|all| paths::has(all, file));
        let real = self.full(file).canonicalize().ok().zip(self.repo.root.canonicalize().ok());
        is_open(file)
            && real.is_some_and(|(real, root)| {
                paths::within(&root.to_string_lossy(), &real.to_string_lossy()).is_some_and(is_open)
            })
    }
}
