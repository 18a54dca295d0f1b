//! Runs a step's command, in batches where its files do not fit one command line.

use std::fs;

use tokio::time::Instant;

use super::Job;
use super::job::Invocation;
use super::reading::{self, Reading, Wanted};
use super::setup::{self, Setup};
use crate::doubt::Doubt;
use crate::expr::{self, Context, Escape};
use crate::observe::Tracer;
use crate::pipeline::Condition;
use crate::plan::Selection;
use crate::process::{self, Capture, Ending, LONGEST_COMMAND, OUTPUT_BYTES};
use crate::record::{Category, Finding, Level, Outcome, Severity};
use crate::repo::paths;
use crate::text::{self, re};
use crate::tools::Call;

/// What the record keeps of output that was parsed, and of a long command.
const KEPT_BYTES: usize = 4096;

/// What came of an invocation, over all its batches.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Attempt {
    #[serde(skip)]
    pub cached: bool,
    #[serde(skip)]
    pub context: Context,
    /// What the report says about how it ran.
    #[serde(skip)]
    pub notes: Vec<String>,
    pub command: Option<String>,
    pub exit_code: Option<i32>,
    /// Whether every batch ran to its own end.
    pub completed: bool,
    pub reading: Reading,
    /// What was read for other stages.
    pub parts: indexmap::IndexMap<String, Reading>,
    /// A crash to report if the tool's errors are all excused: it exited as it does when it breaks down.
    pub odd_exit: Option<Finding>,
    /// Failed exits that no parsed error accounts for.
    unexplained: Vec<(i32, String)>,
    stdout: String,
    cut: bool,
    log: Option<String>,
    fix: Option<String>,
    /// What kept a sandboxed command from showing anything about the change.
    #[serde(skip)]
    pub obstacle: Option<Doubt>,
    /// The test runners that a sandboxed command was seen to start.
    #[serde(skip)]
    pub runners: Vec<Call>,
    #[serde(skip)]
    was_retried: bool,
}

/// Runs the step's own command, and again while it fails and `retries` allows.
pub async fn with_retries(job: &Job, tracer: Option<Tracer>) -> Attempt {
    let step = &job.unit().step;
    let first = Invocation { tracer, ..Invocation::first(job, step.run.as_deref().unwrap_or_default()) };
    let mut last = attempt(job, &first).await;
    for failures in 1..=step.retries {
        if last.is_clean() || last.log.is_none() || job.is_stopping() {
            break;
        }
        let [own, earlier] =
            [job.tag.clone(), format!("{}.try-{failures}", job.tag)].map(|tag| job.log_name(&tag));
        let root = &job.plan().repo.root;
        let is_kept = fs::rename(root.join(own), root.join(&earlier)).is_ok();
        last = Attempt { was_retried: true, ..attempt(job, &first).await };
        if last.is_clean() {
            let message =
                format!("it passed only on a retry, after {}", text::count(failures as usize, "failure"));
            let finding = Finding::new(Level::Warning, message)
                .category(Category::Notice)
                .rule(Some("passed-on-retry"));
            last.reading
                .parsed
                .findings
                .push(finding.suggestion(is_kept.then(|| format!("see {earlier}")).as_deref()));
        }
    }
    last
}

/// Where an older release of a tool refuses one of gate's own flags, it runs again without that.
pub async fn attempt(job: &Job, invocation: &Invocation<'_>) -> Attempt {
    let newer = job.unit().step.tool.as_ref().map_or(&[][..], |tool| &tool.newer);
    let mut template = invocation.template.to_owned();
    loop {
        let attempt = attempt_once(job, &Invocation { template: &template, ..invocation.clone() }).await;
        let is_refused = |flag: &&String| {
            let name = flag.split('=').next().unwrap_or(flag);
            template.contains(&format!(" {flag}"))
                && attempt.unexplained.iter().any(|(_, said)| said.contains(name))
        };
        match newer.iter().find(is_refused) {
            Some(flag) => template = template.replace(&format!(" {flag}"), ""),
            None => return attempt,
        }
    }
}

async fn attempt_once(job: &Job, invocation: &Invocation<'_>) -> Attempt {
    let parts = job
        .unit()
        .step
        .part_stages()
        .into_iter()
        .map(|stage| (stage.to_owned(), Reading::default()))
        .collect();
    let mut attempt = Attempt { parts, ..Attempt::default() };
    let ended = attempt.batches(job, invocation).await;
    job.forget_files();
    match ended {
        Ok(()) => attempt.completed = true,
        Err(why) => {
            attempt.parts.values_mut().for_each(|part| part.doubt = Some(why.clone()));
            attempt.reading.doubt = Some(why);
        }
    }
    attempt
}

