//! The features of a spec, against the tasks that serve them.

use aho_corasick::{AhoCorasick, Match};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::markdown::{self, Block, Kind, words};
use super::measured::{Checked, Measured, percent};
use super::options::{Options, given};
use super::tasks::{self, Task};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::text::{self, re};
use crate::unverified::Unverified;

/// Warns of each feature that has no task, or one that is not `DONE`. A task serves a feature when it names its id or title.
/// Metrics: `features_total`, `features_missing`, `spec_compliance_pct`. Output: the features, with their `tasks`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Features {
    /// Markdown whose features are the top-level items, table rows or sub-headings under a heading with "Features".
    spec: String,
    /// The task graph. Without it, no feature has a task.
    tasks: String,
    /// Whether both were found by their names alone. Then a spec that lists no feature, beside no tasks, is passed over.
    by_name: bool,
}

struct Feature {
    id: Option<String>,
    title: String,
    line: u32,
}

fn id_in(text: &str) -> Option<regex::Match<'_>> {
    // An id comes first, or in brackets. `UTF-8` in a sentence is none.
    let found = re!(r"^[\W0-9]*?\b((?i:[a-z]{1,8}(?:-[a-z]{1,8})?-|f|fr|us)[0-9]+(?:\.[0-9]+)*)\b|[(\[]([A-Za-z]{1,8}-[0-9]+(?:\.[0-9]+)*)[)\]]").captures(text)?;
    found.get(1).or(found.get(2)).filter(|id| !re!("(?i)^(ac|tc|task)-").is_match(id.as_str()))
}

fn feature(block: &Block) -> Option<Feature> {
    let cells = || block.cells().iter().map(|(_, cell)| cell.as_str());
    let holder = cells().find(|cell| id_in(cell).is_some()).unwrap_or(&block.text);
    let id = id_in(holder).map(|id| id.as_str().to_owned());
    let without_id = |text: &str| {
        id.as_ref().map_or(text.to_owned(), |id| text.replacen(id, "", 1).replace("()", "").replace("[]", ""))
    };
    let is_wordy = |cell: &&str| without_id(cell).contains(char::is_alphabetic);
    let named = block
        .cell(re!("^(feature|name|title|feature name)$"))
        .filter(is_wordy)
        .or_else(|| cells().find(is_wordy));
    let rest = without_id(named.unwrap_or(&block.text));
    let rest = re!(r"(?i)^\W*(?:feature\s*[0-9]+\W+|[0-9]+(?:\.[0-9]+)*[.):]\s+|[0-9]+(?:\.[0-9]+)+\s+)?")
        .replace(&rest, "");
    let title = markdown::trimmed(re!(r":\s|\s[-–—]+\s|\s\(").split(&rest).next()?).to_owned();
    (id.is_some() || !re!("^(none|n a|tbd|)$").is_match(&words(&title))).then_some(Feature {
        id,
        title,
        line: block.line,
    })
}

fn is_listed(block: &&Block) -> bool {
    block.is_top_item() || matches!(block.kind, Kind::Row(_))
}

fn names_features(block: &Block) -> bool {
    block.heading().is_some()
        && re!(r"\bfeatures\b|^([0-9.]+ )?(feature (list|set)|functional requirements|user stories)$")
            .is_match(&words(&block.text))
        && id_in(&block.text).is_none()
}

/// The features of a section. A sub-heading is one itself, unless it only groups others.
fn collect(blocks: &[Block], found: &mut Vec<Feature>) {
    let group = re!(
        r"^([0-9.]+ )?((must|should|could|nice to) haves?|p[0-9]|mvp|core|(phase|milestone|tier|priority|release) \w+|\w+ priority)( p[0-9]| mvp)?$"
    );
    let mut at = 0;
    while let Some(block) = blocks.get(at) {
        let below = if block.heading().is_some() { markdown::section(blocks, at) } else { &[] };
        let holds_ids = || {
            below
                .iter()
                .any(|inner| (inner.heading().is_some() || is_listed(&inner)) && id_in(&inner.text).is_some())
        };
        if block.heading().is_some()
            && id_in(&block.text).is_none()
            && (names_features(block) || group.is_match(&words(&block.text)) || holds_ids())
        {
            collect(below, found);
        } else if block.heading().is_some() || is_listed(&block) {
            found.extend(feature(block));
        }
        at += 1 + below.len();
    }
}

