//! A scratch repository, and the built binary run inside it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

/// A folder with a project in `root`, and beside it a `bin` that comes first on PATH.
pub struct Repo {
    scratch: TempDir,
    pub root: PathBuf,
    env: BTreeMap<String, String>,
}

impl Repo {
    /// An empty folder that git does not know.
    pub fn plain() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let outside = scratch.path().canonicalize().unwrap();
        let root = outside.join("repo");
        fs::create_dir(&root).unwrap();
        let env = [
            ("PATH", format!("{}/bin:{}", outside.display(), std::env::var("PATH").unwrap())),
            ("GIT_CONFIG_GLOBAL", format!("{}/gitconfig", outside.display())),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_CEILING_DIRECTORIES", outside.display().to_string()),
            ("GATE_CACHE_DIR", format!("{}/cache", outside.display())),
            // Stand-ins leave their traces here, also from a sandbox.
            ("SIDE", format!("{}/side", outside.display())),
            ("GATE_SANDBOX_ENV", "SIDE".into()),
            ("GATE_SANDBOX_WRITABLE", format!("{}/side", outside.display())),
        ];
        fs::create_dir(outside.join("side")).unwrap();
        fs::write(outside.join("gitconfig"), "[user]\nname = test\nemail = test@example.com\n").unwrap();
        Self { scratch, root, env: env.into_iter().map(|(name, value)| (name.into(), value)).collect() }
    }

    /// A git repository on `main`, with no commit.
    pub fn new() -> Self {
        let repo = Self::plain();
        repo.sh("git init -q -b main");
        repo
    }

    /// A repository whose `.gate/p.toml` is this text.
    pub fn with(pipeline: &str) -> Self {
        let repo = Self::new();
        repo.write(".gate/p.toml", pipeline);
        repo
    }

    /// A repository that holds a copy of `tests/fixtures/NAME`, committed. A `.in` ending is dropped,
    /// since Cargo and git give some file names a meaning.
    pub fn from_fixture(name: &str) -> Self {
        let repo = Self::new();
        repo.sh(&format!("cp -R '{}/.' .", fixture(name).display()));
        repo.sh(r#"find . -name '*.in' -exec sh -c 'mv "$0" "${0%.in}"' {} \;"#);
        repo.commit();
        repo
    }

    /// A path beside the repository.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Moves the commands that follow into another folder.
    pub fn at(mut self, root: PathBuf) -> Self {
        self.root = root;
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Replaces text that the file must hold.
    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(from), "{path} does not hold {from:?}");
        self.write(path, text.replace(from, to))
    }

    /// Saves a file as Windows editors do: with a BOM and CRLF.
    pub fn resave(&self, path: &str) -> &Self {
        self.write(path, format!("\u{feff}{}", self.read(path).replace('\n', "\r\n")))
    }

    pub fn script(&self, path: &str, body: &str) -> &Self {
        self.write(path, format!("#!/usr/bin/env bash\n{body}\n"));
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Puts a stand-in for a tool on PATH.
    pub fn tool(&self, name: &str, body: &str) -> &Self {
        self.script(self.outside("bin").join(name).to_str().unwrap(), body)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    pub fn commit(&self) -> &Self {
        self.sh("git add -A && git commit -q --allow-empty -m change");
        self
    }

    /// Commits what is there, and starts a branch for the change.
    pub fn branch(&self) -> &Self {
        self.commit().sh("git checkout -q -b change");
        self
    }

    pub fn status(&self) -> String {
        self.sh("git status --porcelain --untracked-files=all")
    }

    /// A command that sees none of the variables by which gate knows CI, git hooks and colour.
    pub fn command(&self, program: &str) -> Command {
        // A shell has its background jobs ignore SIGINT, and all that they start would inherit that.
        // SAFETY: the default disposition runs no code of ours.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        let mut command = Command::new(program);
        let foreign =
            ["CI", "GITHUB_", "GITLAB_", "GIT_", "GATE_", "AWS_", "NO_COLOR", "CLICOLOR", "CARGO_TARGET_DIR"];
        for (name, _) in std::env::vars().filter(|(name, _)| foreign.iter().any(|it| name.starts_with(it))) {
            command.env_remove(name);
        }
        // A scripted model answers from files that the cache cannot see.
        command.envs(self.env.contains_key("GATE_MODEL_COMMAND").then_some(("GATE_NO_CACHE", "1")));
        command.current_dir(&self.root).envs(&self.env).env("GATE", env!("CARGO_BIN_EXE_gate"));
        command.stdin(Stdio::null());
        command
    }

    /// Runs a shell script that must succeed, in which `$GATE` is the binary.
    pub fn sh(&self, script: &str) -> String {
        let output = self.finish(self.command("bash").args(["-ec", script]));
        assert_eq!(output.code, 0, "{script}\n{}", output.all());
        output.stdout
    }

    pub fn gate_command(&self, arguments: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_gate"));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn gate(&self, arguments: &str) -> Output {
        self.finish(&mut self.gate_command(arguments))
    }

    fn finish(&self, command: &mut Command) -> Output {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        assert!(!stderr.contains("panicked at src/"), "{stderr}");
        Output { code: output.status.code().unwrap_or(-1), stdout, stderr, root: self.root.clone() }
    }

    /// `gate run ARGUMENTS --format json`.
    pub fn run(&self, arguments: &str) -> Run {
        let output = self.gate(&format!("run {arguments} --format json"));
        let record = output.json();
        assert_eq!(record["verdict"]["exit"], output.code, "{}", output.all());
        Run { record, stderr: output.stderr }
    }

    /// The message of a command that must end with exit 2.
    #[track_caller]
    pub fn refused(&self, arguments: &str) -> String {
        let output = self.gate(arguments);
        assert_eq!(output.code, 2, "{}", output.all());
        output.steady()
    }
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    root: PathBuf,
}

impl Output {
    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}", self.all()))
    }

    /// Both streams, without what differs from run to run.
    pub fn steady(&self) -> String {
        steady(&self.all().replace(self.root.to_str().unwrap(), "ROOT"))
    }
}

