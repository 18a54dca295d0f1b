//! When an operation says nothing about the app, because gate could not ask as a real client would.

use super::documents::Unclear;
use super::operation::Operation;
use super::records::Held;
use crate::text::re;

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
    #[error("it needs a credential; set {0}, or log in")]
    NoCredential(String),
    #[error("it needs a credential; log in, or name its variable under `headers`")]
    UnknownCredential,
    #[error("its body names a variable: {0}")]
    Unset(String),
    #[error("it answers {0} to a made-up `{1}`; give that parameter an `example`")]
    MadeUp(u16, String),
    #[error("it answers {0} to a `{1}` that gate invented; give a real one in `bodies` or an `example`")]
    Invented(u16, String),
    #[error("it answers {0} to the account that logged in; use one that may call it")]
    Forbidden(u16),
    #[error("it answers {0} without the session, which gate keeps from a call that could end it")]
    WithoutSession(u16),
    #[error("it leads to {0}, and not to a page of its own")]
    Elsewhere(String),
    #[error("it answers {0}, as when the record exists already; start the app with fresh data")]
    Conflict(u16),
    #[error("it answers 429; lift the app's rate limit for this run")]
    Limited,
    #[error("it needs a body; add an example of its request")]
    NoBody,
    #[error("it answers {0}")]
    Refused(u16),
    #[error("it gives no answer ({0})")]
    Silent(ureq::Error),
}

/// Who a request came from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Caller {
    #[default]
    Guest,
    Account,
    /// A guest, though there is a session.
    WithoutSession,
}

/// What of a request may not be as a real client would have it.
#[derive(Clone, Default)]
pub struct Weaknesses {
    pub caller: Caller,
    /// A path parameter whose value is made up.
    pub guessed: Option<String>,
    /// A field or parameter that holds a credential, and whose value is made up.
    pub invented: Option<String>,
    /// A variable whose credential the operation asks for, and that is not set.
    pub lacks: Option<String>,
}

pub fn is_credential(name: &str) -> bool {
    re!(r"(?i)pass(w|ph|$)|pwd|token|secret|csrf|xsrf|signature|credential|authoriz|api.?key|captcha|(^|[_-])(otp|totp|pin|code)$")
        .is_match(name)
}

impl Weaknesses {
    /// Why an answer that is no success may be gate's fault and not the app's.
    pub fn excuse(
        &self,
        operation: &Operation,
        status: u16,
        text: &str,
        location: Option<&str>,
    ) -> Option<Unfit> {
        if let Some(to) = location.filter(|_| (300..400).contains(&status)) {
            let to = to.split(['?', '#']).next().unwrap_or_default();
            let is_page =
                operation.responses.values().flatten().any(|content| content.media.contains("html"));
            let is_login = re!(r"(?i)log-?_?in|sign-?_?in").is_match(to);
            return (is_page || is_login).then(|| Unfit::Elsewhere(to.to_owned()));
        }
        let says_taken =
            re!(r"(?i)\balready\b|duplicate|is taken").is_match(text) && operation.method == "POST";
        let has_no_body =
            operation.body.is_none() && operation.method.starts_with('P') && operation.is_sketched();
        match (status, self) {
            (429, _) => Some(Unfit::Limited),
            (401 | 403, Self { caller: Caller::WithoutSession, .. }) => Some(Unfit::WithoutSession(status)),
            (401 | 403, Self { lacks: Some(variable), .. }) => Some(Unfit::NoCredential(variable.clone())),
            (409, _) if operation.responses.contains_key("409") => Some(Unfit::Conflict(status)),
            (400 | 409 | 422, _) if says_taken => Some(Unfit::Conflict(status)),
            (400 | 401 | 403 | 404 | 422, Self { invented: Some(name), .. }) => {
                Some(Unfit::Invented(status, name.clone()))
            }
            (401 | 403, Self { caller: Caller::Account, .. }) => Some(Unfit::Forbidden(status)),
            (401, _) if operation.security.is_empty() && operation.is_sketched() => {
                Some(Unfit::UnknownCredential)
            }
            (400 | 404 | 422, Self { guessed: Some(name), .. }) => Some(Unfit::MadeUp(status, name.clone())),
            (400 | 415 | 422, _) if has_no_body => Some(Unfit::NoBody),
            _ => None,
        }
    }
}
