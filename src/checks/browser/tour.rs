//! Which pages the browser visits, and what came of each visit.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::packages::Packages;
use crate::checks::identity::Identity;
use crate::host::Host;
use crate::record::{Category, Finding, Level};
use crate::unverified::Unverified;
use crate::{http, text};

const VISIT: &str = concat!(include_str!("session.mjs"), include_str!("pages.mjs"));
const LOG_IN: &str = concat!(include_str!("session.mjs"), include_str!("login.mjs"));

pub struct Page {
    pub path: String,
    /// Whether it is visited without the session.
    pub as_guest: bool,
}

impl std::fmt::Display for Page {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}{}", self.path, if self.as_guest { " as a guest" } else { "" })
    }
}

/// What the script saw of one page at one width.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Visit {
    /// Why the page could not be shown.
    pub fault: Option<String>,
    /// Where the browser ended up in its place.
    pub elsewhere: Option<String>,
    /// The kind of each resource that was kept from loading, by its URL.
    refused: IndexMap<String, String>,
    pub violations: Vec<Value>,
}

/// The pages to visit. Without any given, the root unless that is something other than a page.
pub fn pages(
    host: &Host,
    base: &Url,
    paths: &[String],
    for_guests: &[String],
) -> Result<Vec<Page>, Unverified> {
    let all = paths.iter().map(|path| (path, false)).chain(for_guests.iter().map(|path| (path, true)));
    let given: Vec<Page> = all.map(|(path, as_guest)| Page { path: path.clone(), as_guest }).collect();
    if !given.is_empty() {
        return Ok(given);
    }
    let request = http::client(base, std::time::Duration::from_secs(30))
        .get(base.as_str())
        .header("accept", "text/html");
    let answer = host.wait_for(move || request.call())?.map_err(|error| {
        Unverified::new(format!("{base} does not answer: {error}"), "start the app, or correct its URL")
    })?;
    let (status, media) = (answer.status(), answer.body().mime_type().unwrap_or_default());
    if status == 400 {
        return Err(Unverified::new(
            format!("{base} answers 400, as an app does that does not accept this host name"),
            "allow `localhost` in the app's settings, or name the pages to check",
        ));
    }
    let is_page = status.is_success() && media.contains("html")
        || status.is_redirection()
        || status.is_server_error() && !media.contains("json");
    Ok(is_page.then(|| Page { path: "/".to_owned(), as_guest: false }).into_iter().collect())
}

/// What every script is told.
fn request(base: &Url, allow: &[String], mut task: Value) -> Result<Value, Unverified> {
    let allow = allow.iter().map(|origin| Ok(http::url(origin)?.origin().ascii_serialization()));
    let allow = allow.collect::<Result<Vec<String>, Unverified>>()?;
    task["origin"] = base.as_str().into();
    task["allow"] = allow.into();
    task["packages"] = Packages::pinned().for_script();
    Ok(task)
}

/// Makes the `visits` of the task, as the session's account if there is one.
pub fn make(
    host: &Host,
    base: &Url,
    allow: &[String],
    session: &str,
    task: Value,
) -> Result<Vec<Visit>, Unverified> {
    host.node_in_secret(VISIT, &request(base, allow, task)?, &json!(Identity::unseal(session)?))
}

/// Fills in the form on a page. The inner error is the status with which the app broke.
pub fn log_in(
    host: &Host,
    base: &Url,
    allow: &[String],
    page: &str,
    values: &Map<String, Value>,
) -> Result<Result<Identity, u16>, Unverified> {
    let task = json!({ "page": page, "url": http::below(base, page).as_str() });
    host.node_in_secret(LOG_IN, &request(base, allow, task)?, &json!(values))
}

/// What kept some visits from showing their page as its users see it.
#[derive(Default)]
pub struct Gaps {
    /// Where each page led.
    elsewhere: IndexMap<String, String>,
    /// Each resource's kind, and the first page that asked for it.
    refused: IndexMap<String, (String, String)>,
}

impl Gaps {
    pub fn note(&mut self, page: &Page, visit: &Visit) {
        self.elsewhere.extend(visit.elsewhere.clone().map(|ended| (page.to_string(), ended)));
        for (url, kind) in &visit.refused {
            self.refused.entry(url.clone()).or_insert_with(|| (kind.clone(), page.to_string()));
        }
    }

    pub fn unverified(&self) -> Option<Unverified> {
        let each: Vec<String> =
            self.elsewhere.iter().map(|(page, ended)| format!("{page} ends up at {ended}")).collect();
        let fix = "log in for a private page, list one for guests as such, or name the page that it leads to";
        (!each.is_empty())
            .then(|| Unverified::new(format!("not every page was reached: {}", text::some_of(&each)), fix))
    }

    pub fn findings(&self, how_to_allow: &str) -> Vec<Finding> {
        let finding = |(url, (kind, page)): (&String, &(String, String))| {
            let origin =
                Url::parse(url).map_or_else(|_| url.clone(), |url| url.origin().ascii_serialization());
            let rule = if kind == "stylesheet" { "refused-style" } else { "refused-resource" };
            Finding::new(
                Level::Warning,
                format!("{page} was judged without the {kind} {url}, which gate refused to load"),
            )
            .category(Category::Notice)
            .rule(Some(rule))
            .suggestion(Some(&format!("serve it from the app, or add {origin} to {how_to_allow}")))
        };
        self.refused.iter().map(finding).collect()
    }
}
