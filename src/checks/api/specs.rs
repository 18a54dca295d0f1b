//! Reads the operations of a spec in either form.

use super::operation::{Operation, is_markdown};
use super::{interfaces, openapi};
use crate::doubt::Doubt;
use crate::host::Host;

/// The operations of all the files.
pub fn operations(host: &Host, files: &[String]) -> Result<Vec<Operation>, Doubt> {
    let mut all = Vec::new();
    for file in files.iter().filter(|file| !file.is_empty()).map(|file| host.resolve(file)) {
        let own =
            if is_markdown(&file) { interfaces::read(host, &file)? } else { openapi::read(host, &file)? };
        if own.is_empty() {
            return Err(Doubt::new(
                format!("no operation was found in {file}"),
                "describe each one in it, as in `GET /health`",
            ));
        }
        all.extend(own);
    }
    Ok(all)
}

pub fn described(host: &Host, files: &[String]) -> Result<Vec<Operation>, Doubt> {
    Some(operations(host, files)?)
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Doubt::new("no description of the API is given", "set `with.specs`"))
}
