//! Paths as git writes them: relative to the root, with `/`. The root itself is the empty path.

/// `name` within `folder`, with `.` and `..` resolved as far as they can be.
pub fn join(folder: &str, name: &str) -> String {
    let whole =
        if name.starts_with('/') || folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") };
    let mut parts: Vec<&str> = Vec::new();
    for part in whole.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The folder itself, then each one above it up to the root.
pub fn upwards(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| (!folder.is_empty()).then(|| parent(folder)))
}

/// The rest of `path`, if it lies below `folder`.
pub fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match folder {
        "" => Some(path),
        _ => path.strip_prefix(folder)?.strip_prefix('/'),
    }
}

/// The way from `folder` to `path`.
pub fn relative(folder: &str, path: &str) -> String {
    let shared = upwards(folder).enumerate().find_map(|(ups, above)| {
        (above == path).then_some("").or_else(|| within(above, path)).map(|rest| (ups, rest))
    });
    let (ups, rest) = shared.unwrap_or((0, path));
    shown(format!("{}{rest}", "../".repeat(ups)).trim_end_matches('/')).to_owned()
}

/// A folder's name for people and commands.
pub fn shown(folder: &str) -> &str {
    if folder.is_empty() { "." } else { folder }
}

/// A file's name as an argument that no tool takes for an option or a response file.
pub fn argument(file: &str) -> String {
    if file.starts_with(['-', '@', '+', '!', '#', ':', ' ']) { format!("./{file}") } else { file.to_owned() }
}

pub fn has(sorted: &[String], path: &str) -> bool {
    sorted.binary_search_by(|known| known.as_str().cmp(path)).is_ok()
}

/// The part of a sorted list of paths that lies below `folder`.
pub fn below<'a>(sorted: &'a [String], folder: &str) -> &'a [String] {
    if folder.is_empty() {
        return sorted;
    }
    let prefix = format!("{folder}/");
    let rest = &sorted[sorted.partition_point(|path| *path < prefix)..];
    &rest[..rest.partition_point(|path| path.starts_with(&prefix))]
}

/// Whether the path lies among gate's records and logs.
pub(super) fn is_gates_own(path: &str) -> bool {
    within(crate::record::store::OUT, path).is_some()
}

/// Whether two paths are the same, or one lies below the other.
pub fn overlap(one: &str, other: &str) -> bool {
    one == other || within(one, other).is_some() || within(other, one).is_some()
}
