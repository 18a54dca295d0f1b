//! The command lines of one invocation, and what surrounds them on disk.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::expr::{self, Context};
use crate::plan::{Command, Plan, Selection, Unit};
use crate::process::LONGEST_COMMAND;
use crate::repo::paths;
use crate::unverified::Unverified;

/// Splits the files until each line fits. Each batch has the command's lines for its files.
pub(super) fn split(
    command: &Command,
    context: &Context,
    files: &[String],
    folder: &str,
    lists_files: bool,
) -> Result<Vec<Vec<String>>, Unverified> {
    let lines_for = |files: &[String]| {
        let listed = lists_files.then(|| ("files", Selection::arguments(files, folder)));
        let lines = command.lines(&context.with(listed).sized_for(files.len()));
        lines.map_err(|mistake| Unverified::from(format!("the command cannot be put together: {mistake}")))
    };
    let longest = |lines: &[String]| lines.iter().map(String::len).max().unwrap_or(0);
    let whole = lines_for(files)?;
    let can_split = lists_files && files.len() > 1;
    if longest(&whole) <= LONGEST_COMMAND || !can_split || longest(&lines_for(&files[..1])?) > LONGEST_COMMAND
    {
        return Ok(vec![whole]);
    }
    let mut batches = Vec::new();
    for batch in files.chunks(files.len().div_ceil(longest(&whole) / LONGEST_COMMAND + 1)) {
        batches.extend(split(command, context, batch, folder, true)?);
    }
    Ok(batches)
}

/// Makes a step's `out` folder anew, with its tool's helpers.
pub(super) fn prepare_out(unit: &Unit, out: &Path) -> io::Result<()> {
    fs::remove_dir_all(out).ok();
    fs::create_dir_all(out)?;
    let mut helpers = unit.tool.iter().flat_map(|tool| tool.helpers.iter());
    helpers.try_for_each(|helper| crate::process::write_helper(out, &helper.name, &helper.text))
}

/// A file that a tool cannot run without writing, and that git would show as new. Dropping this removes it.
pub(super) struct Leftover(PathBuf);

impl Leftover {
    pub fn of(plan: &Plan, unit: &Unit, root: &Path, context: &Context) -> Option<Self> {
        let file =
            paths::join(unit.folder(), &expr::text(unit.tool.as_ref()?.leaves.as_ref()?, context).ok()?);
        let is_new = root.join(&file).symlink_metadata().is_err() && !plan.repo.ignores(&file).ok()?;
        is_new.then(|| Self(root.join(file)))
    }
}

impl Drop for Leftover {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}
