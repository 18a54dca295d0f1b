//! Documents that are not tidy, and files that only share a name with one.

use super::{Judged, check, project};

const HEAD: &str = "| ID | Severity | Finding | Status |\n";
const TABLE: &str = "| ID | Severity | Finding | Status |\n|-|-|-|-|\n| 0 | LOW | A banner | Fixed |\n";
const OPEN: &str = "| 1 | CRITICAL | Anyone can read any note | Open |\n";

#[test]
fn an_open_critical_is_read_wherever_it_can_be() {
    let repo = check("security-report", "files = 'r.md'");
    let fixed = |status: &str| format!("{TABLE}{}", OPEN.replace("Open", status));
    for (written, line) in [
        (format!("{HEAD}|-|-|\n{OPEN}"), 3),
        (format!("{HEAD}{OPEN}"), 2),
        (OPEN.to_owned(), 1),
        (format!("{TABLE}\n{OPEN}"), 5),
        (format!("| ID | Note |\n|-|-|\n{OPEN}"), 3),
        (format!("```markdown\n{TABLE}{OPEN}```\n"), 5),
        (format!("<details><summary>More</summary>\n{TABLE}{OPEN}</details>\n"), 5),
        (
            format!(
                "{TABLE}\n<details>\n<summary><b>S-1 CRITICAL</b>: any note</summary>\nSteps.\n</details>\n"
            ),
            6,
        ),
        ("# Report\n### CRITICAL — SQL injection in the search\n".to_owned(), 2),
        ("# Report\n### Short key (High–Critical)\nIt is short.\n".to_owned(), 2),
        (fixed("Fixed in the next release"), 4),
        (fixed("Resolved (planned for May)"), 4),
        (fixed("Fixed by Friday"), 4),
    ] {
        let run = repo.write("r.md", &written).resave("r.md").run("p");
        assert_eq!(run.findings(), [format!("high a r.md:{line} critical-open")], "{written}");
    }
}

#[test]
fn what_looks_grave_and_cannot_be_read_is_unverified_with_its_line() {
    let repo = check("security-report", "files = 'r.md'");
    for (stray, line) in [
        (format!("```\n{OPEN}```"), 6),
        ("    HIGH: anyone can read any note".to_owned(), 5),
        ("<table><tr><td>Critical</td><td>Any note</td></tr></table>".to_owned(), 5),
        ("### A (low)\nStatus: fixed\n\nS-2 is CRITICAL and lets anyone in.".to_owned(), 8),
    ] {
        has!(
            repo.write("r.md", format!("{TABLE}\n{stray}\n")).run("p").is("BLOCKED").reasons(),
            &format!("r.md:{line}:")
        );
    }
}

#[test]
fn summaries_legends_and_headings_are_no_findings() {
    let repo = check("security-report", "files = 'r.md'");
    let fixed = "### Weak key\n**Severity:** Critical\n**Impact:** High\n**Status:** Resolved\n";
    for other in [
        "| Severity | Count | Summary |\n|-|-|-|\n| CRITICAL | 1 | Weak key |\n",
        "| Severity | Definition |\n|-|-|\n| CRITICAL | Fix within a day |\n",
        "## HIGH severity concerns\nNone.\n",
        "## CRITICAL — fix before release\nNone.\n",
        "There are no CRITICAL or HIGH findings.\n\n```\nnpm audit --audit-level=high\n```\n",
        "| Check | Risk |\n|-|-|\n| Queries | None |\n",
        "<!-- | 1 | CRITICAL | An example | Open | -->\n",
    ] {
        let run = repo.write("r.md", format!("# Report\n{other}\n## Findings\n{fixed}")).run("p");
        assert_eq!((run.status("a"), run.findings()), ("passed", vec![]), "{other}\n{}", run.reasons());
    }
}

#[test]
fn no_unticked_box_and_no_test_case_is_passed_over() {
    let boxes = check("checklist", "files = 'd.md'");
    for (rest, verdict) in [
        ("| Item | Done |\n|-|-|\n| b | [ ] |", "FAIL"),
        ("<details><summary>More</summary>\n- [ ] b\n</details>", "FAIL"),
        ("```md\n- [ ] b\n```", "FAIL"),
        ("```\n- [ ] b\n```", "BLOCKED"),
        ("Later:\n\n    - [ ] b", "BLOCKED"),
        ("### [ ] b", "BLOCKED"),
        ("Write each as `- [ ] text`. ~~[ ] b~~", "PASS"),
    ] {
        boxes.write("d.md", format!("- [x] a\n\n{rest}\n")).run("p").is(verdict);
    }
    let cases = check("test-contracts", "tasks = 't.md'");
    for (rest, verdict) in [
        ("| ID | Case | Test file |\n|-|-|\n| TC-1 | a | gone.js |", "FAIL"),
        ("| ID | Test file |\n| TC-1 | gone.js |", "FAIL"),
        ("```\n| TC-1 | gone.js |\n```", "BLOCKED"),
        ("# Tests\n| ID | Test file |\n|-|-|\n| TC-1 | gone.js |", "BLOCKED"),
    ] {
        cases.write("t.md", format!("## Task 1: a\n\n{rest}\n")).run("p").is(verdict);
    }
}

#[test]
fn a_file_that_only_shares_a_name_turns_no_phase_on() {
    let repo = project();
    repo.write("docs/TASK-GRAPH.md", "# The scheduler\n## Edges\nA graph of jobs.\n")
        .write("docs/feature-spec.md", "# How to write a spec\n## Style\nBe brief.\n")
        .write("SECURITY_REPORT.md", "# Security policy\n## Reporting a vulnerability\nWrite to us.\n")
        .write("REVIEW_RUBRIC.md", "# Reviews\n## Tone\nBe kind.\n")
        .write("DONE_CRITERIA.md", "# Done\n## For each change\n- It has tests.\n");
    let run = repo.run("release").is("SHIP");
    assert_eq!([run.label("spec"), run.label("security")], ["skipped"; 2]);
    repo.run("release --done_criteria=DONE_CRITERIA.md").because("BLOCKED", "rubric", &["no task list"]);
}
