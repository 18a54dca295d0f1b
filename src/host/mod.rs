//! What a check or a model may use: the repository's files, commands, and a folder of its own.

mod declarations;
mod outgoing;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::formats::{LineFormat, Locator, Parsed, Reader, Source};
use crate::impact::ImportRules;
use crate::process::{self, Capture, Echo, Ending, Launch, Stop};
use crate::repo::globs::Globs;
use crate::repo::{Change, Edit, Paths, Repo, RepoError, paths};
use crate::text;
use crate::unverified::Unverified;
pub use declarations::{Command, Configured, Declarations};

const LARGEST_FILE: u64 = 16 * text::MIB;
/// How long a command that cleans up may take.
const CLEANUP: Duration = Duration::from_secs(60);

/// Lets a check keep parts of its result from one run to the next.
pub trait Memory: Send + Sync {
    /// A digest of what a command depends on beside the repository's files: variables, programs and installed packages.
    fn surroundings(&self, command: &str) -> Option<String>;
    fn recall(&self, name: &str) -> Option<Vec<u8>>;
    fn keep(&self, name: &str, content: Vec<u8>);
}

type Declare = dyn Fn(&Change) -> Result<Declarations, Unverified> + Send + Sync;

/// Checks run on a thread of their own, so everything here blocks.
pub struct Host {
    pub repo: Arc<Repo>,
    /// Where the step runs, from the root.
    pub folder: String,
    /// The files in scope that the step's `files` matches, if it has that key.
    pub selected: Option<Vec<String>>,
    /// Folders of nested projects that are not the step's to check.
    pub nested: Vec<String>,
    pub formats: IndexMap<String, LineFormat>,
    pub imports: IndexMap<String, ImportRules>,
    pub paths: Paths,
    pub carrying: crate::sandbox::Carrying,
    pub sandbox: crate::sandbox::SandboxSettings,
    /// The folders, within a project, that hold its installed tools.
    pub tool_folders: Vec<String>,
    /// The change in scope. In the full scope every file is new, unless it is asked for with `true`, from its base.
    pub change: Box<dyn Fn(bool) -> Result<Change, RepoError> + Send + Sync>,
    pub declarations: Box<Declare>,
    /// The ports on which services of this run listen.
    pub served: Vec<crate::http::Port>,
    pub launch: Launch,
    pub out: PathBuf,
    pub log: PathBuf,
    pub echo: Option<Echo>,
    /// Tells whoever waits how far a long check has come.
    pub progress: Box<dyn Fn(&str) + Send + Sync>,
    /// `None` where the step's results are not to be reused.
    pub memory: Option<Box<dyn Memory>>,
    /// When the step's time is up, and what to say then.
    pub limit: Option<(Instant, Unverified)>,
    pub stop: watch::Receiver<Stop>,
    pub runtime: tokio::runtime::Handle,
}

/// A command that has ended by itself.
pub struct Ran {
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    /// The last lines of both streams.
    pub ending: String,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }
}

impl Host {
    /// The path from the root of one that an option gives.
    pub fn resolve(&self, path: &str) -> String {
        let path = paths::join(&self.folder, path);
        paths::within(&self.repo.root.to_string_lossy(), &path).map_or_else(|| path.clone(), str::to_owned)
    }

    /// Whether the file lies in the step's folder, and in no project nested there.
    pub fn owns(&self, file: &str) -> bool {
        paths::within(&self.folder, file).is_some()
            && self.nested.iter().all(|nested| paths::within(nested, file).is_none())
    }

    pub fn full(&self, file: &str) -> PathBuf {
        self.repo.root.join(file)
    }

    /// The path from the root of a file in the step's own folder.
    pub fn scratch(&self, name: &str) -> String {
        self.resolve(&self.out.join(name).to_string_lossy())
    }

    pub fn read(&self, file: &str) -> Result<String, Unverified> {
        self.go_on()?;
        text::read(&self.full(file), LARGEST_FILE).map_err(|error| {
            Unverified::new(format!("{file} cannot be read: {error}"), "correct the path, or the file")
        })
    }

