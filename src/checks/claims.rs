//! Sentences about a repository, judged exactly where their form allows.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::measured::{Checked, Measured};
use super::options::{Options, given, pattern};
use super::syntax::{Found, Language, Wanted};
use crate::host::Host;
use crate::record::redact;
use crate::text::{self, re};
use crate::unverified::Unverified;

/// Reads a claim from each line that is neither blank nor a heading, and judges those that it can exactly. It reports nothing
/// itself. Output: each claim's `line`, `text`, `result` (`true`, `false`, `unknown`, or none if it needs a judge), `how`,
/// `notes`, `rules`, and if false its `issue` and `finding`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Claims {
    /// The Markdown file.
    file: String,
    /// Patterns for plain claims, by what they say: `unused` (groups `name` and `where`), `exists` and `missing` (group `path`).
    forms: IndexMap<String, String>,
    /// A pattern for a word that may be prose and not a name, so that not finding it proves nothing.
    prose: String,
    /// Globs for rule files. A claim's `rules` are those that always apply, or whose `globs` match a path that it is about.
    rules: Vec<String>,
}

#[derive(Default, Serialize)]
struct Claim {
    line: u32,
    text: String,
    result: Option<&'static str>,
    how: String,
    notes: String,
    issue: Value,
    finding: Value,
    rules: Vec<Value>,
}

/// What is wrong, where, and how to fix it.
struct Fault {
    what: String,
    place: Option<(String, Option<u32>)>,
    fixes: Vec<String>,
}

type Judged = Result<Option<Fault>, Unverified>;

fn fault(what: String, place: Option<(String, Option<u32>)>, fix: String) -> Judged {
    Ok(Some(Fault { what, place, fixes: vec![fix] }))
}

/// A claim's line and text, and the kind and content of each check that follows it.
type Written = (u32, String, Vec<(String, String)>);

fn read(source: &str) -> Vec<Written> {
    let check = re!(r"(?i)<!--\s*(run|absent|present)\s*:\s*(.*?)\s*-->");
    let source = re!(r"(?s)<!--.*?-->").replace_all(source, |found: &regex::Captures| {
        if check.is_match(&found[0]) {
            found[0].to_owned()
        } else {
            "\n".repeat(found[0].matches('\n').count())
        }
    });
    let lines: Vec<&str> = source.lines().collect();
    let mut all: Vec<Written> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let own: Vec<_> =
            check.captures_iter(line).map(|found| (found[1].to_lowercase(), found[2].to_owned())).collect();
        let bare = check.replace_all(line, "");
        let text = re!(r"^[\s>]*(([-*+•–]|[0-9]+[.)])(\s+|$))?(\[[ xX]?\]\s*)?")
            .replace(&bare, "")
            .trim()
            .to_owned();
        let is_heading = re!(r"^\s*#{1,6}(\s|$)").is_match(line)
            || bare.trim() == text
                && lines.get(at + 1).is_some_and(|next| re!(r"^\s*(={3,}|-{3,})\s*$").is_match(next));
        match all.last_mut() {
            _ if is_heading => {}
            Some((_, _, earlier)) if earlier.is_empty() && text.is_empty() => *earlier = own,
            _ if !own.is_empty() || text.contains(char::is_alphanumeric) => {
                all.push((at as u32 + 1, if text.is_empty() { line.trim().to_owned() } else { text }, own))
            }
            _ => {}
        }
    }
    all
}

/// The globs for `LANGUAGE files`, a glob or a folder. `None` for anything else.
fn globs_for(host: &Host, place: &str) -> Option<Vec<String>> {
    let place =
        re!(r"(?i)^(the|all|any)\s+|\s+(files?|code|sources?|folder|directory)$").replace_all(place, "");
    match Language::named(&place) {
        Some(language) => Some(language.globs()),
        None if host.full(&host.resolve(&place)).is_dir() => {
            Some(vec![format!("/{}/**", place.trim_start_matches("./").trim_matches('/'))])
        }
        None if re!(r"^\.\w+$").is_match(&place) => Some(vec![format!("*{place}")]),
        None => (!place.contains(' ') && place.contains(['*', '/', '.'])).then(|| vec![place.into_owned()]),
    }
}

