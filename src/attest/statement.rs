//! An in-toto statement whose predicate is SLSA's verification summary.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::record::{PackVersion, Run, ScopeKind, Threshold, Waiver};

const STATEMENT: &str = "https://in-toto.io/Statement/v1";
const SUMMARY: &str = "https://slsa.dev/verification_summary/v1";
const VERIFIER: &str = "pkg:cargo/gate-cli";
const PASSED: &str = "PASSED";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Resource>,
    predicate_type: String,
    predicate: Summary,
}

#[derive(Serialize, Deserialize)]
struct Resource {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uri: Option<String>,
    digest: IndexMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    verifier: Verifier,
    time_verified: String,
    resource_uri: String,
    policy: Resource,
    verification_result: String,
    /// gate judges no SLSA level.
    verified_levels: Vec<String>,
    /// in-toto asks that a field which a predicate does not define has a URI for its name.
    #[serde(rename = "pkg:cargo/gate-cli#run")]
    run: Details,
}

#[derive(Serialize, Deserialize)]
struct Verifier {
    id: String,
    version: IndexMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Details {
    pipeline: String,
    verdict: String,
    /// Why the result is `FAILED`.
    objections: Vec<String>,
    /// Policies that were merged before the one that is named, and may have changed what that does not lock.
    earlier_policies: Vec<String>,
    /// Those that a rule reads or a flag has set.
    thresholds: Vec<Threshold>,
    waivers: Vec<Waiver>,
    not_checked: Vec<String>,
}

/// Why a run does not show that its commit passed its policy.
pub fn objections(run: &Run) -> Vec<String> {
    let policy = &run.policy;
    let all = [
        (run.verdict.exit != 0, format!("the verdict is {}", run.verdict.name)),
        (run.partial, "the run was partial".to_owned()),
        (
            run.scope.kind != ScopeKind::Full,
            "the run checked only a change, without `--scope full`".to_owned(),
        ),
        (policy.warn_only, "the run was warn-only".to_owned()),
        (!policy.loosened.is_empty(), format!("the run was loosened by {}", policy.loosening_flags())),
        (run.provenance.clean != Some(true), "the tree had uncommitted changes".to_owned()),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why).collect()
}

fn policy_of(run: &Run) -> Option<Resource> {
    let (algorithm, digest) = run.policy.digest.split_once(':')?;
    let pack = run.provenance.packs.iter().find(|pack| Some(&pack.name) == run.policy.pack.as_ref());
    let in_git = |pack: &PackVersion| {
        let (_, file) = run.policy.name.split_once(':')?;
        let place = crate::repo::plain_name(&pack.url);
        let scheme = if place.starts_with(['/', '.']) { "file" } else { "https" };
        Some(format!("git+{scheme}://{place}@{}#{file}.toml", pack.commit.as_ref()?))
    };
    Some(Resource {
        name: run.policy.name.clone(),
        uri: Some(pack.and_then(in_git).unwrap_or_else(|| format!("{VERIFIER}#{}", run.policy.name))),
        digest: [(algorithm.to_owned(), digest.to_owned())].into(),
    })
}

impl Statement {
    pub fn of(run: &Run) -> Result<Self, &'static str> {
        let provenance = &run.provenance;
        let policy = policy_of(run).ok_or("the record names no policy; run the pipeline again")?;
        let commit = provenance.commit.clone().ok_or("the run judged no commit")?;
        let mut digest: IndexMap<String, String> = [("gitCommit".to_owned(), commit.clone())].into();
        digest.extend(provenance.tree.clone().map(|tree| ("gitTree".to_owned(), tree)));
        let resource_uri = match &provenance.repository {
            Some(name) => format!("git+https://{name}@{commit}"),
            None => format!("urn:git:{commit}"),
        };

        let objections = objections(run);
        let version = provenance.gate.iter().map(|version| ("gate".to_owned(), version.clone())).collect();
        let predicate = Summary {
            verifier: Verifier { id: VERIFIER.to_owned(), version },
            time_verified: run.completed_at.clone(),
            resource_uri,
            policy,
            verification_result: if objections.is_empty() { PASSED } else { "FAILED" }.to_owned(),
            verified_levels: vec![
                if objections.is_empty() { "SLSA_BUILD_LEVEL_UNEVALUATED" } else { "FAILED" }.to_owned(),
            ],
            run: Details {
                pipeline: run.pipeline.clone(),
                verdict: run.verdict.name.clone(),
                objections,
                earlier_policies: run.policy.earlier.clone(),
                thresholds: run
                    .policy
                    .thresholds
                    .iter()
                    .filter(|one| one.in_rule || one.origin == Threshold::FROM_FLAG)
                    .cloned()
                    .collect(),
                waivers: run.waivers.clone(),
                not_checked: run.not_checked.iter().map(|entry| entry.what.clone()).collect(),
            },
        };
        let name = provenance.repository.clone().unwrap_or(commit);
        let subject = vec![Resource { name, uri: None, digest }];
        Ok(Self { kind: STATEMENT.to_owned(), subject, predicate_type: SUMMARY.to_owned(), predicate })
    }

    /// Why it does not say that this commit passed the policy with this digest.
    pub fn mismatches(&self, commit: &str, policy_digest: &str) -> Vec<String> {
        let summary = &self.predicate;
        if self.kind != STATEMENT || self.predicate_type != SUMMARY || summary.verifier.id != VERIFIER {
            return vec!["it is not a verification summary that gate made".to_owned()];
        }
        let mut all = Vec::new();
        let commits: Vec<&str> = self
            .subject
            .iter()
            .filter_map(|subject| subject.digest.get("gitCommit"))
            .map(String::as_str)
            .collect();
        if !commits.contains(&commit) {
            all.push(format!("it is about the commit {:.12}, and not {commit:.12}", commits.join(", ")));
        }
        let digest = format!("sha256:{}", summary.policy.digest.get("sha256").map_or("", String::as_str));
        if digest != policy_digest {
            let (name, place) = (&summary.policy.name, summary.policy.uri.as_deref().unwrap_or_default());
            all.push(format!(
                "its policy is {name} ({digest}, from {place}), and the one asked for is {policy_digest}"
            ));
        }
        all.extend(summary.run.objections.iter().cloned());
        if summary.verification_result != PASSED && summary.run.objections.is_empty() {
            all.push(format!("its result is {}", summary.verification_result));
        }
        all
    }

    /// What it says of a run that passed, a line for each fact.
    pub fn summary(&self) -> Vec<String> {
        let (summary, run) = (&self.predicate, &self.predicate.run);
        let mut lines =
            vec![format!("{} under {}, at {}", run.verdict, summary.policy.name, summary.time_verified)];
        lines.push(format!("pipeline: {}", run.pipeline));
        lines.extend(run.earlier_policies.iter().map(|name| format!("merged before it: {name}")));
        let by_flag = run.thresholds.iter().filter(|one| one.origin == Threshold::FROM_FLAG);
        lines.extend(by_flag.map(|one| format!("set by a flag: {} = {}", one.name, one.value)));
        lines.extend(run.waivers.iter().map(|waiver| format!("waiver: {}", waiver.summary())));
        lines.extend(run.not_checked.iter().map(|what| format!("not checked: {what}")));
        lines
    }
}
