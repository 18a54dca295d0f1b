//! Calls a running app.

use std::collections::HashMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::conform::Fault;
use super::operation::{METHODS, Operation, shape};
use super::records::{Access, Records};
use super::request::{Answer, Request, Session};
use super::unfit::{Caller, Unfit};
use crate::checks::identity::Identity;
use crate::checks::measured::{Checked, Measured};
use crate::checks::options::{Options, given};
use crate::host::Host;
use crate::http::Port;
use crate::record::{Category, Finding, Level, Metric, redact};
use crate::shapes::Many;
use crate::unverified::Unverified;
use crate::{http, text};

/// An endpoint in Markdown that OpenAPI also describes is called as OpenAPI says, and only if it promises something itself.
fn completed(all: Vec<Operation>) -> Vec<Operation> {
    let key = |operation: &Operation, base: &str| {
        (operation.method.clone(), shape(&format!("{base}{}", operation.path)))
    };
    let (sketched, mut full): (Vec<_>, Vec<_>) = all.into_iter().partition(Operation::is_sketched);
    let twins: HashMap<_, usize> = full
        .iter()
        .enumerate()
        .flat_map(|(at, one)| [(key(one, ""), at), (key(one, &one.base), at)])
        .collect();
    for own in sketched {
        match twins.get(&key(&own, "")).map(|at| full[*at].clone()) {
            Some(_) if own.responses.is_empty() && own.unclear.is_none() => {}
            Some(twin) => full.push(Operation {
                file: own.file,
                line: own.line,
                responses: own.responses,
                body: own.body.or(twin.body),
                unclear: own.unclear.or(twin.unclear),
                ..twin
            }),
            None => full.push(own),
        }
    }
    full
}

/// What creates comes before what reads. A record is deleted after what lies below it, and after what was created later, which may refer to it.
fn in_order(host: &Host, specs: &[String]) -> Result<Vec<Operation>, Unverified> {
    let all = completed(super::specs::described(host, specs)?);
    let (mut deletes, mut others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|operation| operation.method == "DELETE");
    others.sort_by_key(|operation| {
        (operation.path.matches('{').count(), METHODS.iter().position(|method| *method == operation.method))
    });
    let creators = others.iter().enumerate().filter(|(_, operation)| operation.method == "POST");
    let created: HashMap<String, usize> =
        creators.map(|(at, operation)| (shape(&operation.path), at)).collect();
    deletes.sort_by_cached_key(|operation| {
        let path = shape(&operation.path);
        let creation = created.get(path.trim_end_matches("/{}")).copied();
        std::cmp::Reverse((path.matches("{}").count(), !path.ends_with("{}"), creation))
    });
    others.extend(deletes);
    Ok(others)
}

impl Operation {
    fn succeeded(&self, answer: &Answer) -> bool {
        self.successes().iter().any(|status| {
            *status == answer.status.to_string() || *status == format!("{}XX", answer.status / 100)
        })
    }
}

fn missing_headers<'a>(operation: &'a Operation, answer: &'a Answer) -> impl Iterator<Item = Fault> + 'a {
    let is_missing =
        |name: &&String| answer.headers.as_ref().is_some_and(|headers| !headers.contains_key(name.as_str()));
    let missing = operation.headers_required_for(answer.status).iter().filter(is_missing);
    missing.map(|name| Fault::new("missing-header", "headers", format!("the header {name}"), "none"))
}

fn excuse(operation: &Operation, request: &Request, answer: &Answer) -> Option<Unfit> {
    request.weaknesses.excuse(operation, answer.status, &answer.text, answer.location.as_deref())
}

fn access(host: &Host, url: &Url, throwaway: bool) -> Access {
    let is_started =
        || Port::of(url).is_some_and(|port| host.served.iter().any(|served| served.covers(&port)));
    match throwaway {
        true => Access::Everything,
        false if is_started() => Access::OwnRecords,
        false => Access::Read,
    }
}

/// A request, with its answer or why none came.
type Sent = (Request, Result<Answer, ureq::Error>);

/// What came of one operation: its status if it answered, and its faults unless it could not be judged.
type Judged = (Option<u16>, Result<Vec<Fault>, Unfit>);

