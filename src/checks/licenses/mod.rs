//! Compares the licences of a project's dependencies with an allow-list.

mod installed;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use spdx::{Expression, ParseMode};

use super::measured::{Checked, Measured};
use super::options::Options;
use crate::ecosystem::Ecosystem;
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::shapes::Many;
use crate::text;
use crate::unverified::Unverified;
use installed::Package;

/// Fails each installed dependency whose licence is not allowed, or is not stated. A finding's rule is the package's name.
/// Output: each package's `name`, `version` and `license`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Licenses {
    /// SPDX identifiers such as `MIT`, in which `*` stands for any text. A licence with no identifier goes by its whole text.
    allow: Many<String>,
    /// `node`, `python` or `rust`. Any other is unverified.
    ecosystem: Option<Ecosystem>,
    /// For Python: the packages that the project names. Those that they need are added.
    packages: Many<String>,
    /// For Python: what starts its interpreter, such as `uv run`.
    launcher: Many<String>,
}

impl Licenses {
    /// `MIT OR GPL-3.0` needs one of the two to be allowed, and `MIT AND GPL-3.0` both.
    fn allows(&self, license: &str) -> bool {
        let is_listed = |name: &str| {
            self.allow.iter().any(|one| text::wildcard(&one.to_lowercase(), &name.to_lowercase()))
        };
        match Expression::parse_mode(license, ParseMode::LAX) {
            Ok(expression) => expression.evaluate(|required| is_listed(&required.license.to_string())),
            Err(_) => !license.is_empty() && is_listed(license),
        }
    }
}

fn refusal(package: &Package) -> Finding {
    let Package { name, version, license } = package;
    let message = match license.as_str() {
        "" => format!("{name} {version} states no licence"),
        _ => format!("{name} {version} has the licence {}, which is not allowed", text::clip(license, 80)),
    };
    let fix = format!("replace it, allow its licence, or waive the rule `{name}` with a `[severity]` rule");
    Finding::new(Level::Error, message).rule(Some(name)).suggestion(Some(&fix))
}

impl Options for Licenses {
    const NAME: &str = "licenses";

    fn run(self, host: &Host) -> Checked {
        let packages = match self.ecosystem {
            Some(Ecosystem::Node) => installed::of_node(host)?,
            Some(Ecosystem::Python) => installed::of_python(host, &self.launcher, &self.packages)?,
            Some(Ecosystem::Rust) => installed::of_rust(host)?,
            _ => {
                return Err(Unverified::new(
                    "gate reads the licences of Node, Python and Rust packages only",
                    "check the others in a step of your own, and turn this one off",
                ));
            }
        };
        let refused = packages.iter().filter(|package| !self.allows(&package.license));
        Ok(Measured::of(refused.map(refusal).collect()).output(json!(packages)))
    }
}
