//! Why a report cannot be made or written.

use std::path::PathBuf;

use crate::expr::ExprError;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("the report `{name}` cannot be made: {cause}")]
    Render { name: String, cause: Cause },
    #[error("cannot write the report {}: {cause}", path.display())]
    Write { path: PathBuf, cause: Cause },
    #[error("the record's reports cannot be read: {0}")]
    Definition(serde_json::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("there is none of that name; {help}")]
    Unknown { help: String },
    #[error("it is not a valid JSON object, and is left as it is: {0}")]
    NoObject(serde_json::Error),
    #[error("its `value` must be a table")]
    NoTable,
    #[error("the template does not give JSON: {0}")]
    NoJson(serde_json::Error),
    #[error(transparent)]
    Expression(#[from] ExprError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// Of the library that writes the format.
    #[error(transparent)]
    Format(Box<dyn std::error::Error + Send + Sync>),
}

impl Cause {
    pub fn format(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Format(error.into())
    }
}

impl From<ReportError> for crate::pipeline::Diagnostics {
    fn from(error: ReportError) -> Self {
        error.to_string().into()
    }
}
