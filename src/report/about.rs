//! The record's provenance, in words for people.

use serde::Serialize;

use crate::record::{Run, Threshold};

#[derive(Serialize)]
pub struct Fact {
    label: &'static str,
    text: String,
}

pub fn facts(run: &Run) -> Vec<Fact> {
    let (provenance, policy) = (&run.provenance, &run.policy);
    let mut facts = Vec::new();
    let mut add = |label, text: Option<String>| facts.extend(text.map(|text| Fact { label, text }));
    add("Repository", provenance.repository.clone());
    let branch = provenance.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    add("Commit", provenance.commit.as_ref().map(|commit| format!("{commit}{branch}")));
    add(
        "Tree",
        provenance.clean.map(|is_clean| if is_clean { "clean" } else { "has uncommitted changes" }.into()),
    );
    add("gate", provenance.gate.clone());
    add("Policy", (!policy.name.is_empty()).then(|| policy.summary()));
    let threshold = |one: &Threshold| {
        let lock = if one.locked_by.is_some() { ", locked" } else { "" };
        format!("{} = {} ({}{lock})", one.name, one.value, one.origin)
    };
    let thresholds: Vec<String> =
        policy.thresholds.iter().filter(|one| one.in_rule && one.value.is_number()).map(threshold).collect();
    add("Thresholds", (!thresholds.is_empty()).then(|| thresholds.join("; ")));
    for pack in &provenance.packs {
        let rev = pack.rev.as_ref().map(|rev| format!(" {rev}")).unwrap_or_default();
        add("Pack", Some(format!("{}{rev} at {}", pack.name, pack.commit.as_ref().unwrap_or(&pack.digest))));
    }
    let tool = |(name, versions): (&String, &Vec<String>)| match &versions[..] {
        [] => format!("{name} (version unknown)"),
        _ => format!("{name} {}", versions.join(" and ")),
    };
    let tools: Vec<String> = provenance.tools.iter().map(tool).collect();
    add("Tools", (!tools.is_empty()).then(|| tools.join(", ")));
    facts
}
