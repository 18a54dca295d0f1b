//! The one place that decides whether a check runs, and how much of what it finds blocks.

use std::collections::HashSet;

use super::check::{Action, Check, Owner, Source, step_for, tool_for};
use super::ci::Ci;
use super::evidence::Evidence;
use super::jobs::SUITES_ELSEWHERE;
use super::model::Purpose;
use super::{Enforcement, Plan, Project, dependencies};
use crate::pipeline::{Condition, Loaded, Step, Tool};
use crate::record::Category;
use crate::text;
use crate::tools::COMMANDS;
use crate::tools::{CommandReader, Mention, patterns};

const NOT_IN_CI: &str = "CI does not run it";
const OLD_AND_UNSEEN: &str = "no job that gate can read runs it, and this finding is not new";
const OLD_AND_NOT_IN_CI: &str = "CI does not run it, and this finding is not new";

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Run(Enforcement),
    /// By its index, the check that does the same work.
    SameAs(usize),
    Skip(SkipReason),
    /// It is listed as not checked, with this reason.
    LeftToCi(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SkipReason {
    #[error("it is turned off")]
    TurnedOff,
    #[error("it is waived")]
    Waived,
    /// The tool runs in each project as if nothing called it, but as strictly as the call asks.
    #[error("it runs with the step's own command")]
    OwnCommand,
    #[error("it is not configured")]
    NotConfigured,
    #[error("CI's job `{0}` runs it")]
    InJob(String),
    #[error("CI's own steps stand for it")]
    CoveredByCi,
    #[error("`{0}` runs in its place")]
    Replaced(String),
    #[error("{NOT_IN_CI}")]
    NotInCi,
    #[error("no job that gate can read runs it, and there is no change whose new findings it could judge")]
    NothingNew,
    #[error("{NOT_IN_CI}, and it needs the build of {0}, which your tree lacks")]
    Unbuilt(String),
}

/// What a decision is about.
pub enum Candidate<'a> {
    Declared(&'a Check),
    /// A tool that nothing calls, in one project.
    Detected {
        name: &'a str,
        step: &'a Step,
        project: Option<&'a Project>,
        evidence: &'a Evidence,
    },
}

pub struct Decider<'a> {
    pub loaded: &'a Loaded,
    pub plan: &'a Plan,
    pub reader: &'a CommandReader<'a>,
    pub ci: &'a Ci,
    pub owners: &'a [Owner],
    /// The steps that a file of the team's says something about.
    pub touched: HashSet<String>,
    /// The declared checks that have been decided, with CI's first, then scripts, then hooks.
    pub decided: Vec<(Check, Decision)>,
}