/// Text with its durations, times and run ids replaced.
pub fn steady(text: &str) -> String {
    [
        (r"\d{8}[-T]\d{6}[-\w.]*", "ID"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "DATE"),
        (r"\b[0-9a-f]{40}\b", "COMMIT"),
        (r"- gate: \d\S*", "- gate: VERSION"),
        (r" +\b\d+(\.\d+)? ?m?s\b", " TIME"),
    ]
    .iter()
    .fold(text.to_owned(), |text, (from, to)| regex::Regex::new(from).unwrap().replace_all(&text, *to).into())
}

/// A run's record.
pub struct Run {
    pub record: Value,
    pub stderr: String,
}

impl Run {
    /// Asserts the verdict.
    #[track_caller]
    pub fn is(self, verdict: &str) -> Self {
        let (found, reasons) = (&self.record["verdict"]["name"], self.reasons());
        assert_eq!(
            found,
            verdict,
            "\n{reasons}\n{:#?}\n{:#?}\n{}",
            self.statuses(),
            self.findings(),
            self.stderr
        );
        self
    }

    pub fn list(&self, key: &str) -> &[Value] {
        self.record[key].as_array().unwrap()
    }

    #[track_caller]
    fn named(&self, key: &str, id: &str) -> &Value {
        let found = self.list(key).iter().find(|item| item["id"] == id);
        found.unwrap_or_else(|| panic!("no {id} among the {key}\n{:#?}", self.statuses()))
    }

    #[track_caller]
    pub fn step(&self, id: &str) -> &Value {
        self.named("steps", id)
    }

    #[track_caller]
    pub fn stage(&self, id: &str) -> &Value {
        self.named("stages", id)
    }

    /// A step's status, or for a skipped one its kind.
    #[track_caller]
    pub fn status(&self, id: &str) -> &str {
        let step = self.step(id);
        step["skip_kind"].as_str().or(step["status"].as_str()).unwrap()
    }

    /// `ID STATUS` for each step that applies.
    pub fn statuses(&self) -> Vec<String> {
        let ids = self.list("steps").iter().map(|step| step["id"].as_str().unwrap());
        // The search for conflict markers shows only when it finds one.
        let is_idle = |id: &str| id == "conflict-markers" && self.status(id) != "failed";
        ids.filter(|id| self.status(id) != "not_applicable" && !is_idle(id))
            .map(|id| format!("{id} {}", self.status(id)))
            .collect()
    }

    /// `SEVERITY STEP FILE:LINE RULE` for each finding, without the parts that it lacks.
    pub fn findings(&self) -> Vec<String> {
        let line = |finding: &Value| {
            let mut line = format!("{} {}", text(&finding["severity"]), text(&finding["step"]));
            for (before, key) in [(" ", "file"), (":", "line"), (" ", "rule")] {
                if !finding[key].is_null() {
                    line += &format!("{before}{}", text(&finding[key]));
                }
            }
            line
        };
        self.list("findings").iter().map(line).collect()
    }

    /// `RULE: BECAUSE (FIX)`, a line for each reason.
    pub fn reasons(&self) -> String {
        let line =
            |it: &Value| format!("{}: {} ({})", text(&it["rule"]), text(&it["because"]), text(&it["fix"]));
        self.record["verdict"]["reasons"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Waits for something that another process does.
#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Asserts that text holds each of some parts.
macro_rules! has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains($part), "{:?} is not in:\n{text}", $part);)+
    }};
}