fn features(blocks: &[Block]) -> Vec<Feature> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < blocks.len() {
        let below = if names_features(&blocks[at]) { markdown::section(blocks, at) } else { &[] };
        // The document's title may say "Features" too, above the section that lists them.
        if !(blocks[at].heading() == Some(1) && below.iter().any(names_features)) {
            collect(below, &mut found);
            at += below.len();
        }
        at += 1;
    }
    if found.is_empty() {
        // With no such section, the headings that have an id or are numbered as features are those.
        let is_numbered = |block: &&Block| {
            block.heading().is_some()
                && re!(r"^([0-9.]+ )?(feature|f|fr|us|feat) ?[0-9]").is_match(&words(&block.text))
        };
        found.extend(blocks.iter().filter(is_numbered).filter_map(feature));
    }
    // A summary table may repeat the features that follow it.
    let mut seen = std::collections::HashSet::new();
    found.retain(|feature| seen.insert(phrase(feature.id.as_ref().unwrap_or(&feature.title))));
    found
}

/// Words that match only whole, with `F-01` the same as `f1`.
fn phrase(source: &str) -> String {
    format!(
        " {} ",
        re!(r"(?:\b|([a-z]))0*([0-9]+)")
            .replace_all(&words(source), "$1 $2")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    )
}

impl Options for Features {
    const NAME: &str = "features";

    fn run(self, host: &Host) -> Checked {
        let file = host.resolve(given("spec", &self.spec)?);
        let blocks = markdown::read(&host.read(&file)?);
        let features = features(&blocks);
        let is_named = !self.tasks.is_empty();
        let is_namesake = is_named && self.by_name && tasks::is_namesake(host, &host.resolve(&self.tasks))?;
        let has_graph = is_named && !is_namesake;
        if features.is_empty() && self.by_name && !has_graph && markdown::is_document(&blocks) {
            return Ok(Measured::default()
                .skip(format!("{file} has no list of features, and there is no task graph")));
        }
        if features.is_empty() {
            return Err(Unverified::new(
                format!("no feature was found in {file}"),
                "list them under a heading that contains \"Features\"",
            ));
        }
        let graph =
            if self.tasks.is_empty() { "the task graph".to_owned() } else { host.resolve(&self.tasks) };
        let tasks = if has_graph { tasks::read(host, &graph)? } else { Vec::new() };
        let names = features.iter().enumerate().flat_map(|(at, feature)| {
            feature.id.iter().chain([&feature.title]).map(move |name| (at, phrase(name)))
        });
        let (owners, names): (Vec<usize>, Vec<String>) =
            names.filter(|(_, name)| !name.trim().is_empty()).unzip();
        let finder = AhoCorasick::new(&names).map_err(|error| error.to_string())?;
        let mut serving: Vec<Vec<&Task>> = vec![Vec::new(); features.len()];
        for task in &tasks {
            let said = phrase(&task.text);
            let found: Vec<_> = finder.find_overlapping_iter(&said).collect();
            // A task for "Search filters" does not name "Search".
            let is_part = |one: &Match| {
                found.iter().any(|other| {
                    other.len() > one.len() && other.start() <= one.start() && one.end() <= other.end()
                })
            };
            let named: std::collections::BTreeSet<usize> =
                found.iter().filter(|one| !is_part(one)).map(|one| owners[one.pattern()]).collect();
            named.into_iter().for_each(|at| serving[at].push(task));
        }
        let (mut findings, mut output) = (Vec::new(), Vec::new());
        for (feature, tasks) in features.iter().zip(serving) {
            let name = feature.id.iter().chain([&feature.title]).cloned().collect::<Vec<_>>().join(" ");
            let status = |task: &&Task| {
                format!("{} is {}", task.id, task.status.as_deref().unwrap_or("without a status"))
            };
            let open: Vec<String> = tasks.iter().filter(|task| !task.done).map(status).collect();
            let fault = if tasks.is_empty() {
                let id = feature.id.as_ref().map(|id| format!("its id {id} or ")).unwrap_or_default();
                Some((
                    "no-task",
                    format!("{name} has no task"),
                    format!("add a task to {graph} that names {id}its title \"{}\"", feature.title),
                ))
            } else {
                (!open.is_empty()).then(|| {
                    (
                        "not-done",
                        format!("{name} is not done: {}", text::some_of(&open)),
                        format!("finish the task, and set its status to DONE in {graph}"),
                    )
                })
            };
            output.push(json!({ "id": feature.id, "title": feature.title, "done": fault.is_none(), "tasks": tasks.iter().map(|task| &task.id).collect::<Vec<_>>() }));
            findings.extend(fault.map(|(rule, message, fix)| {
                Finding::new(Level::Warning, message)
                    .at(&file, Some(feature.line), None)
                    .rule(Some(rule))
                    .suggestion(Some(&fix))
            }));
        }
        let (total, missing) = (features.len(), findings.len());
        Ok(Measured::of(findings)
            .output(output)
            .count("features_total", total)
            .count("features_missing", missing)
            .metric("spec_compliance_pct", percent(total - missing, total)))
    }
}
