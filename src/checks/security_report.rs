//! A security report that a person wrote. In doubt, a finding is open.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Deserialize;

use super::markdown::{self, Block, Kind, words};
use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::text::{self, re};
use crate::unverified::Unverified;

/// Reads the findings of a Markdown report: table rows, list items or sub-headings, whose severity is a column, a label or the
/// heading above. Each that is not resolved or fixed is reported under the rule `SEVERITY-open` or `SEVERITY-accepted`.
/// Any other line that looks like a CRITICAL or HIGH finding leaves it unverified.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecurityReport {
    /// The reports.
    files: Many<String>,
    /// Whether they were found by their name alone. Then a policy on how to report a vulnerability is passed over.
    by_name: bool,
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

/// "Fixed in the next release" is not fixed yet.
fn is_promise(said: &str) -> bool {
    re!(r"^(\w+ )*?(resolved|fixed)\b").is_match(said)
        && re!(r"(?x)\b(
            next|upcoming|future|planned|scheduled|will|shall|going\ to|to\ be|tomorrow|soon|later|once|when|if|todo|tbd|eta|target
            |awaiting|unmerged|unreleased|draft|wip|in\ progress|(after|before)\ (the\ )?(launch|release|ga|merge)
            |by\ (the\ )?(end|eo[dwmq]|q[1-4]|launch|release|(mon|tues|wednes|thurs|fri|satur|sun)day)
        )\b").is_match(said)
}

