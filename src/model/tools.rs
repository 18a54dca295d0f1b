//! What a model may do: read the repository, and use the app in a browser.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use super::browser::{App, Browser};
use super::conversation::Refusal;
use super::settings::{Model, Provider};
use super::shared::Shared;
use crate::host::Host;
use crate::record::redact;
use crate::repo::globs::Globs;
use crate::repo::paths;
use crate::text;
use crate::unverified::Unverified;

const LONGEST_RESULT: usize = 40_000;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    /// Each is text. The first is required.
    pub parameters: &'static [&'static str],
}

const fn tool(name: &'static str, parameters: &'static [&'static str], description: &'static str) -> Tool {
    Tool { name, description, parameters }
}

static READING: [Tool; 5] = [
    tool("read_file", &["path", "from_line"], "Reads a file of the repository, with line numbers."),
    tool(
        "search",
        &["pattern", "glob"],
        "Finds the lines that match a regular expression, in all files or those of a glob.",
    ),
    tool("list_files", &["glob"], "Lists the files that match a glob, such as ** or src/**/*.ts."),
    tool("git_diff", &["glob"], "Shows the change under review, for the files that match a glob such as **."),
    tool("git_log", &["path"], "Lists the latest commits that touched a path, or . for all."),
];

static BROWSING: [Tool; 4] = [
    tool("browser_open", &["path"], "Opens a page of the running app, such as /, and reads it."),
    tool("browser_read", &[], "Reads the page that is open."),
    tool(
        "browser_click",
        &["selector"],
        "Clicks the element with this visible text or CSS selector, and reads the page.",
    ),
    tool(
        "browser_type",
        &["selector", "text"],
        "Types into the field with this label or CSS selector, and reads the page.",
    ),
];

impl Tool {
    pub fn schema(&self) -> Value {
        let properties: serde_json::Map<_, _> =
            self.parameters.iter().map(|name| ((*name).to_owned(), json!({ "type": "string" }))).collect();
        json!({ "type": "object", "properties": properties, "required": self.parameters.iter().take(1).collect::<Vec<_>>() })
    }
}

pub struct Toolbox {
    reads: bool,
    app: Option<App>,
    browser: Option<Browser>,
    /// Each page as the browser showed it.
    pub seen: Vec<String>,
}

impl Toolbox {
    /// A command reads the repository with tools of its own.
    pub fn new(model: &Model, app: Option<App>, shared: &Shared) -> Self {
        let app = app.filter(|_| model.tools && !shared.browser_ended.load(Relaxed));
        Self {
            reads: model.tools && model.provider != Provider::Command,
            app,
            browser: None,
            seen: Vec::new(),
        }
    }

    pub fn offered(&self) -> impl Iterator<Item = &'static Tool> {
        READING.iter().filter(|_| self.reads).chain(BROWSING.iter().filter(|_| self.app.is_some()))
    }

    /// The inner error goes back to the model. The outer one ends the step.
    pub(super) fn call(
        &mut self,
        host: &Host,
        shared: &Shared,
        name: &str,
        input: &Value,
    ) -> Result<Result<String, Refusal>, Unverified> {
        host.go_on()?;
        let result = match &self.app {
            _ if self.offered().all(|tool| tool.name != name) => Err(Refusal::NoTool(name.to_owned())),
            Some(app) if name.starts_with("browser_") => {
                let browser = self.browser.take().map_or_else(|| Browser::open(host, app), Ok);
                let shown = browser.and_then(|browser| self.browser.insert(browser).act(host, name, input));
                let shown = shown.inspect_err(|_| shared.browser_ended.store(true, Relaxed))?;
                self.seen.extend(shown.iter().map(|page| redact::mask(page).into_owned()));
                shown
            }
            _ => read(host, name, input).map_err(Refusal::Reading),
        };
        let more = |all: &str| {
            if all.len() > LONGEST_RESULT {
                "\n(There is more; ask for less, or go on from a later line.)"
            } else {
                ""
            }
        };
        Ok(result
            .map(|all| redact::mask(&all).into_owned())
            .map(|all| text::as_data(&text::clip(&all, LONGEST_RESULT), name) + more(&all)))
    }
}

fn read(host: &Host, name: &str, input: &Value) -> Result<String, Unverified> {
    let given = |key: &str| {
        input[key]
            .as_str()
            .map_or_else(
                || input[key].as_u64().map(|number| number.to_string()),
                |text| Some(text.to_owned()),
            )
            .filter(|text| !text.is_empty())
    };
    let path = host.resolve(&paths::join("", &given("path").unwrap_or_default()));
    let glob = Globs::new(&[given("glob").filter(|glob| glob != ".").unwrap_or("**".into())])?;
    let files = || {
        Ok::<_, Unverified>(
            host.repo.files()?.iter().filter(|file| glob.matches(file) && host.may_share(file)),
        )
    };
    match name {
        "read_file" if host.may_share(&path) => {
            let (source, first) = (
                redact::mask(&host.read(&path)?).into_owned(),
                given("from_line").and_then(|line| line.parse().ok()).unwrap_or(1),
            );
            Ok((1..)
                .zip(source.lines())
                .filter(|(number, _)| *number >= first)
                .map(|(number, line): (u64, _)| format!("{number}: {line}\n"))
                .collect())
        }
        "read_file" => Err("it is no file of the repository that you may read".into()),
        "list_files" => Ok(files()?.map(|file| format!("{file}\n")).collect()),
        "search" => {
            let (pattern, mut found) = (
                regex::Regex::new(&given("pattern").unwrap_or_default())
                    .map_err(|error| text::regex_fault(&error))?,
                String::new(),
            );
            for file in files()? {
                let source = host.read(file).ok().filter(|source| {
                    found.len() <= LONGEST_RESULT
                        && !source.contains('\0')
                        && source.lines().any(|line| pattern.is_match(line))
                });
                // Masked first, so that a pattern cannot spell out a secret.
                let source = redact::mask(&source.unwrap_or_default()).into_owned();
                found.extend(
                    (1..).zip(source.lines()).filter(|(_, line)| pattern.is_match(line)).map(
                        |(number, line): (u64, _)| format!("{file}:{number}: {}\n", text::clip(line, 300)),
                    ),
                );
            }
            Ok(found)
        }
        "git_diff" => Ok(host
            .edits()?
            .iter()
            .filter(|edit| glob.matches(&edit.path))
            .map(|edit| host.diff_of(edit))
            .collect()),
        _ if path.starts_with('/') || path.starts_with("..") => {
            Err("that path is outside the repository".into())
        }
        _ => Ok(host.repo.log(paths::shown(&path))?),
    }
}
