use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::selection::{self, Selection};
use super::standing::{self, Standing};
use super::subject::Subject;
use super::{Exit, audience, complain, print};
use crate::pipeline::{Diagnostic, Diagnostics, Loaded};
use crate::plan::{Plan, Request};
use crate::record::{Run, Status};
use crate::repo::Repo;
use crate::report;
use crate::report::progress::Progress;
use crate::step::Runner;
use crate::verdict::own;
use crate::{engine, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    output: Output,
    /// How long a step may take, as `90s` or `2m`, unless it has a `timeout` of its own
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    /// Start later stages on idle cores, and drop their results if an earlier one fails
    #[arg(long)]
    speculate: bool,
    /// After each change to a file, run the affected steps again
    #[arg(long, conflicts_with = "no_cache")]
    watch: bool,
}

/// How a run is carried out and reported.
#[derive(clap::Args, Default)]
pub struct Output {
    /// How many steps run at once [default: the number of cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Do not read or write the cache
    #[arg(long)]
    no_cache: bool,
    /// Read the shared cache, and write only to this machine's
    #[arg(long)]
    cache_read_only: bool,
    /// The report for stdout: text, json, markdown, html, sarif, junit, gitlab, github, in-toto, or one that the pipeline defines
    #[arg(long, value_name = "NAME", default_value = "text")]
    format: String,
    /// Also write a report to a file
    #[arg(long, value_name = "NAME=PATH", value_parser = name_and_path)]
    report: Vec<(String, PathBuf)>,
    /// Show the tools' output as it comes
    #[arg(short, long)]
    verbose: bool,
}

fn name_and_path(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    parts.map(|(name, path)| (name.to_owned(), path.into())).ok_or("expected NAME=PATH, as in json=run.json")
}

fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !["", "0", "false"].contains(&value.as_str()))
}

impl Output {
    /// As with no flags.
    pub fn plain() -> Self {
        Self { format: "text".into(), ..Self::default() }
    }

    pub fn check(&self, loaded: &Loaded) -> Result<(), Diagnostic> {
        let known = report::names(&loaded.pipeline.reports);
        match self
            .report
            .iter()
            .map(|(name, _)| name)
            .chain([&self.format])
            .find(|name| !known.contains(&name.as_str()))
        {
            Some(name) => {
                Err(Diagnostic::new(format!("the pipeline `{}` has no report `{name}`", loaded.name))
                    .help(text::suggest(name, known)))
            }
            None => Ok(()),
        }
    }

    /// The request with what these flags, and their variables, say of the cache.
    pub fn apply(&self, request: Request) -> Request {
        Request {
            no_cache: self.no_cache || is_set("GATE_NO_CACHE"),
            cache_read_only: self.cache_read_only || is_set("GATE_CACHE_READ_ONLY"),
            ..request
        }
    }
}

pub fn run(args: Args, folder: Option<PathBuf>, started_in: PathBuf) -> Exit {
    let mut request = Request { speculate: args.speculate, ..args.selection.into() };
    // It travels as an input, since a pipeline may declare one of that name.
    request.set.extend(args.timeout.map(|time| format!("timeout={time}")));
    start(super::repo()?, request, &args.output, folder, args.watch.then_some(started_in))
}

pub fn judge(home: Arc<Repo>, request: Request, output: &Output, folder: Option<PathBuf>) -> Exit {
    start(home, request, output, folder, None)
}

/// `watch_from` is where a watch starts its runs.
fn start(
    home: Arc<Repo>,
    request: Request,
    output: &Output,
    folder: Option<PathBuf>,
    watch_from: Option<PathBuf>,
) -> Exit {
    let written = home.globs_for(output.report.iter().map(|(_, path)| path));
    let mut request = output.apply(Request { written, ..request });
    standing::withdraw_last(&home.root, &request.pipeline);
    home.look_ahead();
    crate::record::redact::prepare();
    let Subject { repo, loaded, checkout } = Subject::open(home.clone(), &mut request)?;
    output.check(&loaded)?;
    let mut plan = match Plan::new(&loaded, repo, request.clone()) {
        Ok(plan) => plan,
        Err(faults) => return invalid(loaded, faults, &output.format),
    };
    let standing = Standing::of(&loaded, &plan)?;
    if standing.withdraw(&plan)? && checkout.is_none() {
        // The plan has listed a file that is now gone.
        plan = Plan::new(&loaded, super::repo()?, request)?;
    }
    let Some(started_in) = watch_from else { return carry_out(plan, loaded, output, folder) };
    drop(checkout);
    let standing = home.globs_for(standing.all.iter().map(|(_, path)| path));
    super::watch::run(&home, &[standing, plan.request.written.clone()].concat(), started_in)
}

