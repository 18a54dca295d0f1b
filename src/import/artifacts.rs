//! Files that one job uploads and another downloads. Each artifact is an archive in `$GATE_ARTIFACTS`.

use petgraph::algo::has_path_connecting;
use petgraph::graph::NodeIndex;

use super::output::{Job, Step};
use super::write::{needs_graph, slug};
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text::{self, re};

/// What a step does with an artifact, once both ends are known to run here.
#[derive(Clone, Debug)]
pub struct Transfer {
    artifact: String,
    way: Way,
}

/// Entries of a matrix that differ only in what they call an upload do the same work.
impl PartialEq for Transfer {
    fn eq(&self, other: &Self) -> bool {
        matches!((&self.way, &other.way), (Way::Upload(_), Way::Upload(_)))
            || (&self.artifact, &self.way) == (&other.artifact, &other.way)
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Way {
    /// With its command.
    Upload(String),
    Download(String),
    /// The artifact's name is a pattern. Unless it `merges` them, each artifact gets a folder of its own.
    DownloadAll {
        folder: String,
        merges: bool,
    },
}

fn archive(artifact: &str) -> String {
    format!("\"$GATE_ARTIFACTS/{}-{}.tar\"", slug(artifact), &text::digest([artifact])[..6])
}

/// The path, if it lies in the tree and needs no quoting.
fn plain(path: &str) -> Option<String> {
    let path = paths::join("", path.trim());
    let is_plain = re!(r"^([\w.*@][\w.*@/-]*)?$").is_match(&path) && !path.starts_with("..");
    is_plain.then(|| paths::shown(&path).to_owned())
}

/// The deepest folder that holds all that some globs can match.
fn common_folder(globs: &[String]) -> &str {
    let start = globs[0].split('*').next().unwrap_or_default();
    let holds_all = |folder: &&str| globs.iter().all(|glob| glob.starts_with(&format!("{folder}/")));
    paths::upwards(paths::parent(start)).find(holds_all).unwrap_or_default()
}

/// A glob that matches nothing is no error in CI, and tar still writes the rest.
fn archiving(tar: &str, folder: &str, globs: &[String]) -> Option<String> {
    let inner: Vec<&str> = globs.iter().map(|glob| paths::within(folder, glob)).collect::<Option<_>>()?;
    Some(format!("(shopt -s globstar; cd ./{folder} && {tar} -- {}) || true", inner.join(" ")))
}

fn plain_globs(globs: &[&str]) -> Option<Vec<String>> {
    globs.iter().map(|glob| plain(glob)).collect::<Option<Vec<_>>>().filter(|globs| !globs.is_empty())
}

impl Transfer {
    /// Stores the files under their paths from the root.
    pub fn gitlab_upload(artifact: &str, globs: &[&str]) -> Option<Self> {
        let tar = format!("tar --exclude=.git -cf {}", archive(artifact));
        let command = archiving(&tar, "", &plain_globs(globs)?)?;
        Some(Self { artifact: artifact.to_owned(), way: Way::Upload(command) })
    }

    /// A job goes on without the artifacts of one that did not run.
    pub fn gitlab_download(artifact: &str) -> Self {
        let command = format!("[ ! -e {0} ] || tar -xf {0}", archive(artifact));
        Self { artifact: artifact.to_owned(), way: Way::Download(command) }
    }

    /// Stores the files under their paths from the folder that holds them all, and follows links.
    pub fn github_upload(name: &str, path: &str) -> Option<Self> {
        let artifact = if name.is_empty() { "artifact" } else { name };
        let globs: Vec<&str> = path.lines().filter(|line| !line.trim().is_empty()).collect();
        let (tar, globs) = (format!("tar --exclude=.git -chf {}", archive(artifact)), plain_globs(&globs)?);
        let mut command = archiving(&tar, common_folder(&globs), &globs)?;
        if let [path] = &globs[..]
            && !path.contains('*')
        {
            command = format!("if [ -d {path} ]; then {tar} -C {path} .; else {command}; fi");
        }
        Some(Self { artifact: artifact.to_owned(), way: Way::Upload(command) })
    }

    pub fn github_download(artifact: &str, folder: &str) -> Option<Self> {
        let folder = plain(folder).filter(|folder| !folder.contains('*'))?;
        let command = format!("mkdir -p {folder} && tar -xf {} -C {folder}", archive(artifact));
        Some(Self { artifact: artifact.to_owned(), way: Way::Download(command) })
    }

    pub fn github_download_all(pattern: &str, folder: &str, merges: bool) -> Option<Self> {
        let folder = plain(folder).filter(|folder| !folder.contains('*'))?;
        let artifact = if pattern.is_empty() { "*" } else { pattern }.to_owned();
        Some(Self { artifact, way: Way::DownloadAll { folder, merges } })
    }

    /// Its command for one artifact.
    fn command(&self, artifact: &str) -> String {
        match &self.way {
            Way::Upload(command) | Way::Download(command) => command.clone(),
            Way::DownloadAll { folder, merges } => {
                let folder = if *merges { folder.clone() } else { format!("{folder}/{artifact}") };
                let (folder, archive) = (text::command_line(&[folder]), archive(artifact));
                format!("mkdir -p {folder}; [ ! -e {archive} ] || tar -xf {archive} -C {folder}")
            }
        }
    }
}

/// A step with a transfer, by its place among the jobs.
struct End {
    job: usize,
    step: usize,
    transfer: Transfer,
}

/// The uploads that a download takes. One by name needs exactly one, and no matrix of which gate runs only a part.
fn sources<'a>(jobs: &[Job], uploads: &'a [End], download: &End) -> Vec<&'a End> {
    let (receiver, wanted) = (&jobs[download.job], &download.transfer.artifact);
    let of_workflow = uploads.iter().filter(|upload| jobs[upload.job].file == receiver.file);
    if matches!(download.transfer.way, Way::Download(_)) {
        let named = Vec::from_iter(of_workflow.filter(|upload| upload.transfer.artifact == *wanted));
        let is_whole = matches!(named[..], [only] if !jobs[only.job].has_matrix);
        return if is_whole { named } else { Vec::new() };
    }
    // A receiver cannot start without the files of each job that it names.
    let runs_with_it = |giver: &Job| {
        let is_implied =
            giver.when.is_none() || giver.when == receiver.when || receiver.needs.contains(&giver.id);
        !giver.suite && !giver.only_if_checks && is_implied
    };
    let Ok(pattern) = Globs::new(std::slice::from_ref(wanted)) else { return Vec::new() };
    let is_wanted = |upload: &End| pattern.matches(&upload.transfer.artifact);
    of_workflow.filter(|upload| is_wanted(upload) && runs_with_it(&jobs[upload.job])).collect()
}

