//! What the words of a security report say of a finding's severity and state.

use crate::checks::markdown::words;
use crate::text::re;

pub const SEVERITIES: [&str; 5] = ["critical", "high", "medium", "low", "info"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum State {
    #[default]
    Open,
    Accepted,
    Closed,
}

/// What the headings above say of the findings below them.
#[derive(Clone, Copy, Default)]
pub struct Group {
    pub severity: Option<&'static str>,
    pub state: State,
    pub lists_findings: bool,
}

pub fn severity(said: &str) -> Option<&'static str> {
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

pub fn state(said: &str) -> State {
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
pub fn label(source: &str) -> Option<&'static str> {
    let label = re!(
        r"(?i)(?:^[\W0-9]*|[\[(|:,]\W*|\s[-–—]\s\W*)(critical|high|medium|moderate|low|info|informational)(?:\s*(?:[-–—/]|to)\s*(?:critical|high|medium|moderate|low))?(?: severity| risk)?\s*(?:$|[\])|:,]|\s[-–—]\s)|\b(?-i:(CRITICAL|HIGH|MEDIUM|LOW))\b"
    );
    let found = label.find_iter(source);
    severity(&found.map(|found| found.as_str()).collect::<Vec<_>>().join(" "))
}

/// A status that stands apart likewise. "A fixed salt" is none.
pub fn marked_state(source: &str) -> Option<State> {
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
pub fn group(heading: &str, above: Group) -> Option<Group> {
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

pub fn says_none(source: &str) -> bool {
    re!(r"^(none|nothing|n a|nil)( (found|identified|reported|open|detected|known|at this time|so far))*$|^(there (are|were) )?(no|zero|0) (\w+ ){0,4}(findings?|issues?|vulnerabilit\w+|risks?)( (were|was|found|identified|reported|open|detected|remain|in this \w+))*$").is_match(&words(source))
}

/// The severity of a line that looks like an open CRITICAL or HIGH finding, wherever it stands.
pub fn looks_grave(line: &str) -> Option<&'static str> {
    let line = re!(r"(?i)</t[dh]>").replace_all(line, "|");
    let line = re!(r#"</?\w[^>]*>|[*_`"]"#).replace_all(&line, "");
    // These rate something other than the finding.
    let line = re!(r"(?i)\b(confidence|likelihood|probability|impact|effort|complexity|exploitability|priority|overall[\w ]*)\s*[:|]\W*\w+|\b(no|zero|0) (critical|high)\b( (or|and) (critical|high)\b)?|--?[\w-]+[= ][\w,]+")
        .replace_all(&line, "");
    let grave = label(&line).filter(|name| is_grave(name))?;
    let rest = re!(r"\b(critical|high|medium|low|info|total|findings?|issues?|[0-9]+)\b")
        .replace_all(&words(&line), "")
        .into_owned();
    let is_closed = marked_state(&line)
        .or_else(|| line.split('|').skip(1).map(state).find(|one| *one == State::Closed))
        == Some(State::Closed);
    (!rest.trim().is_empty() && !says_none(&rest) && !is_closed).then_some(grave)
}

pub fn is_grave(severity: &str) -> bool {
    ["critical", "high"].contains(&severity)
}
