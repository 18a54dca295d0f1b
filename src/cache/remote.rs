//! A bucket of any S3-compatible store. One that fails is a warning and a miss, and is not tried again.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rusty_s3::{Credentials, S3Action, UrlStyle};
use ureq::http::{Response, StatusCode};

use super::credentials::{self, Configured, CredentialsError};
use crate::http;
use crate::text::re;

/// For one request. Its signature lasts as long.
const PATIENCE: Duration = Duration::from_secs(120);
const CONNECTING: Duration = Duration::from_secs(3);
const ANSWERING: Duration = Duration::from_secs(30);
/// The errors that are about the caller, and not about one key.
const NOT_SIGNED_IN: [&str; 5] =
    ["InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestTimeTooSkewed", "ExpiredToken", "InvalidToken"];

pub struct Remote(Arc<State>);

struct State {
    url: String,
    read_only: bool,
    /// Made on first use.
    bucket: OnceLock<Option<Bucket>>,
    read_fault: OnceLock<Fault>,
    write_fault: OnceLock<Fault>,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("expected s3://BUCKET/PREFIX")]
    Address,
    #[error(transparent)]
    Endpoint(#[from] http::AddressError),
    #[error(transparent)]
    Credentials(#[from] CredentialsError),
    #[error(transparent)]
    Request(#[from] ureq::Error),
    #[error("it answers {status} {code}")]
    Refused { status: StatusCode, code: String },
}

struct Bucket {
    address: rusty_s3::Bucket,
    prefix: String,
    credentials: Option<Credentials>,
    client: ureq::Agent,
}

impl Bucket {
    fn connect(url: &str) -> Result<Self, Fault> {
        let place = url.strip_prefix("s3://").ok_or(Fault::Address)?;
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let Configured { endpoint, region, credentials } = credentials::configure()?;
        let endpoint = http::url(&format!("{}/", endpoint.trim_end_matches('/')))?;
        let client = http::client(&endpoint, PATIENCE);
        let address = rusty_s3::Bucket::new(endpoint, UrlStyle::Path, name.to_owned(), region);
        Ok(Self {
            address: address.map_err(|_| Fault::Address)?,
            prefix: prefix.to_owned(),
            credentials,
            client,
        })
    }

    fn key(&self, name: &str) -> String {
        let parts: Vec<&str> = self.prefix.split('/').chain([name]).filter(|part| !part.is_empty()).collect();
        parts.join("/")
    }

    fn get(&self, name: &str, most_bytes: u64) -> Result<Option<Vec<u8>>, Fault> {
        let url = self.address.get_object(self.credentials.as_ref(), &self.key(name)).sign(PATIENCE);
        let request = self.client.get(url.as_str()).config().timeout_connect(Some(CONNECTING));
        let mut answer = request.timeout_recv_response(Some(ANSWERING)).build().call()?;
        if answer.status().is_success() {
            return Ok(answer.body_mut().with_config().limit(most_bytes).read_to_vec().ok());
        }
        // To a caller who may not list the bucket, S3 refuses a missing key as it refuses a forbidden one.
        let (status, code) = refusal(answer);
        let is_missing = status == StatusCode::NOT_FOUND
            || status == StatusCode::FORBIDDEN && !NOT_SIGNED_IN.contains(&code.as_str());
        if is_missing { Ok(None) } else { Err(Fault::Refused { status, code }) }
    }

    fn put(&self, name: &str, entry: &[u8]) -> Result<(), Fault> {
        let url = self.address.put_object(self.credentials.as_ref(), &self.key(name)).sign(PATIENCE);
        let request = self.client.put(url.as_str()).config().timeout_connect(Some(CONNECTING));
        let answer = request.timeout_recv_response(Some(ANSWERING)).build().send(entry)?;
        if answer.status().is_success() {
            return Ok(());
        }
        let (status, code) = refusal(answer);
        Err(Fault::Refused { status, code })
    }
}

/// The status, and S3's name for the error.
fn refusal(mut answer: Response<ureq::Body>) -> (StatusCode, String) {
    let said = answer.body_mut().read_to_string().unwrap_or_default();
    let code = re!(r"<Code>(\w+)</Code>").captures(&said).map(|found| found[1].to_owned());
    (answer.status(), code.unwrap_or_default())
}

impl State {
    fn bucket(&self) -> Option<&Bucket> {
        let connect = || Bucket::connect(&self.url).map_err(|fault| self.read_fault.set(fault)).ok();
        self.bucket.get_or_init(connect).as_ref().filter(|_| self.read_fault.get().is_none())
    }

    fn get(&self, name: &str, most_bytes: u64) -> Option<Vec<u8>> {
        self.bucket()?.get(name, most_bytes).map_err(|fault| self.read_fault.set(fault)).ok()?
    }

    fn put(&self, name: &str, entry: &[u8]) {
        if !self.read_only
            && self.write_fault.get().is_none()
            && let Some(Err(fault)) = self.bucket().map(|bucket| bucket.put(name, entry))
        {
            self.write_fault.set(fault).ok();
        }
    }
}

impl Remote {
    pub fn from_environment(read_only: bool) -> Option<Self> {
        let url = std::env::var("GATE_CACHE_URL").ok().filter(|url| !url.is_empty())?;
        let (bucket, read_fault, write_fault) = Default::default();
        Some(Self(Arc::new(State { url, read_only, bucket, read_fault, write_fault })))
    }

    pub async fn get(&self, name: &str, most_bytes: u64) -> Option<Vec<u8>> {
        let (state, name) = (self.0.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || state.get(&name, most_bytes)).await.ok()?
    }

    pub async fn put(&self, name: &str, entry: Vec<u8>) {
        let (state, name) = (self.0.clone(), name.to_owned());
        tokio::task::spawn_blocking(move || state.put(&name, &entry)).await.ok();
    }

    pub fn warning(&self) -> Option<String> {
        let (fault, verb) = match (self.0.read_fault.get(), self.0.write_fault.get()) {
            (Some(fault), _) => (fault, "read"),
            (None, fault) => (fault?, "written"),
        };
        let why = crate::text::clip(&fault.to_string(), 300);
        Some(format!("warning: the shared cache {} could not be {verb}: {why}", self.0.url))
    }
}
