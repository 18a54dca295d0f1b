//! The values that this process has come to know as secret.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::thread::JoinHandle;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::shapes;
use super::variables::{self, Origin, Secret};
use crate::os::locked;
use crate::text;

/// Replacing a shorter value, or a shorter piece of one, would garble ordinary words.
const SHORTEST: usize = 8;
/// How many values are remembered for their shape. Any more are still masked where they have it.
const MOST_SHAPED: usize = 256;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Default)]
struct Known {
    secrets: BTreeSet<Secret>,
    shaped: usize,
    /// Reads the `.env` files while the first steps start.
    reading: Option<JoinHandle<Vec<Secret>>>,
    /// Made anew after a secret is added.
    values: Option<Arc<Values>>,
    /// Whether a secret was added after some text had been searched.
    has_latecomers: bool,
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(|| {
        let secrets = std::env::vars_os().flat_map(|(name, value)| {
            variables::secrets_of(&name.to_string_lossy(), &value.to_string_lossy(), Origin::Environment)
        });
        Mutex::new(Known { secrets: secrets.collect(), ..Known::default() })
    });
    locked(&KNOWN)
}

impl Known {
    fn extend(&mut self, secrets: impl IntoIterator<Item = Secret>) {
        for secret in secrets {
            if self.secrets.insert(secret) {
                self.has_latecomers |= self.values.take().is_some();
            }
        }
    }

