//! What a login leaves: the cookies, token and stored items by which the app knows the account.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::record::redact;
use crate::unverified::Unverified;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub cookies: Vec<Cookie>,
    /// The value of the header `Authorization`.
    pub authorization: Option<String>,
    /// The browser's `localStorage` and `sessionStorage`.
    pub local: IndexMap<String, String>,
    pub session: IndexMap<String, String>,
    /// What was entered to log in, which no screenshot may show.
    pub entered: Vec<String>,
    /// The JSON that the app answered to a form.
    #[serde(skip_serializing)]
    pub answered: Vec<String>,
    /// The request that logged in, if it was one.
    pub exchange: Option<Exchange>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cookie {
    pub name: String,
    pub value: String,
    pub http_only: bool,
}

/// A login is not repeated to check its operation: a second one may end the first, or meet a rate limit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Exchange {
    pub method: String,
    pub path: String,
    pub status: u16,
    pub media: String,
    pub text: String,
}

impl Identity {
    /// One word for a step's output. It reaches later steps whole, and is masked everywhere else.
    pub fn seal(&self) -> String {
        // A cookie or item may as well hold a setting, and masking a word such as `standard` would garble reports.
        let held = self
            .cookies
            .iter()
            .map(|cookie| &cookie.value)
            .chain(self.local.values())
            .chain(self.session.values());
        held.filter(|value| value.len() >= 16 || value.contains(|c: char| c.is_ascii_digit()))
            .for_each(|value| redact::add(value));
        self.authorization.iter().filter_map(|header| header.rsplit(' ').next()).for_each(redact::add);
        let sealed = BASE64.encode(serde_json::json!(self).to_string());
        redact::add(&sealed);
        sealed
    }

    /// `None` for an empty text, as when nobody logs in.
    pub fn unseal(sealed: &str) -> Result<Option<Self>, Unverified> {
        if sealed.is_empty() {
            return Ok(None);
        }
        let identity = BASE64.decode(sealed).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let odd =
            || Unverified::new("`session` is not the output of a `login` step", "correct `with.session`");
        identity.map(Some).ok_or_else(odd)
    }

    pub fn headers(&self) -> Vec<(String, String)> {
        let cookies: Vec<String> =
            self.cookies.iter().map(|cookie| format!("{}={}", cookie.name, cookie.value)).collect();
        let cookie = (!cookies.is_empty()).then(|| ("cookie".to_owned(), cookies.join("; ")));
        cookie
            .into_iter()
            .chain(self.authorization.clone().map(|value| ("authorization".to_owned(), value)))
            .collect()
    }
}