/// Gives a command to each download whose uploads run here, and to those uploads. Other downloads stay gaps.
pub fn connect(jobs: &mut [Job]) {
    let (mut uploads, mut downloads) = (Vec::new(), Vec::new());
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| job.left_to_ci.is_none()) {
        for (at, step) in job.steps.iter().enumerate() {
            let Some(transfer) = &step.transfer else { continue };
            let end = End { job: index, step: at, transfer: transfer.clone() };
            if matches!(transfer.way, Way::Upload(_)) {
                uploads.push(end);
            } else if !job.suite && !job.only_if_checks && job.steps[at..].iter().any(Step::will_run) {
                downloads.push(end);
            }
        }
    }
    let mut needs = needs_graph(jobs);
    for download in downloads {
        let mut commands = Vec::new();
        for upload in sources(jobs, &uploads, &download) {
            let (giver, receiver) = (NodeIndex::new(upload.job), NodeIndex::new(download.job));
            if has_path_connecting(&needs, giver, receiver, None) {
                continue;
            }
            needs.add_edge(receiver, giver, ());
            let artifact = &upload.transfer.artifact;
            jobs[upload.job].steps[upload.step].run = Some(upload.transfer.command(artifact));
            commands.push(download.transfer.command(artifact));
            let producer = jobs[upload.job].id.clone();
            jobs[download.job].needs.push(producer.clone());
            jobs[download.job].receives.push(producer);
        }
        if !commands.is_empty() {
            let step = &mut jobs[download.job].steps[download.step];
            (step.run, step.left_to_ci) = (Some(commands.join("\n")), None);
        }
    }
    for job in jobs {
        job.drop_unused_transfers();
    }
}
