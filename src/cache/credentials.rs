//! Who gate is to a bucket, and where that lies: from variables, a profile or a role.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rusty_s3::Credentials;

use super::roles::{self, Keys, RoleError, variable};
use crate::record::redact;
use crate::text;

const USUAL_REGION: &str = "us-east-1";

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
    Role(#[from] RoleError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub struct Configured {
    pub endpoint: String,
    pub region: String,
    /// Without them, requests are not signed.
    pub credentials: Option<Credentials>,
}

type Profile = HashMap<String, String>;

fn from_variables() -> Option<Keys> {
    Some(Keys {
        access_key_id: variable("AWS_ACCESS_KEY_ID")?,
        secret_access_key: variable("AWS_SECRET_ACCESS_KEY")?,
        session_token: variable("AWS_SESSION_TOKEN"),
    })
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
/// the instance's role if that is asked for.
pub fn configure() -> Result<Configured, CredentialsError> {
    let given = from_variables();
    let name = variable("AWS_PROFILE").unwrap_or("default".into());
    let profile = match profile(&name) {
        Err(_) if given.is_some() || roles::web_identity().is_some() => Profile::new(),
        found => found?,
    };
    let setting = |variables: &[&str], key: &str| {
        variables.iter().find_map(|name| variable(name)).or_else(|| profile.get(key).cloned())
    };
    let region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region").unwrap_or(USUAL_REGION.into());
    let endpoint = setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT", "AWS_ENDPOINT_URL"], "endpoint_url")
        .unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));

    let keys = match (given, roles::web_identity()) {
        (Some(keys), _) => Some(keys),
        (None, Some(identity)) => Some(identity.assume(&region)?),
        (None, None) => match keys_of(&name, &profile)? {
            Some(keys) => Some(keys),
            None => roles::of_machine()?,
        },
    };
    Ok(Configured { endpoint, region, credentials: keys.map(masked) })
}

fn masked(keys: Keys) -> Credentials {
    redact::add(&keys.secret_access_key);
    match keys.session_token {
        Some(token) => {
            redact::add(&token);
            Credentials::new_with_token(keys.access_key_id, keys.secret_access_key, token)
        }
        None => Credentials::new(keys.access_key_id, keys.secret_access_key),
    }
}
