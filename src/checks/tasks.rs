//! A task graph, and the tests that its tasks promise.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::markdown::{self, Block, Kind, words};
use super::measured::{Checked, Measured};
use super::options::{Options, given};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::text::re;
use crate::unverified::Unverified;

#[derive(Serialize)]
pub struct Task {
    pub id: String,
    pub title: String,
    /// Its id and title, for a commit.
    message: String,
    /// As written. Null if it has none.
    pub status: Option<String>,
    pub done: bool,
    pub line: u32,
    pub files: Vec<String>,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    contracts: Vec<Block>,
}

/// The id and title, if the heading is a task's.
fn heading(block: &Block) -> Option<(String, String)> {
    let named = re!(r"(?i)^((?:task[\s_#-]*|t-?)[0-9]+[a-z]?(?:[.-][0-9]+)*|task-[a-z]+-[0-9]+)\b(.*)$");
    let found = named
        .captures(block.text.trim_start_matches(|c: char| !c.is_alphabetic()))
        .filter(|_| block.heading().is_some())?;
    Some((found[1].to_owned(), markdown::trimmed(&found[2]).to_owned()))
}

/// The paths in a list, without the remarks after them.
fn paths_in(list: &str) -> impl Iterator<Item = String> {
    list.split(',').filter_map(|item| {
        let path = re!(r"\s+(\(|[-–—#]\s)|::|:[0-9]+$|#L[0-9]")
            .split(item.trim())
            .next()?
            .trim_matches(['"', '\'', ' ']);
        let path = path.trim_start_matches(|c: char| !c.is_ascii() && !c.is_alphanumeric() || c == ' ');
        (!re!(r"^(none|n a|)$").is_match(&words(path))).then(|| path.replace('\\', "/"))
    })
}

fn output_files(body: &[Block]) -> Vec<String> {
    let label = re!("^output ?files?$");
    let Some(at) =
        body.iter().position(|block| !block.fields(label).is_empty() || label.is_match(&words(&block.text)))
    else {
        return Vec::new();
    };
    let inline = body[at].fields(label).concat();
    let is_listed = |block: &&Block| {
        matches!(block.kind, Kind::Item(_))
            && block.depth > body[at].depth
            && !re!(r"^[\w ]+:( |$)").is_match(&block.text)
    };
    let listed = body[at + 1..].iter().take_while(is_listed).flat_map(|item| paths_in(&item.text));
    paths_in(inline.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(&inline))
        .chain(listed)
        .collect()
}

/// The lines that look like a row of a test contract, each with its case's number.
fn case_lines(source: &str) -> impl Iterator<Item = (u32, String)> {
    markdown::lines(source).filter_map(|(number, line)| {
        let found = re!(r"(?i)(?:^|\||<td[^>]*>)[\s>*_`+#-]*(?:\[[ x]\] |[0-9]+[.)] )?[*_`]*tc[ -]?([0-9]+)")
            .captures(&line)?;
        Some((number, found[1].to_owned()))
    })
}

/// Whether the file is a document about something else, with nothing in it like a task, a task's status or a test case.
pub fn is_namesake(host: &Host, file: &str) -> Result<bool, Unverified> {
    let source = host.read(file)?;
    let blocks = markdown::read(&source);
    let is_task = |block: &Block| {
        let is_status =
            |status: &str| re!(r"^(done|pending|in progress|blocked|stale|todo)$").is_match(&words(status));
        heading(block).is_some()
            || block.kind != Kind::Code && re!(r"^(task|t) ?[0-9]").is_match(&words(&block.text))
            || block
                .fields(re!("^(task )?status$"))
                .into_iter()
                .chain(block.cell(re!("^status$")))
                .any(is_status)
    };
    Ok(markdown::is_document(&blocks) && !blocks.iter().any(is_task) && case_lines(&source).next().is_none())
}

/// A case that is in no task's table. A line that only mentions one of those is none.
fn stray_case(source: &str, tasks: &[Task]) -> Option<u32> {
    let read: HashSet<u32> = tasks.iter().flat_map(|task| &task.contracts).map(|row| row.line).collect();
    let known: HashSet<String> =
        case_lines(source).filter(|(line, _)| read.contains(line)).map(|(_, case)| case).collect();
    let rows: HashSet<u32> = markdown::lines(source)
        .filter(|(_, line)| line.contains(['|', '<']))
        .map(|(number, _)| number)
        .collect();
    let is_stray =
        |(line, case): &(u32, String)| !read.contains(line) && (rows.contains(line) || !known.contains(case));
    case_lines(source).find(is_stray).map(|(line, _)| line)
}

