//! A bucket of any S3-compatible store. One that fails is a warning and a miss, and is not tried again.

use std::sync::OnceLock;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStoreExt, RetryConfig};
use tempfile::NamedTempFile;

use super::credentials::{self, Configured, CredentialsError};

pub struct Remote {
    url: String,
    read_only: bool,
    /// Made on first use.
    store: OnceLock<Option<Bucket>>,
    /// Why it could not be read, and why not written.
    faults: [OnceLock<Fault>; 2],
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("expected s3://BUCKET/PREFIX")]
    Address,
    #[error(transparent)]
    Credentials(#[from] CredentialsError),
    #[error(transparent)]
    Store(#[from] object_store::Error),
}

struct Bucket {
    store: AmazonS3,
    prefix: String,
    _token: Option<NamedTempFile>,
}

fn connect(url: &str) -> Result<Bucket, Fault> {
    let place = url.strip_prefix("s3://").ok_or(Fault::Address)?;
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let Configured { builder, token } = credentials::configure()?;
    let retry =
        RetryConfig { max_retries: 1, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    let builder = builder
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_allow_http(true)
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ConnectTimeout), "3s");
    Ok(Bucket { store: builder.build()?, prefix: prefix.to_owned(), _token: token })
}

/// To a caller who may not list the bucket, S3 refuses a missing key as it refuses a forbidden one.
fn is_missing(error: &object_store::Error) -> bool {
    let is_about_the_caller = || {
        let said = error.to_string();
        ["InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestTimeTooSkewed"]
            .iter()
            .any(|code| said.contains(code))
    };
    match error {
        object_store::Error::NotFound { .. } => true,
        object_store::Error::PermissionDenied { .. } => !is_about_the_caller(),
        _ => false,
    }
}

impl Remote {
    pub fn from_environment(read_only: bool) -> Option<Self> {
        let url = std::env::var("GATE_CACHE_URL").ok().filter(|url| !url.is_empty())?;
        Some(Self { url, read_only, store: OnceLock::new(), faults: Default::default() })
    }

    fn place(&self, name: &str) -> Option<(&AmazonS3, Path)> {
        let Bucket { store, prefix, .. } = self
            .store
            .get_or_init(|| connect(&self.url).map_err(|fault| self.faults[0].set(fault)).ok())
            .as_ref()?;
        self.faults[0].get().is_none().then(|| (store, Path::from(format!("{prefix}/{name}"))))
    }

    pub async fn get(&self, name: &str, most_bytes: u64) -> Option<Vec<u8>> {
        let (store, path) = self.place(name)?;
        match store.get(&path).await {
            Ok(found) if found.meta.size <= most_bytes => found.bytes().await.ok().map(Vec::from),
            Ok(_) => None,
            Err(error) if is_missing(&error) => None,
            Err(error) => self.faults[0].set(error.into()).ok().and(None),
        }
    }

    pub async fn put(&self, name: &str, entry: Vec<u8>) {
        if let Some((store, path)) =
            self.place(name).filter(|_| !self.read_only && self.faults[1].get().is_none())
            && let Err(error) = store.put(&path, entry.into()).await
        {
            self.faults[1].set(error.into()).ok();
        }
    }

    pub fn warning(&self) -> Option<String> {
        let (fault, verb) = self
            .faults
            .iter()
            .zip(["read", "written"])
            .find_map(|(fault, verb)| Some((fault.get()?, verb)))?;
        Some(format!(
            "warning: the shared cache {} could not be {verb}: {}",
            self.url,
            crate::text::clip(&fault.to_string(), 300)
        ))
    }
}
