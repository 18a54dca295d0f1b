//! The dialects of globs in CI and hook files.

use crate::repo::globs::Globs;
use crate::text::re;

/// A path filter of CI as a glob of gate's. `None` if gate's globs cannot say the same.
pub fn path_filter(pattern: &str) -> Option<String> {
    let (sign, pattern) = pattern.strip_prefix('!').map_or(("", pattern), |rest| ("!", rest));
    let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
    // In CI, `**` crosses folders even beside other text.
    let pattern = re!(r"(^|/)\*\*([^/*])").replace_all(pattern, "$1**/*$2");
    let pattern = re!(r"([^/*])\*\*$").replace(&pattern, "$1{*,*/**}");
    let glob = format!("{sign}/{pattern}");
    let is_beyond_gate = re!(r"[^/]\*\*|[@+!?*]\(|\||\{[{%]").is_match(&glob);
    (!is_beyond_gate && Globs::one(&glob).is_ok()).then_some(glob)
}

/// What a single `*` matches.
#[derive(Clone, Copy, PartialEq)]
pub enum Star {
    WithinFolder,
    AcrossFolders,
}

/// A glob with braces and extended patterns such as `+(a|b)`, as a regular expression without anchors.
pub fn glob_regex(glob: &str, star: Star) -> String {
    let one = if star == Star::WithinFolder { "[^/]" } else { "." };
    let (mut regex, mut closers, mut rest) = (String::new(), Vec::new(), glob);
    while let Some(letter) = rest.chars().next() {
        let mut after = &rest[letter.len_utf8()..];
        match letter {
            '!' if let Some((inner, tail)) = after.strip_prefix('(').and_then(|it| it.split_once(')'))
                && closers.is_empty()
                && !tail.contains("!(") =>
            {
                let (inner, tail) = (glob_regex(&format!("({inner})"), star), glob_regex(tail, star));
                return format!("{regex}(?!{inner}{tail}$){one}*{tail}");
            }
            '@' | '+' | '?' | '*' if after.starts_with('(') => {
                regex += "(?:";
                closers.push(if letter == '@' { ")".to_owned() } else { format!("){letter}") });
                after = &after[1..];
            }
            '*' if star == Star::WithinFolder && after.starts_with("*/") => {
                regex += "(?:.*/)?";
                after = &after[2..];
            }
            '*' if after.starts_with('*') => {
                regex += ".*";
                after = &after[1..];
            }
            '*' => regex += &format!("{one}*"),
            '?' => regex += one,
            '{' | '(' => {
                regex += "(?:";
                closers.push(")".to_owned());
            }
            '}' | ')' if let Some(closer) = closers.pop() => regex += &closer,
            ',' | '|' if !closers.is_empty() => regex.push('|'),
            '[' if let Some((class, tail)) = after.split_once(']') => {
                regex +=
                    &format!("[{}]", class.strip_prefix('!').map_or(class.to_owned(), |it| format!("^{it}")));
                after = tail;
            }
            '\\' if let Some(escaped) = after.chars().next() => {
                regex += &regex::escape(&escaped.to_string());
                after = &after[escaped.len_utf8()..];
            }
            other => regex += &regex::escape(&other.to_string()),
        }
        rest = after;
    }
    regex
}

/// The files that a glob names. A plain path names itself, whether or not it exists.
pub fn matching_files(files: &[String], glob: &str) -> Vec<String> {
    if !glob.contains(['*', '{', '?']) {
        return vec![glob.to_owned()];
    }
    let Ok(pattern) = regex::Regex::new(&format!("^{}$", glob_regex(glob, Star::WithinFolder))) else {
        return Vec::new();
    };
    files.iter().filter(|file| pattern.is_match(file)).cloned().collect()
}
