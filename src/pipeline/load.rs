//! Reads a pipeline with all that it extends, and merges them into one.

mod imports;
mod misread;
mod policy;

pub use policy::identify_policy;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::desugar;
use super::exceptions::Granted;
use super::loaded::{Import, Loaded, Locks, MOST_STEPS};
use super::locks;
use super::lookup::Origin;
use super::tree::{self, Node, Sources, Table};
use super::{Condition, Diagnostic, Diagnostics, FORMAT_VERSION, Library, Pipeline, step_name};

/// Translates the repository's CI and hook files into TOML, given the pipeline without them.
pub type Importer<'a> = &'a dyn Fn(&Pipeline) -> Option<String>;

const DEEPEST_EXTENDS: usize = 16;
const MOST_FILES: usize = 1024;
/// The file after which a repository's own tools are read.
const STACK: &str = "stack.toml";

struct Loader<'a> {
    library: &'a Library,
    sources: Sources,
    merged: Table,
    /// The files being read, outermost first.
    open: Vec<Origin>,
    /// The files merged so far, in that order.
    done: Vec<Origin>,
    /// What each of them says.
    said: Vec<(Origin, Arc<Table>)>,
    /// What each file says in the tables that an import fills, with its `extend-` keys still open.
    over_import: Vec<Table>,
    /// Each file with one that it extends.
    edges: Vec<(Origin, Origin)>,
    /// What lies beneath every pipeline.
    base: Table,
    /// Every entry of `locked` so far.
    locked: Vec<Node>,
    exceptions: Granted,
}

pub fn load(name: &str, root: &Path) -> Result<Loaded, Diagnostics> {
    load_from(name, &Library::at(root), &[])
}

/// Without the automatic import, for a caller that runs no job. The `policies` are merged last.
pub fn load_from(name: &str, library: &Library, policies: &[String]) -> Result<Loaded, Diagnostics> {
    load_importing(name, library, policies, None)
}

/// With the repository's CI beneath the team's files: `.gate/ci.toml`, or else what the importer gives.
pub fn load_importing(
    name: &str,
    library: &Library,
    policies: &[String],
    importer: Option<Importer>,
) -> Result<Loaded, Diagnostics> {
    let policies = policies.iter().map(|name| policy::find(name, library)).collect::<Result<Vec<_>, _>>()?;
    let origin = find(name, library)?;
    let mut loader = Loader::new(library)?;
    if let Some(first) = library.first {
        loader.include(find(first, library)?, None)?;
    }
    loader.include(origin.clone(), None)?;
    let mut policy_starts = loader.include_policies(&policies)?;
    let said = |origin: &Origin| loader.said.iter().rfind(|(other, _)| other == origin).cloned();
    let mut written: Vec<_> = loader.done.iter().filter_map(said).collect();
    loader.add_defaults()?;
    loader.complete_overrides();
    super::inline::files(&mut loader.merged, &mut loader.sources, library)?;
    if let Some(last) = loader.locked.last().map(Spanned::span) {
        let all = DeValue::Array(loader.locked.iter().cloned().collect());
        loader.merged.insert(Spanned::new(last.clone(), "locked".into()), Spanned::new(last, all));
    }
    let mut pipeline: Pipeline = tree::deserialize(desugar::with_tools_apart(&loader.merged))
        .map_err(|error| loader.misread(&error))?;
    let mut import = Import::default();
    if let Some((origin, table)) = loader.import(&mut pipeline, importer, &mut import)? {
        written.insert(0, (origin, Arc::new(table)));
        policy_starts += 1;
    }
    loader.add_services(&mut pipeline)?;
    loader.drop_stages(&mut pipeline)?;
    let mut definition = tree::deserialize(loader.merged.clone()).map_err(|error| loader.misread(&error))?;
    without_examples(&mut definition);
    loader.exceptions.in_force.extend(super::grace::apply(&mut pipeline));
    let policy = match policies.split_last() {
        Some((last, earlier)) => loader.policy(last, earlier),
        None => loader.policy(&origin, &[]),
    };
    let bare_stack = loader.bare_stack();
    let (tree, sources) = (loader.merged, loader.sources);
    let mut loaded = Loaded {
        import,
        policy,
        broken_lock: None,
        locks: Locks::default(),
        exceptions: loader.exceptions,
        packs: library.packs(),
        overridden: Vec::new(),
        root: library.root.clone(),
        copy: library.copy.clone(),
        name: origin.stem(),
        top: origin,
        pipeline: Arc::new(pipeline),
        definition,
        tree,
        sources,
        written,
    };
    if !loaded.pipeline.locked.is_empty() || !policies.is_empty() {
        apply_locks(&mut loaded, policy_starts, library)?;
    }
    super::validation::validate(&loaded)
        .map(|()| loaded)
        .map_err(|faults| bare_stack.map_or(faults, Into::into))
}

