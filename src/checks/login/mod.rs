//! Logs in to a running app, once for all the steps that need a session.

pub mod variables;

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::browser;
use super::identity::{Cookie, Exchange, Identity};
use super::measured::{Checked, Measured};
use super::options::{Options, given};
use crate::host::Host;
use crate::http;
use crate::record::{Finding, Level, redact};
use crate::shapes::Many;
use crate::text::{self, re};
use crate::unverified::Unverified;

const PATIENCE: Duration = Duration::from_secs(30);
/// The session is handed on as a step's output, and to the browser in a variable.
const LARGEST_ANSWER: u64 = 48 * 1024;
const CHECK_ACCOUNT: &str = "check the credentials, and that the account exists or is seeded";

/// Logs in through a form or with a request. A refusal leaves it unverified, and a server error fails it.
/// Output: the session, for the option `session` of other checks. It is masked in the record.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// The app's origin.
    url: String,
    /// One of `page`, the path of a form, and `request`, as `POST /path`. `fields` has the values by name, where `$NAME` is a
    /// variable of the environment, as a password must be. A request is JSON unless `encoding` is `form`. `token` is the dotted
    /// path of its answer's token, if that has no usual name, and `storage` the key under which pages expect it in `localStorage`.
    how: How,
    /// Other origins that the form's page may load from.
    allow: Many<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct How {
    page: String,
    request: String,
    fields: Map<String, Value>,
    encoding: Encoding,
    token: String,
    storage: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[default]
    Json,
    Form,
}

/// The session, or the status with which the app broke.
type Attempt = Result<Identity, u16>;

/// The token under a usual name, at the top of the answer or one level down.
fn usual_token(answer: &Value) -> Option<&str> {
    let objects = [answer].into_iter().chain(answer.as_object().into_iter().flat_map(Map::values));
    let is_usual =
        |name: &str| re!(r"(?i)^((access|auth|bearer|jwt)_?token|token|jwt|access)$").is_match(name);
    objects
        .filter_map(Value::as_object)
        .flatten()
        .find_map(|(name, value)| value.as_str().filter(|_| is_usual(name)))
}

fn cookie(header: &str) -> Option<Cookie> {
    let (name, value) = header.split(';').next()?.split_once('=')?;
    let http_only = re!(r"(?i);\s*httponly").is_match(header);
    (!value.is_empty()).then(|| Cookie {
        name: name.trim().to_owned(),
        value: value.trim().to_owned(),
        http_only,
    })
}

impl How {
    fn values(&self, host: &Host) -> Result<Map<String, Value>, Unverified> {
        let mut values = Map::new();
        for (field, written) in &self.fields {
            if variables::is_password(field) && variables::named_by(written).is_none() {
                redact::add_password(&text::of_value(written));
                return Err(Unverified::new(
                    format!("the login's `{field}` is written out"),
                    "put it in a variable of the environment, and name that as \"$NAME\"",
                ));
            }
            let value = variables::filled(host, field, written).map_err(|unset| {
                Unverified::new(format!("the login needs a variable: {unset}"), format!("set {}", unset.0))
            })?;
            values.insert(field.clone(), value);
        }
        Ok(values)
    }

    fn token_in(&self, answer: &Value) -> Option<String> {
        let token = match self.token.as_str() {
            "" => usual_token(answer),
            named => answer.pointer(&format!("/{}", named.replace('.', "/"))).and_then(Value::as_str),
        };
        token.map(|token| token.trim_start_matches("Bearer ").to_owned())
    }

    /// A page need not have used its token by the time that the browser closes.
    fn with_answered_token(&self, mut identity: Identity) -> Identity {
        let mut answers = identity.answered.iter().filter_map(|text| serde_json::from_str(text).ok());
        let token = answers.find_map(|answer: Value| self.token_in(&answer));
        identity.authorization = identity.authorization.or(token.map(|token| format!("Bearer {token}")));
        identity
    }

