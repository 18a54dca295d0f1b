//! The spec that a running app serves.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::checks::identity::Identity;
use crate::checks::measured::{Checked, Measured};
use crate::checks::options::{Options, given};
use crate::host::Host;
use crate::record::store;
use crate::repo::paths;
use crate::shapes::Many;
use crate::unverified::Unverified;
use crate::{http, text};

const PATIENCE: Duration = Duration::from_secs(60);
const LARGEST_SPEC: u64 = 16 * text::MIB;

/// Asks a running app for its OpenAPI 3 spec. Where it serves none, the step does not apply. Output: the file that holds it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Served {
    /// The app's origin.
    url: String,
    /// The path at which it must be.
    path: String,
    /// Where to look without `path`.
    usual: Many<String>,
    /// The output of a `login` step.
    session: String,
}

impl Options for Served {
    const NAME: &str = "api-spec";

    fn run(self, host: &Host) -> Checked {
        let (base, identity) = (http::url(given("url", &self.url)?)?, Identity::unseal(&self.session)?);
        let tried = if self.path.is_empty() { &self.usual[..] } else { std::slice::from_ref(&self.path) };
        for path in tried {
            let url = http::below(&base, path);
            let mut request =
                http::client(&url, PATIENCE).get(url.as_str()).header("accept", "application/json, */*");
            for (name, value) in identity.iter().flat_map(Identity::headers) {
                request = request.header(name, value);
            }
            let fetch = move || {
                let mut answer = request.call()?;
                let bytes = answer.body_mut().with_config().limit(LARGEST_SPEC).read_to_vec()?;
                Ok::<_, ureq::Error>((answer.status(), text::decode(&bytes)))
            };
            let (status, source) = host.wait_for(fetch)?.map_err(|error| {
                Unverified::new(format!("{url} cannot be read: {error}"), "start the app, or correct its URL")
            })?;
            let spec: Value =
                serde_json::from_str(&source).or_else(|_| text::from_yaml(&source)).unwrap_or_default();
            if status.is_success()
                && spec["openapi"].as_str().is_some_and(|version| version.starts_with("3."))
            {
                // Findings name it, and keep their identity from run to run only if it keeps its path.
                let file = format!(
                    "{}/served/{}.json",
                    store::OUT,
                    store::file_name(&host.variable("GATE_STEP").unwrap_or_default())
                );
                host.repo.write_own(&file, |to| to.write_all(format!("{spec:#}\n").as_bytes()))?;
                return Ok(Measured::default().output(paths::relative(&host.folder, &file)));
            }
        }
        match self.path.as_str() {
            "" => Ok(Measured::default().skip("the app serves no OpenAPI 3 spec at a usual path")),
            path => Err(Unverified::new(
                format!("the app serves no OpenAPI 3 spec at {path}"),
                "correct the path",
            )),
        }
    }
}
