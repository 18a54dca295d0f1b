use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How grave the tool says a finding is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Error,
    Warning,
    Note,
}

impl Level {
    /// Reads the many words that tools use. An unknown word is an error, so that it cannot pass.
    pub fn from_word(word: &str) -> Self {
        match word.trim().to_lowercase().as_str() {
            "w" | "warn" | "warning" | "minor" | "low" => Self::Warning,
            "i" | "n" | "note" | "notice" | "info" | "information" | "hint" | "help" | "style" | "none"
            | "ignore" => Self::Note,
            _ => Self::Error,
        }
    }

    /// The severity when no rule says otherwise.
    pub fn severity(self) -> Severity {
        match self {
            Self::Error => Severity::High,
            Self::Warning => Severity::Low,
            Self::Note => Severity::Info,
        }
    }
}

/// How grave the team says a finding is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    Medium,
    #[default]
    High,
    Critical,
}

impl Severity {
    /// Worst first.
    pub const ALL: [Self; 5] = [Self::Critical, Self::High, Self::Medium, Self::Low, Self::Info];

    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}

/// What kind of fault a finding is. Only `lint` and `import` can be old debt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    #[default]
    Lint,
    Syntax,
    Type,
    Build,
    Test,
    Import,
    /// A command that failed without saying why.
    Crash,
    /// Something gate itself has to say about the run.
    Notice,
}

/// The test that a finding is about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TestInfo {
    /// The name that the runner knows the test by.
    pub name: String,
    pub expected: Option<String>,
    pub actual: Option<String>,
    /// The class, package or binary that holds the test.
    pub suite: Option<String>,
    /// The file that defines the test, which may not be where it failed.
    pub file: Option<String>,
    /// The first lines of the stack.
    pub stack: Vec<String>,
}

/// One thing that a check found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Finding {
    pub step: String,
    pub stage: Option<String>,
    pub severity: Severity,
    pub level: Level,
    pub category: Category,
    /// Relative to the repository's root.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub rule: Option<String>,
    pub message: String,
    pub suggestion: Option<String>,
    /// Whether `gate fix` would fix it, as far as the tool tells.
    pub fixable: bool,
    pub test: Option<TestInfo>,
    /// Names the finding across runs, also when its line moves.
    pub fingerprint: String,
    /// The failure's own text, at most 2,048 bytes.
    pub detail: Option<String>,
    /// The line of source that it points at.
    pub source: Option<String>,
    /// Whether it is new with the change; null when nothing asked.
    pub new: Option<bool>,
    /// Why the severity is not the usual one.
    pub reason: Option<String>,
    /// Whatever a step's `findings` expression attached.
    pub data: serde_json::Value,
}

impl Finding {
    pub const DETAIL_BYTES: usize = 2048;
    /// The rule of a failure outside any one test.
    pub const SUITE_ERROR: &str = "suite-error";
    /// The rule of a finding that stands for failures which a tool counted and did not describe.
    pub const UNNAMED_FAILURES: &str = "unnamed-failures";
    /// The names that expressions may use.
    pub const FIELDS: &[&str] = &[
        "step",
        "stage",
        "severity",
        "level",
        "category",
        "file",
        "line",
        "column",
        "rule",
        "message",
        "suggestion",
        "fixable",
        "test",
        "fingerprint",
        "detail",
        "source",
        "new",
        "reason",
        "data",
    ];

    pub fn new(level: Level, message: impl Into<String>) -> Self {
        Self { level, severity: level.severity(), message: message.into(), ..Self::default() }
    }

    /// Tools say "no line" with 0, and "no file" with an empty name.
    pub fn at(self, file: &str, line: Option<u32>, column: Option<u32>) -> Self {
        let file = (!file.is_empty()).then(|| file.to_owned());
        Self { file, line: line.filter(|n| *n > 0), column: column.filter(|n| *n > 0), ..self }
    }

    pub fn rule(self, rule: Option<&str>) -> Self {
        Self { rule: rule.filter(|rule| !rule.is_empty()).map(str::to_owned), ..self }
    }

    pub fn category(self, category: Category) -> Self {
        Self { category, ..self }
    }

    pub fn suggestion(self, suggestion: Option<&str>) -> Self {
        Self { suggestion: suggestion.filter(|text| !text.is_empty()).map(str::to_owned), ..self }
    }

    pub fn fixable(self, fixable: bool) -> Self {
        Self { fixable, ..self }
    }

    pub fn detail(self, text: &str) -> Self {
        let text = text.trim_matches('\n').trim_end();
        Self { detail: (!text.is_empty()).then(|| crate::text::clip(text, Self::DETAIL_BYTES)), ..self }
    }

    /// The message, led by its test's name.
    pub fn headline(&self) -> String {
        self.test
            .iter()
            .map(|test| test.name.as_str())
            .chain([self.message.as_str()])
            .collect::<Vec<_>>()
            .join(": ")
    }

    /// `STEP/RULE`, without the step's project or index.
    pub fn check_name(&self) -> String {
        self.step.split('[').take(1).chain(self.rule.as_deref()).collect::<Vec<_>>().join("/")
    }

    /// Whether it is what `unverified = "warn"` makes of a step, and not something that the step found.
    pub fn is_unverified_warning(&self) -> bool {
        self.fingerprint == crate::text::digest([self.step.as_str(), "unverified"])
    }

    /// `file:line`, as far as it has them.
    pub fn place(&self) -> Option<String> {
        self.file.as_ref().map(|file| self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }

    /// Keeps it from blocking.
    pub fn excuse(&mut self, why: &str) {
        if self.severity > Severity::Low {
            (self.severity, self.reason) = (Severity::Low, Some(why.to_owned()));
        }
    }

    pub fn is_failed_test(&self) -> bool {
        self.test.is_some() && self.level == Level::Error
    }
}