impl Decider<'_> {
    /// Decides a declared check, and merges it into the one that does the same work.
    pub fn add(&mut self, check: Check) {
        let mut decision = self.decide(&Candidate::Declared(&check));
        let twin = self.running().find(|other| is_same(other, &check)).map(|other| other.index);
        if let (Decision::Run(enforcement), Some(twin)) = (&decision, twin) {
            let enforcement = *enforcement;
            let (other, its) = &mut self.decided[twin];
            *its = Decision::Run(if let Decision::Run(known) = its {
                enforcement.max(*known)
            } else {
                enforcement
            });
            other.after.extend(check.after.iter().filter(|earlier| **earlier < twin));
            decision = Decision::SameAs(twin);
        }
        // What the team says about the script's step goes on to hold for the check that took its place.
        if let Decision::SameAs(heir) = decision {
            let heir = &mut self.decided[heir].0;
            heir.owner = heir.owner.take().or(check.owner.clone());
        }
        self.decided.push((check, decision));
    }

    pub fn decide(&self, candidate: &Candidate) -> Decision {
        let (step, project) = (self.step(candidate), candidate.project());
        if let Some(reason) = self.overruled(candidate) {
            return Decision::Skip(reason);
        }
        if let Some(reason) = self.obstacle(candidate) {
            return Decision::LeftToCi(reason);
        }
        if let Some(enforcement) = self.required_by_ci(candidate) {
            return Decision::Run(enforcement);
        }
        let is_locked = candidate.names().any(|name| self.loaded.locks.steps.contains_key(name));
        let is_demanded = is_locked || self.has_own_command(candidate);
        if !is_demanded && let Some(elsewhere) = self.done_elsewhere(candidate) {
            return elsewhere;
        }
        let category = self.plan.category(self.stage(candidate));
        let is_forced = is_demanded || step.is_some_and(|step| step.when.is_some() || step.run.is_some());
        if let Some(category @ (Category::Test | Category::Build)) = category.filter(|_| !is_forced) {
            // `release` looks at what the build writes, which a job keeps to itself.
            let is_needed = category == Category::Build && self.plan.pipeline.declared.enforce_all;
            let is_covered = self.ci.could_contain(self.plan, category, project, candidate.folder());
            if is_covered && !is_needed && !self.is_suite(candidate) && !self.is_needed_first(candidate) {
                return Decision::Skip(SkipReason::CoveredByCi);
            }
        }
        self.weigh(candidate)
    }

    /// Why the team's own files, or the lack of any sign of it, keep it from running.
    fn overruled(&self, candidate: &Candidate) -> Option<SkipReason> {
        let step = self.step(candidate);
        let check = match candidate {
            Candidate::Declared(check) => check,
            Candidate::Detected { name, step, evidence, .. } => {
                let is_forced = step.when.is_some() || self.has_own_command(candidate);
                let is_absent =
                    matches!(evidence, Evidence::Nothing) && !is_forced && self.asking_for(name).is_none();
                return is_absent.then_some(SkipReason::NotConfigured);
            }
        };
        let owner = check.owner.as_ref().map(|owner| &*owner.step);
        if [step, owner].into_iter().flatten().any(|step| Condition::is_off(&step.when)) {
            return Some(SkipReason::TurnedOff);
        }
        if let Some(owner) = check.owner.as_ref().filter(|owner| !owner.step.is_composed(None)) {
            return Some(SkipReason::Replaced(owner.name.clone()));
        }
        if self.plan.is_waived(&check.shown()) {
            return Some(SkipReason::Waived);
        }
        (self.tool(candidate)?.bare_only || step?.run.is_some()).then_some(SkipReason::OwnCommand)
    }

    fn tool(&self, candidate: &Candidate) -> Option<&Tool> {
        tool_for(&self.plan.pipeline, candidate.tool()?, candidate.project()).map(AsRef::as_ref)
    }

    /// Whether the team has put a step of its own in a tool's place.
    fn has_own_command(&self, candidate: &Candidate) -> bool {
        let has_run = self.step(candidate).is_some_and(|step| step.run.is_some());
        has_run && self.tool(candidate).is_some_and(|tool| !tool.inherit)
    }

    fn obstacle(&self, candidate: &Candidate) -> Option<String> {
        if self.is_suite(candidate) && !self.plan.is_on("all_suites") {
            return Some(SUITES_ELSEWHERE.into());
        }
        let Candidate::Declared(check) = candidate else { return None };
        let is_in_job = self.ci.runs_script(&check.place().scripts);
        Some(self.reader.obstacle(check.mentions()).filter(|_| !is_in_job)?.reason)
    }

    fn required_by_ci(&self, candidate: &Candidate) -> Option<Enforcement> {
        let check = match candidate {
            Candidate::Declared(check) => check,
            Candidate::Detected { name, .. } => self.asking_for(name)?,
        };
        match check.source {
            Source::Job { enforcement, .. } => Some(enforcement),
            Source::Hook { in_ci: true, .. } => Some(Enforcement::Blocking),
            Source::Hook { .. } | Source::Script => None,
        }
    }

    /// Whether a job, or a check that ranks higher, does its work.
    fn done_elsewhere(&self, candidate: &Candidate) -> Option<Decision> {
        let is_built_anyway = self.plan.category(self.stage(candidate)) == Some(Category::Build)
            && (self.plan.pipeline.declared.enforce_all || self.is_needed_first(candidate));
        let sees_jobs = self.plan.request.purpose != Purpose::Fixing && !is_built_anyway;
        if let Candidate::Declared(check) = candidate
            && sees_jobs
            && (self.ci.runs_script(&check.place().scripts)
                || self.ci.runs_command(check)
                || self.only_repeats_jobs(check))
        {
            return Some(Decision::Skip(SkipReason::CoveredByCi));
        }
        if let Some(other) = self.running().find(|other| self.does_work_of(other, candidate)) {
            return Some(Decision::SameAs(other.index));
        }
        let job = self.ci.job_calling(candidate.tool()?, candidate.folder()).filter(|_| sees_jobs);
        if let Some(job) = job {
            return Some(Decision::Skip(SkipReason::InJob(job.to_owned())));
        }
        let Candidate::Detected { name, step, .. } = candidate else { return None };
        if let Some(owner) =
            self.owners.iter().find(|owner| self.leaves_it_to_members(owner, name, candidate))
        {
            return Some(Decision::Skip(SkipReason::Replaced(owner.script.clone())));
        }
        let rival = self.running().find(|other| self.replaces(other, name, step, candidate))?;
        Some(Decision::Skip(SkipReason::Replaced(text::clip(&rival.shown(), 60))))
    }

    /// Whether a hook that would run whole starts only scripts and tools that CI's jobs run.
    fn only_repeats_jobs(&self, check: &Check) -> bool {
        let is_in_job = |one: &Mention| match &one.call {
            _ if self.ci.runs_script(&one.place.scripts) => true,
            Some(call) => self.ci.job_calling(&call.tool, &one.place.folder).is_some(),
            None => false,
        };
        let mut commands = check.mentions().iter().filter(|one| !one.is_launcher).peekable();
        matches!(check.source, Source::Hook { .. }) && commands.peek().is_some() && commands.all(is_in_job)
    }

    fn does_work_of(&self, other: &Check, candidate: &Candidate) -> bool {
        let folder = candidate.folder();
        let Some(tool) = candidate.tool() else { return self.fans_out_to(other, candidate) };
        if self.fans_out_to(other, candidate) {
            return true;
        }
        let is_fixing = self.plan.request.purpose == Purpose::Fixing;
        let mentions_it =
            other.mentions().iter().any(|one| one.call.as_ref().is_some_and(|call| call.tool == tool));
        let calls_it = other.tool() == Some(tool) || mentions_it && !is_fixing;
        let is_everywhere = candidate.project().is_none() || other.project.is_none();
        // A root's test script leaves a nested project that has tests of its own to itself.
        let is_left_out =
            other.folder() != folder && other.owner.is_some() && self.plan.runs_tests(self.stage(candidate));
        let is_alike = other.is_suite == self.is_suite(candidate)
            && self.plan.is_live(other.stage.as_deref()) >= self.plan.is_live(self.stage(candidate));
        if !calls_it || !is_alike || is_left_out || !is_everywhere && !other.takes_in(folder) {
            return false;
        }
        let Candidate::Declared(check) = candidate else { return true };
        let is_required = matches!(self.decided[other.index].1, Decision::Run(Enforcement::Blocking));
        let is_bare =
            check.call().is_some_and(|call| call.arguments.is_empty() && call.place.packages.is_empty());
        match (&check.source, &other.source) {
            (Source::Script, Source::Job { .. }) => is_required && other.stage == check.stage,
            (Source::Hook { .. }, Source::Job { .. } | Source::Script) => {
                is_bare && other.operands.iter().all(|word| word.text == ".")
            }
            _ => false,
        }
    }

    /// Whether a script that runs whole starts the scripts of the projects below it, as `turbo run test` does.
    fn fans_out_to(&self, other: &Check, candidate: &Candidate) -> bool {
        let is_script =
            !matches!(candidate, Candidate::Declared(check) if !matches!(check.source, Source::Script));
        is_script
            && self.plan.request.purpose != Purpose::Fixing
            && other.stage.as_deref() == self.stage(candidate)
            && other.is_suite == self.is_suite(candidate)
            && other.reaches.iter().any(|reached| reached == candidate.folder())
            && other.project.as_ref().map(|its| &its.kind) == candidate.project().map(|own| &own.kind)
            && other.mentions().iter().any(|one| patterns::matches(&COMMANDS.fan_out, &one.words))
    }

    /// Whether a project's script for a tool's work only starts the scripts of its members, as `pnpm -r test` does.
    fn leaves_it_to_members(&self, owner: &Owner, tool: &str, candidate: &Candidate) -> bool {
        if owner.project.dir != candidate.folder()
            || !owner.step.replaces.iter().any(|replaced| replaced == tool)
        {
            return false;
        }
        let ecosystem = self.plan.pipeline.projects[&owner.project.kind].ecosystem;
        let home = ecosystem.and_then(|ecosystem| self.reader.home(ecosystem, &owner.project.dir));
        home.is_some_and(|home| self.reader.only_starts_members(home, &owner.script))
    }

    /// Whether a declared check is the project's way to do what a tool that nothing calls would do.
    fn replaces(&self, other: &Check, name: &str, step: &Step, candidate: &Candidate) -> bool {
        let is_kin =
            other.project.as_ref().zip(candidate.project()).is_none_or(|(its, own)| its.kind == own.kind);
        let is_here = match (&other.project, &other.action) {
            (None, Action::Whole(whole)) => {
                crate::repo::paths::overlap(&whole.place.folder, candidate.folder())
            }
            _ => other.folder() == candidate.folder(),
        };
        if !is_kin || !is_here || step.suite || other.is_suite || self.asking_for(name).is_some() {
            return false;
        }
        let is_hook = matches!(other.source, Source::Hook { .. });
        if self.plan.runs_tests(step.stage.as_deref()) && other.stage == step.stage && !is_hook {
            return !matches!(self.decided[other.index].1, Decision::Run(Enforcement::Advisory(_)));
        }
        let its_step = match other.tool() {
            Some(tool) => self.plan.pipeline.any_step(tool),
            None if self.plan.request.purpose == Purpose::Fixing => None,
            None => other.owner.as_ref().map(|owner| &owner.step),
        };
        its_step.is_some_and(|its| its.replaces.iter().any(|replaced| replaced == name))
    }

    /// How much blocks of a check that CI does not require.
    fn weigh(&self, candidate: &Candidate) -> Decision {
        let (lists, stage) = (&self.plan.pipeline.declared, self.stage(candidate));
        let locks = &self.loaded.locks;
        let is_wanted =
            candidate.names().any(|name| self.touched.contains(name) || locks.steps.contains_key(name))
                || stage.is_some_and(|stage| locks.stages.contains_key(stage));
        let is_hook = matches!(candidate, Candidate::Declared(Check { source: Source::Hook { .. }, .. }));
        let is_linter = matches!(self.plan.category(stage), Some(Category::Lint | Category::Type));
        let is_weighed =
            is_linter || matches!(self.plan.category(stage), Some(Category::Test | Category::Build));
        let is_projects_own = !is_hook || self.is_configured(candidate);
        if is_wanted || !is_weighed {
            return Decision::Run(Enforcement::Blocking);
        }
        let is_asked_for =
            candidate.names().any(|name| self.plan.request.only.iter().any(|only| only == name));
        let is_idle = self.ci.has_checks && self.plan.has_nothing_new() && !is_asked_for;
        if is_projects_own && !self.ci.is_known {
            // A file that gate cannot read is often left over from an earlier CI, and may run no linter at all.
            let may_be_unused = is_linter && self.ci.has_checks && !lists.enforce_all;
            return match may_be_unused {
                true if is_idle => Decision::Skip(SkipReason::NothingNew),
                true => Decision::Run(Enforcement::NewOnly(OLD_AND_UNSEEN)),
                false => Decision::Run(Enforcement::Blocking),
            };
        }
        match candidate {
            Candidate::Detected { evidence: Evidence::Hinted(_), .. } if is_linter => {
                Decision::Skip(SkipReason::NotInCi)
            }
            Candidate::Detected { evidence: Evidence::Usual, .. }
                if is_linter && is_idle && !lists.enforce_all =>
            {
                Decision::Skip(SkipReason::NothingNew)
            }
            Candidate::Detected { evidence: Evidence::Usual, .. } if is_linter => {
                Decision::Run(Enforcement::Advisory(NOT_IN_CI))
            }
            _ if is_projects_own && lists.enforce_all => Decision::Run(Enforcement::Blocking),
            // A build stays, for the checks that may need it first.
            _ if is_idle && self.plan.category(stage) != Some(Category::Build) => {
                Decision::Skip(SkipReason::NothingNew)
            }
            _ => match self.unbuilt_dependency(candidate) {
                Some(project) => Decision::Skip(SkipReason::Unbuilt(project.name())),
                None => Decision::Run(Enforcement::NewOnly(OLD_AND_NOT_IN_CI)),
            },
        }
    }

    /// A project that only CI's job builds. A check that follows imports would take each new import of it for a fault.
    fn unbuilt_dependency(&self, candidate: &Candidate) -> Option<&Project> {
        let follows_imports = self.plan.category(self.stage(candidate)) == Some(Category::Type)
            || self.tool(candidate).is_some_and(|tool| tool.imports.is_some());
        let own = candidate.project().filter(|_| follows_imports)?;
        let mut unbuilt =
            dependencies::of(self.plan, own).filter(|other| other.lacks_entry_points(&self.plan.repo));
        unbuilt.find(|other| self.ci.could_contain(self.plan, Category::Build, Some(other), &other.dir))
    }

    fn running(&self) -> impl Iterator<Item = &Check> {
        self.decided
            .iter()
            .filter(|(_, decision)| matches!(decision, Decision::Run(_)))
            .map(|(check, _)| check)
    }

    /// The first call of a tool that runs with its step's own command.
    pub fn asking_for(&self, tool: &str) -> Option<&Check> {
        let mut asking = self.decided.iter().filter(|(check, decision)| {
            *decision == Decision::Skip(SkipReason::OwnCommand) && check.tool() == Some(tool)
        });
        let strictest = asking.clone().find(|(check, _)| {
            matches!(check.source, Source::Job { enforcement: Enforcement::Blocking, .. })
        });
        strictest.or(asking.next()).map(|(check, _)| check)
    }

    /// Whether a hook's tool also has a configuration file, by which it would apply without the hook.
    fn is_configured(&self, candidate: &Candidate) -> bool {
        let tool = self.tool(candidate).filter(|tool| !tool.editors);
        let configs = crate::ecosystem::config::Configs::new(&self.plan.repo);
        tool.is_some_and(|tool| !configs.found(candidate.folder(), &tool.config).is_empty())
    }

    fn is_needed_first(&self, candidate: &Candidate) -> bool {
        let owner = if let Candidate::Declared(check) = candidate { check.owner.as_ref() } else { None };
        let step = owner.map(|owner| &*owner.step).or(self.step(candidate));
        step.is_some_and(|step| step.first == Some(true))
    }

    /// The step of its tool.
    fn step<'c>(&'c self, candidate: &'c Candidate) -> Option<&'c Step> {
        match candidate {
            Candidate::Declared(check) => {
                let name = match &check.action {
                    Action::Tool(call) => call.tool.as_str(),
                    Action::LockFile(..) => super::check::LOCK_FILE,
                    Action::Whole(_) => return None,
                };
                step_for(&self.plan.pipeline, name, check.project.as_deref()).map(|step| &**step)
            }
            Candidate::Detected { step, .. } => Some(step),
        }
    }

    fn stage<'c>(&self, candidate: &'c Candidate) -> Option<&'c str> {
        match candidate {
            Candidate::Declared(check) => check.stage.as_deref(),
            Candidate::Detected { step, .. } => step.stage.as_deref(),
        }
    }

    fn is_suite(&self, candidate: &Candidate) -> bool {
        match candidate {
            Candidate::Declared(check) => check.is_suite,
            Candidate::Detected { step, .. } => step.suite,
        }
    }
}

