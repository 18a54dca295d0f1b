//! Checks in a real browser, through Playwright.

mod images;
mod packages;
mod tour;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub use packages::Packages;
pub use tour::log_in;
use tour::{Gaps, Page};

use super::measured::{Checked, Measured};
use super::options::{Options, given};
use crate::host::Host;
use crate::record::{Finding, Level, store};
use crate::shapes::Many;
use crate::unverified::Unverified;
use crate::{http, text};

const NO_PAGES: &str = "the app serves no HTML at /; name its pages to have them checked";

fn broken(page: &str, fault: &str) -> Finding {
    Finding::new(Level::Error, format!("the page {page} cannot be shown: {fault}"))
        .rule(Some("page-failed"))
        .suggestion(Some("repair the page, or take it off the list of pages"))
}

/// Runs axe-core on each page, and warns of each violation. Metric: `accessibility_violations`. Output: the pages checked.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Accessibility {
    /// The app's origin.
    url: String,
    /// Paths. By default `/`, if that is HTML. One that ends up elsewhere is unverified.
    pages: Many<String>,
    /// Paths that are visited without the session.
    guest_pages: Many<String>,
    /// The output of a `login` step.
    session: String,
    /// Other origins that pages may load from. What they ask of any other is refused, with a warning.
    allow: Many<String>,
    /// Where a user allows an origin, for the fixes.
    where_to_allow: String,
    /// The tags of the axe rules to run.
    tags: Many<String>,
}

impl Options for Accessibility {
    const NAME: &str = "accessibility";

    fn run(self, host: &Host) -> Checked {
        let base = http::url(given("url", &self.url)?)?;
        let pages = tour::pages(host, &base, &self.pages, &self.guest_pages)?;
        if pages.is_empty() {
            return Ok(Measured::default().skip(NO_PAGES));
        }
        let visits: Vec<Value> = pages
            .iter()
            .map(|page| json!({ "url": http::below(&base, &page.path).as_str(), "guest": page.as_guest, "width": 1280 }))
            .collect();
        let task = json!({ "visits": visits, "tags": self.tags });
        let seen = tour::make(host, &base, &self.allow, &self.session, task)?;
        let (mut findings, mut gaps, mut count, mut checked) = (Vec::new(), Gaps::default(), 0, Vec::new());
        for (page, visit) in pages.iter().zip(seen) {
            gaps.note(page, &visit);
            checked.extend((visit.fault.is_none() && visit.elsewhere.is_none()).then(|| page.to_string()));
            findings.extend(visit.fault.map(|fault| broken(&page.to_string(), &fault)));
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
        findings.extend(gaps.findings(&self.where_to_allow));
        let measured = Measured::of(findings).unverified(gaps.unverified()).output(&checked);
        Ok(if checked.is_empty() { measured } else { measured.count("accessibility_violations", count) })
    }
}

/// Compares a screenshot of each whole page with its baseline, after fonts have loaded and with animations stopped. A failure
/// leaves the baseline, the actual image and their difference side by side. Metric: `visual_diff_pct`, of the worst image.
/// Output: each screenshot's `page`, `width`, `image` and `result`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Screenshots {
    /// The app's origin.
    url: String,
    /// Paths. By default `/`, if that is HTML. One that ends up elsewhere is unverified.
    pages: Many<String>,
    /// Paths that are visited without the session.
    guest_pages: Many<String>,
    /// The output of a `login` step.
    session: String,
    /// Other origins that pages may load from. What they ask of any other is refused, with a warning.
    allow: Many<String>,
    /// Where a user allows an origin, for the fixes.
    where_to_allow: String,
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

/// One page at one width.
struct Shot<'a> {
    page: &'a Page,
    width: u32,
    /// Its files' names, without the ending.
    name: String,
}

impl<'a> Shot<'a> {
    fn new(page: &'a Page, width: u32) -> Self {
        let stem = match page.path.trim_start_matches('/') {
            "" => "index".to_owned(),
            "index" => store::file_name("index/"),
            path => store::file_name(path),
        };
        Self { page, width, name: format!("{stem}-{width}{}", if page.as_guest { "-guest" } else { "" }) }
    }

