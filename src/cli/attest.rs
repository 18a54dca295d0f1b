//! `gate attest`: signs what a run says about a commit, and verifies that.

use std::path::{Path, PathBuf};

use super::{Exit, complain, print};
use crate::attest::envelope::{Envelope, PublicKey};
use crate::attest::{self, Statement};
use crate::pipeline::{self, Diagnostic, Diagnostics, Library};
use crate::record::{Run, store};
use crate::repo::Repo;
use crate::text::{self, re};

const LARGEST_FILE: u64 = 16 * text::MIB;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a signed statement of a run's commit, policy and verdict
    Sign {
        /// A run's id, a record's path, or a pipeline's name for its newest run
        #[arg(default_value = "latest")]
        run: String,
        /// An ECDSA P-256 or Ed25519 private key, in PEM
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Exit with 0 only if a signed statement shows that a commit passed a policy
    Verify {
        /// What `gate attest sign` printed
        file: PathBuf,
        /// The signer's public key, in PEM
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// The commit that must have passed
        #[arg(long, value_name = "REF", default_value = "HEAD")]
        commit: String,
        /// The policy that it must have passed: as for `gate run --policy`, or `sha256:DIGEST`
        #[arg(long, value_name = "POLICY")]
        policy: String,
    },
}

pub fn run(command: Command) -> Exit {
    match command {
        Command::Sign { run, key } => sign(&run, &key),
        Command::Verify { file, key, commit, policy } => verify(&file, &key, &commit, &policy),
    }
}

/// Why a key or an attestation cannot be used.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, std::io::Error),
    #[error("{} is not a DSSE envelope: {}", .0.display(), .1)]
    NoEnvelope(PathBuf, serde_json::Error),
    #[error("this key did not sign it, or it was changed since")]
    NotSigned,
    #[error("it is not a statement that gate made: {0}")]
    NoStatement(serde_json::Error),
}

impl From<Unusable> for Diagnostics {
    fn from(error: Unusable) -> Self {
        error.to_string().into()
    }
}

fn read(path: &Path) -> Result<String, Unusable> {
    text::read(path, LARGEST_FILE).map_err(|error| Unusable::Unreadable(path.to_owned(), error))
}

fn sign(which: &str, key: &Path) -> Exit {
    let missing =
        || Diagnostic::new(format!("there is no run `{which}`")).help("run the pipeline first".to_owned());
    let run: Run = store::load(&store::locate(&super::repo()?.root, which).ok_or_else(missing)?)?;
    let statement = Statement::of(&run).map_err(|why| format!("cannot sign: {why}"))?;
    let payload = serde_json::json!(statement).to_string();
    let envelope = Envelope::sign(payload.as_bytes(), &read(key)?)
        .map_err(|error| format!("{}: {error}", key.display()))?;
    for objection in attest::objections(&run) {
        eprintln!("warning: this attestation will not verify, because {}", text::inert(&objection));
    }
    print(&format!("{}\n", serde_json::json!(envelope)))
}

/// A full id needs no checkout.
fn commit_id(repo: &Repo, name: &str) -> Result<String, Diagnostics> {
    if re!("^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$").is_match(name) {
        return Ok(name.to_lowercase());
    }
    Ok(repo.commit_named(name)?.ok_or_else(|| format!("`{name}` is not a commit in this repository"))?)
}

fn verify(file: &Path, key: &Path, commit: &str, policy: &str) -> Exit {
    let repo = super::repo()?;
    let public = PublicKey::from_pem(&read(key)?).map_err(|error| format!("{}: {error}", key.display()))?;
    let commit = commit_id(&repo, commit)?;
    let digest = match policy.starts_with("sha256:") {
        true => policy.to_lowercase(),
        false => pipeline::identify_policy(policy, &Library::of(&repo))?.digest,
    };

    let faults = match statement_in(file, &public) {
        Ok(statement) => match statement.mismatches(&commit, &digest) {
            faults if faults.is_empty() => {
                let lines: Vec<String> = statement.summary().iter().map(|line| text::inert(line)).collect();
                return print(&format!("verified {commit:.12}: {}\n", lines.join("\n  ")));
            }
            faults => faults,
        },
        Err(fault) => vec![fault.to_string()],
    };
    let refusal = |fault: &String| Diagnostic::new(format!("not verified: {}", text::inert(fault)));
    complain(&Diagnostics(faults.iter().map(refusal).collect()));
    Ok(1)
}

fn statement_in(file: &Path, key: &PublicKey) -> Result<Statement, Unusable> {
    let envelope: Envelope =
        serde_json::from_str(&read(file)?).map_err(|error| Unusable::NoEnvelope(file.to_owned(), error))?;
    let payload = envelope.open(key).ok_or(Unusable::NotSigned)?;
    serde_json::from_slice(&payload).map_err(Unusable::NoStatement)
}
