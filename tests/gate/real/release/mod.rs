//! The release gate against a running app.

mod apps;
mod browser;
mod database;
mod dependencies;
mod frameworks;
mod webapp;

use crate::release::server::free_port;
use crate::support::{Repo, Run};

/// `gate run release`, with the app on a free port.
fn release(repo: &Repo, arguments: &str) -> Run {
    repo.run(&format!("release --app_url=http://127.0.0.1:{} --rerun_count=0 {arguments}", free_port()))
}

/// Asserts that no process is left in the repository's folder.
#[track_caller]
fn is_quiet(repo: &Repo) {
    let all = std::fs::read_dir("/proc").unwrap().flatten().map(|process| process.path());
    let left =
        all.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&repo.root)));
    assert_eq!(
        left.map(|process| std::fs::read_to_string(process.join("comm")).ok()).collect::<Vec<_>>(),
        []
    );
}
