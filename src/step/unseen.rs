//! All that a step could have read, for when gate has not seen what it did read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::inputs::{Keyed, Unkeyed, matches_on_disk, on_disk};
use crate::cache::{Basis, Input, Key, States, tree_sums};
use crate::expr::{self, ExprError};
use crate::repo::globs::Globs;
use crate::repo::{Survey, paths};
use crate::shell;
use crate::text::re;

/// Adds the tree and its [`surroundings`].
pub fn widen(step: &Keyed, basis: Basis) -> Result<Basis, Unkeyed> {
    let (unit, policy) = (step.unit(), Globs::new(&policy_files(step))?);
    let is_own = |file: &&String| !unit.step.files.is_empty() && policy.matches(file);
    let own = unit.selection.files.iter().filter(is_own).cloned().map(Input::Path);
    let tree = own.chain([Input::Tree(uncounted(step)?)]).collect();
    surroundings(step, basis.with(tree, &step.plan.repo, &step.known.states())?)
}

/// Adds what git ignores, the programs that the command names, and what is installed for them.
pub fn surroundings(step: &Keyed, mut basis: Basis) -> Result<Basis, Unkeyed> {
    let states = step.known.states();
    let mut unseen = Unseen { step, states: &states, inputs: IndexSet::new() };
    unseen.add_programs()?;
    // A model's tools read only the tree.
    if step.unit().step.ask.is_none() {
        unseen.add_ignored_files()?;
        unseen.add_packages_elsewhere(&mut basis.key)?;
    }
    Ok(basis.with(unseen.inputs.into_iter().collect(), &step.plan.repo, &states)?)
}

/// Differs after any write to a file of the tree that counts, even one that was undone.
pub fn stamp(step: &Keyed, survey: &Survey) -> Result<blake3::Hash, Unkeyed> {
    Ok(tree_sums(survey, &uncounted(step)?)?[1])
}

/// Each file of the tree that counts, for saying which has changed.
pub fn each_file(step: &Keyed) -> Result<Key, Unkeyed> {
    let (except, mut each) = (Globs::new(&uncounted(step)?)?, Key::default());
    for (file, digest) in step.known.states().survey()?.files().filter(|(file, _)| !except.matches(file)) {
        each.add(file, digest);
    }
    Ok(each)
}

/// A pipeline's own files, which bear on a result only through the command.
fn policy_files(step: &Keyed) -> Vec<String> {
    let mut globs = vec!["/.gate/*.toml".to_owned(), "/.gate/{packs.lock,flaky.json}".to_owned()];
    let in_tree = step.plan.sources.iter().filter(|label| !label.contains(':'));
    globs.extend(in_tree.map(|label| format!("/{}", globset::escape(label))));
    globs
}

fn uncounted(step: &Keyed) -> Result<Vec<String>, ExprError> {
    let plan = step.plan;
    Ok([&policy_files(step)[..], &plan.pipeline.paths.reports, &plan.request.written, &step.named_outputs()?]
        .concat())
}

struct Unseen<'a> {
    step: &'a Keyed<'a>,
    states: &'a States,
    inputs: IndexSet<Input>,
}

impl Unseen<'_> {
    fn add_ignored_files(&mut self) -> Result<(), Unkeyed> {
        let step = self.step;
        let except = [step.listed(|table| &table.ignored_except)?, step.named_outputs()?].concat();
        self.inputs.insert(Input::Ignored { except, installed: step.listed(|table| &table.installed)? });
        let named = step.listed(|table| &table.ignored)?;
        for above in paths::upwards(&step.folder()) {
            let mut files: Vec<PathBuf> =
                named.iter().flat_map(|written| on_disk(&step.plan.repo.root.join(above), written)).collect();
            files.sort();
            files.iter().for_each(|file| _ = self.add_file(file));
        }
        Ok(())
    }

    fn add_packages_elsewhere(&mut self, key: &mut Key) -> Result<(), Unkeyed> {
        let said = self.step.add_probes(key, |table| &table.locate)?;
        for line in
            said.lines().map(str::trim).filter(|line| line.starts_with('/') || line.starts_with("../"))
        {
            self.add_installed(&self.step.launch.dir.join(line));
        }
        Ok(())
    }

    /// The tree and what git ignores count already.
    fn add_installed(&mut self, folder: &Path) {
        let root = self.states.root();
        let apart = folder
            .canonicalize()
            .ok()
            .filter(|folder| !folder.starts_with(root) && !root.starts_with(folder));
        self.inputs.extend(apart.map(|folder| Input::Installed(self.states.name(&folder))));
    }

    /// Adds the file that a path leads to, and gives that.
    fn add_file(&mut self, path: &Path) -> Option<PathBuf> {
        let file = path.canonicalize().ok().filter(|file| file.is_file())?;
        self.inputs.insert(Input::Path(self.states.name(&file)));
        Some(file)
    }

    /// The words that may name a program or a file, but for the step's own files and where it sends output.
    fn words(&self) -> Result<IndexSet<String>, ExprError> {
        let (step, unit) = (self.step, self.step.unit());
        let read = re!(r#"(>|\btee( -a)?)\s*['"]?[^\s'";|&]+"#).replace_all(step.asked, " ");
        let named = re!(r#"[^\s'"`;|&()<>=$\\]+"#)
            .find_iter(&read)
            .map(|word| word.as_str().to_owned())
            .filter(|word| !word.starts_with('-') && word.len() < 1024);
        let required = unit.step.requires.iter().filter_map(|need| expr::text(&need.tool, step.context).ok());
        let handed = if unit.reads.has("files") { &unit.selection.files[..] } else { &[] };
        let own: HashSet<String> = handed.iter().map(|file| paths::relative(unit.folder(), file)).collect();
        let tools = step.listed(|table| &table.tools)?;
        Ok(named.chain(required).chain(tools).filter(|word| !own.contains(word)).collect())
    }

    fn add_programs(&mut self) -> Result<(), Unkeyed> {
        let launch = self.step.launch;
        let outputs = self.step.listed(|table| &table.outputs)?;
        let outputs: HashSet<PathBuf> =
            outputs.iter().flat_map(|output| on_disk(&launch.dir, output)).collect();
        for word in self.words()?.iter().filter(|word| !outputs.contains(&launch.dir.join(word))) {
            // A word may also be a script or a configuration that the command is handed.
            self.add_file(&launch.dir.join(word));
            let Some(program) = launch.which(word) else { continue };
            self.add_program(&program)?;
            if let Some(interpreter) = shell::interpreter_of(&program).and_then(|name| launch.which(&name)) {
                self.add_program(&interpreter)?;
            }
        }
        Ok(())
    }

    /// With the packages that it lies among, or beside.
    fn add_program(&mut self, program: &Path) -> Result<(), Unkeyed> {
        let Some(file) = self.add_file(program) else { return Ok(()) };
        let installed = Globs::new(&self.step.listed(|table| &table.installed)?)?;
        let among = file.ancestors().filter(|folder| installed.matches(&folder.to_string_lossy())).last();
        among.into_iter().for_each(|folder| self.add_installed(folder));
        for near in self.step.listed(|table| &table.beside)? {
            let folders = [program, &file].into_iter().filter_map(Path::parent);
            folders
                .flat_map(|folder| matches_on_disk(folder, &near))
                .for_each(|found| self.add_installed(&found));
        }
        Ok(())
    }
}