fn execute(
    plan: &Arc<Plan>,
    definition: serde_json::Value,
    output: &Output,
) -> Result<(Run, Arc<Runner>), Diagnostics> {
    let runnable = plan
        .units
        .iter()
        .filter(|unit| unit.gate.may_run() && unit.step.is_check() && unit.part_of.is_none());
    let progress = Arc::new(Progress::new(&plan.name, runnable.count(), output.verbose));
    let runner = Arc::new(Runner::new(plan.clone(), progress.clone())?);
    let jobs = output.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let run = engine::run(&runner, jobs, definition);
    progress.close();
    Ok((run?, runner))
}

pub fn carry_out(plan: Plan, mut loaded: Loaded, output: &Output, folder: Option<PathBuf>) -> Exit {
    let (standing, plan) = (Standing::of(&loaded, &plan)?.all, Arc::new(plan));
    let (mut run, runner) = execute(&plan, loaded.definition.take(), output)?;
    run.rerun = rerun_command(&plan, &run, folder).map(|line| crate::record::redact::mask(&line).into());
    let of_fixes =
        plan.request.fix_notes.clone().unwrap_or_else(|| Vec::from_iter(fixable_note(&plan, &run)));
    run.notes.splice(0..0, of_fixes.iter().map(|note| crate::record::redact::mask(note).into_owned()));
    // A shard's verdict is not the run's, and must not stand in its reports.
    let standing = if run.shard.is_some() { &[] } else { &standing[..] };
    let exit = conclude(output, run, &plan.repo.home, standing, |run| runner.folder.save(run));
    // The process ends here, and freeing a large run piece by piece would only keep the user waiting.
    let copy = loaded.copy.take();
    std::mem::forget((plan, loaded));
    drop(copy);
    exit
}

/// One of the files through which a step talks to GitHub Actions.
fn github_file(variable: &str) -> Option<std::fs::File> {
    std::fs::File::options().create(true).append(true).open(std::env::var_os(variable)?).ok()
}

/// In GitHub Actions: annotations, and the step's outputs and summary.
fn tell_github(output: &Output, run: &Run) {
    if output.format != "github" {
        // The runner reads both streams, and stdout may be a file of JSON.
        let annotations = report::render("github", run, audience()).unwrap_or_default();
        _ = if output.format == "text" {
            std::io::stdout().write_all(annotations.as_bytes())
        } else {
            std::io::stderr().write_all(annotations.as_bytes())
        };
    }
    if let Some(mut file) = github_file("GITHUB_OUTPUT") {
        let record = run.root.join(&run.folder).join("run.json");
        let [verdict, record] = [run.verdict.name.as_str(), &record.to_string_lossy()].map(text::inert);
        writeln!(file, "verdict={verdict}\nrecord={record}").ok();
    }
    let file = github_file("GITHUB_STEP_SUMMARY");
    if let Some((mut file, summary)) = file.zip(report::render("markdown", run, audience()).ok()) {
        let used = file.metadata().map_or(0, |facts| facts.len() as usize);
        writeln!(file, "{}", report::github::summary(&summary, used)).ok();
    }
}