fn find(name: &str, library: &Library) -> Result<Origin, Diagnostic> {
    Origin::find(name, None, library).map_err(|(message, help)| Diagnostic::new(message).help(help))
}

/// `policy_starts` is the place of the first file of a policy among those that were merged.
fn apply_locks(loaded: &mut Loaded, policy_starts: usize, library: &Library) -> Result<(), Diagnostics> {
    let mut files = Vec::new();
    for (origin, table) in &loaded.written {
        if let Some(file) = loaded.sources.0.iter().find(|file| file.origin == *origin) {
            files.push((file, tree::deserialize((**table).clone()).unwrap_or_default()));
        }
    }
    let overridden = locks::overridden(&files, policy_starts);
    match locks::check(loaded, &files) {
        Err(refusal) if library.reports_broken_lock => loaded.broken_lock = Some(refusal.message),
        checked => loaded.locks = checked?,
    }
    loaded.overridden = overridden;
    let Some(pipeline) = Arc::get_mut(&mut loaded.pipeline) else { return Ok(()) };
    for name in &loaded.locks.required {
        if let Some(stage) = pipeline.stages.get_mut(name) {
            stage.required = Some(Condition::Fixed(true));
        }
    }
    Ok(())
}

fn is_of_policy(file: &Origin, policy: &Origin) -> bool {
    match (file, policy) {
        (Origin::Pack { name, .. }, Origin::Pack { name: its, .. }) => name == its,
        _ => file == policy,
    }
}

/// Whether a step, or the tool that it is, has a key.
fn has_key(step: &Node, key: &str) -> bool {
    let of_tool = step.get_ref().get("tool").and_then(|tool| tool.get_ref().get(key));
    step.get_ref().get(key).or(of_tool).is_some()
}

impl Loader<'_> {
    /// Merges them last. Gives the place of their first file among those that were merged.
    fn include_policies(&mut self, policies: &[Origin]) -> Result<usize, Diagnostics> {
        let mut start = self.done.len();
        for policy in policies {
            // Where the repository extends it too, it merges again, with the files of its pack that it extends.
            start -= self.done[..start].iter().filter(|file| is_of_policy(file, policy)).count();
            let merged: Vec<Origin> = self.done.extract_if(.., |file| is_of_policy(file, policy)).collect();
            for file in merged.into_iter().filter(|file| file != policy) {
                self.include(file, None)?;
            }
            self.include(policy.clone(), None)?;
        }
        Ok(start)
    }

    /// The cause of every other mistake, if the team's `stack.toml` leaves a shipped pipeline without its stages.
    fn bare_stack(&self) -> Option<Diagnostic> {
        let is_stack = |file: &Origin| matches!(file, Origin::File(_)) && file.stem() == "stack";
        let (_, stack) = self
            .edges
            .iter()
            .find(|(child, parent)| matches!(child, Origin::BuiltIn(_)) && is_stack(parent))?;
        let has_parent = self.edges.iter().any(|(child, _)| child == stack);
        let has_stages = self.said.iter().any(|(file, table)| file == stack && table.contains_key("stages"));
        if has_parent || has_stages {
            return None;
        }
        let message = format!(
            "{} has no `extends`, so it replaces all of gate's checks",
            stack.label(&self.library.root)
        );
        let help =
            "to change only the keys that it sets, start it with `extends = \"gate:stack\"`".to_owned();
        Some(Diagnostic::new(message).help(help))
    }

    /// Puts beneath what was merged the defaults that it has a use for.
    fn add_defaults(&mut self) -> Result<(), Diagnostics> {
        let mut base = std::mem::take(&mut self.base);
        tree::merge(&mut base, std::mem::take(&mut self.merged));
        self.merged = base;
        if !self.merged.contains_key("verdicts") {
            self.underlay("verdicts.toml")?;
        }
        let table = self.merged.get("steps").and_then(|steps| steps.get_ref().as_table());
        let steps: Vec<&Node> = table.into_iter().flat_map(|steps| steps.values()).collect();
        if let Some(extra) = steps.get(MOST_STEPS) {
            let message = format!("the pipeline is over the limit of {MOST_STEPS} steps");
            return Err(self.fault(message, Some(extra.span())).into());
        }
        let [reruns, asks] = ["rerun", "ask"].map(|key| steps.iter().any(|step| has_key(step, key)));
        if reruns {
            self.underlay("flaky.toml")?;
        }
        if asks {
            let own = std::mem::take(&mut self.merged);
            self.include(find("models", self.library)?, None)?;
            tree::merge(&mut self.merged, own);
            self.underlay("asking.toml")?;
        }
        Ok(())
    }
}