    /// Reads JSON or, by the file's ending, YAML.
    pub fn data(&self, file: &str) -> Result<serde_json::Value, Unverified> {
        let source = self.read(file)?;
        let data = match text::re!(r"(?i)\.ya?ml$").is_match(file) {
            true => text::from_yaml(&source).map_err(|error| error.to_string()),
            false => serde_json::from_str(&source).map_err(|error| error.to_string()),
        };
        data.map_err(|cause| {
            Unverified::new(format!("{file} cannot be understood: {cause}"), format!("correct {file}"))
        })
    }

    /// The step's files that match `include` and not `exclude`, from the root.
    pub fn files(&self, include: &[String], exclude: &[String]) -> Result<Vec<&String>, Unverified> {
        let all = match &self.selected {
            Some(selected) => selected,
            None => self.repo.files()?,
        };
        self.among(all, include, exclude)
    }

    pub fn among<'a>(
        &self,
        all: &'a [String],
        include: &[String],
        exclude: &[String],
    ) -> Result<Vec<&'a String>, Unverified> {
        let (include, exclude) = (Globs::new(include)?, Globs::new(exclude)?);
        let counts = |file: &&String| {
            paths::within(&self.folder, file)
                .is_some_and(|inner| include.matches(inner) && !exclude.matches(inner))
        };
        Ok(paths::below(all, &self.folder).iter().filter(counts).collect())
    }

    /// The files on disk that a path, a folder or a glob names, ignored ones included.
    pub fn on_disk(&self, written: &str) -> Result<Vec<String>, Unverified> {
        let path = self.full(&self.resolve(written));
        let below = if path.is_dir() { "/**/*" } else { "" };
        let pattern =
            path.to_string_lossy().split('*').map(glob::Pattern::escape).collect::<Vec<_>>().join("*")
                + below;
        let found = glob::glob(&pattern).into_iter().flatten().flatten().filter(|path| path.is_file());
        let found: Vec<String> = found.map(|path| self.resolve(&path.to_string_lossy())).collect();
        if found.is_empty() {
            Err(Unverified::new(
                format!("there is no file at {written}"),
                "correct the path, or have an earlier step write it",
            ))
        } else {
            Ok(found)
        }
    }

    pub fn parse(&self, format: &str, file: &str) -> Result<Parsed, Unverified> {
        let known = || Reader::catalogue(&self.formats).into_iter().map(|(name, _)| name);
        let reader = Reader::find(format, &self.formats).ok_or_else(|| {
            Unverified::new(format!("unknown format `{format}`"), text::suggest(format, known()))
        })?;
        let locator = Locator::new(&self.repo.root, &self.folder, Some(&self.repo));
        let parsed = reader.read(&Source { path: &self.full(file), locator: &locator, passed: false });
        let mut parsed = parsed.map_err(|cause| {
            Unverified::new(
                format!("{file} cannot be read as {format}: {cause}"),
                "have its tool write it again",
            )
        })?;
        parsed.coverage.iter_mut().for_each(|coverage| locator.drop_generated(coverage));
        Ok(parsed)
    }

    pub fn edits(&self) -> Result<Vec<Edit>, Unverified> {
        Ok(self.repo.edits(&(self.change)(false)?)?)
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        let own = self.launch.env.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone());
        own.or_else(|| std::env::var_os(name))?.into_string().ok().filter(|value| !value.is_empty())
    }

    /// Fails once the run is interrupted or the step's time is up.
    pub fn go_on(&self) -> Result<(), Unverified> {
        match &self.limit {
            _ if *self.stop.borrow() != Stop::No => Err("the run was interrupted".into()),
            Some((deadline, unverified)) if Instant::now() >= *deadline => Err(unverified.clone()),
            _ => Ok(()),
        }
    }

    /// Waits for work that cannot be cancelled, such as a request, and abandons it when the step must end.
    pub fn wait_for<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Unverified> {
        let (sender, receiver) = std::sync::mpsc::channel();
        self.go_on()?;
        std::thread::spawn(move || sender.send(work()));
        loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Ok(result) => return Ok(result),
                Err(std::sync::mpsc::RecvTimeoutError::Timeout) => self.go_on()?,
                Err(_) => return Err("gate failed while running it".into()),
            }
        }
    }

    pub fn run(&self, command: &str) -> Result<Ran, Unverified> {
        self.run_as(&Launch { command: command.to_owned(), ..self.launch.clone() }, self.log.clone(), None)?
            .ok_or_else(|| "it timed out".into())
    }

    /// Runs a command with a log of its own. `None` if it takes longer than `patience`.
    pub fn run_as(
        &self,
        launch: &Launch,
        log: PathBuf,
        patience: Option<Duration>,
    ) -> Result<Option<Ran>, Unverified> {
        let deadline = self
            .limit
            .as_ref()
            .map(|(deadline, _)| *deadline)
            .into_iter()
            .chain(patience.map(|time| Instant::now() + time))
            .min();
        let mut capture = Capture::new(log, None, self.echo.clone());
        let code =
            match self.runtime.block_on(process::run(launch, &mut capture, deadline, self.stop.clone()))? {
                Ending::Exited(code) => Some(code),
                Ending::Killed { .. } => None,
                Ending::TimedOut | Ending::Interrupted => return self.go_on().map(|()| None),
            };
        Ok(Some(Ran { code, stdout: text::decode(&capture.head), ending: capture.ending() }))
    }

    /// Runs a command even after an interrupt or a time-out.
    pub fn clean_up(&self, command: &str) {
        let launch = Launch { command: command.to_owned(), ..self.launch.clone() };
        let (_never, stop) = watch::channel(Stop::No);
        let mut capture = Capture::new(self.log.clone(), None, self.echo.clone());
        self.runtime.block_on(process::run(&launch, &mut capture, Some(Instant::now() + CLEANUP), stop)).ok();
    }

    /// Runs one of gate's scripts with the project's Node, which reads one JSON file and writes another.
    pub fn node<T: serde::de::DeserializeOwned>(
        &self,
        script: &str,
        request: &serde_json::Value,
    ) -> Result<T, Unverified> {
        self.node_in_secret(script, request, &serde_json::Value::Null)
    }

    /// The same, with data that the script finds in `GATE_SECRETS` and that no file holds.
    pub fn node_in_secret<T: serde::de::DeserializeOwned>(
        &self,
        script: &str,
        request: &serde_json::Value,
        secrets: &serde_json::Value,
    ) -> Result<T, Unverified> {
        self.launch
            .which("node")
            .ok_or_else(|| Unverified::new("node is not installed", "install Node.js"))?;
        let [program, asked, answer] = ["script.mjs", "request.json", "answer.json"]
            .map(|name| self.out.join(name).to_string_lossy().into_owned());
        std::fs::write(&program, script)?;
        std::fs::write(&asked, request.to_string())?;
        std::fs::remove_file(&answer).ok();
        let mut launch = Launch {
            command: text::command_line(&["node", &program, &asked, &answer]),
            ..self.launch.clone()
        };
        launch
            .env
            .extend((!secrets.is_null()).then(|| ("GATE_SECRETS".to_owned(), secrets.to_string().into())));
        let ran = self.run_as(&launch, self.log.clone(), None)?.ok_or("it timed out")?;
        let data = self.data(&answer);
        if !secrets.is_null() {
            std::fs::remove_file(&answer).ok();
        }
        let answer = data
            .ok()
            .filter(|_| ran.succeeded())
            .ok_or_else(|| format!("its script broke down: {}", ran.ending))?;
        if let (Some(reason), Some(fix)) = (answer["unverified"].as_str(), answer["fix"].as_str()) {
            return Err(Unverified::new(reason, fix));
        }
        Ok(serde_json::from_value(answer)
            .map_err(|error| format!("its script gave an odd answer: {error}"))?)
    }
}
