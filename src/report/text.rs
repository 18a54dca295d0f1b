//! The report for people: steps, findings, then the verdict and its reasons.

use std::collections::HashSet;
use std::time::Duration;

use indexmap::IndexMap;

use super::style::{self, BOLD, CYAN, DIM, GREEN, RED, YELLOW, paint};
use super::{Audience, phases};
use crate::record::{
    CiJobState, Finding, Fix, NotChecked, Run, ScopeKind, Severity, SkipKind, Status, StepResult, TestKey,
};
use crate::text::{self, count, inert};

/// With more steps than this, those that passed or were skipped are only counted.
const LISTED_STEPS: usize = 40;
/// With more findings than this that are `info`, or `low` and old, they are only counted.
const LISTED_NOTES: usize = 10;
const LISTED_REASONS: usize = 30;

pub(super) fn render(run: &Run, audience: Audience) -> String {
    let overview = phases::listing(run, audience).unwrap_or_else(|| steps(run, audience));
    let sections =
        [overview, findings(run, audience), not_checked(&run.not_checked, false), notes(run), verdict(run)];
    let sections = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n");
    sections.collect::<Vec<_>>().join("\n")
}

fn steps(run: &Run, audience: Audience) -> Vec<String> {
    let mut steps: Vec<_> = run.steps.iter().filter(|step| step.is_listed()).collect();
    let stage_order: IndexMap<&str, ()> = run.stages.iter().map(|stage| (stage.id.as_str(), ())).collect();
    steps.sort_by_key(|step| {
        step.stage.as_deref().and_then(|stage| stage_order.get_index_of(stage)).unwrap_or(usize::MAX)
    });
    let mut rest = None;
    if steps.len() > LISTED_STEPS {
        let of = |status| steps.iter().filter(|step| step.status == status).count();
        rest = Some(format!("{} passed, {} skipped", count(of(Status::Passed), "step"), of(Status::Skipped)));
        steps.retain(|step| step.status > Status::Passed);
    }
    let width = steps.iter().map(|step| step.title().chars().count()).max().unwrap_or(0).min(40);
    let line = |step: &&crate::record::StepResult| {
        format!(
            "{} {:width$}  {}",
            style::mark(step.status, audience),
            inert(&step.title()),
            paint(DIM, style::remarks(step))
        )
    };
    let labels = run
        .stages
        .iter()
        .filter_map(|stage| Some(paint(DIM, format!("{}: {}", stage.title, stage.label.as_ref()?))));
    steps.iter().map(line).chain(rest).chain(labels).collect()
}

fn findings(run: &Run, audience: Audience) -> Vec<String> {
    let is_minor = |finding: &Finding| {
        finding.severity == Severity::Info || finding.severity == Severity::Low && finding.new == Some(false)
    };
    let has_few = run.findings.iter().filter(|finding| is_minor(finding)).count() <= LISTED_NOTES;
    let (mut shown, mut rest): (Vec<_>, Vec<_>) =
        run.findings.iter().partition(|it| has_few || !is_minor(it));
    rest.extend(shown.drain(run.findings_shown.min(shown.len())..));
    let fresh: HashSet<&String> = run.since.iter().flat_map(|since| &since.new).collect();
    let mut by_place: IndexMap<&str, Vec<&Finding>> = IndexMap::new();
    // What would read the same is shown once, also where two steps call the same linter.
    let mut seen = HashSet::new();
    for &finding in &shown {
        let is_lint = finding.line.is_some() && finding.test.is_none();
        let place = (&finding.file, finding.line, finding.column, (!is_lint).then_some(&finding.step));
        let suite = finding.test.as_ref().map(|test| &test.suite);
        if seen.insert((place, suite, &finding.rule, finding.headline(), finding.severity.name())) {
            by_place.entry(finding.file.as_deref().unwrap_or(&finding.step)).or_default().push(finding);
        }
    }
    let mut lines = Vec::new();
    for (place, mut group) in by_place {
        group.sort_by_key(|finding| (finding.line, finding.column));
        if audience == Audience::Terminal {
            lines.extend((!lines.is_empty()).then(String::new));
            lines.push(paint(BOLD.underline(), place));
        }
        for (index, finding) in group.iter().enumerate() {
            // A run of findings with the same advice gives it once, at the end.
            let has_help = group.get(index + 1).is_none_or(|next| next.suggestion != finding.suggestion);
            let is_first_seen = fresh.contains(&finding.fingerprint) && finding.new != Some(false);
            lines.extend(one(finding, audience, is_first_seen, has_help));
        }
    }
    if !rest.is_empty() {
        let of = |severity: Severity| {
            Some(rest.iter().filter(|finding| finding.severity == severity).count())
                .filter(|n| *n > 0)
                .map(|n| format!("{n} {}", severity.name()))
        };
        let kinds: Vec<String> = Severity::ALL.into_iter().filter_map(of).collect();
        let more =
            if shown.is_empty() { count(rest.len(), "finding") } else { count(rest.len(), "more finding") };
        lines.push(paint(
            DIM,
            format!("… {more} ({}); `gate report --format json` has them all", kinds.join(", ")),
        ));
    }
    lines
}

