use schemars::JsonSchema;
use serde::Deserialize;

/// Globs that say what files are.
#[derive(Clone, Debug, Default, Deserialize, serde::Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Paths {
    /// Code that coverage reports should name.
    pub source: Vec<String>,
    /// Test files.
    pub tests: Vec<String>,
    /// Documents.
    pub docs: Vec<String>,
    /// Code that configures a tool, which no test runs.
    pub config: Vec<String>,
    /// Vendored code and fixtures, which hold no project.
    pub foreign: Vec<String>,
    /// gate's own reports, which are no part of the tree that it judges.
    pub reports: Vec<String>,
    /// What tools and editors leave behind. While git does not track one, it may change during a run.
    pub leftovers: Vec<String>,
    /// Files that a tool writes anew on each run, and that projects track all the same.
    pub regenerated: Vec<String>,
    /// Files that hold credentials, in lower case. No model is shown one.
    pub private: Vec<String>,
}

impl Paths {
    /// Those of `tests` that tell a test file by its name, wherever it lies.
    pub fn test_names(&self) -> Vec<String> {
        self.tests.iter().filter(|glob| glob.contains('*') && !glob.contains('/')).cloned().collect()
    }
}
