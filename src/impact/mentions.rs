//! The paths that a file's text names, whatever its language.

use crate::repo::paths;
use crate::text::re;

/// Each word that may be a path, with the pieces of `join("..", "a")` put together.
pub fn paths_in(source: &str) -> Vec<String> {
    let pieces = re!(r#"["']\.\.["'](?:[ \t\n]*[,/][ \t\n]*["'][A-Za-z0-9_@./-]+["'])*"#);
    let joined = pieces.find_iter(source).map(|found| {
        let words = found.as_str().split(['"', '\'']).skip(1).step_by(2);
        words.collect::<Vec<_>>().join("/")
    });
    let words = re!(r"[A-Za-z0-9_@.-]*(?:/[A-Za-z0-9_@.-]*)+").find_iter(source).map(|word| {
        // As in `${here}/../a` and `$ROOT/a/b`, where the start is computed.
        let path = word.as_str();
        path.find("/..")
            .filter(|_| !path.starts_with('.'))
            .map_or(path.trim_start_matches('/'), |at| &path[at + 1..])
    });
    joined.chain(words.filter(|word| word.contains('/') || *word == "..").map(str::to_owned)).collect()
}

/// The folders that code climbs to from its own file, as in `.parent.parent`, `.parents[1]` and `dirname(dirname(`.
pub fn climbs_in<'a>(file: &'a str, source: &str) -> Vec<&'a str> {
    let climbing = re!(
        r"__file__\)*(?:\.resolve\(\)|\.absolute\(\))?(?:(?:\.parent)+[^s]|\.parents\[[0-9]\])|(?:(?:os\.)?(?:path\.)?dirname\(){2,}"
    );
    let levels = |words: &str| match words.split_once('[') {
        Some((_, index)) => index.trim_end_matches(']').parse().map_or(1, |index: usize| index + 1),
        None => words.matches(".parent").count() + words.matches("dirname(").count(),
    };
    climbing
        .find_iter(source)
        .map(|found| paths::upwards(file).nth(levels(found.as_str())).unwrap_or(""))
        .collect()
}
