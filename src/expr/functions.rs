//! Functions on the repository. Paths are relative to the project's folder, or else the root.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use minijinja::value::{Kwargs, Object, Rest};
use minijinja::{Environment, Error, State, Value};

use super::{Context, fault, filters, strings, value_of};
use crate::os::locked;
use crate::record::ScopeKind;
use crate::repo::globs::{self, Globs};
use crate::repo::{Repo, paths};
use crate::text;

/// The functions whose answers an earlier step can change.
pub const NAMES: &[&str] = &[
    "exists",
    "glob",
    "read",
    "json",
    "toml",
    "yaml",
    "which",
    "find_up",
    "search",
    "ignored",
    "locate",
    "quoted",
    "quoted_line",
    "configured",
    "apps",
    "free_port",
];
const PLACE: &str = "$place";
const LARGEST_FILE: u64 = 16 * text::MIB;

/// Where an expression stands.
#[derive(Clone, Debug)]
pub struct Place {
    pub repo: Arc<Repo>,
    pub folder: String,
    /// PATH with the project's own tools first.
    pub path: Option<OsString>,
    /// Folders of the projects of the same kind that lie within this one.
    pub nested: Vec<String>,
}

impl Object for Place {}

impl Place {
    pub fn enter(self, context: &Context) -> Context {
        context.with([(PLACE, Value::from_object(self))])
    }

    fn of(state: &State) -> Result<Arc<Self>, Error> {
        let place = state.lookup(PLACE).and_then(|value| value.downcast_object());
        place.ok_or_else(|| fault("a report cannot look at the repository; put the value in `vars`"))
    }

    fn full(&self, path: &str) -> PathBuf {
        self.repo.root.join(&self.folder).join(path)
    }

