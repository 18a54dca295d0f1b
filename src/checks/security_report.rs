//! A security report that a person wrote. In doubt, a finding is open.

use schemars::JsonSchema;
use serde::Deserialize;

use super::markdown::{self, Block, Kind, words};
use super::measured::{Checked, Measured};
use super::options::Options;
use crate::doubt::Doubt;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::text::{self, re};

/// Reads the findings of a Markdown report: table rows, list items or sub-headings, whose severity is a column, a label or the
/// heading above. Each that is not resolved or fixed is reported under the rule `SEVERITY-open` or `SEVERITY-accepted`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecurityReport {
    /// The reports.
    files: Many<String>,
}

const SEVERITIES: [&str; 5] = ["critical", "high", "medium", "low", "info"];

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Open,
    Accepted,
    Closed,
}

/// What the headings above say of the findings below them.
#[derive(Clone, Copy, Default)]
struct Group {
    severity: Option<&'static str>,
    state: State,
    lists_findings: bool,
}

fn severity(said: &str) -> Option<&'static str> {
    let said = words(said).replace("moderate", "medium").replace("informational", "info");
    SEVERITIES.into_iter().find(|name| said.split(' ').any(|word| word == *name))
}

fn state(said: &str) -> State {
    let all = words(said);
    match re!(r"^(?:(?:was|is|now|already|all|risk) )*(resolved|fixed|accepted)\b").captures(&all) {
        _ if re!(
            r"\b(not|no|never|partial\w*|partly|pending|open|reopened|but|except|un(resolved|fixed))\b"
        )
        .is_match(&all)
            || said.contains('?') =>
        {
            State::Open
        }
        Some(found) if &found[1] == "accepted" => State::Accepted,
        Some(_) => State::Closed,
        None => State::Open,
    }
}

/// A severity that stands apart from a finding's words, as in `[HIGH]`, `High: …` or `… (critical)`.
fn label(source: &str) -> Option<&'static str> {
    let label = re!(
        r"(?i)(?:^[\W0-9]*|[\[(|:,]\W*|\s[-–—]\s\W*)(critical|high|medium|moderate|low|info|informational)(?: severity| risk)?\s*(?:$|[\])|:,]|\s[-–—]\s)|\b(?-i:(CRITICAL|HIGH|MEDIUM|LOW))\b"
    );
    let found = label.find_iter(source);
    severity(&found.map(|found| found.as_str()).collect::<Vec<_>>().join(" "))
}

/// A status that stands apart likewise. "A fixed salt" is none.
fn marked_state(source: &str) -> Option<State> {
    let mark = re!(
        r"(?i)status\W*:\s*([^|;)\]]+)|[\[(]([^\])]+)[\])]|(?:\s[-–—|]\s|[✅✔])\W*((?:\w+ )?(?:\w*resolved|\w*fixed|accepted)(?: (?:in|on|by|risk)\b.*)?)\W*$|^\W*(resolved|fixed|accepted)\s*:"
    );
    let marks = mark
        .captures_iter(source)
        .filter_map(|found| found.iter().skip(1).flatten().next())
        .map(|mark| mark.as_str());
    let marks = marks.filter(|mark| {
        re!(r"^((\w+ ){0,2}(\w*resolved|\w*fixed|accepted|open)( (in|on|by|risk)\b.*| [0-9 .]+)?)$")
            .is_match(&words(mark))
    });
    marks.map(state).min_by_key(|state| *state as u8)
}

/// A heading that names a kind of finding, and not one.
fn group(heading: &str, above: Group) -> Option<Group> {
    let filler = re!(
        r"\b(findings?|issues?|vulnerabilit(y|ies)|risks?|severity|priority|security|and|all|open|unresolved|known|detailed|[0-9.]+|p[0-9])\b"
    );
    let all = words(heading.split(['(', '—', '–']).next().unwrap_or_default());
    let rest = filler.replace_all(&all, "");
    let is_kind = |word: &str| severity(word).is_some() || state(word) != State::Open;
    (filler.is_match(&all) || !rest.is_empty()).then_some(())?;
    rest.split_whitespace().all(is_kind).then(|| Group {
        severity: severity(&rest).or(above.severity),
        state: rest
            .split_whitespace()
            .map(state)
            .find(|state| *state != State::Open)
            .filter(|_| !re!(r"\b(open|unresolved)\b").is_match(&all))
            .unwrap_or(above.state),
        lists_findings: above.lists_findings
            || !rest.trim().is_empty()
            || re!(r"finding|issue|vulnerab").is_match(&all),
    })
}