/// Writes the reports and the record, and gives the exit code.
pub fn conclude(
    output: &Output,
    mut run: Run,
    root: &Path,
    standing: &[(String, PathBuf)],
    save: impl Fn(&Run) -> std::io::Result<()>,
) -> Exit {
    run.root = root.to_owned();
    let deliver = |run: &Run| {
        let due = standing.iter().map(|(name, path)| report::write_if_due(name, path, run));
        let asked = output.report.iter().map(|(name, path)| report::write(name, path, run));
        let mut faults: Vec<String> =
            due.chain(asked).filter_map(Result::err).map(|fault| fault.to_string()).collect();
        let shown = report::render(&output.format, run, audience())
            .map_err(|fault| faults.push(fault.to_string()))
            .ok();
        faults.extend(save(run).err().map(|error| format!("cannot write the record: {error}")));
        (shown, faults)
    };
    let (mut shown, faults) = deliver(&run);
    if let Some(verdict) = faults.first().and_then(|fault| own::without_report(&run.verdict, fault.clone())) {
        run.verdict = verdict;
        shown = deliver(&run).0;
    }
    let is_delivered = faults.is_empty();
    if !is_delivered {
        complain(&Diagnostics(faults.into_iter().map(Diagnostic::new).collect()));
    }
    let printed =
        super::print_as(&output.format, &shown.unwrap_or_default()).map_err(|fault| complain(&fault));
    let exit = match run.verdict.exit {
        // A trial whose record is lost would drop out of the overview in silence.
        ..=3 if run.policy.warn_only => {
            if is_delivered && printed.is_ok() {
                0
            } else {
                3
            }
        }
        0 if printed.is_err() => 3,
        exit => exit,
    };
    if is_set("GITHUB_ACTIONS") {
        tell_github(output, &run);
    }
    std::mem::forget(run);
    Ok(exit)
}

/// A bad argument, which some pipelines report as a verdict of their own.
fn invalid(loaded: Loaded, faults: Diagnostics, format: &str) -> Exit {
    let Some(name) = loaded.pipeline.verdict_on.invalid.clone() else { return Err(faults) };
    let verdict = own::invalid(&name, &faults);
    let inputs =
        loaded.pipeline.inputs.iter().map(|(name, input)| (name.clone(), input.default.clone())).collect();
    let run = Run { verdict, inputs, ..engine::blank(&loaded.name, "", loaded.definition) };
    print(&report::render(format, &run, audience()).map_err(|_| faults)?).map(|_| 2)
}

/// The note on what `gate fix` would do about a run.
fn fixable_note(plan: &Plan, run: &Run) -> Option<String> {
    let count = run.findings.iter().filter(|finding| finding.fixable).count();
    let asked = &plan.request;
    let request = Request {
        pipeline: asked.pipeline.clone(),
        scope: asked.scope,
        base: asked.base.clone(),
        ..Request::default()
    };
    let words: String =
        selection::words(&request).iter().map(|word| format!(" {}", text::quote(word))).collect();
    (count > 0).then(|| format!("`gate fix{words}` would fix {}", text::count(count, "finding")))
}

fn rerun_command(plan: &Plan, run: &Run, folder: Option<PathBuf>) -> Option<String> {
    let bad = run
        .steps
        .iter()
        .filter(|step| step.status == Status::Failed || step.status == Status::Unverified && !step.optional);
    let bad: std::collections::HashSet<&String> = bad.map(|step| &step.id).collect();
    let units = plan.units.iter().filter(|unit| bad.contains(&unit.id));
    // A bare name would mean the stage of that name, or the step in every project.
    let is_ambiguous =
        |id: &str| plan.dag.step(&format!("{id}[.]")).is_some_and(|own| plan.dag.target(id) != Some(own));
    let ids: Vec<String> = units
        .map(|unit| {
            if unit.project.is_some()
                && unit.folder().is_empty()
                && unit.part_of.is_none()
                && is_ambiguous(&unit.id)
            {
                format!("{}[.]", unit.id)
            } else {
                unit.id.clone()
            }
        })
        .collect();
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    let place = folder.into_iter().flat_map(|folder| ["-C".to_owned(), folder.display().to_string()]);
    let words = ["gate".to_owned(), "run".to_owned()]
        .into_iter()
        .chain(selection::again(&plan.request.without_credentials(), &ids))
        .chain(place);
    (!ids.is_empty() && run.verdict.exit < 128)
        .then(|| words.map(|word| text::quote(&word)).collect::<Vec<_>>().join(" "))
}
