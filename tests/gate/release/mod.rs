//! The release gate, with stand-ins for every tool.

mod api;
mod app;
mod data;
mod dependencies;
mod documents;
mod finding;
mod login;
mod numbers;
mod openapi;
mod phases;
mod recording;
mod records;
mod routes;
mod sandboxed;
mod secrets;
pub mod server;
mod services;
mod ship;
mod untidy;

use serde_json::Value;

use crate::support::{Repo, Run, text};

const STACK: &str = r#"
extends = ["gate:stack"]

[steps]
linter = { stage = "lint", run = "cat said/lint; test ! -s said/lint", parse = "gcc" }
checker = { stage = "types", run = "cat said/types; test ! -s said/types", parse = "gcc" }
dead-code = { stage = "quality", run = "cat said/quality", parse = "gcc" }
compiler = { stage = "build", run = "cat said/build; ! grep -q error said/build", parse = "gcc" }

[steps.unit]
stage = "tests"
run = "cat said/tests; cp said/lcov {{ out }}; ! grep -q '^not ok' said/tests"
parse = ["tap", { format = "lcov", file = "{{ out }}/lcov", stage = "coverage" }]
"#;

const HANDOFF: &str = "artifacts/pipeline/HANDOFF.json";

/// A project that gets SHIP. Each of its tools says what its file under `said/` holds.
fn project() -> Repo {
    let repo = Repo::new();
    repo.write(".gate/stack.toml", STACK).write("README.md", "# Sample\n\n## Usage\n");
    repo.write("src/app.js", "console.log(1);\n").write(".agent/notes.txt", "");
    ["lint", "types", "quality", "build"].iter().for_each(|tool| _ = repo.write(&format!("said/{tool}"), ""));
    repo.write("said/tests", "TAP version 13\n1..2\nok 1 - adds\nok 2 - subtracts\n");
    cover(&repo, 9, 10);
    repo.tool("docker", "exit 1").tool("podman", "exit 1").commit();
    repo
}

fn cover(repo: &Repo, covered: u32, total: u32) {
    let lines: String =
        (1..=total).map(|line| format!("DA:{line},{}\n", u8::from(line <= covered))).collect();
    repo.write("said/lcov", format!("SF:src/app.js\n{lines}end_of_record\n"));
}

/// A repository whose pipeline `p` is one step `a` that uses a check.
fn check(name: &str, with: &str) -> Repo {
    Repo::with(&format!("[steps.a]\nuses = '{name}'\nwith = {{ {with} }}"))
}

fn png(width: u32, height: u32, black_pixels: usize) -> Vec<u8> {
    let (mut file, mut pixels) = (Vec::new(), vec![255; (width * height) as usize]);
    pixels[..black_pixels].fill(0);
    png::Encoder::new(&mut file, width, height).write_header().unwrap().write_image_data(&pixels).unwrap();
    file
}

/// A token's shape, put together here so that no file of the project holds one.
fn token() -> String {
    ["gh", "p_", "Zq8LmN3vRt6YwB1c", "Hd5Kf9Gs2Jp7Xa4Ue0Vi"].concat()
}

pub trait Judged {
    /// Asserts the verdict, and that all its reasons have a fix and lie in one stage. They must hold each of `parts`.
    fn because(self, verdict: &str, stage: &str, parts: &[&str]) -> Self;

    /// A stage's label, else its status.
    fn label(&self, stage: &str) -> String;

    /// The message of each finding, a line each.
    fn messages(&self) -> String;
}

impl Judged for Run {
    #[track_caller]
    fn because(self, verdict: &str, stage: &str, parts: &[&str]) -> Self {
        let run = self.is(verdict);
        let all = run.record["verdict"]["reasons"].as_array().unwrap();
        let deciding: Vec<&Value> = all.iter().filter(|reason| reason["verdict"] == verdict).collect();
        for reason in deciding {
            assert_eq!(reason["stage"], stage, "{}", run.reasons());
            assert!(reason["fix"].as_str().is_some_and(|fix| !fix.is_empty()), "{}", run.reasons());
        }
        assert!(!run.reasons().contains("{{"), "{}", run.reasons());
        parts.iter().for_each(|part| has!(run.reasons(), part));
        run
    }

    fn label(&self, stage: &str) -> String {
        let stage = self.stage(stage);
        text(if stage["label"].is_null() { &stage["status"] } else { &stage["label"] })
    }

    fn messages(&self) -> String {
        self.list("findings").iter().map(|finding| text(&finding["message"]) + "\n").collect()
    }
}
