//! Faults of a file as such, whatever it is for.

mod syntax;

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::measured::{Checked, Measured};
use super::options::Options;
use crate::ecosystem::Files;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::repo::{Git, RepoError};
use crate::shell::flag_items;
use crate::text;

const LARGEST_FILE: u64 = 16 * text::MIB;
const USUAL_KB: u64 = 500;

/// Checks the step's `files` as files. Binary files and links are passed over.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hygiene {
    /// `new-conflict-markers`, `yaml`, `safe-yaml` (one document, with no custom tags), `json`, `toml`, `xml`, `large-files`, `trailing-space`, `final-newline`, `letter-case`,
    /// `line-endings`, `byte-order-mark` or `debug-statements`.
    rule: Rule,
    /// As the hooks of pre-commit-hooks take them: `--maxkb`, `--enforce-all`, `--markdown-linebreak-ext`, `--chars`,
    /// `--fix=lf`, `--allow-multiple-documents`, `--unsafe`.
    args: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    #[default]
    NewConflictMarkers,
    Yaml,
    SafeYaml,
    Json,
    Toml,
    Xml,
    LargeFiles,
    TrailingSpace,
    FinalNewline,
    LetterCase,
    LineEndings,
    ByteOrderMark,
    DebugStatements,
}

fn fault(file: &str, line: Option<u32>, rule: &str, message: impl Into<String>) -> Finding {
    Finding::new(Level::Error, message.into()).at(file, line, None).rule(Some(rule))
}

fn bytes_of(host: &Host, file: &str) -> Option<Vec<u8>> {
    let facts = host.full(file).symlink_metadata().ok()?;
    let bytes =
        (facts.is_file() && facts.len() <= LARGEST_FILE).then(|| std::fs::read(host.full(file)).ok())??;
    Some(bytes).filter(|bytes| !bytes[..bytes.len().min(8_000)].contains(&0))
}

