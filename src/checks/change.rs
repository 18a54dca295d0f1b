use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use similar::ChangeTag;

use super::measured::{Checked, Measured};
use super::mutation::targets::Code;
use super::options::Options;
use crate::host::Host;
use crate::record::redact;
use crate::repo::globs::Globs;
use crate::repo::{Edit, paths};
use crate::shapes::Many;
use crate::text;
use crate::unverified::Unverified;

/// Describes the change in scope, without secrets, for a prompt or a rule. It judges nothing. Output: `summary` (5 to 10
/// lines), `files` (`path`, `status`, `added`, `removed`), `diff` (one for each file), `tests` (`path`, `module`, `bucket`,
/// `covers`) and `documents` (`path`, `text`).
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    /// Globs for files to hand on whole.
    documents: Many<String>,
    /// For each bucket, globs for its test files. The first that matches holds.
    buckets: IndexMap<String, Many<String>>,
    /// Names of files that make their folder a module.
    modules: Many<String>,
    /// Globs for files whose diff is left out, such as lock files.
    elide: Many<String>,
}

fn count(edit: &Edit, tag: ChangeTag) -> usize {
    if edit.is_binary() { 0 } else { edit.diff().iter_all_changes().filter(|line| line.tag() == tag).count() }
}

fn summary(files: &[Value], tests: &[Value]) -> String {
    let total = |key: &str| files.iter().filter_map(|file| file[key].as_u64()).sum::<u64>();
    let paths = |all: &mut dyn Iterator<Item = &Value>| {
        Some(text::some_of(&all.filter_map(|file| file["path"].as_str()).collect::<Vec<_>>()))
            .filter(|list| !list.is_empty())
            .unwrap_or("none".into())
    };
    let mut lines = vec![format!(
        "{} changed, with {} lines added and {} removed.",
        text::count(files.len(), "file"),
        total("added"),
        total("removed")
    )];
    lines.extend(["added", "modified", "deleted"].map(|status| {
        format!("Files {status}: {}.", paths(&mut files.iter().filter(|file| file["status"] == status)))
    }));
    lines.push(format!("Tests changed: {}.", paths(&mut tests.iter())));
    let mut largest: Vec<&Value> = files.iter().collect();
    largest.sort_by_key(|file| {
        std::cmp::Reverse(file["added"].as_u64().unwrap_or(0) + file["removed"].as_u64().unwrap_or(0))
    });
    lines.extend(largest.iter().take(5).map(|file| {
        format!(
            "{}: +{} -{}",
            text::inert(file["path"].as_str().unwrap_or_default()),
            file["added"],
            file["removed"]
        )
    }));
    lines.join("\n")
}

impl Change {
    fn test(&self, host: &Host, edit: &Edit, edits: &[Edit]) -> Result<Option<Value>, Unverified> {
        let mut buckets = Vec::new();
        for (name, globs) in &self.buckets {
            buckets.push((name, Globs::new(globs)?));
        }
        let Some((bucket, _)) =
            buckets.iter().find(|(_, globs)| edit.after.is_some() && globs.matches(&edit.path))
        else {
            return Ok(None);
        };
        let module = paths::upwards(paths::parent(&edit.path))
            .find(|folder| self.modules.iter().any(|name| host.full(&paths::join(folder, name)).exists()))
            .unwrap_or_default();
        let changed = |file: &str| edits.binary_search_by(|edit| edit.path.as_str().cmp(file)).is_ok();
        let mut covers = Code::around(host, &edit.path, "")?
            .map(|code| code.covered_by(&edit.path, &changed))
            .transpose()?
            .unwrap_or_default();
        covers.retain(|file| {
            paths::within(module, file).is_some() && buckets.iter().all(|(_, tests)| !tests.matches(file))
        });
        Ok(Some(
            json!({ "path": edit.path, "module": paths::shown(module), "bucket": bucket, "covers": covers }),
        ))
    }
}

impl Options for Change {
    const NAME: &str = "change";

    fn run(self, host: &Host) -> Checked {
        let (edits, elided) = (host.edits()?, Globs::new(&self.elide)?);
        let file = |edit: &Edit| {
            let status = if edit.before.is_none() {
                "added"
            } else if edit.after.is_none() {
                "deleted"
            } else {
                "modified"
            };
            json!({ "path": edit.path, "status": status, "added": count(edit, ChangeTag::Insert), "removed": count(edit, ChangeTag::Delete) })
        };
        let files: Vec<Value> = edits.iter().map(file).collect();
        let tests: Vec<Value> = edits
            .iter()
            .filter_map(|edit| self.test(host, edit, &edits).transpose())
            .collect::<Result<_, _>>()?;
        let diff = |edit: &Edit| {
            if elided.matches(&edit.path) {
                format!("{}: changed; it is generated, and is not shown\n", edit.path)
            } else {
                host.diff_of(edit)
            }
        };
        let document = |path: &String| {
            Ok::<_, Unverified>(json!({ "path": path, "text": redact::mask(&host.read(path)?).into_owned() }))
        };
        let documents = host
            .among(host.repo.files()?, &self.documents, &[])?
            .into_iter()
            .filter(|path| host.may_share(path))
            .map(document)
            .collect::<Result<Vec<_>, _>>()?;
        let output = json!({ "summary": summary(&files, &tests), "files": files, "diff": edits.iter().map(diff).collect::<Vec<_>>(), "tests": tests, "documents": documents });
        Ok(Measured::default().output(output))
    }
}