    fn finish_reading(&mut self) {
        if let Some(reading) = self.reading.take() {
            self.extend(reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    }
}

/// Masks this value from now on.
pub fn add(value: &str) {
    if value.len() >= SHORTEST {
        known().extend([Secret::anywhere(value)]);
    }
}

/// Masks a value that is known to be a password, and so also one that is shorter than others may be.
pub fn add_password(value: &str) {
    if value.len() >= variables::SHORTEST {
        known().extend([Secret::anywhere(value)]);
    }
}

/// Masks the values under telling names in some JSON, such as an app's answer.
pub fn add_fields(data: &serde_json::Value) {
    for (name, field) in data.as_object().into_iter().flatten() {
        match field.as_str() {
            Some(value) => add_variable(name, value),
            None => add_fields(field),
        }
    }
    data.as_array().into_iter().flatten().for_each(add_fields);
}

/// Remembers a value that was told by its shape, for where it is cut short or stands without its name.
pub(super) fn add_shaped(value: &[u8]) {
    let mut known = known();
    if known.shaped < MOST_SHAPED && value.len() >= SHORTEST {
        let before = known.secrets.len();
        known.extend([Secret::anywhere(&String::from_utf8_lossy(value))]);
        known.shaped += known.secrets.len() - before;
    }
}

/// Masks what is secret of a variable that a command is given.
pub fn add_variable(name: &str, value: &str) {
    known().extend(variables::secrets_of(name, value, Origin::Environment));
}

/// What cannot be read here cannot be read by a step either. A pipe is left for the program that it is meant for.
fn secrets_in(file: &Path) -> Vec<Secret> {
    let source = file.is_file().then(|| text::read(file, 16 * text::MIB).ok()).flatten();
    let Some(source) = source else { return Vec::new() };
    let variables = variables::of_env_file(&source);
    variables.iter().flat_map(|(name, value)| variables::secrets_of(name, value, Origin::EnvFile)).collect()
}

pub fn add_env_file(file: &Path) {
    let secrets = secrets_in(file);
    known().extend(secrets);
}

/// Finds and reads `.env` files in the background. Nothing is searched for secrets until that is done.
pub fn add_env_files(find: impl FnOnce() -> Vec<PathBuf> + Send + 'static) {
    let mut known = known();
    known.finish_reading();
    known.reading = Some(std::thread::spawn(|| find().iter().flat_map(|file| secrets_in(file)).collect()));
}

/// Whether what was masked earlier may hold a secret that was not known then.
pub(super) fn has_latecomers() -> bool {
    known().has_latecomers
}

pub(super) fn values() -> Arc<Values> {
    let mut known = known();
    known.finish_reading();
    let Known { secrets, values, .. } = &mut *known;
    values.get_or_insert_with(|| Arc::new(Values::new(secrets))).clone()
}

/// The value as it is, and as JSON, XML, Python and URLs write it.
fn spellings(value: &str) -> BTreeSet<String> {
    let json = serde_json::Value::from(value).to_string();
    BTreeSet::from([
        value.to_owned(),
        json[1..json.len() - 1].to_owned(),
        quick_xml::escape::escape(value).into_owned(),
        quick_xml::escape::partial_escape(value).into_owned(),
        value.replace('\\', r"\\").replace('\'', r"\'"),
        utf8_percent_encode(value, IN_URL).to_string(),
    ])
}

/// What the value becomes within a longer text in Base64, such as `USER:PASSWORD` in a Basic header.
///
/// That depends on where in a group of three bytes it starts. The characters that it shares with its neighbours are left off.
fn in_base64(value: &str) -> BTreeSet<String> {
    let mut encodings = BTreeSet::new();
    for offset in 0..3usize {
        let shifted = [&[0; 2][..offset], value.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            encodings.insert(engine.encode(&shifted)[own.clone()].to_owned());
        }
    }
    encodings
}

/// Finds the known secrets in text.
pub(super) struct Values {
    /// Each secret in each spelling, in the order of the automaton's patterns.
    spelt: Vec<Secret>,
    automaton: AhoCorasick,
    /// The secrets by their first bytes, and by their last.
    starts: HashMap<Vec<u8>, Vec<usize>>,
    ends: HashMap<Vec<u8>, Vec<usize>>,
}

impl Values {
    fn new(secrets: &BTreeSet<Secret>) -> Self {
        let mut spelt = Vec::new();
        for secret in secrets {
            let mut values = spellings(&secret.value);
            let stands_alone = secret.before.is_empty() && secret.after.is_empty();
            if stands_alone && secret.value.len() >= variables::SHORTEST {
                values.extend(in_base64(&secret.value));
            }
            spelt.extend(values.into_iter().map(|value| Secret { value, ..secret.clone() }));
        }
        let patterns = spelt.iter().map(|Secret { before, value, after }| format!("{before}{value}{after}"));
        let automaton = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
        let (mut starts, mut ends) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (index, secret) in spelt.iter().enumerate() {
            let value = secret.value.as_bytes();
            if secret.before.is_empty() && value.len() > SHORTEST {
                starts.entry(value[..SHORTEST].to_vec()).or_default().push(index);
                ends.entry(value[value.len() - SHORTEST..].to_vec()).or_default().push(index);
            }
        }
        Self { automaton: automaton.expect("fewer than 2^31 bytes of secrets"), spelt, starts, ends }
    }

    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        if self.spelt.is_empty() {
            return Vec::new();
        }
        let whole = self.automaton.find_iter(text).map(|found| {
            let secret = &self.spelt[found.pattern()];
            found.start() + secret.before.len()..found.end() - secret.after.len()
        });
        whole.chain(self.cut_short(text)).collect()
    }

    /// A message that was shortened holds a secret's start before its `...`, or its end after them.
    fn cut_short(&self, text: &[u8]) -> Vec<Range<usize>> {
        const REACH: usize = 400;
        static GAP: LazyLock<regex::bytes::Regex> =
            LazyLock::new(|| shapes::compile(r"\.{3,}|\xE2\x80\xA6").expect("a literal pattern"));
        let is_in = |index: &HashMap<Vec<u8>, Vec<usize>>, key: &[u8], fits: &dyn Fn(&[u8]) -> bool| {
            index.get(key).is_some_and(|all| all.iter().any(|at| fits(self.spelt[*at].value.as_bytes())))
        };
        let is_start =
            |piece: &[u8]| is_in(&self.starts, &piece[..SHORTEST], &|value| value.starts_with(piece));
        let is_end = |piece: &[u8]| {
            is_in(&self.ends, &piece[piece.len() - SHORTEST..], &|value| value.ends_with(piece))
        };
        let in_word = |byte: &&u8| !byte.is_ascii_whitespace();
        let mut spans = Vec::new();
        for gap in GAP.find_iter(text) {
            let before = text[..gap.start()].iter().rev().take(REACH).take_while(in_word).count();
            let mut starts = (SHORTEST..=before).rev().map(|length| gap.start() - length..gap.start());
            spans.extend(starts.find(|span| is_start(&text[span.clone()])));
            let after = text[gap.end()..].iter().take(REACH).take_while(in_word).count();
            let mut ends = (SHORTEST..=after).rev().map(|length| gap.end()..gap.end() + length);
            spans.extend(ends.find(|span| is_end(&text[span.clone()])));
        }
        spans
    }
}
