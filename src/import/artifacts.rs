//! Files that one job uploads and another downloads. Each artifact is an archive in `$GATE_ARTIFACTS`.

use petgraph::algo::has_path_connecting;
use petgraph::graph::NodeIndex;

use super::output::{Job, Step};
use super::write::{needs_graph, slug};
use crate::repo::paths;
use crate::text::{self, re};

/// What a step does with an artifact, once both ends are known to run here.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    artifact: String,
    is_upload: bool,
    command: String,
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
        Some(Self { artifact: artifact.to_owned(), is_upload: true, command })
    }

    /// A job goes on without the artifacts of one that did not run.
    pub fn gitlab_download(artifact: &str) -> Self {
        let command = format!("[ ! -e {0} ] || tar -xf {0}", archive(artifact));
        Self { artifact: artifact.to_owned(), is_upload: false, command }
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
        Some(Self { artifact: artifact.to_owned(), is_upload: true, command })
    }

    pub fn github_download(artifact: &str, folder: &str) -> Option<Self> {
        let folder = plain(folder).filter(|folder| !folder.contains('*'))?;
        let command = format!("mkdir -p {folder} && tar -xf {} -C {folder}", archive(artifact));
        Some(Self { artifact: artifact.to_owned(), is_upload: false, command })
    }
}

/// Gives a command to each download that has one upload, and to that upload. Other downloads stay gaps.
pub fn connect(jobs: &mut [Job]) {
    let (mut uploads, mut downloads) = (Vec::new(), Vec::new());
    for (index, job) in jobs.iter().enumerate().filter(|(_, job)| job.left_to_ci.is_none()) {
        for (at, step) in job.steps.iter().enumerate() {
            let Some(transfer) = &step.transfer else { continue };
            let place = ((job.file.clone(), transfer.artifact.clone()), (index, at));
            if transfer.is_upload {
                uploads.push(place);
            } else if !job.suite && !job.only_if_checks && job.steps[at..].iter().any(Step::will_run) {
                downloads.push(place);
            }
        }
    }
    let mut needs = needs_graph(jobs);
    for (artifact, download) in downloads {
        let mut found = uploads.iter().filter(|(name, _)| *name == artifact);
        let (Some((_, upload)), None) = (found.next(), found.next()) else { continue };
        let (giver, receiver) = (NodeIndex::new(upload.0), NodeIndex::new(download.0));
        if has_path_connecting(&needs, giver, receiver, None) {
            continue;
        }
        needs.add_edge(receiver, giver, ());
        for (index, at) in [*upload, download] {
            let step = &mut jobs[index].steps[at];
            (step.run, step.left_to_ci) = (step.transfer.as_ref().map(|it| it.command.clone()), None);
        }
        let producer = jobs[upload.0].id.clone();
        jobs[download.0].needs.push(producer.clone());
        jobs[download.0].receives.push(producer);
    }
    for job in jobs {
        job.drop_unused_uploads();
    }
}