pub fn crash(rule: &str, what: String, output: &str) -> Finding {
    let message =
        if output.is_empty() { format!("{what}, and printed nothing") } else { format!("{what}:\n{output}") };
    Finding {
        severity: Severity::Critical,
        ..Finding::new(Level::Error, message).category(Category::Crash).rule(Some(rule)).detail(output)
    }
}

/// Splits the files until each command fits.
pub(super) fn commands(
    template: &str,
    context: &Context,
    files: &[String],
    folder: &str,
    lists_files: bool,
) -> Result<Vec<String>, String> {
    let render = |files: &[String]| {
        let context = context
            .with(lists_files.then(|| ("files", Selection::arguments(files, folder))))
            .sized_for(files.len());
        expr::render(template, Escape::Shell, &context)
            .map_err(|mistake| format!("the command cannot be put together: {mistake}"))
    };
    let whole = render(files)?;
    if whole.len() <= LONGEST_COMMAND
        || !lists_files
        || files.len() < 2
        || render(&files[..1])?.len() > LONGEST_COMMAND
    {
        return Ok(vec![whole]);
    }
    let size = files.len().div_ceil(whole.len() / LONGEST_COMMAND + 1);
    Ok(files
        .chunks(size)
        .map(|batch| commands(template, context, batch, folder, true))
        .collect::<Result<Vec<_>, _>>()?
        .concat())
}

impl Attempt {
    pub fn reused(self, context: Context, log: String) -> Self {
        Self { cached: true, context, log: Some(log), ..self }
    }

    pub fn is_clean(&self) -> bool {
        self.completed && self.exit_code == Some(0)
    }

    pub fn is_reusable(&self) -> bool {
        self.is_clean() && !self.was_retried
    }

    pub fn has_errors(&self) -> bool {
        self.reading.parsed.findings.iter().any(|finding| finding.level == Level::Error)
    }

    /// For a command that could not be started.
    pub fn unstarted(job: &Job, doubt: Doubt) -> Self {
        let reading = || Reading { doubt: Some(doubt.reason.clone()), ..Reading::default() };
        let parts =
            job.unit().step.part_stages().into_iter().map(|stage| (stage.to_owned(), reading())).collect();
        Self { reading: reading(), parts, fix: doubt.fix.clone(), ..Self::default() }
    }

    /// For a command whose work is still in place.
    pub fn passed_over(job: &Job) -> Self {
        let command = job.unit().step.run.clone();
        let passed = Self { command, completed: true, exit_code: Some(0), ..Self::default() };
        passed.reused(job.context.clone(), job.runner.folder.empty_log())
    }

    /// Adds a finding that says why the command failed.
    pub fn explain(&mut self, finding: Finding) {
        self.unexplained.clear();
        self.reading.parsed.findings.push(finding);
    }

    async fn batches(&mut self, job: &Job, invocation: &Invocation<'_>) -> Result<(), String> {
        let (unit, run) = (job.unit(), &job.runner.folder);
        let setup = Setup::new(job, invocation)?;
        self.context = setup.context.clone();
        let io = |error: std::io::Error| format!("gate could not run it: {error}");
        let commands = commands(
            invocation.template,
            &self.context,
            &invocation.files,
            &setup.folder,
            unit.reads.has("files"),
        )?;
        self.command = commands.first().map(|first| text::clip(first.trim(), KEPT_BYTES));
        if commands.iter().all(|command| command.trim().is_empty()) {
            return Err("the command comes to nothing".into());
        }
        self.requirements(job, |tool, missing| setup.lacks(tool, missing))?;
        let Setup { mut launch, folder, out, log, shown_log, .. } = setup;

        let deadline = unit.timeout.map(|timeout| Instant::now() + timeout);
        for (index, command) in commands.into_iter().enumerate() {
            if unit.reads.has("out") {
                fs::remove_dir_all(&out).ok();
                fs::create_dir_all(&out).map_err(io)?;
                for helper in unit.step.tool.iter().flat_map(|tool| tool.helpers.iter()) {
                    fs::write(out.join(&helper.name), &helper.text).map_err(io)?;
                }
            }
            if !launch.dir.is_dir() {
                return Err(format!("its folder {} does not exist", paths::shown(&folder)));
            }
            launch.command = command;
            let own_log = if index == 0 { log.clone() } else { log.with_extension("batch") };
            let wanted = reading::wanted(job, &self.context, &launch.dir)?;
            let stdout = wanted.iter().any(Wanted::reads_stdout).then(|| log.with_extension("stdout"));
            let mut capture = Capture::new(own_log.clone(), stdout.clone(), job.echo());
            let (stop, tracer) = (job.stop.clone(), invocation.tracer.as_ref());
            let ending =
                process::run_observed(&launch, &mut capture, deadline, stop, tracer).await.map_err(io)?;

            let silent = self.log.take().unwrap_or_else(|| run.empty_log());
            self.log = Some(if capture.printed() { shown_log.clone() } else { silent });
            let streams = reading::Streams {
                passed: false,
                both: own_log.clone(),
                stdout: stdout.clone(),
                root: invocation.root.to_owned(),
                folder: folder.clone(),
            };
            let ended = self.ended(job, ending, &mut capture, wanted, streams).await;
            stdout.iter().for_each(|copy| _ = fs::remove_file(copy));
            if index > 0 && capture.printed() {
                std::io::copy(
                    &mut fs::File::open(&own_log).map_err(io)?,
                    &mut fs::File::options().create(true).append(true).open(&log).map_err(io)?,
                )
                .map_err(io)?;
                fs::remove_file(own_log).map_err(io)?;
            }
            ended?;
        }
        Ok(())
    }

