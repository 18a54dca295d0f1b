//! Tests that drive the binary. Those under `real` need the tools that `scripts/real-tests` installs.

#[macro_use]
mod support;

mod baseline;
mod cache;
mod claims;
mod commands;
mod declared;
mod flaky;
mod formats;
mod hooks;
mod import;
mod jobs;
mod language;
mod layers;
mod limits;
mod manual;
mod masking;
mod mistakes;
mod models;
mod new_findings;
mod packs;
mod policy;
mod processes;
mod projects;
mod quick_and_check;
mod real;
mod recovery;
mod release;
mod reports;
mod sandbox;
mod schemas;
mod scope;
mod stored;
mod toolchains;
mod tools;
mod tree;
mod unused;
mod verdicts;
mod verify;