impl Session<'_> {
    /// The answer that the login got, if it called this operation.
    fn login_answer(&self, operation: &Operation) -> Option<Answer> {
        let exchange = self.identity.as_ref()?.exchange.clone()?;
        let is_same = exchange.method == operation.method
            && exchange.path == self.url_of(operation, &operation.path).path();
        let (status, media, text) = (exchange.status, exchange.media, exchange.text);
        is_same.then_some(Answer {
            status,
            media,
            text,
            location: None,
            headers: None,
            time: std::time::Duration::ZERO,
        })
    }

    /// Calls an operation. A page such as the login's sends an account away, so that is asked again as a guest.
    fn call(&self, operation: &Operation) -> Result<Result<Sent, Unfit>, Unverified> {
        let request = match self.request(operation) {
            Ok(request) => request,
            Err(why) => return Ok(Err(why)),
        };
        let answer = self.send(&request)?;
        let is_sent_away =
            answer.as_ref().is_ok_and(|answer| answer.status / 100 == 3 && !operation.succeeded(answer));
        if is_sent_away
            && operation.method == "GET"
            && operation.security.is_empty()
            && request.weaknesses.caller == Caller::Account
            && let Ok(as_guest) = self.request_as(operation, Caller::Guest)
            && let Ok(second) = self.send(&as_guest)?
            && operation.succeeded(&second)
        {
            return Ok(Ok((as_guest, Ok(second))));
        }
        Ok(Ok((request, answer)))
    }

    fn judge(&mut self, operation: &Operation) -> Result<Judged, Unverified> {
        let expected = operation.successes().join(" or ");
        let (request, answer) = match self.login_answer(operation) {
            Some(answer) => (None, answer),
            None => match self.call(operation)? {
                Err(why) => return Ok((None, Err(why))),
                Ok((_, Err(cause))) => {
                    let fault = Fault::new("no-answer", "status", expected, format!("no answer ({cause})"));
                    return Ok((None, Ok(vec![fault])));
                }
                Ok((request, Ok(answer))) => (Some(request), answer),
            },
        };
        let body = serde_json::from_str::<Value>(&answer.text).ok();
        body.iter().for_each(redact::add_fields);
        if operation.succeeded(&answer) {
            self.remember(operation, &answer);
            let faults =
                operation.faults(answer.status, Some(&answer.media), body.as_ref().ok_or(&answer.text));
            let faults = faults.map(|faults| missing_headers(operation, &answer).chain(faults).collect());
            return Ok((Some(answer.status), faults.map_err(Unfit::Unclear)));
        }
        if let Some(why) = request.and_then(|request| excuse(operation, &request, &answer)) {
            return Ok((Some(answer.status), Err(why)));
        }
        // The markup of an error page says nothing.
        let said = if answer.media.contains("html") { "" } else { &answer.text };
        let fault =
            Fault::new("wrong-status", "status", expected, format!("{} {said}", answer.status).trim());
        Ok((Some(answer.status), Ok(vec![fault])))
    }

    /// Before a `POST` that creates a record, notes those that are listed.
    fn look_before(&mut self, operation: &Operation, called: &[&Operation]) -> Result<(), Unverified> {
        let is_listing = |other: &&&Operation| other.method == "GET" && other.path == operation.path;
        if let Some(listing) =
            called.iter().find(is_listing).filter(|_| self.records.must_look_before(operation))
            && let Ok(request) = self.request(listing)
            && let Ok(answer) = self.send(&request)?
        {
            self.records.note_existing(operation, &serde_json::from_str(&answer.text).unwrap_or_default());
        }
        Ok(())
    }

    fn remember(&mut self, operation: &Operation, answer: &Answer) {
        let body = serde_json::from_str(&answer.text).unwrap_or_default();
        self.records.note(operation, answer.status, &body, answer.location.as_deref());
    }

    /// Deletes the records that this session created, where an operation does that.
    fn tidy(&mut self, called: &[&Operation]) -> Result<(), Unverified> {
        self.records.keep_to_own();
        for operation in
            called.iter().filter(|operation| operation.method == "DELETE" && operation.path.ends_with('}'))
        {
            while let Ok(request) = self.request(operation) {
                // One that stays only takes up room.
                self.send(&request)?.ok();
                self.records.forget(operation);
            }
        }
        Ok(())
    }
}

/// The operations that could not be checked, each with the reason.
#[derive(Default)]
struct Uncalled {
    findings: Vec<Finding>,
    has_held_back: bool,
}

impl Uncalled {
    fn add(&mut self, operation: &Operation, why: &Unfit) {
        let finding =
            operation.finding("unverified", &format!("not verified: {why}")).category(Category::Notice);
        self.findings.push(Finding { level: Level::Note, severity: Level::Note.severity(), ..finding });
        self.has_held_back |= matches!(why, Unfit::Held(_));
    }

