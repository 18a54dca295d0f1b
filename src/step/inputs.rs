//! Works out all that a step's result depends on.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexSet;
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use crate::cache::Key;
use crate::expr::{self, Context, ExprError};
use crate::pipeline::dag::Edge;
use crate::pipeline::{Caching, Dependencies};
use crate::plan::{Plan, Unit};
use crate::process::Launch;
use crate::repo::globs::{GlobError, Globs};
use crate::repo::{RepoError, Survey, paths};
use crate::text::{self, re};

/// Stands for the root, so that worktrees and clones share results.
pub const ROOT: &str = "\u{1}root";

/// Why a step's result cannot be reused.
#[derive(Debug, thiserror::Error)]
pub enum Unkeyed {
    #[error(transparent)]
    Expression(#[from] ExprError),
    #[error(transparent)]
    Glob(#[from] GlobError),
    #[error(transparent)]
    Repo(#[from] RepoError),
    #[error("it needs the service {0}")]
    Service(String),
    #[error("too much of what git ignores would have to be read; see `cache.ignored_except`")]
    TooMuchIgnored,
    #[error("its `cache.probe` fails")]
    Probe,
}

/// What is known of the machine since the last command ended.
#[derive(Default)]
pub struct Known {
    survey: Mutex<Option<Arc<Survey>>>,
    /// Whether the list of files that the plan was made with may be out of date.
    has_run: AtomicBool,
    facts: Mutex<HashMap<String, String>>,
    probes: Mutex<HashMap<String, Option<String>>>,
}

fn held<T>(lock: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Known {
    /// Any command may have changed any file.
    pub fn forget(&self) {
        self.has_run.store(true, Relaxed);
        *held(&self.survey) = None;
        held(&self.facts).clear();
    }

    fn survey(&self, plan: &Plan) -> Result<Arc<Survey>, RepoError> {
        let mut known = held(&self.survey);
        let fresh = || {
            if self.has_run.load(Relaxed) {
                plan.repo.survey_again().map(Arc::new)
            } else {
                plan.repo.survey()
            }
        };
        let survey = known.clone().map_or_else(fresh, Ok)?;
        Ok(known.insert(survey).clone())
    }

    fn fact(&self, name: String, find: impl FnOnce() -> String) -> String {
        let known = held(&self.facts).get(&name).cloned();
        known.unwrap_or_else(|| held(&self.facts).entry(name).or_insert(find()).clone())
    }
}

pub struct Inputs {
    pub key: Key,
    /// Differs after any write to a file that counts, even one that was undone.
    pub stamp: blake3::Hash,
    /// The files that count, for saying which has changed.
    pub files: Box<dyn Fn() -> Key + Send + Sync>,
}

/// The tables that hold for a step: the pipeline's, its kind of project's and its own.
pub fn tables<'a>(plan: &'a Plan, unit: &'a Unit) -> Vec<&'a Dependencies> {
    let of_project = unit.project.as_ref().map(|project| &plan.pipeline.projects[&project.kind].cache);
    [Some(&plan.pipeline.cache), of_project, Caching::table(&unit.step.cache)].into_iter().flatten().collect()
}

/// The files on disk that a path with `*` names, and those in a folder that it names.
pub fn on_disk(dir: &Path, written: &str) -> Vec<PathBuf> {
    let pattern = dir
        .join(written)
        .to_string_lossy()
        .split('*')
        .map(glob::Pattern::escape)
        .collect::<Vec<_>>()
        .join("*");
    let pattern = pattern.strip_suffix("/**").unwrap_or(&pattern);
    let walk = |path: PathBuf| {
        ignore::WalkBuilder::new(path)
            .standard_filters(false)
            .build()
            .flatten()
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .map(ignore::DirEntry::into_path)
    };
    glob::glob(pattern).into_iter().flatten().flatten().flat_map(walk).collect()
}

/// A program, its interpreter, and what is installed beside it.
fn program(plan: &Plan, launch: &Launch, path: &Path, beside: &[String], depth: usize) -> String {
    let mut start = [0; 256];
    std::fs::File::open(path).and_then(|mut file| std::io::Read::read(&mut file, &mut start)).ok();
    let interpreter = re!(r"^#!\s*(?:\S*/env\s+(?:-S\s+)?)?([^\s\x00]+)")
        .captures(&String::from_utf8_lossy(&start))
        .and_then(|found| launch.which(&found[1]))
        .filter(|_| depth == 0);
    let folders = [Some(path.to_owned()), path.canonicalize().ok()]
        .into_iter()
        .flatten()
        .filter_map(|path| Some(glob::Pattern::escape(&path.parent()?.to_string_lossy())));
    let names = folders.flat_map(|folder| {
        beside
            .iter()
            .flat_map(move |near| glob::glob(&format!("{folder}/{near}")).into_iter().flatten().flatten())
    });
    let names: BTreeSet<_> = names.filter_map(|found| found.file_name().map(ToOwned::to_owned)).collect();
    format!(
        "{:?} {names:?} {:?}",
        plan.repo.digest_of(path),
        interpreter.map(|path| program(plan, launch, &path, beside, 1))
    )
}

/// A digest of the files that git ignores, but for some. `None` if they are too many or too large.
fn ignored_files(plan: &Plan, except: &[String]) -> Option<String> {
    const MOST: (usize, u64) = (20_000, 512 * text::MIB);
    let (except, root) = (
        Globs::new(
            &[
                except,
                &plan.pipeline.paths.reports,
                &plan.request.written,
                &[format!("/{}/**", crate::record::store::OUT)],
            ]
            .concat(),
        )
        .ok()?,
        plan.repo.root.clone(),
    );
    let counts = move |path: &Path| {
        path.strip_prefix(&root).is_ok_and(|inner| {
            !except.matches(&inner.to_string_lossy()) && !except.matches(&format!("{}/", inner.display()))
        })
    };
    let tops =
        plan.repo.ignored().ok()?.into_iter().map(|top| plan.repo.root.join(top)).filter(|top| counts(top));
    let walk = |top: PathBuf| {
        let counts = counts.clone();
        ignore::WalkBuilder::new(top)
            .standard_filters(false)
            .filter_entry(move |entry| counts(entry.path()))
            .build()
            .flatten()
    };
    let files: BTreeSet<PathBuf> = tops
        .flat_map(walk)
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.is_file())
        .take(MOST.0 + 1)
        .collect();
    (files.len() <= MOST.0
        && files.iter().filter_map(|file| file.metadata().ok()).map(|facts| facts.len()).sum::<u64>()
            <= MOST.1)
        .then_some(())?;
    let each: Vec<String> = files
        .iter()
        .map(|file| format!("{:?} {:?}", file.strip_prefix(&plan.repo.root), plan.repo.digest_of(file)))
        .collect();
    Some(text::digest(each.iter().map(String::as_str)))
}

/// Whether an earlier step that it needs may have made something for it out of any file.
fn needs_others(plan: &Plan, unit: usize) -> Result<bool, Unkeyed> {
    let earlier = plan.dag.reach(&[NodeIndex::new(unit)], Incoming, |edge| edge == Edge::Needs);
    let earlier = || {
        earlier
            .iter()
            .filter(|node| node.index() != unit)
            .filter_map(|node| plan.units.get(node.index()))
            .filter(|other| other.gate.may_run())
    };
    match earlier().find(|other| other.step.service.is_some()) {
        Some(service) => Err(Unkeyed::Service(service.id.clone())),
        None => Ok(earlier().any(|other| other.step.value.is_none())),
    }
}

/// `asked` is what the step does: its commands, or its prompts.
pub fn of(
    plan: &Plan,
    known: &Known,
    index: usize,
    context: &Context,
    launch: &Launch,
    asked: &str,
) -> Result<Inputs, Unkeyed> {
    let step = Keyed { plan, known, index, unit: &plan.units[index], context, launch, asked };
    let mut key = Key::default();
    key.add("gate's version", env!("CARGO_PKG_VERSION"));
    key.add("the command", step.portable(&format!("{} {asked}", launch.dir.display())));
    step.add_variables(&mut key)?;
    step.add_programs(&mut key)?;
    step.add_named_ignored_files(&mut key)?;
    step.add_other_ignored_files(&mut key)?;
    step.add_probes(&mut key)?;
    step.with_files(key)
}

/// The step whose key is being made.
struct Keyed<'a> {
    plan: &'a Plan,
    known: &'a Known,
    index: usize,
    unit: &'a Unit,
    context: &'a Context,
    launch: &'a Launch,
    asked: &'a str,
}

/// Which files of the tree count for a step.
struct Counted {
    home: String,
    /// Within `home`.
    own: Arc<Globs>,
    /// `None` for the whole tree.
    wide: Option<Arc<Globs>>,
    policy: Arc<Globs>,
    outputs: Arc<Globs>,
    /// The same for steps that count the same files.
    name: String,
}

impl Counted {
    fn has(&self, file: &str) -> bool {
        let is_own = paths::within(&self.home, file).is_some_and(|inner| self.own.matches(inner));
        let is_wide =
            || self.wide.as_ref().is_none_or(|wide| wide.matches(file)) && !self.policy.matches(file);
        (is_own || is_wide()) && !self.outputs.matches(file)
    }
}

impl Keyed<'_> {
    /// One list of `[cache]`, from every table that holds for the step.
    fn listed(&self, part: fn(&Dependencies) -> &[String]) -> Result<Vec<String>, ExprError> {
        let mut words = Vec::new();
        for table in tables(self.plan, self.unit) {
            words.extend(expr::words(part(table), self.context)?);
        }
        Ok(words)
    }

    fn portable(&self, text: &str) -> String {
        let repo = &self.plan.repo;
        text.replace(&*repo.root.to_string_lossy(), ROOT).replace(&*repo.home.to_string_lossy(), ROOT)
    }

    /// Where the command runs, from the root.
    fn folder(&self) -> String {
        self.launch
            .dir
            .strip_prefix(&self.plan.repo.root)
            .unwrap_or(Path::new(""))
            .to_string_lossy()
            .into_owned()
    }

    fn add_variables(&self, key: &mut Key) -> Result<(), Unkeyed> {
        let ignored = Globs::new(&self.listed(|table| &table.ignore_env)?)?;
        let mut wanted = self.listed(|table| &table.env)?;
        // A command that reads a variable by name shows that it matters. Its folder is in the key already.
        let read = re!(r"\$\{?([A-Za-z]\w*)").captures_iter(self.asked);
        wanted.extend(read.map(|found| found[1].to_owned()).filter(|name| name != "PWD"));
        let inherited = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, _)| !ignored.matches(name) || wanted.contains(name));
        for (name, value) in inherited.chain(self.launch.env.iter().cloned()).collect::<BTreeMap<_, _>>() {
            key.add(format!("the variable {name}"), self.portable(&value.to_string_lossy()));
        }
        Ok(())
    }

    /// The words that may name a program or a file, but for the step's own files and where it sends output.
    fn words(&self) -> Result<IndexSet<String>, ExprError> {
        let unit = self.unit;
        let read = re!(r#"(>|\btee( -a)?)\s*['"]?[^\s'";|&]+"#).replace_all(self.asked, " ");
        let named = re!(r#"[^\s'"`;|&()<>=$\\]+"#)
            .find_iter(&read)
            .map(|word| word.as_str().to_owned())
            .filter(|word| !word.starts_with('-') && word.len() < 1024);
        let required = unit.step.requires.iter().filter_map(|need| expr::text(&need.tool, self.context).ok());
        let handed = if unit.reads.has("files") { &unit.selection.files[..] } else { &[] };
        let own: HashSet<String> = handed.iter().map(|file| paths::relative(unit.folder(), file)).collect();
        let tools = self.listed(|table| &table.tools)?;
        Ok(named.chain(required).chain(tools).filter(|word| !own.contains(word)).collect())
    }

    fn add_programs(&self, key: &mut Key) -> Result<(), Unkeyed> {
        let (plan, launch) = (self.plan, self.launch);
        let beside = self.listed(|table| &table.beside)?;
        let outputs = self.listed(|table| &table.outputs)?;
        let outputs: HashSet<PathBuf> =
            outputs.iter().flat_map(|output| on_disk(&launch.dir, output)).collect();
        let path = launch.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path);
        for word in self.words()? {
            let as_file = launch.dir.join(&word);
            if outputs.contains(&as_file) {
                continue;
            }
            let find = || {
                launch.which(&word).map(|path| program(plan, launch, &path, &beside, 0)).unwrap_or_default()
            };
            let as_program = self.known.fact(format!("{word} {:?} {path:?}", launch.dir), find);
            if !as_program.is_empty() {
                key.add(format!("the program {}", self.portable(&word)), as_program);
            }
            // A word may also be a script or a configuration that the command is handed.
            if as_file.is_file() {
                key.add(self.portable(&word), plan.repo.digest_of(&as_file));
            }
        }
        Ok(())
    }

    /// Those of `ignored`, in the step's folder and each one above.
    fn add_named_ignored_files(&self, key: &mut Key) -> Result<(), Unkeyed> {
        let repo = &self.plan.repo;
        let describe =
            |file: &PathBuf| self.portable(&format!("{} {:?}", file.display(), repo.digest_of(file)));
        let named = self.listed(|table| &table.ignored)?;
        for above in paths::upwards(&self.folder()) {
            for written in &named {
                let find = || {
                    let files: BTreeSet<String> =
                        on_disk(&repo.root.join(above), written).iter().map(describe).collect();
                    Vec::from_iter(files).join("\n")
                };
                let name = paths::join(above, written);
                key.add(&name, self.known.fact(name.clone(), find));
            }
        }
        Ok(())
    }

    /// All but those of `ignored_except`, if there is such a list.
    fn add_other_ignored_files(&self, key: &mut Key) -> Result<(), Unkeyed> {
        let unread = self.listed(|table| &table.ignored_except)?;
        if unread.is_empty() {
            return Ok(());
        }
        let sum =
            self.known.fact(unread.join("\0"), || ignored_files(self.plan, &unread).unwrap_or_default());
        if sum.is_empty() {
            return Err(Unkeyed::TooMuchIgnored);
        }
        key.add("a file that git ignores", sum);
        Ok(())
    }

    fn add_probes(&self, key: &mut Key) -> Result<(), Unkeyed> {
        for probe in tables(self.plan, self.unit).into_iter().filter_map(|table| table.probe.as_ref()) {
            let command = expr::render(probe, expr::Escape::Shell, self.context)?;
            let probe = Launch { command, ..self.launch.clone() };
            let name = format!("{} {:?}", probe.command, probe.dir);
            let said = held(&self.known.probes).entry(name).or_insert_with(|| probe.output()).clone();
            let said = said.ok_or(Unkeyed::Probe)?;
            key.add(format!("the output of `{}`", text::clip(&probe.command, 60)), self.portable(&said));
        }
        Ok(())
    }

    /// A pipeline's own files, which bear on a result only through the command, and its reports.
    fn policy_files(&self) -> Vec<String> {
        let plan = self.plan;
        let mut globs = vec!["/.gate/*.toml".to_owned(), "/.gate/{packs.lock,flaky.json}".to_owned()];
        let in_tree = plan.sources.iter().filter(|label| !label.contains(':'));
        globs.extend(in_tree.map(|label| format!("/{}", globset::escape(label))));
        globs.extend(plan.pipeline.paths.reports.iter().chain(&plan.request.written).cloned());
        globs
    }

    fn counted(&self) -> Result<Counted, Unkeyed> {
        let (step, folder) = (&self.unit.step, self.folder());
        let is_narrow = !needs_others(self.plan, self.index)? && !step.files.is_empty() && step.ask.is_none();
        let (mut own, mut wide) = (Vec::new(), None);
        if is_narrow {
            own = expr::words(&[&step.files[..], &step.widen].concat(), self.context)?;
            own.retain(|glob| !glob.starts_with('!'));
            wide = Some(self.listed(|table| &table.files)?);
        }
        let outputs =
            self.listed(|table| &table.outputs)?.into_iter().map(|output| paths::join(&folder, &output));
        let outputs: Vec<String> =
            outputs.flat_map(|path| [format!("/{path}"), format!("/{path}/**")]).collect();
        Ok(Counted {
            name: format!("{own:?} {wide:?} {outputs:?} {}", self.unit.folder()),
            home: self.unit.folder().to_owned(),
            own: Globs::new(&own)?,
            wide: wide.as_deref().map(Globs::new).transpose()?,
            policy: Globs::new(&self.policy_files())?,
            outputs: Globs::new(&outputs)?,
        })
    }

    /// Completes the key with the files of the tree.
    fn with_files(&self, mut key: Key) -> Result<Inputs, Unkeyed> {
        let counted = self.counted()?;
        let survey = self.known.survey(self.plan)?;
        let [content, stamp] = survey.sum(&counted.name, &|file| counted.has(file));
        key.add("its files", content.as_bytes());
        let files = move || {
            let mut each = Key::default();
            survey
                .files()
                .filter(|(file, _)| counted.has(file))
                .for_each(|(file, digest)| each.add(file, digest));
            each
        };
        Ok(Inputs { key, stamp, files: Box::new(files) })
    }
}
