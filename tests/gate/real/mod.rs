//! The stack presets against real tools.

mod confinement;
mod coverage;
mod dart;
mod differential;
mod examples;
mod go;
mod guides;
mod hooks;
mod import;
mod installs;
mod jvm;
mod lock_files;
mod models;
mod monorepo;
mod mutation;
mod node;
mod observe;
mod packs;
mod php;
mod python;
mod release;
mod runners;
mod rust;
mod selection;
mod servers;
mod shortcuts;
mod stand_ins;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Repo, Run, text};

/// A repository with these files committed on `main`, on a branch for the change.
fn project(files: &str) -> Repo {
    let repo = Repo::new().env("GOPROXY", "off").env("CARGO_NET_OFFLINE", "true").env("UV_OFFLINE", "1");
    let flake = repo.outside("flake").display().to_string();
    repo.add(files).branch();
    repo.env("FLAKE", flake)
}

fn tools() -> String {
    std::env::var("GATE_TOOLS").expect("GATE_TOOLS, which scripts/real-tests sets")
}

trait Trial {
    /// Writes files, each of which starts with a line `--- PATH`.
    fn add(&self, files: &str) -> &Self;

    /// Fills `node_modules` with links to the installed packages.
    fn with_node_modules(self) -> Self;

    /// A run without reruns, which must leave `git status` as it was.
    fn trial(&self, arguments: &str) -> Run;

    /// Drops the uncommitted change.
    fn undo(&self) -> &Self;

    /// Makes the sample's flaky test fail once: it removes the file `$FLAKE`, and fails if that was there.
    /// No cached pass may stand in for it.
    fn trip(&self) -> &Self;

    /// Asserts that a test which fails once is run again and quarantined, and gives its entry. Its
    /// neighbour, which adds a byte to `$FLAKE.other` each time, must run again only with the whole command.
    fn quarantines(&self, step: &str, test: &str) -> Value;

    /// Asserts that the quarantined test guards `module` until it is cleared.
    fn guards_until_cleared(&self, test: &str, module: &str);
}

impl Trial for Repo {
    fn add(&self, files: &str) -> &Self {
        for file in files.split("\n--- ").skip(1).map(str::trim_end) {
            let (path, content) = file.split_once('\n').unwrap_or((file, ""));
            self.write(path, if content.is_empty() { String::new() } else { format!("{content}\n") });
        }
        self
    }

    fn with_node_modules(self) -> Self {
        self.sh(&format!(
            "echo node_modules >>.git/info/exclude; mkdir -p node_modules
             ln -s '{}'/node/node_modules/{{*,.bin}} node_modules",
            tools()
        ));
        self
    }

    #[track_caller]
    fn trial(&self, arguments: &str) -> Run {
        let before = self.status();
        let run = self.run(&format!("{arguments} --rerun_count=0"));
        assert_eq!(self.status(), before, "the run changed `git status`");
        run
    }

    fn undo(&self) -> &Self {
        self.sh("git reset -q --hard && git clean -qfd");
        self
    }

    fn trip(&self) -> &Self {
        fs::write(self.outside("flake"), "").unwrap();
        fs::remove_dir_all(self.outside("cache")).ok();
        self
    }

    #[track_caller]
    fn quarantines(&self, step: &str, test: &str) -> Value {
        fs::write(self.outside("flake.other"), "").unwrap();
        self.trip().run("check --scope full --only tests --rerun_count=2").is("PASS_WITH_WARNINGS");
        let entries = self.json(".gate/flaky.json")["entries"].clone();
        let [entry] = &entries.as_array().unwrap()[..] else { panic!("{entries:#}") };
        assert_eq!((text(&entry["suite"]), text(&entry["test_id"])), (step.into(), test.into()));
        assert_eq!(entry["evidence"], json!({"reruns": 2, "passes": 2, "failures": 0}));
        assert_eq!(fs::read(self.outside("flake.other")).unwrap().len(), 2, "runs of the other test");
        entry.clone()
    }

    #[track_caller]
    fn guards_until_cleared(&self, test: &str, module: &str) {
        self.commit().write(module, self.read(module) + "\n");
        self.trip().trial("quick").is("PASS");
        let guarded = self.trial("quick --lane=full").is("FAIL");
        has!(guarded.findings().join("\n"), &format!("{module} quarantined-module"));

        let clear = format!("flaky clear '{test}'");
        let status = || text(&self.json(".gate/flaky.json")["entries"][0]["status"]);
        assert_eq!((self.trip().gate(&clear).code, status()), (1, "quarantined".into()));
        assert_eq!((self.gate(&clear).code, status()), (0, "cleared".into()));
        self.trial("quick --lane=full").is("PASS");
    }
}

trait Expect {
    /// Asserts every finding, in any order.
    fn finds(self, expected: &[&str]) -> Self;

    /// Asserts the status of every step that applies and is in scope, in any order.
    fn ran(self, expected: &[&str]) -> Self;

    /// Asserts how many of a step's tests passed, failed and were skipped.
    fn counts(self, step: &str, expected: [u64; 3]) -> Self;

    fn command(&self, step: &str) -> String;
}

#[track_caller]
fn same(run: &Run, mut found: Vec<String>, expected: &[&str]) {
    let mut expected = expected.to_vec();
    expected.sort_unstable();
    found.sort_unstable();
    let messages: Vec<_> = run.list("findings").iter().map(|finding| text(&finding["message"])).collect();
    assert_eq!(found, expected, "\n{}\n{messages:#?}\n{}", run.reasons(), run.stderr);
}

impl Expect for Run {
    #[track_caller]
    fn finds(self, expected: &[&str]) -> Self {
        same(&self, self.findings(), expected);
        self
    }

    #[track_caller]
    fn ran(self, expected: &[&str]) -> Self {
        let in_scope = self.statuses().into_iter().filter(|status| !status.ends_with(" out_of_scope"));
        same(&self, in_scope.collect(), expected);
        self
    }

    #[track_caller]
    fn counts(self, step: &str, [passed, failed, skipped]: [u64; 3]) -> Self {
        let expected = json!({"passed": passed, "failed": failed, "skipped": skipped});
        assert_eq!(self.step(step)["tests"], expected, "{}", self.command(step));
        self
    }

    #[track_caller]
    fn command(&self, step: &str) -> String {
        text(&self.step(step)["command"])
    }
}