/// The lines that open a conflict which a later line closes.
fn conflicts(source: &str) -> Vec<u32> {
    let is_marker = |line: &str, sign: &str| {
        line.strip_prefix(&sign.repeat(7)).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let (mut found, mut open) = (Vec::new(), None);
    for (number, line) in (1..).zip(source.lines()).filter(|(_, line)| line.starts_with(['<', '>'])) {
        if is_marker(line, "<") {
            open = Some(number);
        } else if is_marker(line, ">") {
            found.extend(open.take());
        }
    }
    found
}

fn new_conflicts(host: &Host) -> Checked {
    let mut change = (host.change)(true)?;
    let foreign = crate::repo::globs::Globs::new(&host.paths.foreign)?;
    let has_one = |file: &String| {
        bytes_of(host, file).is_some_and(|bytes| !conflicts(&text::decode(&bytes)).is_empty())
    };
    change.files.retain(|file| {
        !foreign.matches(file) && host.selected.as_ref().is_none_or(|own| own.contains(file)) && has_one(file)
    });
    let mut findings = Vec::new();
    for edit in if change.files.is_empty() { Vec::new() } else { host.repo.edits(&change)? } {
        let written = edit.touched();
        let lines = conflicts(edit.after.as_deref().unwrap_or_default())
            .into_iter()
            .filter(|line| written.contains(line));
        findings.extend(lines.map(|line| {
            fault(&edit.path, Some(line), "conflict-markers", "a merge conflict is not resolved")
        }));
    }
    let skipped = findings.is_empty().then(|| "the change adds none".to_owned());
    let mut measured = Measured { skipped, ..Measured::default() };
    measured.found.findings = findings;
    Ok(measured)
}

/// The lines of Python that import or start a debugger, outside a long string.
fn debuggers(source: &str) -> impl Iterator<Item = u32> {
    let statement = text::re!(
        r"^\s*(?:(?:import|from)\s+(?:i?pdb|pudb|pdbr|bpdb|rp?db|wdb|q|pydevd_pycharm)(?:[\s;,]|$)|breakpoint\()"
    );
    let mut is_in_string = false;
    (1..).zip(source.lines()).filter_map(move |(number, line)| {
        let is_found = !is_in_string && statement.is_match(line);
        is_in_string ^= (line.matches(r#"""""#).count() + line.matches("'''").count()) % 2 == 1;
        is_found.then_some(number)
    })
}

/// The files that git hands to LFS.
fn lfs_files(host: &Host, files: &[String]) -> Result<Vec<String>, RepoError> {
    let Some(git) = Git::discover(&host.repo.root)? else { return Ok(Vec::new()) };
    let answer = git.bytes(&["check-attr", "-z", "--stdin", "filter"], files.join("\0").as_bytes())?;
    let answer = String::from_utf8_lossy(&answer);
    let fields: Vec<&str> = answer.split('\0').collect();
    Ok(fields.chunks_exact(3).filter(|entry| entry[2] == "lfs").map(|entry| entry[0].to_owned()).collect())
}

impl Hygiene {
    fn has_flag(&self, flags: &[&str]) -> bool {
        self.args.iter().any(|word| flags.contains(&word.as_str()))
    }

    fn syntax(&self, host: &Host, file: &str, source: &str) -> syntax::Fault {
        let is_unsafe = self.has_flag(&["--unsafe"]);
        let is_lenient = is_unsafe || self.rule == Rule::Yaml;
        let documents = is_lenient || self.has_flag(&["-m", "--multi", "--allow-multiple-documents"]);
        match self.rule {
            Rule::Json => syntax::json(source),
            Rule::Xml => syntax::xml(source),
            Rule::Toml => {
                let error = Files { repo: &host.repo, folder: "" }.toml(file).err()?;
                Some((error.line, error.cause))
            }
            _ => syntax::yaml(
                source,
                syntax::Allowed { documents, tags: is_lenient, repeated_keys: is_unsafe },
            ),
        }
    }

    fn trailing_space(&self, file: &str, source: &str) -> Vec<Finding> {
        let name = file.to_lowercase();
        let is_markdown = flag_items(&self.args, &["--markdown-linebreak-ext"]).iter().any(|ending| {
            *ending == "*" || name.ends_with(&format!(".{}", ending.trim_start_matches('.').to_lowercase()))
        });
        let after_flag = self.args.iter().skip_while(|word| *word != "--chars").nth(1).map(String::as_str);
        let given = self.args.iter().find_map(|word| word.strip_prefix("--chars=")).or(after_flag);
        let spaces: Vec<char> = given.unwrap_or(" \t\r\x0b\x0c").chars().collect();
        let mut findings = Vec::new();
        for (number, line) in (1..).zip(source.lines()) {
            // In Markdown, two spaces after some text are a line break.
            let text = line.strip_suffix("  ").filter(|text| is_markdown && !text.trim().is_empty());
            if text.unwrap_or(line).ends_with(&spaces[..]) {
                findings.push(fault(file, Some(number), "trailing-space", "the line ends in white space"));
            }
        }
        findings
    }

    fn has_wrong_line_endings(&self, bytes: &[u8]) -> bool {
        let crlf = bytes.windows(2).filter(|pair| pair == b"\r\n").count();
        let lone = |ending: u8| bytes.iter().filter(|byte| **byte == ending).count() - crlf;
        let counts = [("crlf", crlf), ("lf", lone(b'\n')), ("cr", lone(b'\r'))];
        let used: Vec<&str> = counts.iter().filter(|(_, count)| *count > 0).map(|(name, _)| *name).collect();
        match flag_items(&self.args, &["--fix", "-f"]).pop() {
            Some(wanted @ ("crlf" | "lf" | "cr")) => used.iter().any(|name| *name != wanted),
            _ => used.len() > 1,
        }
    }

    fn in_text(&self, host: &Host, file: &str, bytes: &[u8]) -> Vec<Finding> {
        let source = text::decode(bytes);
        let finding = match self.rule {
            Rule::TrailingSpace => return self.trailing_space(file, &source),
            Rule::DebugStatements => {
                let finding = |line| fault(file, Some(line), "debug-statements", "a debugger is left in");
                return debuggers(&source).map(finding).collect();
            }
            Rule::FinalNewline => {
                let text = source.trim_end_matches(['\n', '\r']);
                let message = "the file does not end in exactly one line break";
                (source.len() - text.len() != usize::from(!text.is_empty()))
                    .then(|| fault(file, Some(source.lines().count() as u32), "final-newline", message))
            }
            Rule::LineEndings => self
                .has_wrong_line_endings(bytes)
                .then(|| fault(file, None, "line-endings", "its lines do not all end in the wanted way")),
            Rule::ByteOrderMark => bytes
                .starts_with(b"\xef\xbb\xbf")
                .then(|| fault(file, Some(1), "byte-order-mark", "it starts with a byte order mark")),
            _ => {
                self.syntax(host, file, &source).map(|(line, cause)| fault(file, Some(line), "syntax", cause))
            }
        };
        Vec::from_iter(finding)
    }

    fn large_files(&self, host: &Host, files: &[&String]) -> Checked {
        let limit = flag_items(&self.args, &["--maxkb"])
            .first()
            .and_then(|size| size.parse().ok())
            .unwrap_or(USUAL_KB);
        let size =
            |file: &str| host.full(file).symlink_metadata().map_or(0, |facts| facts.len().div_ceil(1024));
        let mut large: Vec<String> =
            files.iter().filter(|file| size(file) > limit).map(|file| (*file).clone()).collect();
        if !large.is_empty() {
            let in_lfs = lfs_files(host, &large)?;
            large.retain(|file| !in_lfs.contains(file));
        }
        if !large.is_empty() && !self.has_flag(&["--enforce-all"]) {
            let mut change = (host.change)(true)?;
            change.files.retain(|file| large.contains(file));
            large = host
                .repo
                .edits(&change)?
                .into_iter()
                .filter(|edit| edit.before.is_none())
                .map(|edit| edit.path)
                .collect();
        }
        let mut measured = Measured::default();
        let finding = |file: &String| {
            fault(file, None, "large-file", format!("it has {} KB, which is over {limit} KB", size(file)))
        };
        measured.found.findings = large.iter().map(finding).collect();
        Ok(measured)
    }
}

impl Options for Hygiene {
    const NAME: &str = "hygiene";

    fn run(self, host: &Host) -> Checked {
        if self.rule == Rule::NewConflictMarkers {
            return new_conflicts(host);
        }
        let all = host.repo.files()?;
        let files: Vec<&String> = host.selected.as_deref().unwrap_or(all).iter().collect();
        let mut measured = Measured::default();
        match self.rule {
            Rule::LargeFiles => return self.large_files(host, &files),
            Rule::LetterCase => {
                let mut by_name: HashMap<String, Vec<&String>> = HashMap::new();
                all.iter().for_each(|file| by_name.entry(file.to_lowercase()).or_default().push(file));
                for file in files {
                    let twin =
                        by_name.get(&file.to_lowercase()).into_iter().flatten().find(|other| **other != file);
                    let message = |twin| format!("its name differs from {twin} only in letter case");
                    measured
                        .found
                        .findings
                        .extend(twin.map(|twin| fault(file, None, "letter-case", message(twin))));
                }
            }
            _ => {
                for file in files {
                    host.go_on()?;
                    measured.found.findings.extend(
                        bytes_of(host, file).into_iter().flat_map(|bytes| self.in_text(host, file, &bytes)),
                    );
                }
            }
        }
        Ok(measured)
    }
}