/// A tool's examples bear on no run.
fn without_examples(definition: &mut serde_json::Value) {
    let steps = definition.get_mut("steps").and_then(serde_json::Value::as_object_mut);
    for step in steps.into_iter().flat_map(|steps| steps.values_mut()) {
        if let Some(tool) = step.get_mut("tool").and_then(serde_json::Value::as_object_mut) {
            tool.shift_remove("examples");
        }
    }
}

impl<'a> Loader<'a> {
    fn new(library: &'a Library) -> Result<Self, Diagnostic> {
        let mut loader = Self {
            library,
            sources: Sources::default(),
            merged: Table::new(),
            open: vec![],
            done: vec![],
            said: vec![],
            over_import: vec![],
            edges: vec![],
            base: Table::new(),
            locked: vec![],
            exceptions: Granted::default(),
        };
        loader.base = loader.parse(&Origin::BuiltIn("defaults/base.toml".into()), None)?;
        Ok(loader)
    }

    fn fault(&self, message: String, span: Option<Range<usize>>) -> Diagnostic {
        span.into_iter().fold(Diagnostic::new(message), |fault, span| fault.at(&self.sources, span))
    }

    fn parse(&mut self, origin: &Origin, named_at: Option<Range<usize>>) -> Result<Table, Diagnostic> {
        let label = origin.label(&self.library.root);
        let mut text =
            origin.read().map_err(|cause| self.fault(format!("cannot read {label}: {cause}"), named_at))?;
        // The examples end each of gate's own tools, and bear on no run.
        if let (Origin::BuiltIn(_), Some(examples)) = (origin, text.find(".examples.")) {
            text.truncate(text[..examples].rfind('\n').unwrap_or_default());
        }
        self.parse_text(origin, text)
    }

    fn parse_text(&mut self, origin: &Origin, text: String) -> Result<Table, Diagnostic> {
        let file = self.sources.add(origin.clone(), origin.label(&self.library.root), text);
        let start = file.start;
        let table =
            DeTable::parse(&file.text).map(|table| tree::shift(table.into_inner(), start)).map_err(|error| {
                (
                    format!("not valid TOML: {}", error.message()),
                    error.span().map_or(start..start, |at| start + at.start..start + at.end),
                )
            });
        let table = table.map_err(|(message, span)| self.fault(message, Some(span)))?;
        let is_newer = |version: &&Node| {
            version
                .get_ref()
                .as_integer()
                .is_some_and(|n| n.as_str().parse().map_or(true, |n: u32| n > FORMAT_VERSION))
        };
        match table.get("version").filter(is_newer) {
            Some(version) => Err(self
                .fault(
                    format!("this gate reads pipeline formats up to {FORMAT_VERSION}"),
                    Some(version.span()),
                )
                .help("upgrade gate".to_owned())),
            None => Ok(table),
        }
    }

    fn include(&mut self, origin: Origin, named_at: Option<Range<usize>>) -> Result<(), Diagnostic> {
        self.edges.extend(self.open.last().map(|child| (child.clone(), origin.clone())));
        if self.done.contains(&origin) {
            return Ok(());
        }
        if let Some(first) = self.open.iter().position(|open| *open == origin) {
            let ring: Vec<String> = self.open[first..]
                .iter()
                .chain([&origin])
                .map(|file| file.label(&self.library.root))
                .collect();
            return Err(self.fault(format!("these files extend each other: {}", ring.join(" → ")), named_at));
        }
        if self.open.len() > DEEPEST_EXTENDS || self.sources.0.len() >= MOST_FILES {
            return Err(self.fault(
                format!("`extends` is over the limit of {DEEPEST_EXTENDS} levels or {MOST_FILES} files"),
                named_at,
            ));
        }
        let mut table = self.parse(&origin, named_at)?;
        let granted = self.exceptions.apply(&mut table, self.library);
        granted.map_err(|mistake| self.fault(mistake.message, Some(mistake.place)))?;
        let extends = tree::take(&mut table, "extends");
        self.open.push(origin.clone());
        for parent in extends.iter().flat_map(tree::items) {
            let name = parent.get_ref().as_str().ok_or_else(|| {
                self.fault("expected a pipeline's name in quotes".into(), Some(parent.span()))
            })?;
            if let Some(folder) = name.strip_suffix("/*.toml") {
                let files = origin.all_in(folder, self.library);
                if files.is_empty() {
                    return Err(self.fault(format!("no file matches `{name}`"), Some(parent.span())));
                }
                files.into_iter().try_for_each(|file| self.include(file, Some(parent.span())))?;
                continue;
            }
            let found = match Origin::find(name, Some(&origin), self.library) {
                // A pack cannot know that the file which extends it has the name that it builds on.
                Ok(own)
                    if self.open.contains(&own)
                        && matches!(origin, Origin::Pack { .. })
                        && !name.contains([':', '.']) =>
                {
                    Origin::find(&format!("gate:{name}"), None, self.library)
                }
                found => found,
            };
            let found =
                found.map_err(|(message, help)| self.fault(message, Some(parent.span())).help(help))?;
            self.include(found, Some(parent.span()))?;
        }
        self.open.pop();
        if origin.path().is_some()
            && self.sources.0.iter().any(|file| file.origin == origin && file.text.contains("here"))
        {
            table
                .iter_mut()
                .for_each(|(_, node)| super::inline::here(node, &origin.label(&self.library.root)));
        }
        self.locked.extend(table.get("locked").into_iter().flat_map(tree::items).cloned());
        self.over_import.push(imports::imported_tables(&table));
        desugar::tools(&mut table)
            .and_then(|()| desugar::extensions(&mut table, &[&self.merged, &self.base]))
            .map_err(|mistake| self.fault(mistake.message, Some(mistake.place)))?;
        desugar::displace_tools(&mut self.merged, &table);
        self.said.push((origin.clone(), Arc::new(table.clone())));
        self.done.push(origin.clone());
        tree::merge(&mut self.merged, table);
        if origin == Origin::BuiltIn(STACK.into()) {
            Origin::own_tools(self.library).into_iter().try_for_each(|file| self.include(file, None))?;
        }
        Ok(())
    }

