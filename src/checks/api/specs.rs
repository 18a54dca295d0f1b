//! Reads the operations of a spec in either form.

use super::operation::{Operation, is_markdown};
use super::{interfaces, openapi};
use crate::host::Host;
use crate::unverified::Unverified;

/// The operations of all the files.
pub fn operations(host: &Host, files: &[String]) -> Result<Vec<Operation>, Unverified> {
    let mut all = Vec::new();
    for file in files.iter().filter(|file| !file.is_empty()).map(|file| host.resolve(file)) {
        let own =
            if is_markdown(&file) { interfaces::read(host, &file)? } else { openapi::read(host, &file)? };
        if own.is_empty() {
            return Err(Unverified::new(
                format!("no operation was found in {file}"),
                "describe each one in it, as in `GET /health`",
            ));
        }
        all.extend(own);
    }
    Ok(all)
}

pub fn described(host: &Host, files: &[String]) -> Result<Vec<Operation>, Unverified> {
    Some(operations(host, files)?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Unverified::new("no description of the API is given", "set `with.specs`"))
}
