//! Text helpers that every layer shares.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

/// A regular expression that is compiled on first use.
macro_rules! re {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a literal pattern"));
        &*COMPILED
    }};
}
pub(crate) use re;

pub const MIB: u64 = 1024 * 1024;

/// Bytes as text with `\n` line ends. A byte order mark picks the encoding and is dropped.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// Reads a text file, refusing one of more than `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<String> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    let stated = file.metadata()?.len();
    if stated > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", limit / MIB)));
    }
    Ok(decode(&bytes))
}

/// The last `limit` bytes of a text file.
pub fn ending(path: &Path, limit: u64) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))?;
    file.read_to_end(&mut bytes).map(|_| decode(&bytes))
}

/// The numbered lines that are not blank and do not start as a comment does in the usual languages.
pub fn code_lines(source: &str) -> impl Iterator<Item = (u32, &str)> {
    (1..).zip(source.lines()).filter(|(_, line)| !re!(r"^\s*($|//|/\*|\*(\s|/|$)|#(\s|!|$))").is_match(line))
}

/// The source with its lines of comment left blank.
pub fn without_comment_lines(source: &str) -> String {
    let mut code = code_lines(source).peekable();
    let line = |number| code.next_if(|(next, _)| *next == number).map_or("", |(_, line)| line);
    (1..=source.lines().count() as u32).map(line).collect::<Vec<_>>().join("\n")
}

/// Gives the line of each offset in a text.
pub fn line_finder(source: &str) -> impl Fn(usize) -> u32 + use<> {
    let ends: Vec<usize> = source.match_indices('\n').map(|(at, _)| at).collect();
    move |offset| 1 + ends.partition_point(|end| *end < offset) as u32
}

/// At most `limit` bytes of `text`, ending in `…` when some were dropped.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))])
}

/// The text without colour and other terminal sequences.
pub fn plain(text: &str) -> Cow<'_, str> {
    match text.contains('\x1b') {
        true => anstream::adapter::strip_str(text).to_string().into(),
        false => text.into(),
    }
}

/// One line that a terminal shows and does not act on.
pub fn inert(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            // GitHub Actions takes `##[` for a command anywhere in a line.
            '[' if line.ends_with("##") => line.push_str(" ["),
            '\t' => line.push_str("    "),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => line.extend(c.escape_unicode()),
            c if c.is_control() => line.extend(c.escape_default()),
            c => line.push(c),
        }
    }
    line
}

/// `1 step`, `2 steps`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some_of<T: AsRef<str>>(names: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The question for someone who wrote `wrong`, if one of `known` is nearly that.
pub fn did_you_mean<T: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = T>) -> Option<String> {
    let wrong = clip(wrong, 64).to_lowercase();
    let distance = |name: &T| strsim::osa_distance(&wrong, &clip(name.as_ref(), 64).to_lowercase());
    let nearest = known.into_iter().min_by_key(distance)?;
    (distance(&nearest) <= (wrong.len() + 1).div_ceil(3))
        .then(|| format!("did you mean `{}`?", nearest.as_ref()))
}

/// What to tell someone who wrote `wrong` where one of `known` belongs.
pub fn suggest<T: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = T>) -> String {
    let known: Vec<T> = known.into_iter().collect();
    let names = Vec::from_iter(known.iter().map(AsRef::as_ref).collect::<indexmap::IndexSet<&str>>());
    did_you_mean(wrong, &names).unwrap_or_else(|| match names.len() {
        0 => "none is defined".to_owned(),
        1..=40 => format!("the choices are: {}", names.join(", ")),
        _ => format!("the choices are: {}", some_of(&names)),
    })
}

/// A command line in which each word stays one word.
pub fn command_line(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// A shell word that stands for exactly this text.
pub fn quote(word: &str) -> String {
    let harmless = |c: char| c.is_alphanumeric() || "_-+=/.,:@%".contains(c);
    match !word.is_empty() && word.chars().all(harmless) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// A short, stable digest of some fields.
pub fn digest<'a>(fields: impl IntoIterator<Item = &'a str>) -> String {
    let mut hasher = blake3::Hasher::new();
    for field in fields {
        hasher.update(field.as_bytes()).update(&[0]);
    }
    hasher.finalize().to_hex()[..16].to_owned()
}

/// Text for a prompt, between marks that it cannot hold itself.
pub fn as_data(content: &str, label: &str) -> String {
    let mark = &digest([content])[..8];
    format!(
        "<data-{mark} {}>\n{}\n</data-{mark}>",
        inert(label).replace('>', ""),
        content.trim_end_matches('\n')
    )
}

/// `12ms`, `3.4s`, `2m 05s`.
pub fn duration(time: std::time::Duration) -> String {
    match time.as_millis() {
        0..1_000 => format!("{}ms", time.as_millis()),
        1_000..60_000 => format!("{:.1}s", time.as_secs_f64()),
        _ => format!("{}m {:02}s", time.as_secs() / 60, time.as_secs() % 60),
    }
}

/// Reads YAML 1.2, in which `no` and `on` are words.
pub fn from_yaml<T: serde::de::DeserializeOwned>(source: &str) -> Result<T, Box<serde_saphyr::Error>> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(source, options).map_err(Box::new)
}

/// What is wrong with a regular expression, in one line.
pub fn regex_fault(error: &regex::Error) -> String {
    let said = error.to_string();
    format!(
        "not a valid regular expression: {}",
        said.lines().last().unwrap_or_default().trim_start_matches("error: ")
    )
}

/// Whether a text fits a pattern in which `*` stands for any text.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(mut left) = text.strip_prefix(start).and_then(|text| text.strip_suffix(end)) else {
        return false;
    };
    for part in middle.split('*') {
        let Some((_, after)) = left.split_once(part) else { return false };
        left = after;
    }
    true
}

pub fn any_wildcard(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| wildcard(pattern, text))
}

/// A string without its quotes, and any other value as JSON.
pub fn of_value(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
