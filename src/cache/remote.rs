//! A bucket of any S3-compatible store. One that fails is a warning and a miss, and is not tried again.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};

pub struct Remote {
    url: String,
    read_only: bool,
    /// With the prefix of its entries. Made on first use.
    store: OnceLock<Option<(Arc<dyn ObjectStore>, String)>>,
    /// Why it could not be read, and why not written.
    faults: [OnceLock<Fault>; 2],
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("expected s3://BUCKET/PREFIX")]
    Address,
    #[error(transparent)]
    Store(#[from] object_store::Error),
}

fn connect(url: &str) -> Result<(Arc<dyn ObjectStore>, String), Fault> {
    let place = url.strip_prefix("s3://").ok_or(Fault::Address)?;
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(RetryConfig {
        max_retries: 1,
        retry_timeout: Duration::from_secs(10),
        ..RetryConfig::default()
    });
    // Left to itself, the client would ask the cloud's metadata address for credentials.
    let is_anonymous = [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::WebIdentityTokenFile]
        .iter()
        .all(|key| builder.get_config_value(key).is_none());
    let builder = builder
        .with_skip_signature(is_anonymous)
        .with_allow_http(true)
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ConnectTimeout), "3s");
    Ok((Arc::new(builder.build()?), prefix.to_owned()))
}

impl Remote {
    pub fn from_environment(read_only: bool) -> Option<Self> {
        let url = std::env::var("GATE_CACHE_URL").ok().filter(|url| !url.is_empty())?;
        Some(Self { url, read_only, store: OnceLock::new(), faults: Default::default() })
    }

    fn place(&self, name: &str) -> Option<(&dyn ObjectStore, Path)> {
        let (store, prefix) = self
            .store
            .get_or_init(|| connect(&self.url).map_err(|fault| self.faults[0].set(fault)).ok())
            .as_ref()?;
        self.faults[0].get().is_none().then(|| (&**store, Path::from(format!("{prefix}/{name}"))))
    }

    pub async fn get(&self, name: &str, most_bytes: u64) -> Option<Vec<u8>> {
        let (store, path) = self.place(name)?;
        match store.get(&path).await {
            Ok(found) if found.meta.size <= most_bytes => found.bytes().await.ok().map(Vec::from),
            Ok(_) | Err(object_store::Error::NotFound { .. }) => None,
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
