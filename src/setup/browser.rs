//! Playwright, axe-core and Chromium, for the steps that open a browser.

use super::job::Job;
use crate::checks::BrowserPackages;
use crate::plan::{Plan, Unit};

const CHECKS: [&str; 2] = ["screenshots", "accessibility"];
const PLAYWRIGHT: [&str; 3] = ["playwright", "playwright-core", "@playwright/test"];

pub fn jobs(plan: &Plan, due: &[&Unit]) -> Vec<Job> {
    let packages = BrowserPackages::pinned();
    let is_needed =
        due.iter().any(|unit| unit.step.uses.as_deref().is_some_and(|check| CHECKS.contains(&check)));
    let Some(folder) = packages.folder().filter(|_| is_needed) else { return Vec::new() };
    let is_own = |name: &str| plan.repo.root.join("node_modules").join(name).exists();
    let has = |name: &str| is_own(name) || folder.join("node_modules").join(name).exists();
    if has("axe-core") && PLAYWRIGHT.into_iter().any(has) {
        return Vec::new();
    }
    let shown = folder.to_string_lossy();
    let mut jobs = vec![Job::new(
        &["npm", "install", "--no-fund", "--no-audit", "--prefix", &shown],
        packages.npm.clone(),
    )];
    if !PLAYWRIGHT.into_iter().any(is_own) && packages.browsers.iter().all(|name| which::which(name).is_err())
    {
        let program = format!("{shown}/node_modules/.bin/playwright-core");
        jobs.push(Job::new(&[&program, "install", "--no-shell", "chromium"], []));
    }
    jobs
}
