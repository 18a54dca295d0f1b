use super::globs::GlobError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RepoError {
    #[error("`git {0}` failed: {1}")]
    Git(String, String),
    #[error("the base `{0}` is not a commit in this repository")]
    UnknownBase(String),
    #[error("{0}")]
    Files(String),
    #[error(transparent)]
    Glob(#[from] GlobError),
    #[error(transparent)]
    ImportPattern(#[from] regex::Error),
}
