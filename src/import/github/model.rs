//! The keys of a workflow that gate reads, and those that cannot change a check's result.

use crate::import::yaml::model;

model! {
    Workflow { on: "on", env: "env", defaults: "defaults", jobs: "jobs" }
    ignores "name run-name description permissions concurrency"
}

model! {
    /// Its `name` and `continue-on-error` are read with its heading.
    Job {
        needs: "needs", condition: "if", runs_on: "runs-on", environment: "environment",
        outputs: "outputs", env: "env", defaults: "defaults", steps: "steps", strategy: "strategy",
        container: "container", services: "services",
        uses: "uses", with: "with",
    }
    ignores "name continue-on-error permissions concurrency secrets timeout-minutes"
}

model! {
    Step {
        id: "id", name: "name", condition: "if", uses: "uses", with: "with", run: "run", shell: "shell",
        working_directory: "working-directory", env: "env", continue_on_error: "continue-on-error",
        timeout_minutes: "timeout-minutes", parallel: "parallel",
    }
    ignores "description"
}

model! {
    /// A service, or the container that a job runs in.
    Container { image: "image", env: "env", ports: "ports" }
    ignores "credentials options"
}

/// The path in a `uses` that names an action or workflow of this repository.
pub fn own_path(uses: &str) -> Option<&str> {
    uses.strip_prefix("./").or(uses.strip_prefix("$/"))
}
