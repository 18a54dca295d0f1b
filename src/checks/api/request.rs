//! Builds a valid request for an operation, and sends it.

use std::time::{Duration, Instant};

use base64::Engine;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use super::conform;
use super::operation::{Content, Operation, Scheme};
use super::records::Records;
use super::sample::Sampler;
use super::unfit::{Caller, Unfit, Weaknesses, is_credential};
use crate::checks::identity::Identity;
use crate::checks::login::variables;
use crate::host::Host;
use crate::http;
use crate::record::redact;
use crate::text::{self, re};
use crate::unverified::Unverified;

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
    /// The body for an operation, by its name or id.
    pub bodies: &'a IndexMap<String, Value>,
    pub identity: Option<Identity>,
    pub records: Records,
}

#[derive(Clone)]
pub struct Request {
    url: Url,
    method: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
    pub weaknesses: Weaknesses,
}

pub struct Answer {
    pub status: u16,
    pub media: String,
    pub location: Option<String>,
    /// `None` where they were not kept.
    pub headers: Option<ureq::http::HeaderMap>,
    pub text: String,
    pub time: Duration,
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
        return Ok((Value::clone(example), false));
    }
    let mut sampler = Sampler::new(&content.schema);
    let value = sampler.value(&content.schema.root, 0);
    match conform::against(&content.schema, &value).map_err(Unfit::Unclear)?.is_empty() || !sampler.guessed {
        true => Ok((value, sampler.guessed)),
        false => Err(Unfit::NoValue(what.to_owned())),
    }
}

