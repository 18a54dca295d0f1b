use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::measured::{Checked, Measured};
use super::options::{Options, pattern};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::text;
use crate::unverified::Unverified;

/// Each requirement that no file meets is an error. Output: whether each is met, by name.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requirements {
    /// By name: `message`, `fix`, and the globs `files`, of which `count` (1) must match `pattern` and not `forbid`, or be an
    /// image of `size` or `min_size` as `[width, height]`. Lines of comment do not count. `count = 0` turns one off.
    rules: IndexMap<String, Rule>,
    /// Globs for files to leave out.
    exclude: Many<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    message: String,
    fix: String,
    files: Many<String>,
    count: Option<usize>,
    pattern: String,
    forbid: String,
    size: Option<[usize; 2]>,
    min_size: Option<[usize; 2]>,
}

impl Rule {
    /// What is wrong with a file, where that needs saying. `None` if it meets the rule.
    fn fault(&self, host: &Host, file: &str) -> Result<Option<String>, Unverified> {
        if let Some([width, height]) = self.size.or(self.min_size) {
            let Ok(image) = imagesize::size(host.full(file)) else {
                return Ok(Some(": it is no image".into()));
            };
            let fits = if self.size.is_some() {
                (image.width, image.height) == (width, height)
            } else {
                image.width >= width && image.height >= height
            };
            return Ok((!fits).then(|| format!(": it is {}×{}", image.width, image.height)));
        }
        let source = if self.pattern.is_empty() && self.forbid.is_empty() {
            String::new()
        } else {
            text::without_comment_lines(&host.read(file)?)
        };
        let meets = pattern(&self.pattern)?.is_match(&source)
            && (self.forbid.is_empty() || !pattern(&self.forbid)?.is_match(&source));
        Ok((!meets).then(String::new))
    }
}

impl Options for Requirements {
    const NAME: &str = "requirements";

    fn run(self, host: &Host) -> Checked {
        let (mut findings, mut met) = (Vec::new(), IndexMap::new());
        for (name, rule) in &self.rules {
            let files = host.among(host.repo.files()?, &rule.files, &self.exclude)?;
            let faults = files
                .iter()
                .filter_map(|file| {
                    Some(rule.fault(host, file).transpose()?.map(|fault| (file.as_str(), fault)))
                })
                .collect::<Result<Vec<_>, _>>()?;
            let is_met = files.len() - faults.len() >= rule.count.unwrap_or(1);
            met.insert(name, is_met);
            let (file, detail) = faults.into_iter().next_back().unwrap_or_default();
            let message =
                if rule.message.is_empty() { format!("`{name}` is not met") } else { rule.message.clone() };
            findings.extend((!is_met).then(|| {
                Finding::new(Level::Error, message + &detail)
                    .at(file, None, None)
                    .rule(Some(name))
                    .suggestion(Some(&rule.fix))
            }));
        }
        Ok(Measured::of(findings)
            .unverified(
                met.is_empty().then(|| Unverified::new("no requirement is given", "set `with.rules`")),
            )
            .output(met))
    }
}
