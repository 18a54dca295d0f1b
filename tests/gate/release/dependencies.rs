//! Known vulnerabilities and licences, with stand-ins for the tools.

use serde_json::json;

use super::{Judged, project};
use crate::support::Repo;

fn with_advisory(score: &str) -> Repo {
    let package = json!({
        "package": { "name": "left", "version": "1.0.0" },
        "vulnerabilities": [{ "id": "GHSA-1", "summary": "It runs code" }],
        "groups": [{ "ids": ["GHSA-1"], "max_severity": score }],
    });
    let report = json!({ "results": [{ "source": { "path": "README.md" }, "packages": [package] }] });
    let repo = project();
    repo.tool("osv-scanner", &format!("echo '{report}'; exit 1"));
    repo
}

#[test]
fn a_vulnerability_counts_by_its_rating_once_an_audit_is_asked_for() {
    with_advisory("9.8").run("release").is("SHIP");
    for (score, verdict) in [("9.8", "NO-SHIP"), ("", "NO-SHIP"), ("7.5", "CONDITIONAL"), ("5.0", "SHIP")] {
        let run = with_advisory(score).run("release --audit=osv-scanner").is(verdict);
        has!(run.messages(), "left 1.0.0 has the vulnerability GHSA-1", "It runs code");
    }
}

#[test]
fn a_waiver_of_a_vulnerability_expires() {
    for (until, verdict) in [("2999-01-01", "SHIP"), ("2020-01-01", "NO-SHIP")] {
        let waiver =
            format!("{{ match.rule = 'GHSA-1', set = 'low', reason = 'not reachable', until = '{until}' }}");
        let repo = with_advisory("9.8");
        repo.write(".gate/release.toml", format!("extends = ['gate:release']\nseverity.left = {waiver}"));
        repo.run("release --audit=osv-scanner").is(verdict);
    }
}

#[test]
fn an_audit_that_ends_with_an_error_of_its_own_is_unverified() {
    for script in ["echo no route >&2; exit 127", "echo '{\"results\": []}'; exit 127", "exit 129", "exit 1"]
    {
        let repo = project();
        repo.tool("osv-scanner", script);
        assert_eq!(repo.run("release --audit=osv-scanner").is("BLOCKED").status("osv-scanner"), "unverified");
    }
}

#[test]
fn each_installed_dependency_needs_an_allowed_licence() {
    let repo = Repo::with(
        "steps.a = { uses = 'licenses', with = { ecosystem = 'node', allow = ['mit', 'BSD-*'] } }",
    );
    repo.write("package.json", r#"{"dependencies": {"either": "*"}, "devDependencies": {"tool": "*"}}"#);
    has!(repo.run("p").is("BLOCKED").reasons(), "either is not installed");
    for (folder, rest) in [
        (
            "either",
            r#""license": "(GPL-3.0 OR MIT)", "dependencies": {"both": "*", "old": "*", "silent": "*"}"#,
        ),
        ("either/node_modules/both", r#""license": "MIT AND GPL-3.0", "dependencies": {"either": "*"}"#),
        ("old", r#""licenses": [{"type": "BSD-2-Clause"}]"#),
        (
            "silent",
            r#""optionalDependencies": {"absent": "*"}, "peerDependencies": {"peer": "*", "gone": "*"}"#,
        ),
        ("peer", r#""license": "SSPL-1.0""#),
        ("tool", r#""license": "AGPL-3.0""#),
    ] {
        let name = folder.rsplit('/').next().unwrap();
        repo.write(
            &format!("node_modules/{folder}/package.json"),
            format!(r#"{{"name": "{name}", "version": "1", {rest}}}"#),
        );
    }
    let expected = "both 1 has the licence MIT AND GPL-3.0, which is not allowed\npeer 1 has the licence SSPL-1.0, which is not allowed\nsilent 1 states no licence\n";
    assert_eq!(repo.run("p").is("FAIL").messages(), expected);
}
