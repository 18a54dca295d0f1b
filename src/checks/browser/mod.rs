//! Checks in a real browser, through the project's own Playwright.

mod images;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::measured::{Checked, Measured};
use super::options::{Options, given};
use crate::doubt::Doubt;
use crate::host::Host;
use crate::record::{Finding, Level, store};
use crate::shapes::Many;
use crate::{http, text};

const SCRIPT: &str = concat!(include_str!("session.mjs"), include_str!("pages.mjs"));

/// What the script saw of one page at one width.
#[derive(Deserialize)]
struct Visit {
    /// Why the page could not be shown.
    fault: Option<String>,
    #[serde(default)]
    violations: Vec<Value>,
}

/// The paths to visit. Without any given, the root if that is HTML.
fn pages(host: &Host, base: &url::Url, given: &[String]) -> Result<Vec<String>, Doubt> {
    if !given.is_empty() {
        return Ok(given.to_vec());
    }
    let request = http::client(base, std::time::Duration::from_secs(30))
        .get(base.as_str())
        .header("accept", "text/html");
    let answer = host.wait_for(move || request.call())?.map_err(|error| {
        Doubt::new(format!("{base} does not answer: {error}"), "start the app, or correct its URL")
    })?;
    let is_html =
        answer.status().is_success() && answer.body().mime_type().is_some_and(|kind| kind.contains("html"));
    Ok((is_html || answer.status().is_redirection()).then(|| "/".to_owned()).into_iter().collect())
}

const NO_PAGES: &str = "the app serves no HTML at /; name its pages to have them checked";

fn broken(page: &str, fault: &str) -> Finding {
    Finding::new(Level::Error, format!("the page {page} cannot be shown: {fault}"))
        .rule(Some("page-failed"))
        .suggestion(Some("repair the page, or take it off the list of pages"))
}

/// Runs axe-core on each page, and warns of each violation. Metric: `accessibility_violations`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Accessibility {
    /// The app's origin. The browser reaches no other.
    url: String,
    /// Paths. By default `/`, if that is HTML.
    pages: Many<String>,
    /// The tags of the axe rules to run.
    tags: Many<String>,
}

impl Options for Accessibility {
    const NAME: &str = "accessibility";

    fn run(self, host: &Host) -> Checked {
        let base = http::url(given("url", &self.url)?)?;
        let pages = pages(host, &base, &self.pages)?;
        if pages.is_empty() {
            return Ok(Measured::default().skip(NO_PAGES));
        }
        let visits: Vec<Value> = pages
            .iter()
            .map(|page| json!({ "url": http::below(&base, page).as_str(), "width": 1280 }))
            .collect();
        let seen: Vec<Visit> =
            host.node(SCRIPT, &json!({ "origin": base.as_str(), "visits": visits, "tags": self.tags }))?;
        let (mut findings, mut count) = (Vec::new(), 0);
        for (page, visit) in pages.iter().zip(seen) {
            findings.extend(visit.fault.map(|fault| broken(page, &fault)));
            for violation in visit.violations {
                let said = |key: &str| violation[key].as_str().unwrap_or_default().to_owned();
                let finding = Finding::new(
                    Level::Warning,
                    format!("{page}: {}: {}", said("help"), text::clip(&said("html"), 200)),
                );
                findings.push(Finding {
                    data: violation.clone(),
                    ..finding.rule(Some(&said("id"))).suggestion(Some(&format!(
                        "{} ({})",
                        said("fix"),
                        said("helpUrl")
                    )))
                });
                count += 1;
            }
        }
        Ok(Measured::of(findings).count("accessibility_violations", count).output(pages))
    }
}

/// Compares a screenshot of each whole page with its baseline, after fonts have loaded and with animations stopped. A failure
/// leaves the baseline, the actual image and their difference side by side. Metric: `visual_diff_pct`, of the worst image.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Screenshots {
    /// The app's origin. The browser reaches no other.
    url: String,
    /// Paths. By default `/`, if that is HTML.
    pages: Many<String>,
    /// Widths in pixels.
    widths: Vec<u32>,
    /// CSS selectors for regions to cover up.
    mask: Many<String>,
    /// The folder of baselines.
    baselines: String,
    /// The percentage of pixels that may differ.
    threshold: f64,
    /// Writes new baselines in place of comparing.
    update: bool,
    /// How a user asks for new baselines, for the fixes.
    how_to_update: String,
}

impl Options for Screenshots {
    const NAME: &str = "screenshots";

    fn run(self, host: &Host) -> Checked {
        let base = http::url(given("url", &self.url)?)?;
        let pages = pages(host, &base, &self.pages)?;
        if pages.is_empty() {
            return Ok(Measured::default().skip(NO_PAGES));
        }
        let stem = |page: &str| match page.trim_start_matches('/') {
            "" => "index".to_owned(),
            "index" => store::file_name("index/"),
            path => store::file_name(path),
        };
        let shots: Vec<_> = pages
            .iter()
            .flat_map(|page| {
                self.widths.iter().map(move |width| (page, width, format!("{}-{width}", stem(page))))
            })
            .collect();
        let visit = |(page, width, name): &(&String, &u32, String)| json!({ "url": http::below(&base, page).as_str(), "width": width, "image": host.out.join(format!("{name}.png")) });
        let seen: Vec<Visit> = host.node(SCRIPT, &json!({ "origin": base.as_str(), "visits": shots.iter().map(visit).collect::<Vec<_>>(), "mask": self.mask }))?;
        let (mut findings, mut missing, mut worst) = (Vec::new(), Vec::new(), None::<f64>);
        for ((page, width, name), visit) in shots.iter().zip(seen) {
            host.go_on()?;
            let baseline = host.resolve(&format!("{}/{name}.png", given("baselines", &self.baselines)?));
            let [actual, kept, difference, together] =
                ["", ".baseline", ".diff", ".compare"].map(|kind| host.scratch(&format!("{name}{kind}.png")));
            if let Some(fault) = visit.fault {
                findings.push(broken(&format!("{page} at {width} px"), &fault));
            } else if self.update {
                host.repo.write_own(&baseline, |file| file.write_all(&std::fs::read(host.full(&actual))?))?;
            } else if !host.full(&baseline).exists() {
                missing.push(baseline);
            } else {
                let compared = images::compare(host, &baseline, &actual)?;
                worst = Some(worst.unwrap_or(0.0).max(compared.percent));
                if compared.percent > self.threshold {
                    std::fs::copy(host.full(&baseline), host.full(&kept))?;
                    compared.write(&host.full(&difference), &host.full(&together))?;
                    let message = format!(
                        "{page} at {width} px differs from its baseline in {:.2}% of its pixels, where {}% may",
                        compared.percent, self.threshold
                    );
                    let finding = Finding::new(Level::Error, message)
                        .at(&baseline, None, None)
                        .rule(Some("screenshot"))
                        .suggestion(Some(&format!(
                            "look at {together}; if the change is meant, {}",
                            self.how_to_update
                        )));
                    findings.push(Finding { data: json!({ "images": { "baseline": kept, "actual": actual, "difference": difference } }), ..finding });
                }
            }
        }
        let doubt = (!missing.is_empty()).then(|| {
            Doubt::new(
                format!("there is no baseline {}", text::some_of(&missing)),
                format!("{} to write the baselines, then look at them and commit them", self.how_to_update),
            )
        });
        let measured = Measured::of(findings)
            .doubt(doubt.or(shots.is_empty().then(|| "no width is given".into())))
            .output(&pages);
        Ok(worst.into_iter().fold(measured, |measured, worst| measured.metric("visual_diff_pct", worst)))
    }
}