fn state(said: &str) -> State {
    let all = words(said);
    match re!(r"^(?:(?:was|is|now|already|all|risk) )*(resolved|fixed|accepted)\b").captures(&all) {
        _ if re!(
            r"\b(not|no|never|partial\w*|partly|pending|open|reopened|but|except|un(resolved|fixed))\b"
        )
        .is_match(&all)
            || is_promise(&all)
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
        r"(?i)(?:^[\W0-9]*|[\[(|:,]\W*|\s[-–—]\s\W*)(critical|high|medium|moderate|low|info|informational)(?:\s*(?:[-–—/]|to)\s*(?:critical|high|medium|moderate|low))?(?: severity| risk)?\s*(?:$|[\])|:,]|\s[-–—]\s)|\b(?-i:(CRITICAL|HIGH|MEDIUM|LOW))\b"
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
        r"\b(findings?|issues?|vulnerabilit(y|ies)|risks?|concerns?|problems?|flaws?|weaknesses|threats?|items|level|severity|priority|security|and|all|open|unresolved|known|detailed|[0-9.]+|p[0-9])\b"
    );
    // After a dash comes advice on the whole group, or else the title of one finding.
    let advice = re!(
        r"^([0-9]+ \w+|none)?$|^(fix|must|should|address|resolve[d]?|fixed|all|open|needs?|requires?|blocks?|blocking)\b|\b(immediate\w*|action|before)\b"
    );
    let before_remark = heading.split('(').next().unwrap_or_default();
    let (name, tail) = before_remark.split_once(['—', '–']).unwrap_or((before_remark, ""));
    if !advice.is_match(&words(tail)) && !re!(r"(?i)findings|issues|vulnerabilities|risks").is_match(name) {
        return None;
    }
    let all = words(name);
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

/// The count in a summary's row, which may have a remark beside it.
fn count_in_row(block: &Block) -> Option<usize> {
    let [(_, first), (column, second), ..] = block.cells() else { return None };
    let named = block.cell(re!(r"^(count|total|number|(number of|no of|of|total) \w+)$"));
    let is_other_number = re!(r"^(id|no|nr|ref|line|cvss|score|cwe|)$").is_match(column);
    let beside_severity = (severity(first).is_some() && !is_other_number).then_some(second.as_str());
    let has_status = block.cell(re!("^status$")).is_some() && named.is_none();
    named.or(beside_severity).filter(|_| !has_status)?.parse().ok()
}

/// A row that says what a severity means.
fn is_legend(block: &Block) -> bool {
    block.cell(re!(r"^(definition|meaning|criteria|sla|response time|cvss (score )?range)$")).is_some()
        && block.cell(re!(r"\b(status|state|resolution)$")).is_none()
}

/// The severity of a line that looks like an open CRITICAL or HIGH finding, wherever it stands.
fn looks_grave(line: &str) -> Option<&'static str> {
    let line = re!(r"(?i)</t[dh]>").replace_all(line, "|");
    let line = re!(r#"</?\w[^>]*>|[*_`"]"#).replace_all(&line, "");
    // These rate something other than the finding.
    let line = re!(r"(?i)\b(confidence|likelihood|probability|impact|effort|complexity|exploitability|priority|overall[\w ]*)\s*[:|]\W*\w+|\b(no|zero|0) (critical|high)\b( (or|and) (critical|high)\b)?|--?[\w-]+[= ][\w,]+")
        .replace_all(&line, "");
    let grave = label(&line).filter(|name| SEVERITIES[..2].contains(name))?;
    let rest = re!(r"\b(critical|high|medium|low|info|total|findings?|issues?|[0-9]+)\b")
        .replace_all(&words(&line), "")
        .into_owned();
    let is_closed = marked_state(&line)
        .or_else(|| line.split('|').skip(1).map(state).find(|one| *one == State::Closed))
        == Some(State::Closed);
    (!rest.trim().is_empty() && !says_none(&rest) && !is_closed).then_some(grave)
}

#[derive(Default)]
struct ReportParser<'a> {
    file: &'a str,
    findings: Vec<Finding>,
    /// How many of each severity are listed, closed ones included.
    listed: [usize; 5],
    /// A summary's count for each severity, and its line.
    counted: Vec<(&'static str, usize, u32)>,
    understood: bool,
    unclear: Option<Unverified>,
    /// The lines that were read as a finding, a count or a heading over findings, or that say no more than their finding.
    read: HashSet<u32>,
}

impl ReportParser<'_> {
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
        let in_row = named.zip(count_in_row(block));
        let counts: Vec<(&str, usize)> = numbers.chain(in_row.or(severity(&block.text).zip(tally))).collect();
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
            || is_legend(block)
            || stated
                .is_some_and(|said| re!(r"^(pass|passed|ok|safe|secure|none|n a)$").is_match(&words(said)))
                && !block.cells().is_empty()
            || says_none(after_label)
            || words(after_label).is_empty() && details.is_empty()
        {
            self.read.insert(block.line);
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
        // What looks like another finding among its details is left for `stray`.
        let is_own = |detail: &&Block| {
            let is_other_row = detail.cells().len() > 2 || detail.kind == Kind::Code;
            !detail.fields(of_severity).is_empty() && stated.is_some_and(|said| detail.text.contains(said))
                || !detail.fields(of_status).is_empty() && detail.text.len() < 80 && state != State::Closed
                || state == State::Open && named == "critical" && !is_other_row
        };
        self.read.extend(details.iter().filter(is_own).chain([block]).map(|own| own.line));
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
        self.unclear
            .get_or_insert_with(|| Unverified::new(format!("{}:{}: {what}", self.file, block.line), fix));
    }

    /// Notes the first line that looks like a grave finding and was not read as anything.
    fn stray(&mut self, source: &str) {
        let unread = markdown::lines(source).filter(|(number, _)| !self.read.contains(number));
        // A table's head may name severities as its columns.
        let is_head = |line: &str| line.split('|').filter(|cell| severity(cell).is_some()).count() > 2;
        let mut grave = unread
            .filter(|(_, line)| !is_head(line))
            .filter_map(|(number, line)| Some((number, looks_grave(&line)?)));
        if let Some((line, name)) = grave.next() {
            let reason = format!(
                "{}:{line}: this looks like a {} finding, but cannot be read as one",
                self.file,
                name.to_uppercase()
            );
            let fix = "make it a row, item or heading with its status, outside any code block, or reword it";
            self.unclear.get_or_insert(Unverified::new(reason, fix));
        }
    }

    /// Drops the recommendations that only repeat an open finding. Any other may be all that is said of one.
    fn drop_repeated_advice(&mut self, blocks: &[Block]) {
        let is_heading =
            re!(r"^([0-9.]+ )?((summary of|\w+) )?(recommendations|next steps|action (items|plan))$");
        let headings = blocks
            .iter()
            .enumerate()
            .filter(|(_, block)| block.heading().is_some() && is_heading.is_match(&words(&block.text)));
        let has_no_status = |block: &&Block| {
            block.cell(re!(r"\b(status|state|resolution)$")).is_none() && block.heading().is_none()
        };
        let advice: HashSet<u32> = headings
            .flat_map(|(at, _)| markdown::section(blocks, at))
            .filter(has_no_status)
            .map(|block| block.line)
            .collect();
        let is_advice = |finding: &Finding| finding.line.is_some_and(|line| advice.contains(&line));
        let open: HashSet<Option<String>> = self
            .findings
            .iter()
            .filter(|finding| !is_advice(finding))
            .map(|finding| finding.rule.clone())
            .collect();
        self.findings.retain(|finding| !is_advice(finding) || !open.contains(&finding.rule));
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
                (_, Some(group)) => {
                    self.read.insert(block.line);
                    self.walk(below, group);
                }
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
                        self.read.extend((rated != self.listed).then_some(block.line));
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
                    self.read.insert(block.line);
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
        let mut measured = Measured::default().unverified(
            self.files.is_empty().then(|| Unverified::new("no report is given", "set `with.files`")),
        );
        let mut policies = Vec::new();
        for file in self.files.iter().map(|file| host.resolve(file)) {
            let (source, mut reader) =
                (host.read(&file)?, ReportParser { file: &file, ..ReportParser::default() });
            let blocks = markdown::read(&source);
            reader.walk(&blocks, Group::default());
            reader.drop_repeated_advice(&blocks);
            reader.stray(&source);
            let is_policy = |block: &Block| {
                block.heading().is_some()
                    && re!(r"\b(reporting (a |security )*(vulnerabilit|issue)|how to report|security policy|responsible disclosure)").is_match(&words(&block.text))
            };
            if self.by_name && !reader.understood && reader.unclear.is_none() && blocks.iter().any(is_policy)
            {
                policies.push(file.clone());
                continue;
            }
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
                Unverified::new(
                    format!("{file}:{line} counts {count} {name}, but the report lists {}", listed(name)),
                    "list each finding with its status",
                )
            });
            let is_blank_template = re!(r"(?i)\|\s*severity\s*\|").is_match(&source);
            let foreign = (!reader.understood && !is_blank_template).then(|| {
                Unverified::new(
                    format!("{file} lists no finding, and does not say that there are none"),
                    "list them with their severity, or write \"No findings\"",
                )
            });
            measured.unverified = measured.unverified.or(reader.unclear).or(unlisted).or(foreign);
            measured.found.findings.extend(reader.findings);
        }
        if !policies.is_empty() && policies.len() == self.files.len() {
            return Ok(
                measured.skip(format!("{} says how to report a vulnerability, and lists none", policies[0]))
            );
        }
        Ok(measured)
    }
}