fn search(host: &Host, wanted: Wanted, place: &str, present: bool) -> Judged {
    let globs = globs_for(host, place).ok_or_else(|| format!("`{place}` is no language, folder or glob"))?;
    // A misspelt glob would make any claim of absence true.
    if globs.len() == 1
        && !present
        && !re!(r"^\*+(\.\w+)?$").is_match(&globs[0])
        && host.among(host.repo.files()?, &globs, &[])?.is_empty()
    {
        return Err(format!("no file matches {place}").into());
    }
    let mut files =
        if present { host.among(host.repo.files()?, &globs, &[])? } else { host.files(&globs, &[])? };
    // A claim about all the code is not about documents, where the claim itself stands.
    if place == "**" {
        let is_docs = crate::repo::globs::Globs::new(&host.paths.docs)?;
        files.retain(|file| !is_docs.matches(file));
    }
    let (Found { matches, unsure }, Wanted::Pattern(written) | Wanted::Use(written)) =
        (wanted.search(host, &files)?, wanted);
    match (matches.first(), unsure) {
        (None, Some(why)) => Err(why.into()),
        (None, None) if present => {
            fault(format!("`{written}` is nowhere in {place}"), None, format!("add `{written}` in {place}"))
        }
        (Some(first), _) if !present => {
            let places: Vec<String> =
                matches.iter().map(|found| format!("{}:{}", found.file, found.line)).collect();
            let fixes = matches
                .iter()
                .take(20)
                .map(|found| format!("replace `{written}` at {}:{}: {}", found.file, found.line, found.text))
                .collect();
            Ok(Some(Fault {
                what: format!("`{written}` is used at {}", text::some_of(&places)),
                place: Some((first.file.clone(), Some(first.line))),
                fixes,
            }))
        }
        _ => Ok(None),
    }
}

fn by_check(host: &Host, kind: &str, check: &str) -> Judged {
    if kind != "run" {
        let (written, place) = check
            .rsplit_once(" in ")
            .filter(|(_, place)| globs_for(host, place).is_some())
            .unwrap_or((check, "**"));
        return search(
            host,
            Wanted::Pattern(written.trim().trim_matches('`')),
            place.trim().trim_matches('`'),
            kind == "present",
        );
    }
    let ran = host.run(Some(check).filter(|command| !command.is_empty()).ok_or("its command is empty")?)?;
    match ran.code {
        Some(0) => Ok(None),
        Some(126 | 127) | None => Err(format!("`{check}` could not run: {}", ran.ending).into()),
        Some(code) => fault(
            format!("`{check}` exits with code {code}\n{}", ran.ending).trim().to_owned(),
            None,
            format!("make `{check}` succeed"),
        ),
    }
}

/// The check that decides, and what came of it: one that is false, else one that is unknown, else the first.
fn by_checks(host: &Host, checks: &[(String, String)]) -> Option<(String, Judged)> {
    let judge = |(kind, check): &(String, String)| {
        (if kind == "run" { check.clone() } else { format!("{kind}: {check}") }, by_check(host, kind, check))
    };
    checks.iter().map(judge).min_by_key(|(_, judged)| (!matches!(judged, Ok(Some(_))), judged.is_ok()))
}