fn says_none(source: &str) -> bool {
    re!(r"^(none|nothing|n a|nil)( (found|identified|reported|open|detected|known|at this time|so far))*$|^(there (are|were) )?(no|zero|0) (\w+ ){0,4}(findings?|issues?|vulnerabilit\w+|risks?)( (were|was|found|identified|reported|open|detected|remain|in this \w+))*$").is_match(&words(source))
}

#[derive(Default)]
struct Reader<'a> {
    file: &'a str,
    findings: Vec<Finding>,
    /// How many of each severity are listed, closed ones included.
    listed: [usize; 5],
    /// A summary's count for each severity, and its line.
    counted: Vec<(&'static str, usize, u32)>,
    understood: bool,
    unclear: Option<Doubt>,
}

impl Reader<'_> {
    /// Takes a block and its details, if they are a finding.
    fn entry(&mut self, block: &Block, details: &[Block], group: Group) -> bool {
        let (of_severity, of_status) = (
            re!(r"^(severity|risk|level|priority|rating)( level| rating)?$"),
            re!(r"\b(status|state|resolution)$"),
        );
        let field =
            |name| block.cell(name).or_else(|| details.iter().flat_map(|detail| detail.fields(name)).next());
        let cells = || block.cells().iter().map(|(_, cell)| cell.as_str());
        let is_bare = |cell: &&str| severity(cell).is_some() && !words(cell).contains(' ');
        let stated =
            field(of_severity).or_else(|| cells().find(is_bare)).filter(|said| !words(said).is_empty());
        let named = match stated {
            Some(said) => severity(said),
            None => label(&block.text).filter(|_| block.cells().is_empty()).or(group.severity),
        };
        let numbers =
            block.cells().iter().filter_map(|(column, cell)| Some((severity(column)?, cell.parse().ok()?)));
        let tally = re!(r"^(?:critical|high|medium|moderate|low|info\w*|total)(?: findings| issues)? ([0-9]+)(?: [0-9]+)*$").captures(&words(&block.text)).and_then(|found| found[1].parse().ok());
        let counts: Vec<(&str, usize)> = numbers.chain(severity(&block.text).zip(tally)).collect();
        self.counted.extend(counts.iter().map(|(severity, count)| (*severity, *count, block.line)));
        let is_told = |(column, cell): &&(String, String)| {
            !of_severity.is_match(column)
                && !of_status.is_match(column)
                && !is_bare(&cell.as_str())
                && !re!(r"^(([a-z]{1,6} ?)?[0-9]+)?$").is_match(&words(cell))
        };
        let title = if block.cells().is_empty() {
            block.text.clone()
        } else {
            block.cells().iter().filter(is_told).map(|(_, cell)| cell.as_str()).collect::<Vec<_>>().join(": ")
        };
        let after_label = title
            .split_once(':')
            .filter(|(start, _)| is_bare(start))
            .map_or(title.as_str(), |(_, rest)| rest);
        if !counts.is_empty()
            || tally.is_some()
            || says_none(after_label)
            || words(after_label).is_empty() && details.is_empty()
        {
            self.understood |= !block.cells().is_empty() || named.is_some() || says_none(after_label);
            return true;
        }
        let state = field(of_status).map(state).or_else(|| marked_state(&block.text)).unwrap_or(group.state);
        let Some(named) = named.or((state == State::Accepted && stated.is_none()).then_some("unrated"))
        else {
            let is_finding = stated.is_some() || group.lists_findings && block.heading().is_none();
            if is_finding && state != State::Closed {
                self.unclear(
                    block,
                    "the severity of this finding cannot be told",
                    "mark it CRITICAL, HIGH, MEDIUM or LOW",
                );
            }
            return is_finding;
        };
        self.understood = true;
        SEVERITIES
            .iter()
            .zip(&mut self.listed)
            .for_each(|(name, count)| *count += usize::from(*name == named));
        if state != State::Closed {
            let status = if state == State::Open { "open" } else { "accepted" };
            let level = if SEVERITIES[..2].contains(&named) { Level::Error } else { Level::Warning };
            let finding = Finding::new(
                level,
                format!("{status} {}: {}", named.to_uppercase(), text::clip(&title, 300)),
            );
            self.findings.push(
                finding
                    .at(self.file, Some(block.line), None)
                    .rule(Some(&format!("{named}-{status}")))
                    .suggestion(Some("fix it, and set its status to Resolved")),
            );
        }
        true
    }

    fn unclear(&mut self, block: &Block, what: &str, fix: &str) {
        self.unclear.get_or_insert_with(|| Doubt::new(format!("{}:{}: {what}", self.file, block.line), fix));
    }

    fn walk(&mut self, blocks: &[Block], above: Group) {
        let (mut at, before) = (0, (self.listed, self.counted.len()));
        let mut prose = None;
        while let Some(block) = blocks.get(at) {
            let nested = blocks[at + 1..]
                .iter()
                .take_while(|next| block.is_top_item() && next.depth > 0 && !next.is_top_item())
                .count();
            let below = if block.heading().is_some() {
                markdown::section(blocks, at)
            } else {
                &blocks[at + 1..at + 1 + nested]
            };
            match (&block.kind, block.heading().and_then(|_| group(&block.text, above))) {
                (_, Some(group)) => self.walk(below, group),
                (Kind::Heading(_), None) => {
                    let own = &below
                        [..below.iter().position(|next| next.heading().is_some()).unwrap_or(below.len())];
                    // With several severities below it, a heading is a topic and no finding.
                    let severities = own.iter().filter(|next| label(&next.text).is_some()).count();
                    if severities > 1 && own.iter().all(|next| next.fields(re!("^severity$")).is_empty())
                        || !self.entry(block, own, above)
                    {
                        let rated = self.listed;
                        self.walk(
                            below,
                            Group {
                                severity: severity(&block.text).or(above.severity),
                                lists_findings: false,
                                ..above
                            },
                        );
                        if above.lists_findings
                            && above.state != State::Closed
                            && rated == self.listed
                            && !own.iter().any(|next| says_none(&next.text))
                            && !own.is_empty()
                        {
                            self.unclear(
                                block,
                                "the severity of this finding cannot be told",
                                "mark it CRITICAL, HIGH, MEDIUM or LOW",
                            );
                        }
                    } else {
                        self.walk(&below[own.len()..], Group::default());
                    }
                }
                (Kind::Item(_), _) if is_group_item(block, below) => {
                    let inner: Vec<Block> =
                        below.iter().map(|next| Block { depth: next.depth - 1, ..next.clone() }).collect();
                    self.walk(&inner, group(&block.text, above).unwrap_or(above));
                }
                (Kind::Item(_) | Kind::Row(_), _) => _ = self.entry(block, below, above),
                (Kind::Line, _) if says_none(&block.text) => (self.understood, prose) = (true, None),
                (Kind::Line, _)
                    if re!(r"^\W*(CRITICAL|HIGH)\b|(?i)^\W*(severity\W+)?(critical|high)\s*($|[\]:])")
                        .is_match(&block.text)
                        || above.lists_findings && label(&block.text).is_some() =>
                {
                    _ = self.entry(block, &[], above)
                }
                (Kind::Line, _) if above.severity.is_some() => prose = prose.or(Some(block)),
                _ => {}
            }
            at += 1 + below.len();
        }
        let is_empty = before == (self.listed, self.counted.len())
            && !blocks.iter().any(|block| says_none(&block.text) || !block.cells().is_empty());
        if let Some(block) = prose.filter(|_| is_empty && above.state != State::Closed) {
            self.unclear(block, "this may or may not be a finding", "make it a list item, or write \"None\"");
        }
        self.understood |= above.severity.is_some();
    }
}