    /// Fails for the first tool that `is_absent` says is not there.
    fn requirements(
        &mut self,
        job: &Job,
        is_absent: impl Fn(&str, Option<&str>) -> bool,
    ) -> Result<(), String> {
        for (stage, absent) in setup::absent(job.unit(), &self.context, is_absent)? {
            let Some(stage) = stage else {
                self.fix = absent.fix;
                return Err(absent.reason);
            };
            let part = Reading { doubt: Some(absent.reason), fix: absent.fix, ..Reading::default() };
            self.parts.entry(stage).or_default().absorb(part);
        }
        Ok(())
    }

    async fn ended(
        &mut self,
        job: &Job,
        ending: Ending,
        capture: &mut Capture,
        wanted: Vec<Wanted>,
        streams: reading::Streams,
    ) -> Result<(), String> {
        let room = OUTPUT_BYTES.saturating_sub(self.stdout.len());
        self.cut |= capture.cut || capture.head.len() > room;
        self.stdout += &text::decode(&capture.head[..room.min(capture.head.len())]);
        let output = capture.ending();
        let code = match ending {
            Ending::Exited(code) => Some(code),
            Ending::Killed { signal, code } => {
                self.reading.parsed.findings.push(crash(
                    "killed",
                    format!("the command was killed by signal {signal}"),
                    &output,
                ));
                code
            }
            Ending::Interrupted => return Err("the run was interrupted".into()),
            Ending::TimedOut => {
                let doubt = job.timed_out();
                self.fix = doubt.fix;
                return Err(doubt.reason);
            }
        };
        if self.exit_code.is_none_or(|earlier| earlier == 0) {
            self.exit_code = code;
        }
        if let Some(fault) = capture.fault.take() {
            return Err(format!("its log could not be written: {fault}"));
        }
        let of_tool =
            job.unit().step.tool.as_ref().map(|tool| &tool.exit_codes).filter(|codes| !codes.is_empty());
        let expected = code.is_some_and(|code| match of_tool {
            Some(codes) => codes.contains(&code),
            None => wanted.is_empty() || wanted.iter().any(|spec| spec.expects_exit(code)),
        });
        let root = streams.root.clone();
        let (mut own, parts) =
            reading::read(job, wanted, reading::Streams { passed: code == Some(0), ..streams }).await;
        let marks = job.unit().step.tool.as_ref().map_or(&[][..], |tool| &tool.focus);
        own.parsed.findings.extend(super::focus::findings(&own.parsed, marks, &root));
        let explained = own
            .parsed
            .findings
            .iter()
            .chain(parts.iter().flat_map(|(_, part)| &part.parsed.findings))
            .any(|finding| finding.level == Level::Error);
        let found_no_tests = own.parsed.tests.is_none_or(|tests| tests.passed + tests.failed == 0)
            && own.about_tests
            && crate::formats::says_no_tests(&output);
        if job.unit().exit_decides && code == Some(0) {
            own.doubt = None;
        }
        self.reading.absorb(own);
        parts.into_iter().for_each(|(stage, part)| self.parts.entry(stage).or_default().absorb(part));

        let Some(code) = code.filter(|code| *code != 0 && ending == Ending::Exited(*code)) else {
            return Ok(());
        };
        if !explained {
            self.requirements(job, |_, missing| {
                missing
                    .and_then(|pattern| regex::Regex::new(pattern).ok())
                    .is_some_and(|sign| sign.is_match(&text::decode(&capture.tail)))
            })?;
        }
        if matches!(code, 126 | 127) {
            let said = output.lines().rfind(|line| {
                re!("(?i)not found|no such file|permission denied|cannot execute").is_match(line)
            });
            let is_declared = job.unit().origin.is_some();
            let fix = if is_declared {
                "run `gate setup`, or install the tool"
            } else {
                "install the tool, or correct the command"
            };
            self.fix = Some(fix.into());
            return Err(format!(
                "a command could not be started (exit code {code}){}",
                said.map(|line| format!(": {}", text::clip(line.trim(), 200))).unwrap_or_default()
            ));
        }
        if found_no_tests && !explained {
            (self.reading.parsed.tests, self.reading.doubt) =
                (Some(self.reading.parsed.tests.unwrap_or_default()), None);
        } else if !explained {
            self.unexplained.push((code, output));
        } else if !expected {
            self.odd_exit = Some(crash(
                "exit-code",
                format!("the command exited with code {code}, which means more than findings"),
                &output,
            ));
        }
        Ok(())
    }

