//! Tests that drive the binary. Those under `real` need the tools that `scripts/real-tests` installs.

#[macro_use]
mod support;

mod baseline;
mod claims;
mod commands;
mod daily;
mod debt;
mod declared;
mod flaky;
mod formats;
mod import;
mod language;
mod layers;
mod limits;
mod manual;
mod masking;
mod mistakes;
mod models;
mod policy;
mod processes;
mod projects;
mod real;
mod recovery;
mod release;
mod reports;
mod sandbox;
mod schemas;
mod scope;
mod shipped;
mod speed;
mod stored;
mod teams;
mod toolchains;
mod tools;
mod tree;
mod unused;
mod verdicts;
mod verify;
mod vocabulary;