pub fn read(host: &Host, file: &str) -> Result<Vec<Task>, Unverified> {
    let blocks = markdown::read(&host.read(file)?);
    let mut tasks = Vec::new();
    for (at, (id, title)) in blocks.iter().enumerate().filter_map(|(at, block)| Some((at, heading(block)?))) {
        let body = markdown::section(&blocks, at);
        let body = &body[..body.iter().position(|block| heading(block).is_some()).unwrap_or(body.len())];
        let is_contract =
            |block: &&Block| block.cells().iter().any(|(_, cell)| re!(r"^tc ?[0-9]").is_match(&words(cell)));
        let statuses: Vec<&str> =
            body.iter().flat_map(|block| block.fields(re!("^(task )?status$"))).collect();
        // A date may follow the word, but nothing that could take it back.
        let open = statuses.iter().find(|status| {
            !re!(r"^(x )?done( [0-9.]+)*$").is_match(&words(status))
                || status.contains(['?', '❌'])
                || status.contains("[ ]")
        });
        tasks.push(Task {
            done: !statuses.is_empty() && open.is_none(),
            status: open.or(statuses.first()).map(|status| (*status).to_owned()),
            line: blocks[at].line,
            files: output_files(body).iter().map(|path| host.resolve(path)).collect(),
            text: [&blocks[at]]
                .into_iter()
                .chain(body)
                .map(|block| block.text.as_str())
                .collect::<Vec<_>>()
                .join("\n"),
            contracts: body.iter().filter(is_contract).cloned().collect(),
            message: if title.is_empty() { id.clone() } else { format!("{id}: {title}") },
            id,
            title,
        });
    }
    if tasks.is_empty() {
        return Err(Unverified::new(
            format!("no task was found in {file}"),
            "give each task a heading such as `### TASK-001: title`",
        ));
    }
    Ok(tasks)
}

/// Each `TC-n` row of a task graph must name a file that exists, in a column called "Test file". One outside a task's
/// table leaves it unverified.
/// Metrics: `tc_total`, `tc_pass_rate` (0 to 1). Output: the tasks, each with `id`, `title`, `message`, `status`, `done` and `files`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestContracts {
    /// The task graph.
    tasks: String,
    /// Whether it was found by its name alone. Then a document of another kind is passed over.
    by_name: bool,
}

impl Options for TestContracts {
    const NAME: &str = "test-contracts";

    fn run(self, host: &Host) -> Checked {
        let file = host.resolve(given("tasks", &self.tasks)?);
        if self.by_name && is_namesake(host, &file)? {
            return Ok(Measured::default().skip(format!("{file} lists no task")));
        }
        let tasks = read(host, &file)?;
        let stray = stray_case(&host.read(&file)?, &tasks).map(|line| {
            let reason =
                format!("{file}:{line}: this looks like a test case, but is no row of a task's table");
            Unverified::new(
                reason,
                "put it in a table with a \"Test file\" column, below its task and outside any code block",
            )
        });
        let (mut findings, mut total, mut passed) = (Vec::new(), 0, 0);
        for (task, row) in tasks.iter().flat_map(|task| task.contracts.iter().map(move |row| (task, row))) {
            let unclear = || {
                Unverified::new(
                    format!("the table at {file}:{} has no \"Test file\" column", row.line),
                    "add one",
                )
            };
            let named: Vec<String> =
                paths_in(row.cell(re!("^(test ?)?files?( path| name)?$")).ok_or_else(unclear)?)
                    .map(|path| host.resolve(&path))
                    .collect();
            let case = re!(r"(?i)\btc[ -]?[0-9][\w.-]*").find(&row.text).map_or("TC", |id| id.as_str());
            let fault = match named.iter().find(|path| !host.full(path).is_file()) {
                Some(missing) => Some((
                    format!("names {missing}, which does not exist"),
                    format!("write {missing}, or correct the row"),
                )),
                None => named.is_empty().then(|| {
                    ("names no test file".to_owned(), "name the file that holds the test".to_owned())
                }),
            };
            total += 1;
            passed += usize::from(fault.is_none());
            findings.extend(fault.map(|(fault, fix)| {
                Finding::new(Level::Error, format!("{case} of {} {fault}", task.id))
                    .at(&file, Some(row.line), None)
                    .rule(Some("missing-test"))
                    .suggestion(Some(&fix))
            }));
        }
        let measured = Measured::of(findings).output(&tasks).unverified(stray);
        Ok(match total {
            0 if measured.unverified.is_some() => measured,
            0 => measured.skip(format!("{file} has no table of TC-n rows")),
            _ => measured.count("tc_total", total).metric("tc_pass_rate", passed as f64 / total as f64),
        })
    }
}