    /// What is on disk, so that a build's output can be found. A search of every folder
    /// leaves out what git ignores.
    fn glob(&self, state: &State, pattern: &str) -> Result<Vec<String>, Error> {
        let glob = globs::anchored(pattern.trim_start_matches("./")).map_err(fault)?.compile_matcher();
        let parts: Vec<&str> = glob.glob().glob().split('/').collect();
        let fixed =
            parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{'])).count().min(parts.len() - 1);
        let (here, start) = (self.full(""), self.full(&parts[..fixed].join("/")));
        if fixed == 0 && pattern.contains("**") {
            return Ok(self
                .own_files(state, false)?
                .filter(|file| glob.is_match(file))
                .map(str::to_owned)
                .collect());
        }
        let mut found = Vec::new();
        let depth = (!pattern.contains("**")).then_some(parts.len() - fixed);
        for entry in
            ignore::WalkBuilder::new(start).standard_filters(false).max_depth(depth).build().flatten()
        {
            state.consume_fuel(1)?;
            let path = entry.path().strip_prefix(&here).unwrap_or(entry.path());
            if entry.depth() > 0 && glob.is_match(path) {
                found.push(path.to_string_lossy().into_owned());
            }
        }
        found.sort();
        Ok(found)
    }

    /// The repository's files below this folder, with or without those of nested projects.
    fn own_files(&self, state: &State, alone: bool) -> Result<impl Iterator<Item = &str>, Error> {
        let files = paths::below(self.repo.files().map_err(|error| fault(error.to_string()))?, &self.folder);
        state.consume_fuel(files.len() as u64 / 16)?;
        let is_nested =
            move |file: &str| alone && self.nested.iter().any(|inner| paths::within(inner, file).is_some());
        Ok(files
            .iter()
            .filter(move |file| !is_nested(file))
            .filter_map(|file| paths::within(&self.folder, file)))
    }

    fn read(&self, path: &str, default: Option<Value>, parse: Parser) -> Result<Value, Error> {
        let shown = paths::join(&self.folder, path);
        match (text::read(&self.full(path), LARGEST_FILE), default) {
            (Ok(source), _) => parse(source).map_err(|cause| fault(format!("cannot read {shown}: {cause}"))),
            (Err(error), Some(default)) if error.kind() == ErrorKind::NotFound => Ok(default),
            (Err(error), _) => Err(fault(format!("cannot read {shown}: {error}"))),
        }
    }
}

type Parser = fn(String) -> Result<Value, Box<dyn std::error::Error>>;

const READERS: [(&str, Parser); 4] = [
    ("read", |source| Ok(source.into())),
    ("json", |source| Ok(value_of(&serde_json::from_str::<serde_json::Value>(&source)?))),
    ("yaml", |source| Ok(value_of(&text::from_yaml::<serde_json::Value>(&source)?))),
    ("toml", |source| {
        let line = |error: &toml::de::Error| {
            1 + error.span().map_or(0, |span| source.bytes().take(span.start).filter(|b| *b == b'\n').count())
        };
        let table: Result<toml::Table, _> = source.parse();
        table
            .map(|data| value_of(&data))
            .map_err(|error| format!("{} at line {}", error.message(), line(&error)).into())
    }),
];

pub(super) fn register(env: &mut Environment) {
    for (name, parse) in READERS {
        env.add_function(name, move |state: &State, path: &str, default: Rest<Value>| {
            Place::of(state)?.read(path, default.first().cloned(), parse)
        });
    }
    env.add_filter("buildable", |state: &State, files: Vec<String>| {
        let place = Place::of(state)?;
        let is_built = |file: &String| crate::ecosystem::go::unmet_tags(&place.full(file), &[]).is_empty();
        Ok::<_, Error>(files.into_iter().filter(is_built).collect::<Vec<_>>())
    });
    env.add_function("configured", |state: &State, entries: Rest<Value>| {
        let place = Place::of(state)?;
        let entries = entries.iter().map(strings).collect::<Result<Vec<_>, _>>().map_err(fault)?.concat();
        Ok::<_, Error>(
            !crate::ecosystem::config::Configs::new(&place.repo).found(&place.folder, &entries).is_empty(),
        )
    });
    env.add_function("apps", |state: &State, exclude: Vec<String>| {
        let apps = crate::ecosystem::apps::find(&Place::of(state)?.repo, &exclude);
        apps.map(|apps| value_of(&apps)).map_err(|error| fault(error.to_string()))
    });
    env.add_function("free_port", free_port);
    env.add_function("changed", changed);
    env.add_function("exists", exists);
    env.add_function("glob", |state: &State, pattern: &str| Place::of(state)?.glob(state, pattern));
    env.add_function("which", which);
    env.add_function("find_up", find_up);
    env.add_function("search", search);
    env.add_function("locate", locate);
    env.add_function("quoted", quoted);
    env.add_function("quoted_line", quoted_line);
    env.add_function("ignored", |state: &State, path: &str| {
        let place = Place::of(state)?;
        let ending = if path.ends_with('/') { "/" } else { "" };
        place
            .repo
            .ignores(&(paths::join(&place.folder, path) + ending))
            .map_err(|error| fault(error.to_string()))
    });
}

/// Whether a changed file matches the globs, which are relative to the root. In the full scope, always.
fn changed(state: &State, patterns: Rest<Value>) -> Result<bool, Error> {
    let patterns = patterns.iter().map(strings).collect::<Result<Vec<_>, _>>().map_err(fault)?.concat();
    let globs = Globs::new(&patterns).map_err(fault)?;
    let scope = state.lookup("scope").ok_or_else(|| fault("the change is not known yet"))?;
    if scope.get_attr("kind")? == value_of(&ScopeKind::Full) {
        return Ok(true);
    }
    let mut files = scope.get_attr("files")?.try_iter()?;
    Ok(files.any(|file| file.as_str().is_some_and(|file| globs.matches(file))))
}

/// Whether any of the paths or globs is there.
fn exists(state: &State, patterns: Rest<Value>) -> Result<bool, Error> {
    let place = Place::of(state)?;
    for pattern in patterns.iter().map(strings).collect::<Result<Vec<_>, _>>().map_err(fault)?.concat() {
        if place.full(&pattern).exists()
            || pattern.contains(['*', '?', '[', '{']) && !place.glob(state, &pattern)?.is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A port of loopback on which nothing listens, and that no earlier call gave.
fn free_port() -> Result<u16, Error> {
    static GIVEN: std::sync::Mutex<Vec<u16>> = std::sync::Mutex::new(Vec::new());
    let mut given = locked(&GIVEN);
    for _ in 0..100 {
        let address = std::net::TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = address.map_err(|error| fault(format!("no port is free: {error}")))?.port();
        if !given.contains(&port) {
            given.push(port);
            return Ok(port);
        }
    }
    Err(fault("no port is free"))
}

/// Whether a command would find the tool.
fn which(state: &State, tool: &str) -> Result<bool, Error> {
    let place = Place::of(state)?;
    Ok(which::which_in(tool, place.path.clone().or_else(|| std::env::var_os("PATH")), place.full("")).is_ok())
}

/// The way to the nearest file with one of the names, here or in a folder above, else `none`.
fn find_up(state: &State, names: Rest<String>) -> Result<Option<String>, Error> {
    let place = Place::of(state)?;
    let mut candidates = paths::upwards(&place.folder)
        .flat_map(|folder| names.iter().map(move |name| paths::join(folder, name)));
    Ok(candidates
        .find(|path| place.repo.root.join(path).exists())
        .map(|path| paths::relative(&place.folder, &path)))
}

/// The files of some names, in any letter case, in each of the folders. A folder may be a glob.
fn locate(state: &State, names: Value, folders: Vec<String>) -> Result<Vec<String>, Error> {
    let (place, names) = (Place::of(state)?, strings(&names).map_err(fault)?);
    let is_wanted = |path: &String| {
        names.iter().any(|name| name.eq_ignore_ascii_case(paths::name(path))) && place.full(path).is_file()
    };
    let mut found = indexmap::IndexSet::new();
    for folder in folders {
        found.extend(place.glob(state, &format!("{folder}/*"))?.into_iter().filter(is_wanted));
    }
    Ok(found.into_iter().collect())
}

/// Without spacing, line numbers and the marks of a diff.
fn squeezed(text: &str) -> String {
    text::re!(r"(?m)^\s*(```\w*|[0-9]+: |[-+])|\s+").replace_all(text, "").into_owned()
}

/// Whether each quote is in `file` (by default, in any of the repository's but `except`) or in one of the `texts`. Spacing,
/// line numbers and the marks of a diff do not matter, and `...` or a masked secret stands for anything.
fn quoted(state: &State, quotes: Value, options: Kwargs) -> Result<bool, Error> {
    let quotes: Vec<Value> =
        if super::is_list(&quotes) { quotes.try_iter()?.collect() } else { vec![quotes] };
    let pieces = |quote: &Value| {
        let whole = squeezed(quote.as_str().unwrap_or_default()).trim_matches('`').to_owned();
        let pieces: Vec<String> =
            text::re!(r"\.{3}|…|\[redacted\]").split(&whole).map(str::to_owned).collect();
        // Scraps with gaps between them are in any file.
        if pieces.iter().any(|piece| piece.len() >= 5) { pieces } else { vec![whole] }
    };
    let mut open: Vec<Vec<String>> = quotes.iter().map(pieces).collect();
    let (place, file, except) =
        (Place::of(state)?, options.get::<Option<&str>>("file")?, options.get::<Option<&str>>("except")?);
    let texts = options.get::<Option<Vec<String>>>("texts")?.unwrap_or_default();
    options.assert_all_used()?;
    if open.iter().any(|pieces| !pieces.concat().contains(char::is_alphanumeric)) {
        return Ok(false);
    }
    let file = file.map(|file| paths::join("", &text::re!(r"(:[0-9-]+|#.*| [§(].*)$").replace(file, "")));
    let except = except.map(|file| paths::join("", file));
    let files = place
        .own_files(state, false)?
        .filter(|known| Some(*known) != except.as_deref() && file.as_ref().is_none_or(|file| file == known));
    for text in
        texts.into_iter().chain(files.filter_map(|file| text::read(&place.full(file), LARGEST_FILE).ok()))
    {
        let text = squeezed(&text);
        open.retain(|pieces| {
            pieces.iter().try_fold(text.as_str(), |rest, piece| Some(rest.split_once(piece)?.1)).is_none()
        });
        if open.is_empty() {
            break;
        }
    }
    Ok(open.is_empty())
}

/// The `line` and `text` in one of the repository's files that a quote shows, nearest to a line. With no such one, that line.
fn quoted_line(state: &State, quote: &str, file: &str, near: Option<i64>) -> Result<Value, Error> {
    let (place, file) = (Place::of(state)?, paths::join("", file));
    let known = place.own_files(state, false)?.find(|known| *known == file);
    let source = known.and_then(|file| text::read(&place.full(file), LARGEST_FILE).ok()).unwrap_or_default();
    let wanted: Vec<String> = quote
        .lines()
        .map(|line| squeezed(line).trim_matches('`').to_owned())
        .filter(|line| line.len() >= 5)
        .collect();
    let lines = || (1i64..).zip(source.lines());
    let shown = lines().filter(|(_, line)| {
        let line = squeezed(line);
        wanted.iter().any(|wanted| line.contains(wanted))
    });
    let nearest = shown.min_by_key(|(number, _)| number.abs_diff(near.unwrap_or_default()));
    let found = nearest.or_else(|| lines().find(|(number, _)| Some(*number) == near));
    Ok(value_of(&found.map(|(line, text)| serde_json::json!({ "line": line, "text": text.trim() }))))
}

/// The project's own files that match the globs or, given a pattern, its distinct matches in them.
fn search(state: &State, globs: Value, pattern: Option<&str>) -> Result<Vec<String>, Error> {
    let place = Place::of(state)?;
    let globs = Globs::new(&strings(&globs).map_err(fault)?).map_err(fault)?;
    let files = place.own_files(state, true)?.filter(|file| globs.matches(file));
    let Some(pattern) = pattern.map(filters::regex).transpose()? else {
        return Ok(files.map(str::to_owned).collect());
    };
    let mut found = indexmap::IndexSet::new();
    for file in files {
        state.consume_fuel(4)?;
        found.extend(filters::find_all(
            &text::read(&place.full(file), LARGEST_FILE).unwrap_or_default(),
            &pattern,
        ));
    }
    Ok(found.into_iter().collect())
}
