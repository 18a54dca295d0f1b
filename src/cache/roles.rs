//! Temporary keys for an AWS role: that of a web identity, of a container, or of the instance.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::{http, text};

const PATIENCE: Duration = Duration::from_secs(5);
const CONTAINER_SERVICE: &str = "http://169.254.170.2";
const INSTANCE_SERVICE: &str = "http://169.254.169.254";

#[derive(Debug, thiserror::Error)]
pub enum RoleError {
    #[error(transparent)]
    Address(#[from] http::AddressError),
    #[error("the role's keys could not be fetched: {0}")]
    Request(#[from] ureq::Error),
    #[error("the role's keys could not be fetched: the service answers {0}")]
    Refused(u16),
    #[error("the role's keys cannot be read: {0}")]
    Answer(#[from] serde_json::Error),
    #[error("the token for the role cannot be read: {0}")]
    Token(#[from] std::io::Error),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    #[serde(alias = "Token")]
    pub session_token: Option<String>,
}

pub struct WebIdentity {
    role: String,
    token_file: String,
}

/// CI gives a fork its secrets as empty strings, which mean that there are none.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn token_in(file: &str) -> Result<String, RoleError> {
    Ok(text::read(file.as_ref(), text::MIB)?.trim().to_owned())
}

fn ask(method: &str, address: &str, headers: &[(&str, &str)], body: &str) -> Result<String, RoleError> {
    let mut request = ureq::http::Request::builder().method(method).uri(address);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let request = request.body(body).map_err(ureq::Error::from)?;
    let mut answer = http::client(&http::url(address)?, PATIENCE).run(request)?;
    if !answer.status().is_success() {
        return Err(RoleError::Refused(answer.status().as_u16()));
    }
    Ok(answer.body_mut().read_to_string()?)
}

pub fn web_identity() -> Option<WebIdentity> {
    Some(WebIdentity {
        role: variable("AWS_ROLE_ARN")?,
        token_file: variable("AWS_WEB_IDENTITY_TOKEN_FILE")?,
    })
}

impl WebIdentity {
    pub fn assume(&self, region: &str) -> Result<Keys, RoleError> {
        let service =
            variable("AWS_ENDPOINT_URL_STS").unwrap_or(format!("https://sts.{region}.amazonaws.com"));
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", "AssumeRoleWithWebIdentity")
            .append_pair("Version", "2011-06-15")
            .append_pair("RoleArn", &self.role)
            .append_pair("RoleSessionName", &variable("AWS_ROLE_SESSION_NAME").unwrap_or("gate".into()))
            .append_pair("WebIdentityToken", &token_in(&self.token_file)?)
            .finish();
        let headers = [("accept", "application/json"), ("content-type", "application/x-www-form-urlencoded")];
        let answer: Value = serde_json::from_str(&ask("POST", &service, &headers, &form)?)?;
        let result = &answer["AssumeRoleWithWebIdentityResponse"]["AssumeRoleWithWebIdentityResult"];
        Ok(Keys::deserialize(&result["Credentials"])?)
    }
}

/// The container's role or, only where the user asks for it, the instance's.
pub fn of_machine() -> Result<Option<Keys>, RoleError> {
    let relative =
        variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{CONTAINER_SERVICE}{path}"));
    match relative.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
        Some(address) => of_container(&address).map(Some),
        None if variable("GATE_CACHE_INSTANCE_ROLE").as_deref() == Some("1") => of_instance().map(Some),
        None => Ok(None),
    }
}

fn of_container(address: &str) -> Result<Keys, RoleError> {
    let token = match variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(file) => Some(token_in(&file)?),
        None => variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    let header = token.as_deref().map(|token| ("authorization", token));
    Ok(serde_json::from_str(&ask("GET", address, header.as_slice(), "")?)?)
}

fn of_instance() -> Result<Keys, RoleError> {
    let service = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or(INSTANCE_SERVICE.into());
    let latest = format!("{}/latest", service.trim_end_matches('/'));
    let token =
        ask("PUT", &format!("{latest}/api/token"), &[("x-aws-ec2-metadata-token-ttl-seconds", "600")], "")?;
    let (roles, headers) = (
        format!("{latest}/meta-data/iam/security-credentials/"),
        [("x-aws-ec2-metadata-token", token.trim())],
    );
    let role = ask("GET", &roles, &headers, "")?;
    Ok(serde_json::from_str(&ask("GET", &format!("{roles}{}", role.trim()), &headers, "")?)?)
}