/// An item such as `- Critical:` with the findings nested in it.
fn is_group_item(block: &Block, below: &[Block]) -> bool {
    below.iter().all(|next| next.depth > 1)
        && !below.is_empty()
        && group(&block.text, Group::default()).is_some()
}

impl Options for SecurityReport {
    const NAME: &str = "security-report";

    fn run(self, host: &Host) -> Checked {
        let mut measured = Measured::default()
            .doubt(self.files.is_empty().then(|| Doubt::new("no report is given", "set `with.files`")));
        for file in self.files.iter().map(|file| host.resolve(file)) {
            let (source, mut reader) = (host.read(&file)?, Reader { file: &file, ..Reader::default() });
            reader.walk(&markdown::read(&source), Group::default());
            let listed = |name: &str| {
                SEVERITIES
                    .iter()
                    .zip(reader.listed)
                    .find(|(known, _)| **known == name)
                    .map_or(0, |(_, count)| count)
            };
            let unlisted = reader
                .counted
                .iter()
                .find(|(name, count, _)| *count > listed(name) && SEVERITIES[..2].contains(name));
            let unlisted = unlisted.map(|(name, count, line)| {
                Doubt::new(
                    format!("{file}:{line} counts {count} {name}, but the report lists {}", listed(name)),
                    "list each finding with its status",
                )
            });
            let is_blank_template = re!(r"(?i)\|\s*severity\s*\|").is_match(&source);
            let foreign = (!reader.understood && !is_blank_template).then(|| {
                Doubt::new(
                    format!("{file} lists no finding, and does not say that there are none"),
                    "list them with their severity, or write \"No findings\"",
                )
            });
            measured.doubt = measured.doubt.or(reader.unclear).or(unlisted).or(foreign);
            measured.found.findings.extend(reader.findings);
        }
        Ok(measured)
    }
}
