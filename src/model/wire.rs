//! Posts JSON to a model's server, and tries again where that may help.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use url::Url;

use super::settings::Model;
use crate::host::Host;
use crate::http;
use crate::record::redact;
use crate::text::{self, re};
use crate::unverified::Unverified;

const TRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A server that asks for a longer wait counts as unavailable.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub struct Wire {
    url: Url,
    headers: Vec<(String, String)>,
    /// The model's further fields for each request.
    fields: Value,
    patience: Duration,
}

fn pause_asked(answer: &ureq::http::Response<ureq::Body>) -> Option<Duration> {
    let asked = answer.headers().get("retry-after")?.to_str().ok()?;
    let until =
        || Some(httpdate::parse_http_date(asked).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    asked.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}

/// A mere rate limit may point to the billing page too, so that word proves nothing.
fn is_spent(error: &str) -> bool {
    re!(r"(?i)insufficient_quota|credit balance|billing_(error|hard_limit|not_active)|spend(ing)?.limit")
        .is_match(error)
}

/// The server's own words for an error, in any of the shapes that servers and agents give it.
pub fn reason_in(answer: &Value) -> Option<String> {
    let answer = answer.get(0).unwrap_or(answer);
    let places = [&answer["error"]["message"], &answer["error"], &answer["detail"], &answer["message"]];
    let reason = places.into_iter().find_map(Value::as_str)?;
    // A router keeps the words of the server behind it apart.
    Some(match answer["error"]["metadata"]["raw"].as_str() {
        Some(inner) => format!("{reason}: {inner}"),
        None => reason.to_owned(),
    })
}

/// Tables merge key by key, and any other value replaces gate's own.
fn merge(into: &mut Value, later: &Value) {
    match (into, later) {
        (Value::Object(into), Value::Object(later)) => {
            later.iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value))
        }
        (into, later) => *into = later.clone(),
    }
}

fn remedy_for(status: u16) -> &'static str {
    match status {
        400 | 422 => "change what the server objects to; the model's `request` sets any field",
        401 | 403 => "check the model's key",
        413 => "lower the model's `max_prompt_bytes`",
        _ => "check the model's URL and name",
    }
}

impl Wire {
    /// `route` is added to the URL in place of any that it ends in, with `v1` before it where the URL has no path.
    pub fn new(
        model: &Model,
        own_url: &str,
        route: &str,
        headers: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Result<Self, Unverified> {
        let mut url = http::url(model.url.as_deref().unwrap_or(own_url))?;
        let base = re!(r"(/(chat/completions|responses|messages))?/*$").replace(url.path(), "").into_owned();
        url.set_path(&format!("{}/{route}", if base.is_empty() { "/v1" } else { &base }));
        let usual = headers
            .into_iter()
            .filter(|(name, _)| !model.headers.contains_key(*name))
            .map(|(name, value)| (name.to_owned(), value));
        let headers = usual.chain(model.headers.clone()).collect();
        Ok(Self { url, headers, fields: model.request.clone().into(), patience: model.patience()? })
    }

    pub fn post(&self, host: &Host, body: &Value) -> Result<Value, Unverified> {
        let server = self.url.origin().ascii_serialization();
        let (mut tries, mut body) = (0, body.clone());
        merge(&mut body, &self.fields);
        loop {
            let request = http::client(&self.url, self.patience)
                .post(self.url.as_str())
                .content_type("application/json");
            let (request, body) = (
                self.headers.iter().fold(request, |request, (name, value)| request.header(name, value)),
                body.to_string(),
            );
            let exchange = move || {
                let mut answer = request.send(body)?;
                Ok::<_, ureq::Error>((
                    answer.status().as_u16(),
                    pause_asked(&answer),
                    text::decode(&answer.body_mut().read_to_vec()?),
                ))
            };
            let (fault, pause) = match host.wait_for(exchange)? {
                Ok((200, _, said)) => {
                    return Ok(serde_json::from_str(&said)
                        .map_err(|_| format!("{server} did not answer with JSON"))?);
                }
                Ok((status, pause, said)) => {
                    let message = serde_json::from_str(&said).ok().and_then(|error| reason_in(&error));
                    let fault = format!(
                        "{server} answers {status}: {}",
                        text::clip(redact::mask(message.as_ref().unwrap_or(&said)).trim(), 600)
                    );
                    if status == 402 || is_spent(&said) {
                        return Err(Unverified::new(
                            format!("the model's quota is spent: {fault}"),
                            "add credit, or use another model",
                        ));
                    } else if !matches!(status, 408 | 409 | 429 | 500..) {
                        return Err(Unverified::new(fault, remedy_for(status)));
                    }
                    (fault, pause)
                }
                Err(ureq::Error::Timeout(_)) => return Err(super::conversation::too_slow(self.patience)),
                Err(error @ ureq::Error::Http(_)) => {
                    return Err(Unverified::new(
                        format!("no request can be made: {error}"),
                        "check the model's key and headers",
                    ));
                }
                Err(error) => (format!("{server} does not answer: {error}"), None),
            };
            let pause = pause.unwrap_or(FIRST_PAUSE * 2u32.pow(tries));
            tries += 1;
            if tries == TRIES || pause > LONGEST_PAUSE {
                return Err(Unverified::new(
                    format!("after {}, {fault}", text::count(tries as usize, "request")),
                    "run it again when the server is available",
                ));
            }
            host.wait_for(move || std::thread::sleep(pause))?;
        }
    }
}