    pub fn fill(&mut self, outcome: &mut Outcome) {
        let step = &mut outcome.step;
        step.cached = self.cached;
        (step.command, step.exit_code, step.log, step.fix) =
            (self.command.clone(), self.exit_code, self.log.clone(), self.fix.clone());
        if self.log.is_some() {
            (step.output, step.output_cut) = (text::clip(self.stdout.trim(), OUTPUT_BYTES).into(), self.cut);
        }
        let passed = std::mem::take(&mut self.reading.parsed.passed);
        let tests = self.reading.parsed.tests;
        std::mem::take(&mut self.reading).fill(outcome);
        (self.reading.parsed.passed, self.reading.parsed.tests) = (passed, tests);
    }

    /// Adds what the exit code says beyond the findings, once the step's own expressions have added theirs.
    pub fn explain_exit(&mut self, job: &Job, outcome: &mut Outcome) {
        let step = &job.unit().step;
        let has = |level: Level| outcome.findings.iter().any(|finding| finding.level == level);
        let (derived_error, warned) = (
            step.findings.is_some() && has(Level::Error),
            (has(Level::Warning)
                || outcome
                    .findings
                    .iter()
                    .any(|finding| finding.file.is_some() && finding.level != Level::Error))
                && outcome.step.reason.is_none(),
        );
        if let Some((code, output)) = self.unexplained.first().filter(|_| !derived_error) {
            outcome.findings.push(match warned {
                true => Finding {
                    severity: Severity::High,
                    ..crash(
                        "exit-with-warnings",
                        format!("the command exited with code {code}, with only warnings"),
                        output,
                    )
                },
                false => crash("exit-code", format!("the command exited with code {code}"), output),
            });
            // A report is missing because of the crash, which says more.
            (outcome.step.status, outcome.step.reason) = Default::default();
        } else if self.completed
            && self.reading.parsed.tests.is_some_and(|tests| tests.passed + tests.failed == 0)
            && !has(Level::Error)
        {
            match Condition::holds(
                &step.allow_empty,
                job.unit().may_be_empty && self.is_clean(),
                &job.context,
            ) {
                Ok(true) => {}
                Ok(false) => {
                    outcome.doubt(if outcome.step.tests.skipped > 0 {
                        "no test ran: all were skipped"
                    } else {
                        "no tests were found"
                    });
                    outcome.step.fix.get_or_insert_with(|| {
                        format!("add a test, or set `allow_empty = true` under `[steps.{}]`", job.unit().name)
                    });
                }
                Err(mistake) => outcome.doubt(format!("`allow_empty` cannot be evaluated: {mistake}")),
            }
        }
        let is_read = || job.plan().units.iter().any(|other| other.reads.steps.contains(&job.unit().name));
        if let Some(output) = outcome
            .step
            .output
            .as_str()
            .filter(|output| output.len() > KEPT_BYTES && !step.parse.is_empty() && !is_read())
        {
            (outcome.step.output, outcome.step.output_cut) = (text::clip(output, KEPT_BYTES).into(), true);
        }
    }
}