impl Candidate<'_> {
    fn tool(&self) -> Option<&str> {
        match self {
            Self::Declared(check) => check.tool(),
            Self::Detected { name, .. } => Some(name),
        }
    }

    /// The names of the steps by which a team may speak of it.
    fn names(&self) -> impl Iterator<Item = &str> {
        let owner = if let Self::Declared(check) = self { check.owner.as_ref() } else { None };
        self.tool().into_iter().chain(owner.map(|owner| owner.name.as_str()))
    }

    fn project(&self) -> Option<&Project> {
        match self {
            Self::Declared(check) => check.project.as_deref(),
            Self::Detected { project, .. } => *project,
        }
    }

    fn folder(&self) -> &str {
        match (self, self.project()) {
            (_, Some(project)) => &project.dir,
            (Self::Declared(check), None) => &check.place().folder,
            (Self::Detected { .. }, None) => "",
        }
    }
}

/// Two checks merge only if they would start the same command on the same files.
fn is_same(one: &Check, other: &Check) -> bool {
    let has_own_files = one.hook_filter().is_some() || other.hook_filter().is_some();
    let is_same_action = match (&one.action, &other.action) {
        (Action::Tool(own), Action::Tool(its)) => own.is_same(its),
        (Action::LockFile(_, place, own), Action::LockFile(_, theirs, its)) => {
            own == its && place.folder == theirs.folder
        }
        _ => false,
    };
    is_same_action && !has_own_files && one.stage == other.stage
}