    fn by_request(
        &self,
        host: &Host,
        base: &Url,
        values: &Map<String, Value>,
    ) -> Result<Attempt, Unverified> {
        let (method, path) = self.request.split_once(' ').unwrap_or(("POST", &self.request));
        let (method, url) = (method.to_uppercase(), http::below(base, path.trim()));
        let (media, body) = match self.encoding {
            Encoding::Json => ("application/json", serde_json::json!(values).to_string()),
            Encoding::Form => {
                let pairs = values.iter().map(|(name, value)| (name, text::of_value(value)));
                let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
                ("application/x-www-form-urlencoded", body)
            }
        };
        let head = ureq::http::Request::builder().method(method.as_str()).uri(url.as_str());
        let request = head.header("content-type", media).header("accept", "application/json, */*").body(body);
        let client = http::client(&url, PATIENCE);
        let exchange = move || {
            let mut answer = client.run(request?)?;
            let is_json = answer.body().mime_type().is_some_and(|media| media.contains("json"));
            let bytes = if is_json {
                answer.body_mut().with_config().limit(LARGEST_ANSWER).read_to_vec()?
            } else {
                Vec::new()
            };
            Ok::<_, ureq::Error>((answer, text::decode(&bytes)))
        };
        let (answer, text) = host.wait_for(exchange)?.map_err(|error| {
            Unverified::new(
                format!("the login {} gives no answer: {error}", self.request),
                "correct the request, or the app",
            )
        })?;
        let status = answer.status().as_u16();
        match status {
            500.. => return Ok(Err(status)),
            400.. => {
                let fix = match status {
                    415 | 422 => "check the fields' names, and the `encoding`",
                    _ => CHECK_ACCOUNT,
                };
                return Err(Unverified::new(format!("the login {} answers {status}", self.request), fix));
            }
            _ => {}
        }
        let data: Value = serde_json::from_str(&text).unwrap_or_default();
        let token = self.token_in(&data);
        let headers = answer.headers().get_all("set-cookie").iter();
        let cookies: Vec<Cookie> = headers.filter_map(|header| cookie(header.to_str().ok()?)).collect();
        if token.is_none() && (cookies.is_empty() || !self.token.is_empty()) {
            let reason =
                format!("the login {} answers {status}, but with no token that gate finds", self.request);
            return Err(Unverified::new(
                reason,
                format!("name the token's field as `token`, or {CHECK_ACCOUNT}"),
            ));
        }
        redact::add_fields(&data);
        let media = answer.body().mime_type().unwrap_or_default().to_lowercase();
        let stored = token.clone().filter(|_| !self.storage.is_empty());
        Ok(Ok(Identity {
            cookies,
            local: stored.map(|token| (self.storage.clone(), token)).into_iter().collect(),
            authorization: token.map(|token| format!("Bearer {token}")),
            exchange: Some(Exchange { method, path: url.path().to_owned(), status, media, text }),
            ..Identity::default()
        }))
    }
}

impl Options for Login {
    const NAME: &str = "login";

    fn run(self, host: &Host) -> Checked {
        let (base, how) = (http::url(given("url", &self.url)?)?, &self.how);
        if how.page.is_empty() == how.request.is_empty() || how.fields.is_empty() {
            return Err(Unverified::new(
                "a login has `fields`, and either a `page` or a `request`",
                "write it as { page = \"/login\", fields = { email = \"$APP_USER\", password = \"$APP_PASSWORD\" } }",
            ));
        }
        let values = how.values(host)?;
        let attempt = match how.page.as_str() {
            "" => how.by_request(host, &base, &values)?,
            page => browser::log_in(host, &base, &self.allow, page, &values)?
                .map(|identity| how.with_answered_token(identity)),
        };
        match attempt {
            Ok(identity) => {
                let is_variable = |field: &String| variables::named_by(&how.fields[field]).is_some();
                let entered = values
                    .iter()
                    .filter(|(field, _)| is_variable(field))
                    .map(|(_, value)| text::of_value(value));
                Ok(Measured::default().output(Identity { entered: entered.collect(), ..identity }.seal()))
            }
            Err(status) => {
                let finding = Finding::new(Level::Error, format!("logging in ends with status {status}"));
                Ok(Measured::of(vec![
                    finding.rule(Some("login-failed")).suggestion(Some("see the app's log")),
                ]))
            }
        }
    }
}
