//! Built-in checks. Each measures and reports; what that means for the verdict is the pipeline's to say.

mod api;
mod browser;
mod budgets;
mod bundle;
mod catalogue;
mod change;
mod checklist;
mod claims;
mod container;
mod design;
mod diff_patterns;
mod env_vars;
mod hygiene;
mod identity;
mod integrity;
mod licenses;
mod login;
mod manual;
mod markdown;
mod measured;
mod mutation;
mod options;
mod read_report;
mod requirements;
mod rubric;
mod secrets;
mod security_report;
mod spec;
pub mod syntax;
mod tasks;
mod untidy;

pub use browser::Packages as BrowserPackages;
pub use catalogue::{ALL, find, has_template, merge};
pub use manual::{describe_options, manual};
pub use measured::Measured;
