//! Whether a pack has a later release than the one that is pinned.

use semver::Version;

use crate::repo::{RepoError, remote};
use crate::text::re;

/// What stands before the number, and the version, as of `v2`, `policy-1.4` or `v2.0.0-rc.1`.
fn version(tag: &str) -> Option<(&str, Version)> {
    let parts = re!(r"^(\D*)(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:-([\w.-]+))?$").captures(tag)?;
    let number = |group: usize| parts.get(group).map_or(Some(0), |digits| digits.as_str().parse().ok());
    let pre = semver::Prerelease::new(parts.get(5).map_or("", |pre| pre.as_str())).ok()?;
    Some((parts.get(1)?.as_str(), Version { pre, ..Version::new(number(2)?, number(3)?, number(4)?) }))
}

/// The highest release that is named as the pinned tag is, if it is a later one.
pub fn newer(url: &str, rev: Option<&str>, commit: &str) -> Result<Option<String>, RepoError> {
    let tags = remote::tags(url)?;
    let is_pinned = |(tag, id): &&(String, String)| id == commit || Some(tag.as_str()) == rev;
    let pinned = tags.iter().filter(is_pinned).filter_map(|(tag, _)| version(tag));
    let Some((series, own)) = pinned.max_by(|one, other| one.1.cmp(&other.1)) else { return Ok(None) };
    let later = tags.iter().filter_map(|(tag, _)| {
        let (prefix, theirs) = version(tag)?;
        (prefix == series && theirs > own && theirs.pre.is_empty()).then_some((theirs, tag))
    });
    Ok(later.max().map(|(_, tag)| tag.clone()))
}