/// The first field at any depth that holds a credential.
fn credential_in(body: &Value) -> Option<String> {
    let mut fields = body.as_object().into_iter().flatten();
    let own = fields.find_map(
        |(name, inner)| if is_credential(name) { Some(name.clone()) } else { credential_in(inner) },
    );
    own.or_else(|| body.as_array()?.iter().find_map(credential_in))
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
            let schema = content.schema.for_value(value).map_err(Unfit::Unclear)?.to_string();
            let is_file = |name: &str| {
                re!(r#""format":"binary"|"contentMediaType""#).is_match(&schema)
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

    /// The required parameters outside the path, each with its place and name.
    fn parameters(
        &self,
        operation: &Operation,
        weaknesses: &mut Weaknesses,
    ) -> Result<Vec<[String; 3]>, Unfit> {
        let mut given = Vec::new();
        for parameter in
            operation.parameters.iter().filter(|parameter| parameter.required && parameter.place != "path")
        {
            let at = |name: &String, value: &Value| [parameter.place.clone(), name.clone(), plain(value)];
            let (value, _) = value_for(&parameter.value, &format!("value for `{}`", parameter.name))?;
            if is_credential(&parameter.name) {
                weaknesses.invented = Some(parameter.name.clone());
            }
            match value {
                Value::Array(items) if parameter.explode && parameter.place == "query" => {
                    given.extend(items.iter().map(|item| at(&parameter.name, item)))
                }
                Value::Object(fields) if parameter.explode && parameter.place == "query" => {
                    given.extend(fields.iter().map(|(name, field)| at(name, field)))
                }
                value => given.push(at(&parameter.name, &value)),
            }
        }
        Ok(given)
    }

    /// Adds the session, the credentials that the operation asks for, and the headers of every request. Later ones win.
    fn authorise(&self, operation: &Operation, given: &mut Vec<[String; 3]>, weaknesses: &mut Weaknesses) {
        let mut set = |[place, name, value]: [String; 3]| {
            given.retain(|[other, known, _]| *other != place || !known.eq_ignore_ascii_case(&name));
            given.push([place, name, value]);
        };
        if let Some(identity) = self.identity.as_ref().filter(|_| weaknesses.caller == Caller::Account) {
            identity
                .cookies
                .iter()
                .for_each(|cookie| set(["cookie".into(), cookie.name.clone(), cookie.value.clone()]));
            identity
                .authorization
                .iter()
                .for_each(|value| set(["header".into(), "Authorization".into(), value.clone()]));
        }
        let credentials = |schemes: &Vec<Scheme>| {
            schemes.iter().map(|scheme| self.credential(scheme)).collect::<Option<Vec<_>>>()
        };
        let met = operation.security.iter().filter_map(credentials).max_by_key(Vec::len);
        if met.is_none() && self.identity.is_none() {
            let lacking =
                operation.security.iter().flatten().find(|scheme| self.credential(scheme).is_none());
            weaknesses.lacks = lacking.map(|scheme| self.variable_for(scheme).to_owned());
        }
        met.into_iter().flatten().for_each(&mut set);
        for (header, variable) in self.headers {
            match self.secret(variable) {
                Some(secret) => set(["header".into(), header.clone(), secret]),
                None => _ = weaknesses.lacks.get_or_insert_with(|| variable.clone()),
            }
        }
    }

    /// Its media type and bytes, if the operation has a body.
    fn body(
        &self,
        operation: &Operation,
        weaknesses: &mut Weaknesses,
    ) -> Result<Option<(String, Vec<u8>)>, Unfit> {
        let json = Content { media: "application/json".into(), ..Content::default() };
        let written = self.bodies.iter().find(|(name, _)| operation.is_called(name)).map(|(_, body)| body);
        let value = match (written, &operation.body) {
            (Some(written), _) => {
                variables::filled(self.host, "", written).map_err(|unset| Unfit::Unset(unset.to_string()))?
            }
            (None, Some(content)) => {
                // An example's password is no more real than one from a schema.
                let (value, _) = value_for(content, "request body")?;
                weaknesses.invented = credential_in(&value).or(weaknesses.invented.take());
                value
            }
            (None, None) => return Ok(None),
        };
        encoded(operation.body.as_ref().unwrap_or(&json), &self.records.body(operation, value)?).map(Some)
    }

    /// The operation's place in the app. A server's path that `url` already ends in is not said twice.
    pub fn url_of(&self, operation: &Operation, path: &str) -> Url {
        let is_said = self.url.path().trim_end_matches('/').ends_with(&operation.base);
        http::below(&self.url, &format!("{}{path}", if is_said { "" } else { &operation.base }))
    }

    pub fn request(&self, operation: &Operation) -> Result<Request, Unfit> {
        let may_end_session = re!(r"(?i)(log|sign)[-_]?(out|off)|/revoke").is_match(&operation.path)
            || operation.method == "DELETE"
                && re!(r"(?i)/(sessions?|tokens?|login)/?$").is_match(&operation.path);
        let caller = match &self.identity {
            None => Caller::Guest,
            Some(_) if may_end_session => Caller::WithoutSession,
            Some(_) => Caller::Account,
        };
        self.request_as(operation, caller)
    }

    pub fn request_as(&self, operation: &Operation, caller: Caller) -> Result<Request, Unfit> {
        if let Some(why) = &operation.unclear {
            return Err(Unfit::Unclear(why.clone()));
        }
        self.records.permit(operation)?;
        let (mut path, mut weaknesses) =
            (operation.path.clone(), Weaknesses { caller, ..Weaknesses::default() });
        for name in operation.path_parameters() {
            let (value, is_made_up) = self.id_for(operation, name)?;
            if is_made_up {
                weaknesses.guessed = Some(name.to_owned());
            }
            path = path
                .replace(&format!("{{{name}}}"), &utf8_percent_encode(&plain(&value), RESERVED).to_string());
        }
        let mut given = self.parameters(operation, &mut weaknesses)?;
        self.authorise(operation, &mut given, &mut weaknesses);
        let (media, body) = self.body(operation, &mut weaknesses)?.unzip();

        let (mut url, mut headers, mut cookies) = (self.url_of(operation, &path), Vec::new(), Vec::new());
        for [place, name, value] in given {
            match place.as_str() {
                "query" => _ = url.query_pairs_mut().append_pair(&name, &value),
                "cookie" => cookies.push(format!("{name}={value}")),
                _ => headers.push((name, value)),
            }
        }
        headers.extend((!cookies.is_empty()).then(|| ("cookie".to_owned(), cookies.join("; "))));
        headers.extend(media.map(|media| ("content-type".to_owned(), media)));
        Ok(Request { url, method: operation.method.clone(), headers, body, weaknesses })
    }

    /// The inner error says why the app gave no answer.
    pub fn send(&self, request: &Request) -> Result<Result<Answer, ureq::Error>, Unverified> {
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
                headers: Some(answer.headers().clone()),
                location: answer.headers().get("location").and_then(|to| to.to_str().ok()).map(str::to_owned),
            })
        };
        self.host.wait_for(exchange)
    }
}
