//! Faults of a file as such, whatever it is for.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::measured::{Checked, Measured};
use super::options::Options;
use crate::ecosystem::{Files, Unreadable, rust::values_of};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::text;

const LARGEST_FILE: u64 = 16 * text::MIB;
const USUAL_KB: u64 = 500;

/// Checks the step's `files` as files. Binary files and links are passed over.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hygiene {
    /// `new-conflict-markers`, `yaml`, `json`, `toml`, `xml`, `large-files`, `trailing-space`, `final-newline`, `letter-case`,
    /// `line-endings`, `byte-order-mark` or `debug-statements`.
    rule: Rule,
    /// As the hooks of pre-commit-hooks take them: `--maxkb`, `--enforce-all`, `--markdown-linebreak-ext`, `--fix=lf`.
    args: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    #[default]
    NewConflictMarkers,
    Yaml,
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
        r"^\s*(?:(?:import|from)\s+(?:i?pdb|pudb|pdbr|bpdb|rp?db|wdb|pydevd_pycharm)(?:[\s;,]|$)|breakpoint\()"
    );
    let mut is_in_string = false;
    (1..).zip(source.lines()).filter_map(move |(number, line)| {
        let is_found = !is_in_string && statement.is_match(line);
        is_in_string ^= (line.matches(r#"""""#).count() + line.matches("'''").count()) % 2 == 1;
        is_found.then_some(number)
    })
}

fn xml_fault(source: &str) -> Option<(u32, String)> {
    let (mut reader, mut depth) = (quick_xml::Reader::from_str(source), 0);
    loop {
        match reader.read_event() {
            Ok(quick_xml::events::Event::Start(_)) => depth += 1,
            Ok(quick_xml::events::Event::End(_)) => depth -= 1,
            Ok(quick_xml::events::Event::Eof) => {
                return (depth > 0)
                    .then(|| (source.lines().count() as u32, "an element is not closed".into()));
            }
            Ok(_) => {}
            Err(error) => {
                return Some((
                    text::line_finder(source)(reader.error_position() as usize),
                    error.to_string(),
                ));
            }
        }
    }
}

impl Hygiene {
    fn syntax(&self, host: &Host, file: &str, source: &str) -> Option<Finding> {
        let files = Files { repo: &host.repo, folder: "" };
        let unreadable = |fault: Unreadable| (fault.line, fault.cause);
        let (line, cause) = match self.rule {
            Rule::Json => files.json(file).err().map(unreadable)?,
            Rule::Toml => files.toml(file).err().map(unreadable)?,
            Rule::Xml => xml_fault(source)?,
            _ => {
                let error = serde_saphyr::from_multiple::<serde::de::IgnoredAny>(source).err()?;
                let said = error.without_snippet().to_string();
                (
                    error.location().map_or(1, |place| place.line() as u32),
                    said.split(" at line ").next()?.to_owned(),
                )
            }
        };
        Some(fault(file, Some(line), "syntax", cause))
    }

    fn in_text(&self, host: &Host, file: &str, bytes: &[u8]) -> Vec<Finding> {
        let source = text::decode(bytes);
        let whole = |is_faulty: bool, line: Option<u32>, rule: &str, message: &str| {
            Vec::from_iter(is_faulty.then(|| fault(file, line, rule, message)))
        };
        match self.rule {
            Rule::TrailingSpace => {
                let endings = values_of(&self.args, &["--markdown-linebreak-ext"]);
                let may_break = endings.iter().any(|ending| {
                    *ending == "*" || file.ends_with(&format!(".{}", ending.trim_start_matches('.')))
                });
                let is_break = |line: &str| {
                    may_break
                        && !line.trim().is_empty()
                        && line.strip_suffix("  ").is_some_and(|rest| !rest.ends_with([' ', '\t']))
                };
                let faulty = (1..)
                    .zip(source.lines())
                    .filter(|(_, line)| line.ends_with([' ', '\t']) && !is_break(line));
                faulty
                    .map(|(number, _)| {
                        fault(file, Some(number), "trailing-space", "the line ends in white space")
                    })
                    .collect()
            }
            Rule::FinalNewline => {
                let is_faulty = !source.is_empty()
                    && (!source.ends_with(['\n', '\r']) || source.ends_with("\n\n") || source == "\n");
                whole(
                    is_faulty,
                    Some(source.lines().count() as u32),
                    "final-newline",
                    "the file does not end in exactly one line break",
                )
            }
            Rule::LineEndings => {
                let (windows, all) =
                    (bytes.windows(2).filter(|pair| pair == b"\r\n").count(), source.matches('\n').count());
                let is_faulty = match values_of(&self.args, &["--fix", "-f"])[..] {
                    ["lf"] => windows > 0,
                    ["crlf"] => windows < all,
                    _ => windows > 0 && windows < all,
                };
                whole(is_faulty, None, "line-endings", "its lines do not all end in the wanted way")
            }
            Rule::ByteOrderMark => whole(
                bytes.starts_with(b"\xef\xbb\xbf"),
                Some(1),
                "byte-order-mark",
                "it starts with a byte order mark",
            ),
            Rule::DebugStatements => debuggers(&source)
                .map(|line| fault(file, Some(line), "debug-statements", "a debugger is left in"))
                .collect(),
            _ => Vec::from_iter(self.syntax(host, file, &source)),
        }
    }

    fn large_files(&self, host: &Host, files: &[&String]) -> Checked {
        let limit = values_of(&self.args, &["--maxkb"])
            .first()
            .and_then(|size| size.parse().ok())
            .unwrap_or(USUAL_KB);
        let size =
            |file: &str| host.full(file).symlink_metadata().map_or(0, |facts| facts.len().div_ceil(1024));
        let mut large: Vec<String> =
            files.iter().filter(|file| size(file) > limit).map(|file| (*file).clone()).collect();
        if !large.is_empty() && !self.args.iter().any(|word| word == "--enforce-all") {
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
