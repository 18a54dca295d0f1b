//! Who gate is to a bucket, and where that lies: from variables, a profile or a container's role.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Setting};
use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::record::redact;
use crate::text;

#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("there is no profile `{0}`")]
    NoProfile(String),
    #[error("{0} cannot be read: {1}")]
    Unreadable(String, String),
    #[error(
        "the profile `{0}` signs in by `{1}`, which gate does not do; \
         give a profile `credential_process = aws configure export-credentials --profile {0}`"
    )]
    Indirect(String, &'static str),
    #[error("the profile's `credential_process` gives no credentials")]
    Process,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Configured {
    pub builder: AmazonS3Builder,
    /// The client reads a container's token only from a file.
    pub token: Option<NamedTempFile>,
}

type Profile = HashMap<String, String>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

/// CI gives a fork its secrets as empty strings, which mean that there are none.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn from_variables() -> AmazonS3Builder {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut builder = AmazonS3Builder::new();
    for name in names.filter(|name| name.starts_with("AWS_")) {
        if let (Ok(setting), Some(value)) = (name.to_ascii_lowercase().parse(), variable(&name)) {
            builder = builder.with_config(setting, value);
        }
    }
    builder
}

fn section(file_variable: &str, usual: &str, names: &[&str]) -> Result<Option<Profile>, CredentialsError> {
    let path = variable(file_variable).map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(usual)));
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(None) };
    let unreadable = |why: String| CredentialsError::Unreadable(path.display().to_string(), why);
    let source = text::read(&path, text::MIB).map_err(|error| unreadable(error.to_string()))?;
    let mut reader = configparser::ini::Ini::new_cs();
    // Otherwise what stands outside any section would be the profile `default`.
    reader.set_default_section("\0");
    let mut sections = reader.read(source).map_err(unreadable)?;
    let found = names.iter().find_map(|name| sections.swap_remove(*name));
    let filled =
        |(key, value): (String, Option<String>)| Some((key, value.filter(|value| !value.is_empty())?));
    Ok(found.map(|keys| keys.into_iter().filter_map(filled).collect()))
}

/// Its keys in both files. Those of `credentials` win.
fn profile(name: &str) -> Result<Profile, CredentialsError> {
    let settings = section("AWS_CONFIG_FILE", ".aws/config", &[&format!("profile {name}"), name])?;
    let keys = section("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", &[name])?;
    if settings.is_none() && keys.is_none() && name != "default" {
        return Err(CredentialsError::NoProfile(name.to_owned()));
    }
    Ok(settings.into_iter().chain(keys).flatten().collect())
}

fn keys_of(name: &str, profile: &Profile) -> Result<Option<Keys>, CredentialsError> {
    let get = |key: &str| profile.get(key).cloned();
    if let Some(way) = ["role_arn", "sso_session", "sso_start_url"].into_iter().find(|key| get(key).is_some())
    {
        return Err(CredentialsError::Indirect(name.to_owned(), way));
    }
    if let (Some(access_key_id), Some(secret_access_key)) =
        (get("aws_access_key_id"), get("aws_secret_access_key"))
    {
        return Ok(Some(Keys { access_key_id, secret_access_key, session_token: get("aws_session_token") }));
    }
    let Some(line) = get("credential_process") else { return Ok(None) };
    let words = shlex::split(&line).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or(CredentialsError::Process)?;
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output()?;
    let keys = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success());
    keys.map(Some).ok_or(CredentialsError::Process)
}

/// With the first of these that is there: keys or a web identity in variables, a profile, a container's role, and
/// the instance's role if that is asked for. With none, requests are not signed.
pub fn configure() -> Result<Configured, CredentialsError> {
    let mut builder = from_variables();
    let has = |builder: &AmazonS3Builder, setting: Setting| builder.get_config_value(&setting).is_some();
    let is_given = has(&builder, Setting::AccessKeyId)
        || has(&builder, Setting::WebIdentityTokenFile) && has(&builder, Setting::RoleArn);
    let name = variable("AWS_PROFILE").unwrap_or("default".into());
    let profile = if is_given { profile(&name).unwrap_or_default() } else { profile(&name)? };
    for (key, setting) in [("region", Setting::Region), ("endpoint_url", Setting::Endpoint)] {
        if let Some(value) = profile.get(key).filter(|_| !has(&builder, setting)) {
            builder = builder.with_config(setting, value);
        }
    }
    if is_given {
        return Ok(Configured { builder, token: None });
    }
    if let Some(keys) = keys_of(&name, &profile)? {
        redact::add(&keys.secret_access_key);
        builder =
            builder.with_access_key_id(keys.access_key_id).with_secret_access_key(keys.secret_access_key);
        if let Some(token) = keys.session_token {
            redact::add(&token);
            builder = builder.with_token(token);
        }
        return Ok(Configured { builder, token: None });
    }
    by_role(builder)
}

/// Left to itself, the client would end by asking the instance's metadata service.
fn by_role(builder: AmazonS3Builder) -> Result<Configured, CredentialsError> {
    let has = |setting: Setting| builder.get_config_value(&setting).is_some();
    if has(Setting::ContainerCredentialsFullUri) && !has(Setting::ContainerAuthorizationTokenFile) {
        let mut token = NamedTempFile::new()?;
        token.write_all(variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").unwrap_or_default().as_bytes())?;
        let builder =
            builder.with_config(Setting::ContainerAuthorizationTokenFile, token.path().to_string_lossy());
        return Ok(Configured { builder, token: Some(token) });
    }
    if has(Setting::ContainerCredentialsFullUri) || has(Setting::ContainerCredentialsRelativeUri) {
        return Ok(Configured { builder, token: None });
    }
    let builder = match (variable("GATE_CACHE_INSTANCE_ROLE"), variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"))
    {
        (asked, _) if asked.as_deref() != Some("1") => builder.with_skip_signature(true),
        (_, Some(service)) => builder.with_metadata_endpoint(service.trim_end_matches('/')),
        (_, None) => builder,
    };
    Ok(Configured { builder, token: None })
}
