//! Runs a step's command, in batches where its files do not fit one command line.

use std::fs;
use std::path::Path;

use tokio::time::Instant;

use super::attempt::{Attempt, Reading, crash};
use super::batches::{self, Leftover};
use super::environment;
use super::job::Invocation;
use super::job::Job;
use super::reading::{self, Wanted};
use super::setup::{self, Setup};
use crate::observe::Tracer;
use crate::pipeline::{Condition, Tool};
use crate::process::{self, Capture, Ending, OUTPUT_BYTES};
use crate::record::{Category, Finding, Fix, Level, Outcome, Severity};
use crate::repo::paths;
use crate::text::{self, re};
use crate::unverified::Unverified;

/// What the record keeps of output that was parsed, and of a long command.
const KEPT_BYTES: usize = 4096;

/// Runs the step's own command, and again while it fails and `retries` allows.
pub async fn with_retries(job: &Job, tracer: Option<Tracer>, suite: Option<&Path>) -> Attempt {
    let step = &job.unit().step;
    let first = Invocation { tracer, suite, ..Invocation::first(job) };
    let mut last = attempt(job, &first).await;
    if let Some(unmeasured) = without_coverage(job, &first, &last).await {
        return unmeasured;
    }
    for failures in 1..=step.retries {
        let was_ended = first.tracer.as_ref().and_then(Tracer::why_ended).is_some();
        if last.is_clean() || last.log.is_none() || was_ended || job.is_stopping() {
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

/// A runner that breaks down with no failed test may be refusing the flags for coverage. If its tests pass without those, they
/// have passed, and only their coverage is unverified.
async fn without_coverage(job: &Job, first: &Invocation<'_>, measured: &Attempt) -> Option<Attempt> {
    let command = job.unit().commands.unmeasured.as_ref()?;
    let has_failed_test = measured.reading.parsed.tests.is_some_and(|tests| tests.failed > 0);
    let was_measured = measured.parts.get(Tool::COVERAGE).is_some_and(|part| part.asked > 0);
    if !measured.completed || measured.is_clean() || has_failed_test || !was_measured || job.is_stopping() {
        return None;
    }
    let invocation = Invocation { command, tag: format!("{}.no-coverage", first.tag), ..first.clone() };
    let mut plain = Some(attempt(job, &invocation).await).filter(Attempt::is_clean)?;
    let reading = Reading {
        unverified: Some(
            "the test runner fails with gate's flags for coverage, and passes without them".into(),
        ),
        fix: Some(
            format!(
                "see {}; or have the tests write a report, and name it in the input coverage_file",
                job.log_name(&first.tag)
            )
            .into(),
        ),
        asked: 1,
        ..Reading::default()
    };
    plain.parts.insert(Tool::COVERAGE.to_owned(), reading);
    Some(plain)
}

/// Where an older release of a tool refuses one of gate's own flags, it runs again without that.
pub async fn attempt(job: &Job, invocation: &Invocation<'_>) -> Attempt {
    let newer = job.unit().tool.as_ref().map_or(&[][..], |tool| &tool.newer);
    let mut command = invocation.command.clone();
    loop {
        let attempt = attempt_once(job, &Invocation { command: &command, ..invocation.clone() }).await;
        let is_refused = |flag: &&String| {
            let name = flag.split('=').next().unwrap_or(flag);
            attempt.unexplained.iter().any(|(_, said)| said.contains(name))
        };
        match newer.iter().filter(is_refused).find_map(|flag| command.without(flag)) {
            Some(older) => command = older,
            None => return attempt,
        }
    }
}

async fn attempt_once(job: &Job, invocation: &Invocation<'_>) -> Attempt {
    let parts = job
        .unit()
        .step
        .part_stages(None)
        .into_iter()
        .map(|stage| (stage.to_owned(), Reading::default()))
        .collect();
    let mut attempt = Attempt { parts, ..Attempt::default() };
    let ended = attempt.batches(job, invocation).await;
    job.forget_files();
    match ended {
        Ok(()) => attempt.completed = true,
        Err(why) => {
            attempt.parts.values_mut().for_each(|part| part.unverified = Some(why.reason.clone()));
            attempt.reading.unverified = Some(why.reason);
            attempt.fix = why.fix.or(attempt.fix);
        }
    }
    attempt
}

/// Whether a tool whose findings never fail it has exited as it does when it has some.
fn is_only_advice(job: &Job, ending: Ending) -> bool {
    let commands = &job.unit().commands;
    let (Ending::Exited(code) | Ending::Killed { code: Some(code), .. }) = ending else { return false };
    commands.only_advises && commands.exit_codes.contains(&code)
}

/// Whether an exit code stands for findings, and not for a tool that broke down.
fn means_findings(job: &Job, wanted: &[Wanted], code: i32) -> bool {
    match job.unit().commands.exit_codes.as_slice() {
        [] => wanted.is_empty() || wanted.iter().any(|spec| spec.expects_exit(code)),
        codes => codes.contains(&code),
    }
}

fn shows(capture: &Capture, pattern: &str) -> bool {
    regex::Regex::new(pattern).is_ok_and(|sign| sign.is_match(&text::decode(&capture.tail)))
}

fn not_started(job: &Job, code: i32, output: &str) -> Unverified {
    let mut reason = format!("a command could not be started (exit code {code})");
    let cause = re!("(?i)not found|no such file|permission denied|cannot execute");
    if let Some(line) = output.lines().rfind(|line| cause.is_match(line)) {
        reason += &format!(": {}", text::clip(line.trim(), 200));
    }
    match job.unit().origin {
        Some(_) => Unverified::new(reason, Fix::Setup),
        None => Unverified::new(reason, "install the tool, or correct the command"),
    }
}

impl Attempt {
    /// For a command that could not be started.
    pub fn unstarted(job: &Job, unverified: Unverified) -> Self {
        let reading = || Reading { unverified: Some(unverified.reason.clone()), ..Reading::default() };
        let parts = job
            .unit()
            .step
            .part_stages(None)
            .into_iter()
            .map(|stage| (stage.to_owned(), reading()))
            .collect();
        Self { reading: reading(), parts, fix: unverified.fix.clone(), ..Self::default() }
    }

    /// For a command whose work is still in place.
    pub fn passed_over(job: &Job) -> Self {
        let command = job.unit().step.run.clone();
        let passed = Self { command, completed: true, exit_code: Some(0), ..Self::default() };
        passed.reused(job.context.clone(), job.runner.folder.empty_log())
    }

    async fn batches(&mut self, job: &Job, invocation: &Invocation<'_>) -> Result<(), Unverified> {
        let (unit, run) = (job.unit(), &job.runner.folder);
        let setup = Setup::new(job, invocation)?;
        self.context = setup.context.clone();
        let io = |error: std::io::Error| format!("gate could not run it: {error}");
        let lists_files = unit.reads.has("files");
        let batches =
            batches::split(invocation.command, &self.context, &invocation.files, &setup.folder, lists_files)?;
        self.command = batches.first().map(|first| text::clip(first.join("; ").trim(), KEPT_BYTES));
        let commands = batches.concat();
        if commands.iter().all(|command| command.trim().is_empty()) {
            return Err("the command comes to nothing".into());
        }
        self.requirements(job, |tool, missing| setup.lacks(tool, missing))?;
        let Setup { mut launch, folder, out, log, shown_log, .. } = setup;

        let _leftover = Leftover::of(job.plan(), unit, invocation.root, &self.context);
        let deadline = unit.timeout.map(|timeout| Instant::now() + timeout);
        for (index, command) in commands.into_iter().enumerate() {
            if unit.reads.has("out") {
                batches::prepare_out(unit, &out).map_err(io)?;
            }
            if !launch.dir.is_dir() {
                return Err(format!("its folder {} does not exist", paths::shown(&folder)).into());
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
            // Whatever it then exited with, it has no result.
            if let Some(why) = tracer.and_then(Tracer::why_ended) {
                return Err(why.to_string().into());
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
    ) -> Result<(), Unverified> {
        for (stage, absent) in setup::absent(job.unit(), &self.context, is_absent)? {
            let Some(stage) = stage else { return Err(absent) };
            let part = Reading { unverified: Some(absent.reason), fix: absent.fix, ..Reading::default() };
            self.parts.entry(stage).or_default().absorb(part);
        }
        Ok(())
    }

    /// Notes how one batch ended, and gives its exit code if it has one.
    fn note_ending(
        &mut self,
        job: &Job,
        ending: Ending,
        capture: &mut Capture,
    ) -> Result<Option<i32>, Unverified> {
        let room = OUTPUT_BYTES.saturating_sub(self.stdout.len());
        self.cut |= capture.cut || capture.head.len() > room;
        self.stdout += &text::decode(&capture.head[..room.min(capture.head.len())]);
        let code = match ending {
            Ending::Exited(code) => Some(code),
            Ending::Killed { signal, code } => {
                let what = format!("the command was killed by signal {signal}");
                self.reading.parsed.findings.push(crash("killed", what, &capture.ending()));
                code
            }
            Ending::Interrupted => return Err("the run was interrupted".into()),
            Ending::TimedOut => return Err(job.timed_out()),
        };
        if self.exit_code.is_none_or(|earlier| earlier == 0) {
            self.exit_code = code;
        }
        match capture.fault.take() {
            Some(fault) => Err(format!("its log could not be written: {fault}").into()),
            None => Ok(code),
        }
    }

    async fn ended(
        &mut self,
        job: &Job,
        ending: Ending,
        capture: &mut Capture,
        wanted: Vec<Wanted>,
        streams: reading::Streams,
    ) -> Result<(), Unverified> {
        let ending = if is_only_advice(job, ending) { Ending::Exited(0) } else { ending };
        let (code, output) = (self.note_ending(job, ending, capture)?, capture.ending());
        let passed = code == Some(0);
        let is_expected = code.is_some_and(|code| means_findings(job, &wanted, code));
        let root = streams.root.clone();
        let (mut own, parts) = reading::read(job, wanted, reading::Streams { passed, ..streams }).await;
        let marks = job.unit().tool.as_ref().map_or(&[][..], |tool| &tool.focus);
        own.parsed.findings.extend(super::focus::findings(&own.parsed, marks, &root));
        for finding in &mut own.parsed.findings {
            if finding.rule.as_deref() == Some(Finding::UNNAMED_FAILURES) {
                finding.message += &format!(". Its output ends:\n{output}");
            }
        }
        self.lacks_engine = !passed && environment::lacks_engine(&own.parsed);
        if self.lacks_engine {
            return Err(Unverified::new("its tests found no container engine", "start Docker"));
        }
        if !passed && let Some(cause) = environment::cause_of_failure(job, &own.parsed, &output) {
            return Err(cause);
        }
        let is_explained = own.has_errors() || parts.iter().any(|(_, part)| part.has_errors());
        let found_no_tests = own.about_tests
            && own.parsed.tests.is_none_or(|tests| tests.passed + tests.failed == 0)
            && crate::formats::says_no_tests(&output);
        if passed && job.unit().exit_decides {
            own.unverified = None;
        }
        self.reading.absorb(own);
        for (stage, part) in parts {
            self.parts.entry(stage).or_default().absorb(part);
        }
        if passed && environment::did_nothing(job, &output) {
            let reason = format!("it did nothing: {}", text::clip(&output, 200));
            self.mark_unverified(&reason, "declare the target under `.PHONY`");
        }

        let code = match ending {
            Ending::Exited(code) if code != 0 => code,
            _ => return Ok(()),
        };
        if !is_explained {
            self.requirements(job, |_, missing| missing.is_some_and(|sign| shows(capture, sign)))?;
        }
        if matches!(code, 126 | 127) {
            return Err(not_started(job, code, &output));
        }
        if !is_explained && found_no_tests {
            self.reading.parsed.tests.get_or_insert_default();
            self.reading.unverified = None;
        } else if !is_explained {
            self.unexplained.push((code, output));
        } else if !is_expected {
            let what = format!("the command exited with code {code}, which means more than findings");
            self.odd_exit = Some(crash("exit-code", what, &output));
        }
        Ok(())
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
                        format!("the command exited with code {code}, and gate recognised only warnings in its output"),
                        output,
                    )
                },
                false => crash("exit-code", format!("the command exited with code {code}"), output),
            });
            // A report is missing because of the crash, which says more.
            (outcome.step.status, outcome.step.reason) = Default::default();
        } else if self.completed
            && self.test_files.left_out.is_empty()
            && self.reading.parsed.tests.is_some_and(|tests| tests.passed + tests.failed == 0)
            && !has(Level::Error)
        {
            let in_ci = job.unit().check.as_ref().is_some_and(|check| check.source.is_ci());
            let context = job.context.with([("in_ci", in_ci.into())]);
            match Condition::holds(&step.allow_empty, job.unit().may_be_empty && self.is_clean(), &context) {
                Ok(true) => {}
                Ok(false) => {
                    outcome.mark_unverified(if outcome.step.tests.skipped > 0 {
                        "no test ran: all were skipped"
                    } else {
                        "no tests were found"
                    });
                    outcome.step.fix.get_or_insert_with(|| {
                        format!("add a test, or set `allow_empty = true` under `[steps.{}]`", job.unit().name)
                            .into()
                    });
                }
                Err(mistake) => {
                    outcome.mark_unverified(format!("`allow_empty` cannot be evaluated: {mistake}"))
                }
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