    /// Puts one of gate's own presets beneath everything else.
    fn underlay(&mut self, preset: &str) -> Result<(), Diagnostic> {
        let mut table = self.parse(&Origin::BuiltIn(format!("defaults/{preset}")), None)?;
        tree::merge(&mut table, std::mem::take(&mut self.merged));
        self.merged = table;
        Ok(())
    }

    /// Makes each `[steps."name[folder]"]` a whole step: the named one with these keys changed.
    fn complete_overrides(&mut self) {
        let Some(steps) = self.merged.get_mut("steps").and_then(tree::table_mut) else { return };
        let overrides: Vec<String> =
            steps.keys().map(|key| key.get_ref().to_string()).filter(|key| key.contains('[')).collect();
        for id in overrides {
            let whole = steps.get(step_name(&id)).and_then(|step| step.get_ref().as_table()).cloned();
            if let (Some(mut whole), Some(own)) =
                (whole, steps.get_mut(id.as_str()).and_then(tree::table_mut))
            {
                tree::merge(&mut whole, std::mem::take(own));
                *own = whole;
            }
        }
    }

    /// Applies `use_stages`, and shelves the steps of the stages that it leaves out.
    fn drop_stages(&self, pipeline: &mut Pipeline) -> Result<(), Diagnostic> {
        let Some(kept) = &pipeline.use_stages else { return Ok(()) };
        let rank = |span: Range<usize>| {
            self.done.iter().position(|file| *file == self.sources.at(span.start).origin)
        };
        let chooser = tree::locate(&self.merged, &["use_stages"]).and_then(|(_, value)| rank(value));
        let inherited = |table: &str, name: &str| {
            tree::locate(&self.merged, &[table, name]).and_then(|(key, _)| rank(key)) < chooser
        };
        for (name, stage) in &mut pipeline.stages {
            stage.dropped = !kept.contains(name) && inherited("stages", name);
        }
        let is_dropped = |stage: &Option<String>| {
            stage.as_ref().and_then(|name| pipeline.stages.get(name)).is_some_and(|stage| stage.dropped)
        };
        let dropped: indexmap::IndexSet<String> = pipeline
            .steps
            .iter()
            .filter(|(_, step)| is_dropped(&step.stage))
            .map(|(name, _)| name.clone())
            .collect();
        if let Some(own) =
            pipeline.steps.keys().find(|name| dropped.contains(*name) && !inherited("steps", step_name(name)))
        {
            let place = tree::locate(&self.merged, &["steps", own, "stage"]).map(|(_, value)| value);
            let help = "add the stage to `use_stages`, or choose another".to_owned();
            return Err(self
                .fault(format!("`{own}` would never run: `use_stages` leaves out its stage"), place)
                .help(help));
        }
        pipeline.rules.retain(|_, rule| !is_dropped(&rule.stage));
        (pipeline.dropped_steps, pipeline.steps) =
            std::mem::take(&mut pipeline.steps).into_iter().partition(|(name, _)| dropped.contains(name));
        Ok(())
    }
}
