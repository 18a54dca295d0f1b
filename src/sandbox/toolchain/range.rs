//! Versions as CI and version files write them: `3.12`, `20.x`, `lts/*`, `>=18`, `stable`.

use semver::{Comparator, Op, Version, VersionReq};

use super::{KNOWN, Toolchain};
use crate::text::re;

#[derive(Debug, PartialEq)]
pub(super) enum Range {
    Any,
    /// A version must meet one of these.
    OneOf(Vec<VersionReq>),
    /// A word such as `nightly`, which only the name of an installed version's folder can match.
    Named(String),
}

/// The first version in some text, such as `Python 3.12.1` or `jdk-21`.
pub(super) fn version_in(text: &str) -> Option<Version> {
    let parts = re!(r"(?:^|[\s\x22@-])(?:v|go|jdk)?(\d+)(?:\.(\d+))?(?:\.(\d+))?").captures(text)?;
    let number = |at: usize| parts.get(at).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0);
    Some(Version::new(number(1), number(2), number(3)))
}

/// One alternative, such as `3.12` or `>=18 <21`. Unlike for Cargo, a bare `3.12` does not allow 3.13.
fn requirement(text: &str) -> Option<VersionReq> {
    let term = re!(r"(>=|<=|==|~=|[<>=^~])?\s*v?(\d+(?:\.\d+){0,2})(?:\.[x*])*(?:[+_][\w.]+)?");
    if term.replace_all(text, "").contains(|rest: char| rest != ',' && !rest.is_whitespace()) {
        return None;
    }
    let mut terms = Vec::new();
    for parts in term.captures_iter(text) {
        let operator = match parts.get(1).map_or("=", |operator| operator.as_str()) {
            "==" => "=",
            // Python's `~=3.11` allows 3.12, and `~=3.11.2` does not.
            "~=" if parts[2].matches('.').count() == 1 => "^",
            "~=" => "~",
            other => other,
        };
        terms.push(format!("{operator}{}", &parts[2]));
    }
    VersionReq::parse(&terms.join(",")).ok()
}

impl Range {
    pub fn read(toolchain: &Toolchain, written: &str) -> Self {
        let (mut alternatives, mut name) = (Vec::new(), None);
        for part in written.split("||").map(|part| part.trim().to_lowercase()) {
            let text = toolchain.aliases.get(&part).unwrap_or(&part);
            if text.is_empty() || KNOWN.any.contains(text) {
                return Self::Any;
            }
            let prefix = toolchain
                .prefix
                .as_ref()
                .and_then(|prefix| regex::Regex::new(&format!("^(?:{prefix})")).ok());
            let bare = prefix
                .and_then(|prefix| prefix.find(text))
                .map_or(text.as_str(), |found| &text[found.end()..]);
            match bare.split("||").map(requirement).collect::<Option<Vec<_>>>() {
                Some(read) => alternatives.extend(read),
                None => name = Some(part),
            }
        }
        // Where a release will do, a preview beside it is not needed.
        name.filter(|_| alternatives.is_empty()).map_or(Self::OneOf(alternatives), Self::Named)
    }

    /// `label` is the version as its folder or its program gives it.
    pub fn allows(&self, version: Option<&Version>, label: &str) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(alternatives) => {
                version.is_some_and(|own| alternatives.iter().any(|one| one.matches(own)))
            }
            Self::Named(name) => label.starts_with(name.as_str()),
        }
    }

    /// For an exact version such as 3.12.1, its release line.
    pub fn series(&self, toolchain: &Toolchain) -> Option<Self> {
        let exact = self.first_term().filter(|term| term.op == Op::Exact)?;
        let minor = exact.minor.filter(|_| toolchain.series > 1);
        let comparators = vec![Comparator { minor, patch: None, ..exact.clone() }];
        Some(Self::OneOf(vec![VersionReq { comparators }]))
    }

    /// Whether it allows one release line at most, as `3.12` does and `3.x` does not.
    pub fn is_one_series(&self, toolchain: &Toolchain) -> bool {
        let is_single = matches!(self, Self::OneOf(alternatives) if alternatives.len() == 1);
        let exact = self.first_term().filter(|term| is_single && term.op == Op::Exact);
        exact.is_some_and(|term| term.minor.is_some() || toolchain.series == 1)
    }

    /// A version within the range, in the plain form that every installer reads.
    pub fn for_installer(&self) -> Option<String> {
        match self {
            Self::Any => None,
            Self::Named(name) => re!(r"^\w[\w.-]*$").is_match(name).then(|| name.clone()),
            Self::OneOf(_) => {
                let least = self.first_term().filter(|term| !matches!(term.op, Op::Less | Op::Greater))?;
                let numbers = [Some(least.major), least.minor, least.patch].into_iter().flatten();
                Some(numbers.map(|number| number.to_string()).collect::<Vec<_>>().join("."))
            }
        }
    }

    fn first_term(&self) -> Option<&Comparator> {
        let Self::OneOf(alternatives) = self else { return None };
        alternatives.first()?.comparators.first()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_ci_writes_them() {
        let cases = [
            ("python", "3.12", "Python 3.12.7", true),
            ("python", "3.12", "Python 3.13.0", false),
            ("python", "3.1", "Python 3.12.0", false),
            ("python", "3.x", "cpython-3.13.1-linux-x86_64-gnu", true),
            ("python", "~=3.11", "3.12.0", true),
            ("python", "pypy3.10", "3.10.4", false),
            ("node", "20.x", "v20.19.1", true),
            ("node", "v20.1.0", "v20.19.1", false),
            ("node", "lts/*", "v23.1.0", false),
            ("node", "lts/-1", "v22.1.0", true),
            ("node", "lts/Jod", "v22.1.0", true),
            ("node", ">=18 <21", "v22.0.0", false),
            ("node", "^18 || ^22", "v22.3.0", true),
            ("go", "1.26.x", "go version go1.26.3 linux/amd64", true),
            ("java", "temurin-17", "java-17-openjdk-amd64", true),
            ("java", "8", "openjdk version \"1.8.0_402\"", true),
            ("rust", "stable", "rustc 1.95.0", true),
            ("rust", "nightly", "nightly-x86_64-unknown-linux-gnu", true),
            ("rust", "1.80", "stable-x86_64-unknown-linux-gnu", false),
        ];
        for (tool, written, installed, expected) in cases {
            let range = Range::read(&KNOWN.tools[tool], written);
            assert_eq!(
                range.allows(version_in(installed).as_ref(), installed),
                expected,
                "{written}: {installed}"
            );
        }
    }
}
