//! Jobs, and the commands that run whole in the sandbox.

mod jobs;
mod obstacles;
mod reuse;

use crate::support::Repo;

/// A repository whose pipeline `p` is one job with these keys and steps.
fn job(keys: &str, steps: &[&str]) -> Repo {
    let steps: String = steps.iter().map(|step| format!("  {step},\n")).collect();
    Repo::with(&format!("[jobs.j]\n{keys}\nsteps = [\n{steps}]\n"))
}