    fn image(&self, host: &Host, kind: &str) -> String {
        host.scratch(&format!("{}{kind}.png", self.name))
    }
}

impl std::fmt::Display for Shot<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} at {} px", self.page, self.width)
    }
}

impl Screenshots {
    /// Writes the images that show how a screenshot differs.
    fn difference(
        &self,
        host: &Host,
        shot: &Shot,
        baseline: &str,
        compared: &images::Comparison,
    ) -> Result<Finding, Unverified> {
        let [actual, kept, difference, together] =
            ["", ".baseline", ".diff", ".compare"].map(|kind| shot.image(host, kind));
        std::fs::copy(host.full(baseline), host.full(&kept))?;
        compared.write(&host.full(&difference), &host.full(&together))?;
        let message = format!(
            "{shot} differs from its baseline in {:.2}% of its pixels, where {}% may",
            compared.percent, self.threshold
        );
        let finding = Finding::new(Level::Error, message)
            .at(baseline, None, None)
            .rule(Some("screenshot"))
            .suggestion(Some(&format!("look at {together}; if the change is meant, {}", self.how_to_update)));
        let images = json!({ "baseline": kept, "actual": actual, "difference": difference });
        Ok(Finding { data: json!({ "images": images }), ..finding })
    }
}

impl Options for Screenshots {
    const NAME: &str = "screenshots";

    fn run(self, host: &Host) -> Checked {
        let base = http::url(given("url", &self.url)?)?;
        let pages = tour::pages(host, &base, &self.pages, &self.guest_pages)?;
        if pages.is_empty() {
            return Ok(Measured::default().skip(NO_PAGES));
        }
        let shots: Vec<Shot> = pages
            .iter()
            .flat_map(|page| self.widths.iter().map(move |width| Shot::new(page, *width)))
            .collect();
        let visit = |shot: &Shot| {
            let (url, image) =
                (http::below(&base, &shot.page.path), host.out.join(format!("{}.png", shot.name)));
            json!({ "url": url.as_str(), "guest": shot.page.as_guest, "width": shot.width, "image": image })
        };
        let task = json!({ "visits": shots.iter().map(visit).collect::<Vec<_>>(), "mask": self.mask });
        let seen = tour::make(host, &base, &self.allow, &self.session, task)?;
        let (mut findings, mut missing, mut worst) = (Vec::new(), Vec::new(), None::<f64>);
        let (mut gaps, mut output) = (Gaps::default(), Vec::new());
        for (shot, visit) in shots.iter().zip(seen) {
            host.go_on()?;
            gaps.note(shot.page, &visit);
            findings.extend(visit.fault.iter().map(|fault| broken(&shot.to_string(), fault)));
            if visit.fault.is_some() || visit.elsewhere.is_some() {
                continue;
            }
            let baseline =
                host.resolve(&format!("{}/{}.png", given("baselines", &self.baselines)?, shot.name));
            let actual = shot.image(host, "");
            let result = if self.update {
                host.repo.write_own(&baseline, |file| file.write_all(&std::fs::read(host.full(&actual))?))?;
                "updated"
            } else if !host.full(&baseline).exists() {
                missing.push(baseline);
                "new"
            } else {
                let compared = images::compare(host, &baseline, &actual)?;
                worst = Some(worst.unwrap_or(0.0).max(compared.percent));
                if compared.percent > self.threshold {
                    findings.push(self.difference(host, shot, &baseline, &compared)?);
                    "failed"
                } else {
                    "passed"
                }
            };
            output.push(json!({ "page": shot.page.to_string(), "width": shot.width, "image": actual, "result": result }));
        }
        let unbased = (!missing.is_empty()).then(|| {
            Unverified::new(
                format!("there is no baseline {}", text::some_of(&missing)),
                format!("{} to write the baselines, then look at them and commit them", self.how_to_update),
            )
        });
        findings.extend(gaps.findings(&self.where_to_allow));
        let unverified =
            gaps.unverified().or(unbased).or(shots.is_empty().then(|| "no width is given".into()));
        let measured = Measured::of(findings).unverified(unverified).output(output);
        Ok(worst.into_iter().fold(measured, |measured, worst| measured.metric("visual_diff_pct", worst)))
    }
}
