//! Opens a group's sandbox and starts its servers, and puts a step's command into them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::installs::Installs;
use super::programs::{self, COREPACK, PYTHON};
use super::run::{GroupRun, Opened};
use super::state::{self, Exported};
use crate::plan::{Group, Plan};
use crate::process::{self, Launch, Stop};
use crate::record::store::file_name;
use crate::repo::RepoError;
use crate::sandbox::servers::Servers;
use crate::sandbox::{PREFIX, Packages, Reach, Sandbox, Tree, Workspace};
use crate::step::job::Job;
use crate::step::runner::Runner;
use crate::unverified::Unverified;

pub fn open_workspace(plan: &Plan, group: &Group, tree: &Tree) -> Result<Workspace, RepoError> {
    let key = if *tree == Tree::Working { group.key.clone() } else { format!("base of {}", group.key) };
    // CI's scripts look for the start of the change under the name of its target, or of the default branch.
    let start = plan.change().ok().and_then(|change| change.commit.clone());
    let mut names = vec![plan.repo.user().default_branch()?];
    names.extend(plan.target.clone());
    let commit = start.or(plan.repo.head()?.map(|head| head.commit));
    let base = commit.as_deref().map(|commit| (&names[..], commit));
    let packages = if group.installs_packages { Packages::None } else { Packages::CopyOfUsers };
    let pipeline = &plan.pipeline;
    Workspace::for_sandbox(&plan.repo, &key, tree, base, packages, &pipeline.sandbox.copy, &pipeline.checkout)
}

impl GroupRun {
    pub async fn open(self: &Arc<Self>, job: &Job) -> Result<&Opened, Unverified> {
        let (group, runner) = (self.clone(), job.runner.clone());
        let open = async move || {
            let opened = tokio::task::spawn_blocking(move || Opened::new(&runner, &group)).await;
            opened.map_err(|error| format!("gate failed to prepare its sandbox: {error}"))?
        };
        self.opened.get_or_init(open).await.as_ref().map_err(Clone::clone)
    }
}

fn prepare_job_folder(runner: &Runner, run: &GroupRun, folder: &Path) -> Result<(), Unverified> {
    state::make_folder(folder)?;
    runner.groups.artifacts.deliver(&runner.plan, run.key(), folder)
}

impl Opened {
    fn new(runner: &Runner, run: &GroupRun) -> Result<Self, Unverified> {
        let plan = &*runner.plan;
        let group = &plan.groups[run.index];
        let can_redirect = group.has_sandbox && process::can_confine();
        let is_cancelled = || *runner.stop.borrow() != Stop::No;
        let servers = Servers::start(&plan.pipeline.services, &group.services, can_redirect, &is_cancelled)?;
        if !group.has_sandbox {
            let job_folder = runner.folder.path.join("out").join(file_name(&group.key));
            prepare_job_folder(runner, run, &job_folder)?;
            return Ok(Self { sandbox: None, servers, installs: None, job_folder });
        }

        let workspace = open_workspace(plan, group, &run.tree)?;
        let installs = group
            .installs_packages
            .then(|| Installs::open(&runner.plan, group, &run.tree, &workspace, runner.started_at))
            .transpose()?;
        let job_folder = workspace.temp().join("job");
        prepare_job_folder(runner, run, &job_folder)?;
        let redirects = servers.redirects.clone();
        let reach = Reach {
            settings: &plan.pipeline.sandbox,
            programs: &group.toolchain,
            redirects,
            pass_env: &group.pass_env,
            database_ports: group
                .hosts_steps
                .then(|| plan.pipeline.services.values().map(|it| it.port).collect()),
        };
        let sandbox = Sandbox::new(workspace, reach)?;
        if let Some(python) = &group.python {
            programs::make_python(&sandbox, python)?;
        }
        if group.installs_packages {
            programs::link_corepack(&sandbox, &group.toolchain)?;
        }
        Ok(Self { sandbox: Some(sandbox), servers, installs, job_folder })
    }

    /// Confines a launch, and gives it the job's variables. `folder` is where it runs, from the root.
    pub fn adapt(
        &self,
        job: &Job,
        folder: &str,
        exported: &Exported,
        launch: &mut Launch,
    ) -> Result<(), Unverified> {
        let unit = job.unit();
        let own_env = unit.in_job.as_ref().map(|step| &step.own_env);
        if let Some(own_env) = own_env.or(unit.guest.as_ref().map(|guest| &guest.own_env)) {
            let inherited = exported.env.iter().filter(|(name, _)| !own_env.contains(name));
            launch.env.extend(inherited.map(|(name, value)| (name.clone(), value.into())));
            launch.env.extend(
                state::FILES.map(|(variable, name)| (variable.to_owned(), self.job_folder.join(name).into())),
            );
        }
        if let Some(sandbox) = self.sandbox.as_ref().filter(|_| unit.is_sandboxed()) {
            // A job's steps share the servers that they leave running, so they share one isolation.
            let served = if unit.in_job.is_some() {
                Vec::new()
            } else {
                job.runner
                    .served
                    .outside(&sandbox.isolation, |service| job.plan().dag.depends_on(job.unit, service))
            };
            let isolation = if served.is_empty() {
                sandbox.isolation.clone()
            } else {
                sandbox.isolation_reaching(&served)?
            };
            launch.isolation = Some(isolation);
        }
        let path = self.search_path(job, folder, exported, launch);
        launch.env.push(("PATH".to_owned(), std::env::join_paths(path).map_err(|error| error.to_string())?));
        Ok(())
    }

    fn search_path(&self, job: &Job, folder: &str, exported: &Exported, launch: &Launch) -> Vec<PathBuf> {
        let (plan, unit) = (job.plan(), job.unit());
        let group = unit.placement.map(|placement| &plan.groups[placement.group]);
        let own: Option<OsString> =
            launch.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let mut usual = own.or_else(|| std::env::var_os("PATH"));
        for supply in group.iter().flat_map(|group| &group.programs) {
            usual = supply.onto(usual);
        }
        let usual = usual.unwrap_or_default();
        let toolchain = group.iter().flat_map(|group| group.toolchain.iter().cloned());
        let mut path: Vec<PathBuf> = exported.path.iter().map(PathBuf::from).collect();
        let Some(sandbox) = &self.sandbox else {
            path.extend(toolchain.chain(std::env::split_paths(&usual)));
            return path;
        };
        // The call of a test runner is repeated with the very PATH that it was seen with.
        if job.stand_in.is_some() {
            return std::env::split_paths(&usual).collect();
        }

        let workspace = &sandbox.workspace;
        let of_project = sandbox.project_tools(folder, &plan.pipeline.tool_folders());
        // What a job installs in its tree is not on PATH in CI, so it must not hide another program there.
        let is_like_ci = group.is_some_and(|group| group.installs_packages && group.is_found);
        let (first, last) = if is_like_ci { (Vec::new(), of_project) } else { (of_project, Vec::new()) };
        path.extend(first);
        path.extend(
            group.and_then(|group| group.python.as_ref()).map(|_| workspace.kept().join(PYTHON).join("bin")),
        );
        path.extend(["bin", COREPACK].map(|folder| workspace.kept().join(PREFIX).join(folder)));
        path.push(workspace.home().join(".local/bin"));
        path.extend(toolchain);
        path.extend(sandbox.machine_tools(&usual, &plan.repo));
        path.extend(last);
        path
    }

    pub(super) fn close(self) {
        let Some(sandbox) = &self.sandbox else { return };
        sandbox.isolation.stop_all();
        if let Some(installs) = self.installs {
            installs.close();
        }
    }
}