impl Claims {
    fn rules_for(&self, host: &Host, claim: &str) -> Result<Vec<Value>, Unverified> {
        let named: Vec<String> = re!(r"[\w.*-]*(/[\w.*\[\]-]*)+|[\w*-]+\.[a-z]{1,5}\b")
            .find_iter(claim)
            .flat_map(|path| globs_for(host, path.as_str().trim_end_matches('.')))
            .flatten()
            .collect();
        // A claim that names no path is about all the files in scope.
        let about = if named.is_empty() {
            host.files(&["**".into()], &[])?
        } else {
            host.among(host.repo.files()?, &named, &[])?
        };
        let mut rules = Vec::new();
        for path in
            host.among(host.repo.files()?, &self.rules, &[])?.into_iter().filter(|path| host.may_share(path))
        {
            let text = redact::mask(&host.read(path)?).into_owned();
            let listed =
                re!(r"(?m)^globs:(.*(?:\n\s*- .*)*)").captures(&text).map(|found| found[1].to_owned());
            let globs: Vec<String> = re!(r#"(?:[^\s,"'\[\]{]|\{[^}]*\})+"#)
                .find_iter(listed.as_deref().unwrap_or("**"))
                .map(|glob| glob.as_str().to_owned())
                .filter(|glob| glob != "-")
                .collect();
            let applies = crate::repo::globs::Globs::new(&globs)
                .is_ok_and(|globs| about.iter().any(|file| globs.matches(file)));
            rules.extend(
                (applies || re!(r"(?m)^alwaysApply:\s*true").is_match(&text))
                    .then(|| json!({ "path": path, "text": text })),
            );
        }
        Ok(rules)
    }

    /// How a plain claim was judged, and what came of it. `None` if it needs a judge.
    fn by_form(&self, host: &Host, said: &str) -> Result<Option<(String, Judged)>, Unverified> {
        let plain = re!(r"^\*\*|\*\*$")
            .replace_all(
                re!(r"\s+").replace_all(&said.replace('`', ""), " ").trim_end_matches(['.', ' ']),
                "",
            )
            .trim_end_matches('.')
            .to_owned();
        for (kind, form) in &self.forms {
            let Some(found) = pattern(form)?.captures(&plain) else { continue };
            let part = |name: &str| found.name(name).map(|part| part.as_str());
            if let Some(name) = part("name") {
                let judged = search(host, Wanted::Use(name), part("where").unwrap_or("**"), false);
                let is_prose = matches!(judged, Ok(None))
                    && !self.prose.is_empty()
                    && pattern(&self.prose)?.is_match(name);
                return Ok(
                    (judged.is_ok() && !is_prose).then(|| (format!("syntax search for {name}"), judged))
                );
            }
            let path = part("path").unwrap_or_default();
            let is_there = host.full(&host.resolve(path.trim_start_matches('/'))).symlink_metadata().is_ok()
                || path.contains('*') && !host.among(host.repo.files()?, &[path.to_owned()], &[])?.is_empty();
            let place = Some((path.to_owned(), None));
            // A bare word that names no file, as in "documentation exists", is prose.
            let judged = match (kind.as_str(), is_there) {
                (_, false)
                    if re!(r"^[A-Z]?[a-z]+$").is_match(path)
                        && !path.ends_with("file")
                        && (kind == "exists" || pattern(&self.prose)?.is_match(path)) =>
                {
                    continue;
                }
                ("exists", false) => fault(format!("{path} does not exist"), place, format!("create {path}")),
                ("missing", true) => fault(format!("{path} exists"), place, format!("remove {path}")),
                _ => Ok(None),
            };
            return Ok(Some((format!("test -e {}", text::quote(path)), judged)));
        }
        Ok(None)
    }
}

impl Options for Claims {
    const NAME: &str = "claims";

    fn run(self, host: &Host) -> Checked {
        let (file, mut claims) = (host.resolve(given("file", &self.file)?), Vec::new());
        for (line, text, checks) in read(&host.read(&file)?.replace('\r', "\n")) {
            let judged =
                if checks.is_empty() { self.by_form(host, &text)? } else { by_checks(host, &checks) };
            host.go_on()?;
            let (how, result, notes, issue) = match judged {
                None => Default::default(),
                Some((how, Ok(None))) => (how, Some("true"), "judged exactly".to_owned(), Value::Null),
                Some((how, Err(unverified))) => (how, Some("unknown"), unverified.reason, Value::Null),
                Some((how, Ok(Some(Fault { what, place, fixes })))) => {
                    let (at, at_line) = place.unwrap_or((file.clone(), Some(line)));
                    (
                        how,
                        Some("false"),
                        what.clone(),
                        json!({ "file": at, "line": at_line, "whats_wrong": what, "how_to_fix": fixes }),
                    )
                }
            };
            let finding = json!({ "message": format!("false: {text}\n{notes}"), "file": issue["file"], "line": issue["line"], "rule": "false-claim", "suggestion": issue["how_to_fix"][0], "data": { "key": text } });
            let rules = if result.is_none() { self.rules_for(host, &text)? } else { Vec::new() };
            claims.push(Claim {
                finding: if issue.is_null() { Value::Null } else { finding },
                line,
                text,
                result,
                how,
                notes,
                issue,
                rules,
            });
        }
        let unknown: Vec<String> = claims
            .iter()
            .filter(|claim| claim.result == Some("unknown"))
            .map(|claim| format!("{file}:{}: {}", claim.line, claim.notes))
            .collect();
        let measured = Measured::default()
            .unverified(
                (!unknown.is_empty())
                    .then(|| Unverified::new(text::some_of(&unknown), "correct the claim's check")),
            )
            .output(&claims);
        Ok(if claims.is_empty() { measured.skip(format!("{file} holds no claim")) } else { measured })
    }
}
