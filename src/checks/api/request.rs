//! Builds a valid request for an operation, and sends it.

use std::time::{Duration, Instant};

use base64::Engine;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use super::conform;
use super::operation::{Content, Operation, Scheme, Unclear};
use super::records::{Held, Records};
use super::sample::Sampler;
use crate::doubt::Doubt;
use crate::host::Host;
use crate::http;
use crate::record::redact;
use crate::text::{self, re};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PATIENCE: Duration = Duration::from_secs(30);
const LARGEST_BODY: u64 = 64 * text::MIB;

pub struct Session<'a> {
    pub host: &'a Host,
    pub url: Url,
    /// The variable for each security scheme, with `*` for any other.
    pub auth: &'a IndexMap<String, String>,
    /// The variable for each header that every request gets.
    pub headers: &'a IndexMap<String, String>,
    pub records: Records,
}

#[derive(Clone)]
pub struct Request {
    url: Url,
    method: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
    /// A path parameter whose value is made up.
    pub guessed: Option<String>,
    /// A variable whose credential the operation asks for, and that is not set.
    pub lacks: Option<String>,
}

pub struct Answer {
    pub status: u16,
    pub media: String,
    pub location: Option<String>,
    pub text: String,
    pub time: Duration,
}

/// Why an operation was not called, or its answer says nothing about the app.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error(transparent)]
    Unclear(Unclear),
    #[error("no valid {0} can be made from its schema; give it an `example`")]
    NoValue(String),
    #[error("gate cannot write a body of {0}; give it an `example` as text")]
    Media(String),
    #[error("held back, since {0}")]
    Held(#[from] Held),
    #[error("it needs a credential; set {0}")]
    NoCredential(String),
    #[error("it needs a credential; name its variable under `headers`")]
    UnknownCredential,
    #[error("it answers {0} to a made-up `{1}`; give that parameter an `example`")]
    MadeUp(u16, String),
    #[error("it answers 409, as when the record exists already; start the app with fresh data")]
    Conflict,
    #[error("it needs a body; add an example of its request")]
    NoBody,
    #[error("it answers {0}")]
    Refused(u16),
    #[error("it gives no answer ({0})")]
    Silent(ureq::Error),
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// The value, and whether it is made up.
fn value_for(content: &Content, what: &str) -> Result<(Value, bool), Unfit> {
    if let Some(example) = &content.example {
        return Ok((example.clone(), false));
    }
    let mut sampler = Sampler::new(&content.schema);
    let value = sampler.value(&content.schema, 0);
    match conform::against(&content.schema, &value).map_err(Unfit::Unclear)?.is_empty() || !sampler.guessed {
        true => Ok((value, sampler.guessed)),
        false => Err(Unfit::NoValue(what.to_owned())),
    }
}

fn encoded(content: &Content, value: &Value) -> Result<(String, Vec<u8>), Unfit> {
    let pairs = || value.as_object().into_iter().flatten().map(|(name, field)| (name, plain(field)));
    let (media, body) = match content.media.as_str() {
        media if media.contains("json") || media == "*/*" => {
            (media.replace("*/*", "application/json"), value.to_string())
        }
        media if media.contains("urlencoded") => (
            media.to_owned(),
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs()).finish(),
        ),
        "multipart/form-data" => {
            let is_file = |name: &str| {
                re!(r#""format":"binary"|"contentMediaType""#).is_match(&content.schema.to_string())
                    && re!("(?i)file|image|upload|photo|attach").is_match(name)
            };
            let part = |(name, text): (&String, String)| {
                format!(
                    "--gate-part\r\nContent-Disposition: form-data; name={}{}\r\n\r\n{text}\r\n",
                    Value::from(name.as_str()),
                    if is_file(name) { "; filename=\"gate.txt\"" } else { "" }
                )
            };
            (
                "multipart/form-data; boundary=gate-part".to_owned(),
                pairs().map(part).collect::<String>() + "--gate-part--\r\n",
            )
        }
        media if value.is_string() => (media.to_owned(), plain(value)),
        media => return Err(Unfit::Media(media.to_owned())),
    };
    Ok((media, body.into_bytes()))
}

impl Session<'_> {
    fn secret(&self, variable: &str) -> Option<String> {
        self.host.variable(variable).inspect(|value| redact::add(value))
    }

    fn variable_for(&self, scheme: &Scheme) -> &str {
        self.auth.get(&scheme.name).or(self.auth.get("*")).map_or("", String::as_str)
    }

    /// Where the credential goes, its name there, and its value.
    fn credential(&self, scheme: &Scheme) -> Option<[String; 3]> {
        let (secret, said) = (self.secret(self.variable_for(scheme))?, |key: &str| {
            scheme.definition[key].as_str().unwrap_or_default().to_owned()
        });
        let header = match said("scheme").to_lowercase().as_str() {
            _ if said("type") == "apiKey" => return Some([said("in"), said("name"), secret]),
            "basic" if secret.contains(':') => {
                format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(secret))
            }
            "basic" => format!("Basic {secret}"),
            _ => format!("Bearer {}", secret.trim_start_matches("Bearer ")),
        };
        redact::add(header[6..].trim_start());
        Some(["header".into(), "Authorization".into(), header])
    }

    /// The value for a path's parameter, and whether it is made up.
    fn id_for(&self, operation: &Operation, name: &str) -> Result<(Value, bool), Unfit> {
        if self.records.guards(operation) {
            return Ok((self.records.own_id(operation, name)?, false));
        }
        let declared =
            operation.parameters.iter().find(|parameter| parameter.place == "path" && parameter.name == name);
        let written = declared.map_or(Ok((1.into(), true)), |parameter| {
            value_for(&parameter.value, &format!("value for `{name}`"))
        });
        let prefers_example = operation.method == "GET" && !self.records.examples_spent;
        match (written, self.records.any_id(operation, name)) {
            (Ok((example, false)), _) if prefers_example => Ok((example, false)),
            (_, Some(known)) => Ok((known, false)),
            (written, None) => written,
        }
    }

    pub fn request(&self, operation: &Operation) -> Result<Request, Unfit> {
        if let Some(why) = &operation.unclear {
            return Err(Unfit::Unclear(why.clone()));
        }
        self.records.permit(operation)?;
        let (mut path, mut guessed, mut given) = (operation.path.clone(), None, Vec::new());
        for name in operation.path_parameters() {
            let (value, is_made_up) = self.id_for(operation, name)?;
            if is_made_up {
                guessed = Some(name.to_owned());
            }
            path = path
                .replace(&format!("{{{name}}}"), &utf8_percent_encode(&plain(&value), RESERVED).to_string());
        }
        for parameter in
            operation.parameters.iter().filter(|parameter| parameter.required && parameter.place != "path")
        {
            let at = |name: &String, value: &Value| [parameter.place.clone(), name.clone(), plain(value)];
            match value_for(&parameter.value, &format!("value for `{}`", parameter.name))?.0 {
                Value::Array(items) if parameter.explode && parameter.place == "query" => {
                    given.extend(items.iter().map(|item| at(&parameter.name, item)))
                }
                Value::Object(fields) if parameter.explode && parameter.place == "query" => {
                    given.extend(fields.iter().map(|(name, field)| at(name, field)))
                }
                value => given.push(at(&parameter.name, &value)),
            }
        }
        let credentials = |schemes: &Vec<Scheme>| {
            schemes.iter().map(|scheme| self.credential(scheme)).collect::<Option<Vec<_>>>()
        };
        let met = operation.security.iter().filter_map(credentials).max_by_key(Vec::len);
        let lacking = operation
            .security
            .iter()
            .flatten()
            .find(|scheme| met.is_none() && self.credential(scheme).is_none())
            .map(|scheme| self.variable_for(scheme));
        let mut lacks = lacking.map(str::to_owned);
        given.extend(met.into_iter().flatten());
        for (header, variable) in self.headers {
            let Some(secret) = self.secret(variable) else {
                lacks.get_or_insert_with(|| variable.clone());
                continue;
            };
            given.retain(|[place, name, _]| place != "header" || !name.eq_ignore_ascii_case(header));
            given.push(["header".into(), header.clone(), secret]);
        }
        // A server's path that `url` already ends in is not said twice.
        let base = if self.url.path().trim_end_matches('/').ends_with(&operation.base) {
            ""
        } else {
            &operation.base
        };
        let mut request = Request {
            url: http::below(&self.url, &format!("{base}{path}")),
            method: operation.method.clone(),
            headers: Vec::new(),
            body: None,
            guessed,
            lacks,
        };
        for [place, name, value] in given {
            match place.as_str() {
                "query" => _ = request.url.query_pairs_mut().append_pair(&name, &value),
                "cookie" => request.headers.push(("cookie".into(), format!("{name}={value}"))),
                _ => request.headers.push((name, value)),
            }
        }
        if let Some(content) = &operation.body {
            let value = self.records.body(operation, value_for(content, "request body")?.0)?;
            let (media, body) = encoded(content, &value)?;
            request.headers.push(("content-type".into(), media));
            request.body = Some(body);
        }
        Ok(request)
    }

    /// The inner error says why the app gave no answer.
    pub fn send(&self, request: &Request) -> Result<Result<Answer, ureq::Error>, Doubt> {
        let (client, request) = (http::client(&request.url, PATIENCE), request.clone());
        let exchange = move || {
            let head = ureq::http::Request::builder()
                .method(request.method.as_str())
                .uri(request.url.as_str())
                .header("accept", "application/json, */*");
            let head = request.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
            let started = Instant::now();
            let mut answer = match request.body.or(request.method.starts_with('P').then(Vec::new)) {
                Some(body) => client.run(head.body(body)?)?,
                None => client.run(head.body(())?)?,
            };
            let media = answer.body().mime_type().unwrap_or_default().to_lowercase();
            // A stream of events never ends.
            let bytes = if media == "text/event-stream" {
                Vec::new()
            } else {
                answer.body_mut().with_config().limit(LARGEST_BODY).read_to_vec()?
            };
            Ok::<_, ureq::Error>(Answer {
                status: answer.status().as_u16(),
                time: started.elapsed(),
                text: text::decode(&bytes),
                media,
                location: answer.headers().get("location").and_then(|to| to.to_str().ok()).map(str::to_owned),
            })
        };
        self.host.wait_for(exchange)
    }
}
