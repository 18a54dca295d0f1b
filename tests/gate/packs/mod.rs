//! Packs, policy, hooks and the reports for CI.

mod attest;
mod exceptions;
mod init;
mod integrity;
mod locks;
pub mod overview;
mod pinning;
mod provenance;
mod reports;
mod rollout;

use crate::support::Repo;

impl Repo {
    /// Commits files to the git repository `pack` beside this one.
    fn publish(&self, files: &[(&str, &str)]) -> &Self {
        files.iter().for_each(|(path, content)| _ = self.write(&format!("../pack/{path}"), content));
        self.sh("cd ../pack; git init -q -b main; git add -A; git commit -qm pack");
        self
    }

    /// A repository with the pack `acme`, whose `base.toml` is this text.
    fn with_pack(base: &str) -> Self {
        let repo = Self::new();
        repo.publish(&[("base.toml", base)]).sh("$GATE pack add acme ../pack");
        repo
    }
}
