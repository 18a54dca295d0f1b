//! Files that one job uploads and another downloads. Each artifact is an archive in `$GATE_ARTIFACTS`.

use super::output::{Job, Step};
use super::write::slug;
use crate::repo::paths;
use crate::text::re;

/// What a step does with an artifact, once both ends are known to run here.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    artifact: String,
    is_upload: bool,
    command: String,
}

fn archive(artifact: &str) -> String {
    format!("\"$GATE_ARTIFACTS/{}.tar\"", slug(artifact))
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

impl Transfer {
    /// Stores the files under their paths from the root, as GitLab does.
    pub fn upload(artifact: &str, globs: &[&str]) -> Option<Self> {
        let globs: Vec<String> = globs.iter().map(|glob| plain(glob)).collect::<Option<_>>()?;
        Self::archiving(artifact, "", &globs)
    }

    /// Stores them under their paths from the folder that holds them all, as GitHub does.
    pub fn upload_without_folder(artifact: &str, globs: &[&str]) -> Option<Self> {
        let globs: Vec<String> = globs.iter().map(|glob| plain(glob)).collect::<Option<_>>()?;
        let upload =
            Self::archiving(artifact, common_folder(globs.get(..).filter(|all| !all.is_empty())?), &globs)?;
        let [path] = &globs[..] else { return Some(upload) };
        if path.contains('*') {
            return Some(upload);
        }
        let command = format!(
            "if [ -d {path} ]; then tar -cf {} -C {path} .; else {}; fi",
            archive(artifact),
            upload.command
        );
        Some(Self { command, ..upload })
    }

    /// A glob that matches nothing is no error in CI, and tar still writes the rest.
    fn archiving(artifact: &str, folder: &str, globs: &[String]) -> Option<Self> {
        let inner: Vec<&str> = globs.iter().map(|glob| paths::within(folder, glob)).collect::<Option<_>>()?;
        let (folder, file, inner) = (paths::shown(folder), archive(artifact), inner.join(" "));
        let command = format!("(shopt -s globstar; cd {folder} && tar -cf {file} {inner}) || true");
        (!globs.is_empty()).then(|| Self { artifact: artifact.to_owned(), is_upload: true, command })
    }

    pub fn download(artifact: &str, folder: &str) -> Option<Self> {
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
    for (artifact, download) in downloads {
        let mut found = uploads.iter().filter(|(name, upload)| *name == artifact && upload.0 != download.0);
        let (Some((_, upload)), None) = (found.next(), found.next()) else { continue };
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