    fn beside(self, findings: Vec<Finding>, how_to_allow: &str) -> Measured {
        let said: Vec<String> =
            self.findings.iter().map(|finding| finding.message.replacen(": not verified", "", 1)).collect();
        let fix = match self.has_held_back {
            true => {
                format!("if the app's data is throwaway, {how_to_allow}; else have these operations ignored")
            }
            false => {
                "give each what it needs, or leave it out: in `release`, with the input ignore_operations"
                    .to_owned()
            }
        };
        let reason = format!(
            "{} could not be verified: {}",
            text::count(said.len(), "operation"),
            text::some_of(&said)
        );
        let unverified = (!said.is_empty()).then(|| Unverified::new(reason, fix));
        Measured::of(findings.into_iter().chain(self.findings).collect()).unverified(unverified)
    }
}

fn is_ignored(ignore: &[String], operation: &Operation) -> bool {
    ignore.iter().any(|name| operation.is_called(name))
}

/// A body whose name is misspelt would be passed over in silence.
fn check_names(bodies: &IndexMap<String, Value>, all: &[Operation]) -> Result<(), Unverified> {
    match bodies.keys().find(|name| !all.iter().any(|operation| operation.is_called(name))) {
        Some(name) => Err(Unverified::new(
            format!("a body is given for `{name}`, which is no operation"),
            text::suggest(name, all.iter().map(Operation::name)),
        )),
        None => Ok(()),
    }
}

/// Calls each operation with its example or a minimal valid request, and checks the status and the body. If a service of the run
/// listens at `url`, it creates records, and changes and deletes only those. Against any other app it only reads. An operation
/// that is held back is unverified. Metrics: `api_operations`, `api_failed`. Output: each call.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Calls {
    /// The app's origin. No request goes to another, whatever a spec or a redirect says.
    url: String,
    /// OpenAPI 3.0 or 3.1 in YAML or JSON, and Markdown that lists `METHOD /path`.
    specs: Many<String>,
    /// For each security scheme, the environment variable that holds its credential. `*` stands for any other scheme.
    auth: IndexMap<String, String>,
    /// For each header that every request gets, the environment variable that holds its value.
    headers: IndexMap<String, String>,
    /// The output of a `login` step. Each request carries its cookies and token.
    session: String,
    /// For an operation, as `METHOD /path` or by `operationId`: its request's body, in which `$NAME` is a variable of the environment.
    bodies: IndexMap<String, Value>,
    /// Operations to leave out, as `METHOD /path` or by `operationId`.
    ignore: Many<String>,
    /// Whether the app's data may be lost. Then every operation is called, on any record.
    throwaway: bool,
    /// How a user sets `throwaway`, for the fix of an operation that is held back.
    how_to_allow: String,
}

impl Options for Calls {
    const NAME: &str = "api-calls";

    fn run(self, host: &Host) -> Checked {
        let all = in_order(host, &self.specs)?;
        let called: Vec<&Operation> =
            all.iter().filter(|operation| !is_ignored(&self.ignore, operation)).collect();
        let url = http::url(given("url", &self.url)?)?;
        let records = Records::new(access(host, &url, self.throwaway), &all);
        check_names(&self.bodies, &all)?;
        let (identity, bodies) = (Identity::unseal(&self.session)?, &self.bodies);
        let mut session =
            Session { host, url, auth: &self.auth, headers: &self.headers, bodies, identity, records };
        let (mut findings, mut uncalled, mut output, mut failed) =
            (Vec::new(), Uncalled::default(), Vec::new(), 0);
        for operation in &called {
            session.look_before(operation, &called)?;
            let (status, judged) = session.judge(operation)?;
            let result = judged
                .as_ref()
                .map_or("unverified", |faults| if faults.is_empty() { "passed" } else { "failed" });
            failed += usize::from(result == "failed");
            output.push(json!({ "operation": operation.name(), "status": status, "result": result }));
            match judged {
                Ok(faults) => findings.extend(faults.iter().map(|fault| fault.finding(operation))),
                Err(why) => uncalled.add(operation, &why),
            }
        }
        if output.is_empty() {
            return Err(Unverified::new(
                "every operation is ignored",
                "ignore fewer: in `release`, with the input ignore_operations",
            ));
        }
        Ok(uncalled
            .beside(findings, &self.how_to_allow)
            .count("api_operations", output.len())
            .count("api_failed", failed)
            .output(output))
    }
}

