//! Why output cannot be trusted. Each message follows "the report cannot be read as FORMAT: ".

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it holds no {0}")]
    HoldsNo(&'static str),
    #[error("it holds no <{0}> element")]
    NoElement(&'static str),
    #[error("{part} has no {lacks}")]
    Incomplete { part: &'static str, lacks: &'static str },
    #[error("it is over the limit of {most} {unit}")]
    OverLimit { most: usize, unit: &'static str },

    #[error("its JSON is cut short")]
    JsonCutShort,
    #[error("its JSON is not valid at line {0}")]
    JsonInvalid(usize),
    #[error("its JSON has another shape: {0}")]
    JsonShape(serde_json::Error),
    #[error("its XML is cut short")]
    XmlCutShort,
    #[error("its XML is cut short or not valid at line {line}: {cause}")]
    XmlInvalid { line: usize, cause: quick_xml::Error },
    #[error("its XML is over the limit of {0} levels")]
    XmlTooDeep(usize),

    #[error("it has no {0}, so the run did not finish")]
    Unfinished(&'static str),
    #[error("the tool reports an error: {0}")]
    ToolError(String),
    #[error("the run was interrupted")]
    Interrupted,
    #[error("it plans {planned} tests but reports {reported}")]
    PlanDiffers { planned: u64, reported: u64 },
    #[error("it is cut short: {0} has no result")]
    NoResult(String),
    #[error("the build did not finish")]
    BuildUnfinished,
    #[error("the build failed outside the compiler")]
    BuildFailed,

    #[error("line {0} is cut short, or not a valid record")]
    BadRecord(usize),
    #[error("it is cut short: its last record has no end")]
    RecordCutShort,
    #[error("the {part} of {file} is not valid")]
    BadCoverage { part: &'static str, file: String },
    #[error("{0} was transformed before it ran, with no source map")]
    NoSourceMap(String),

    #[error(transparent)]
    Pattern(#[from] BadPattern),
    #[error("as {format} output, {cause}")]
    As { format: &'static str, cause: Box<Self> },
}

pub const NO_SUMMARY: Unreadable = Unreadable::Unfinished("summary");

/// A mistake in a line format's pattern.
#[derive(Debug, thiserror::Error)]
pub enum BadPattern {
    #[error("{}", crate::text::regex_fault(.0))]
    Syntax(#[from] regex::Error),
    #[error("unknown group `{name}`")]
    UnknownGroup { name: String, help: String },
}

impl BadPattern {
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Syntax(_) => None,
            Self::UnknownGroup { help, .. } => Some(help.clone()),
        }
    }
}