fn one(finding: &Finding, audience: Audience, is_first_seen: bool, has_help: bool) -> Vec<String> {
    let position: String = [finding.line, finding.line.and(finding.column)]
        .into_iter()
        .flatten()
        .map(|n| format!(":{n}"))
        .collect();
    let severity = paint(style::of_severity(finding.severity), finding.severity.name());
    let mut said = finding.message.lines().filter(|line| !line.trim().is_empty());
    let test = finding
        .test
        .as_ref()
        .map(|test| if test.suite == finding.file { test.name.clone() } else { TestKey::from(test).id() });
    let first = inert(&[test.as_deref(), said.next()].into_iter().flatten().collect::<Vec<_>>().join(": "));
    let tags = [Some(finding.step.as_str()), finding.rule.as_deref(), is_first_seen.then_some("first seen")];
    let tags = paint(DIM, format!("[{}]", tags.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    let mut lines = vec![match (audience, &finding.file) {
        (Audience::Terminal, _) if position.is_empty() => format!("  {severity}  {first}  {tags}"),
        (Audience::Terminal, _) => format!("  {}  {severity}  {first}  {tags}", &position[1..]),
        (Audience::Log, Some(file)) => {
            format!("{}{position}: {severity}: {first} {tags}", inert(&crate::repo::paths::argument(file)))
        }
        (Audience::Log, None) => format!("{severity}: {first} {tags}"),
    }];
    // The bar keeps a tool's line from being read as a command by a CI system.
    lines.extend(said.map(|line| format!("    {} {}", paint(DIM, "|"), inert(line))));
    if let (Audience::Terminal, Some(source), Some(number)) = (audience, &finding.source, finding.line) {
        let gutter = number.to_string();
        lines.push(format!("    {} {}", paint(DIM, format!("{gutter} │")), inert(source)));
        if let Some(column) = finding.column.filter(|column| *column as usize <= source.chars().count() + 1) {
            let before: String = source.chars().take(column as usize - 1).collect();
            let (pad, reach) = (
                " ".repeat(gutter.len()),
                " ".repeat(unicode_width::UnicodeWidthStr::width(inert(&before).as_str())),
            );
            lines.push(format!(
                "    {} {reach}{}",
                paint(DIM, format!("{pad} │")),
                paint(style::of_severity(finding.severity), "^")
            ));
        }
    }
    let extras =
        [("help:", finding.suggestion.as_ref().filter(|_| has_help)), ("note:", finding.reason.as_ref())];
    lines.extend(extras.iter().filter_map(|(label, text)| {
        Some(format!("    {} {}", paint(CYAN, label), inert((*text)?.lines().next()?)))
    }));
    lines
}

/// With `all`, every entry and how to waive it.
pub(super) fn not_checked(entries: &[NotChecked], all: bool) -> Vec<String> {
    let shown = if all { entries.len() } else { LISTED_NOTES.min(entries.len()) };
    let mut lines = Vec::from_iter((shown > 0).then(|| paint(YELLOW, "not checked:")));
    for entry in &entries[..shown] {
        let origin = if entry.origin == entry.what || entry.origin.is_empty() {
            String::new()
        } else {
            format!(" ({})", entry.origin)
        };
        lines.push(format!(
            "  {}  {}",
            inert(&text::clip(&entry.what, 120)),
            paint(DIM, format!("{}{origin}", entry.reason))
        ));
        lines.extend(all.then(|| format!("    {} {}", paint(CYAN, "fix:"), inert(&entry.fix))));
    }
    lines.extend((entries.len() > shown).then(|| {
        paint(DIM, format!("  … and {} more; `gate plan -v` lists them all", entries.len() - shown))
    }));
    lines
}

fn notes(run: &Run) -> Vec<String> {
    let labelled = |label: &str, line: &str| format!("{} {}", paint(CYAN, label), inert(line));
    let mut lines: Vec<String> =
        run.scope.widened.iter().map(|why| labelled("scope:", &format!("full, because {why}"))).collect();
    let policy = &run.policy;
    let pack = run.provenance.packs.iter().find(|pack| Some(&pack.name) == policy.pack.as_ref());
    lines.extend(pack.map(|pack| labelled("policy:", &format!("{}, from {}", policy.name, pack.short()))));
    lines.extend(
        policy.loosened.iter().map(|one| labelled("loosened:", &format!("{}; {}", one.flag, one.effect))),
    );
    lines.extend(run.notes.iter().map(|note| labelled("note:", note)));
    lines.extend(run.waivers.iter().map(|waiver| labelled("waiver:", &waiver.summary())));
    lines.extend(run.flaky.iter().map(|test| labelled("flaky:", &test.message)));
    if !run.metrics.is_empty() {
        let all: Vec<String> = run
            .metrics
            .iter()
            .map(|(name, value)| format!("{name} {}", (value.0 * 100.0).floor() / 100.0))
            .collect();
        lines.push(labelled("metrics:", &all.join(", ")));
    }
    if let Some(since) = run
        .since
        .as_ref()
        .filter(|since| since.fixed.len() + since.new.len() + since.still.len() + since.unchecked > 0)
    {
        let unchecked = if since.unchecked > 0 {
            format!(", {} not checked again", since.unchecked)
        } else {
            String::new()
        };
        lines.push(labelled(
            "since the last run:",
            &format!(
                "{} fixed, {} new, {} still there{unchecked}",
                since.fixed.len(),
                since.new.len(),
                since.still.len()
            ),
        ));
        for fixed in since.fixed.iter().take(5) {
            let what = fixed
                .test
                .as_ref()
                .map_or(fixed.message.lines().next().unwrap_or_default(), |test| &test.name);
            lines.push(format!(
                "  {} {}: {}",
                paint(GREEN, "fixed"),
                inert(fixed.file.as_ref().unwrap_or(&fixed.step)),
                inert(&text::clip(what, 100))
            ));
        }
    }
    lines
}

/// How many checks failed, passed or were cached.
fn tallies(run: &Run) -> Vec<String> {
    let is_check = |step: &&StepResult| (step.check || step.status == Status::Failed) && step.instances == 0;
    let checks: Vec<&StepResult> = run.steps.iter().filter(is_check).collect();
    let mut counts = Vec::new();
    if run.verdict.summary.is_none() {
        for status in [Status::Failed, Status::Unverified, Status::Passed] {
            counts.push((checks.iter().filter(|step| step.status == status).count(), status.name()));
        }
    }
    counts.push((checks.iter().filter(|step| step.cached).count(), "cached"));
    let mut tallies = Vec::from_iter(run.verdict.summary.as_deref().map(inert));
    for (number, word) in counts {
        if number > 0 {
            tallies.push(format!("{number} {word}"));
        }
    }
    if !tallies.is_empty() {
        tallies
    } else if checks.iter().any(|step| step.skip_kind == Some(SkipKind::OutOfScope)) {
        vec!["nothing ran: no check concerns the changed files".into()]
    } else {
        vec!["nothing ran".into()]
    }
}

/// What follows the verdict on its line.
fn facts(run: &Run) -> Vec<String> {
    let mut facts = tallies(run);
    if !run.ci_jobs.is_empty() {
        let [whole, partly] = [CiJobState::Reproduced, CiJobState::PartlyReproduced]
            .map(|state| run.ci_jobs.iter().filter(|job| job.state == state).count());
        let partly = if partly > 0 { format!(" and {partly} in part") } else { String::new() };
        facts.push(format!("{whole} of {} reproduced{partly}", count(run.ci_jobs.len(), "CI job")));
    }
    if !run.not_checked.is_empty() {
        facts.push(format!("{} not checked", run.not_checked.len()));
    }
    facts.extend(phases::applied(run));
    let (files, base) = (run.scope.files.len(), run.scope.base.as_deref().unwrap_or_default());
    facts.push(match run.scope.kind {
        ScopeKind::Full => "all files".to_owned(),
        ScopeKind::Staged => count(files, "staged file"),
        ScopeKind::Changed => format!("{} changed from {base}", count(files, "file")),
    });
    if let Some(id) = &run.scope.commit {
        facts.push(format!("commit {id:.12}"));
    }
    facts.push(text::duration(Duration::from_millis(run.duration_ms)));
    facts
}

fn reasons(run: &Run) -> Vec<String> {
    let (reasons, mut lines) = (&run.verdict.reasons, Vec::new());
    for reason in reasons.iter().take(LISTED_REASONS) {
        let mut line = "  - ".to_owned();
        let stage = run.stages.iter().find(|stage| Some(&stage.id) == reason.stage.as_ref());
        if let Some(phase) = stage.filter(|stage| stage.phase.is_some()) {
            line += &paint(BOLD, format!("{}: ", phases::name(phase)));
        }
        line += &inert(&reason.because);
        if reason.verdict != run.verdict.name {
            line += &paint(DIM, format!(" ({})", reason.verdict));
        }
        lines.push(line);
        if let Some(fix) = &reason.fix {
            lines.push(format!("    {} {}", paint(CYAN, "fix:"), inert(fix)));
        }
    }
    if reasons.len() > LISTED_REASONS {
        lines.push(format!("  … and {}", count(reasons.len() - LISTED_REASONS, "more reason")));
    }
    lines
}

fn verdict(run: &Run) -> Vec<String> {
    let colour = match run.verdict.exit {
        0 if run.verdict.reasons.is_empty() => GREEN,
        1 | 2 => RED,
        _ => YELLOW,
    };
    let name = paint(colour, format!("{}{}", run.verdict.name, run.policy.qualifier(run.partial)));
    let mut lines =
        vec![format!("{name}  {}", paint(DIM, format!("{}: {}", run.pipeline, facts(run).join(", "))))];
    lines.extend(reasons(run));
    if let Some(command) = &run.rerun {
        lines.push(format!("  {} {}", paint(CYAN, "rerun:"), inert(command)));
    }
    let needs_setup = |step: &StepResult| step.status == Status::Unverified && step.fix == Some(Fix::Setup);
    if run.verdict.exit != 0 && run.steps.iter().filter(|step| !step.optional).any(needs_setup) {
        lines.push(format!("  {} gate setup", paint(CYAN, "next:")));
    }
    lines
}