/// Times what can be repeated, one request after another, after one that warms it up: `GET`, `HEAD`, `OPTIONS`, `PUT`, and a
/// `POST` whose records a `DELETE` removes again. It holds back what `api-calls` does. Metrics: `api_p50_ms` and
/// `api_p95_ms`, each of the slowest operation, by nearest rank. Output: each operation's `p50_ms` and `p95_ms`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Latency {
    /// The app's origin.
    url: String,
    /// As for `api-calls`.
    specs: Many<String>,
    /// As for `api-calls`.
    auth: IndexMap<String, String>,
    /// As for `api-calls`.
    headers: IndexMap<String, String>,
    /// As for `api-calls`.
    session: String,
    /// As for `api-calls`.
    bodies: IndexMap<String, Value>,
    /// As for `api-calls`.
    ignore: Many<String>,
    /// As for `api-calls`.
    throwaway: bool,
    /// As for `api-calls`.
    how_to_allow: String,
    /// How many requests are timed for each operation.
    samples: u16,
}

impl Latency {
    /// The times in order, or why the operation has none.
    fn times(
        &self,
        session: &mut Session,
        operation: &Operation,
    ) -> Result<Result<Vec<f64>, Unfit>, Unverified> {
        let (request, first) = match session.call(operation)? {
            Ok(called) => called,
            Err(why) => return Ok(Err(why)),
        };
        let (mut times, mut next) = (Vec::new(), Some(first));
        for _ in 0..=self.samples.max(1) {
            match next.take().map_or_else(|| session.send(&request), Ok)? {
                Ok(answer) if operation.succeeded(&answer) => {
                    session.remember(operation, &answer);
                    times.push((answer.time.as_secs_f64() * 1e4).ceil() / 10.0);
                }
                Ok(answer) => {
                    return Ok(Err(
                        excuse(operation, &request, &answer).unwrap_or(Unfit::Refused(answer.status))
                    ));
                }
                Err(cause) => return Ok(Err(Unfit::Silent(cause))),
            }
        }
        times.remove(0);
        times.sort_by(f64::total_cmp);
        Ok(Ok(times))
    }
}

impl Options for Latency {
    const NAME: &str = "api-latency";

    fn run(self, host: &Host) -> Checked {
        let all = in_order(host, &self.specs)?;
        let called: Vec<&Operation> =
            all.iter().filter(|operation| !is_ignored(&self.ignore, operation)).collect();
        let url = http::url(given("url", &self.url)?)?;
        let records = Records::new(access(host, &url, self.throwaway), &all);
        check_names(&self.bodies, &all)?;
        let (identity, bodies) = (Identity::unseal(&self.session)?, &self.bodies);
        let mut session =
            Session { host, url, auth: &self.auth, headers: &self.headers, bodies, identity, records };
        let (mut uncalled, mut output, mut worst) = (Uncalled::default(), Vec::new(), [0.0; 2]);
        session.records.examples_spent =
            self.throwaway && called.iter().any(|operation| operation.method == "DELETE");
        for operation in &called {
            let is_repeatable = ["GET", "HEAD", "OPTIONS", "PUT"].contains(&operation.method.as_str());
            if !is_repeatable && !called.iter().any(|other| session.records.leads_to(operation, other)) {
                continue;
            }
            session.look_before(operation, &called)?;
            if !is_repeatable && !called.iter().any(|other| session.records.is_undone_by(operation, other)) {
                // Others need its record, and one is enough. How it answers is for `api-calls` to say.
                session.judge(operation)?.1.ok();
                continue;
            }
            match self.times(&mut session, operation)? {
                Ok(times) => {
                    let [p50, p95] = [50, 95].map(|rank| times[(rank * times.len()).div_ceil(100) - 1]);
                    worst = [p50.max(worst[0]), p95.max(worst[1])];
                    output.push(json!({ "operation": operation.name(), "p50_ms": Metric(p50), "p95_ms": Metric(p95) }));
                }
                // As when a record may be created only once.
                Err(Unfit::Conflict(_) | Unfit::Refused(400..500)) if !is_repeatable => {}
                // What comes back is not the operation's own work.
                Err(Unfit::Elsewhere(_) | Unfit::Invented(..) | Unfit::WithoutSession(_)) => {}
                Err(why) => uncalled.add(operation, &why),
            }
        }
        session.tidy(&called)?;
        let measured = uncalled.beside(Vec::new(), &self.how_to_allow).output(&output);
        Ok(if output.is_empty() {
            measured.skip("no operation can be timed")
        } else {
            measured.metric("api_p50_ms", worst[0]).metric("api_p95_ms", worst[1])
        })
    }
}
