use std::path::{Path, PathBuf};

use super::{Exit, complain, print};
use crate::formats::{Locator, Reader, Source};
use crate::pipeline::{self, Diagnostic, lookup};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// One of `gate list --formats`, or a format that a pipeline defines
    format: String,
    /// The tool's output, or `-` for stdin
    file: PathBuf,
    /// The folder that the tool ran in [default: the repository's root]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The pipeline that defines the format [default: any in .gate/]
    #[arg(long)]
    pipeline: Option<String>,
}

fn reader(args: &Args, root: &Path) -> Result<Reader, pipeline::Diagnostics> {
    let named = args.pipeline.as_ref().map(|name| pipeline::load(name, root)).transpose()?;
    let none = Default::default();
    let own = named.as_ref().map_or(&none, |loaded| &loaded.pipeline.formats);
    let in_repo = || {
        lookup::own(root)
            .iter()
            .find_map(|name| Reader::find(&args.format, &pipeline::load(name, root).ok()?.pipeline.formats))
    };
    let known = || Reader::catalogue(own).into_iter().map(|(name, _)| name);
    let unknown = || {
        Diagnostic::new(format!("unknown format `{}`", args.format))
            .help(text::suggest(&args.format, known()))
            .into()
    };
    Reader::find(&args.format, own).or_else(in_repo).ok_or_else(unknown)
}

pub fn run(args: Args) -> Exit {
    let repo = super::repo()?;
    let reader = reader(&args, &repo.root)?;
    let unreadable = |error: std::io::Error| format!("cannot read {}: {error}", args.file.display());
    // A format may read its input twice, which a pipe does not allow.
    let mut copy = tempfile::NamedTempFile::new().map_err(unreadable)?;
    let path = match args.file.to_str() {
        Some("-") => std::io::copy(&mut std::io::stdin(), &mut copy).map(|_| copy.path()),
        _ if args.file.is_file() => Ok(args.file.as_path()),
        _ => std::fs::File::open(&args.file)
            .and_then(|mut file| std::io::copy(&mut file, &mut copy))
            .map(|_| copy.path()),
    };
    let is_foreign = |root: &&PathBuf| root.to_string_lossy().get(1..2) == Some(":");
    let root = args
        .root
        .as_ref()
        .map(|root| Some(root).filter(is_foreign).cloned().map_or_else(|| std::path::absolute(root), Ok));
    let root = root.transpose().map_err(unreadable)?.unwrap_or_else(|| repo.root.clone());
    let locator = Locator::new(&root, "", (root == repo.root).then_some(&*repo));
    match reader.read(&Source { path: path.map_err(unreadable)?, locator: &locator, passed: false }) {
        Ok(mut parsed) => {
            parsed.metrics.extend(parsed.coverage.iter().flat_map(|coverage| coverage.metrics()));
            print(&format!(
                "{:#}\n",
                serde_json::json!({ "findings": parsed.findings, "tests": parsed.tests, "metrics": parsed.metrics })
            ))
        }
        Err(cause) => {
            complain(&format!("{} cannot be read as {}: {cause}", args.file.display(), args.format).into());
            Ok(3)
        }
    }
}
