//! What a run says besides its findings, for reports that know only findings.

use crate::record::{Finding, Level, NotChecked, Reason, Run};

/// The reasons that no finding stands for, so that a report of findings alone does not look clean.
pub(super) fn reasons_as_findings(run: &Run) -> Vec<Finding> {
    let finding = |reason: &Reason| Finding {
        step: "verdict".into(),
        fingerprint: crate::text::digest([reason.rule.as_str(), &reason.because]),
        ..Finding::new(Level::Error, format!("{}: {}", reason.verdict, reason.because))
            .rule(Some(&reason.rule))
    };
    run.verdict
        .reasons
        .iter()
        .filter(|reason| {
            run.verdict.exit != 0 && reason.verdict == run.verdict.name && reason.rule != "floor.failed"
        })
        .map(finding)
        .collect()
}

/// What was loosened or not checked, for reports that know only findings. An entry that blocks is among the reasons.
pub(super) fn unchecked_as_findings(run: &Run) -> Vec<Finding> {
    let finding = |entry: &NotChecked| {
        let (file, line) = entry
            .origin
            .rsplit_once(':')
            .map_or((&entry.origin[..], None), |(file, line)| (file, line.parse().ok()));
        let said = Finding::new(Level::Note, format!("not checked: {}: {}", entry.what, entry.reason));
        let said = if file.is_empty() { said } else { said.at(file, line, None) };
        Finding {
            step: "verdict".into(),
            fingerprint: crate::text::digest(["not-checked", &entry.what]),
            ..said.rule(Some("not-checked"))
        }
    };
    let caveat = |said: String| Finding {
        step: "verdict".into(),
        fingerprint: crate::text::digest(["policy", &said]),
        ..Finding::new(Level::Note, said).rule(Some("policy"))
    };
    let unchecked = run.not_checked.iter().filter(|entry| !entry.blocks).map(finding);
    run.policy.caveats().into_iter().map(caveat).chain(unchecked).collect()
}
