//! What the repository says must be checked, for a check that compares it with its base.

/// A tool, and where it is configured.
pub struct Configured {
    pub name: String,
    pub config: Vec<String>,
    pub runs_tests: bool,
}

/// A check that CI, a hook or a script declares.
#[derive(Default)]
pub struct Command {
    /// The tool that it calls, else its short name.
    pub program: String,
    pub is_tool: bool,
    pub arguments: Vec<String>,
    pub shown: String,
    pub folder: String,
    pub env: Vec<(String, String)>,
    pub may_fail: bool,
    pub is_in_ci: bool,
    pub runs_tests: bool,
    pub file: String,
    pub line: u32,
}

pub struct Declarations {
    pub tools: Vec<Configured>,
    /// `None` where the change touches no file that may declare a check.
    pub before: Option<Vec<Command>>,
    pub after: Vec<Command>,
}
