//! The words in which test runners sum up a run.

use crate::record::TestCounts;
use crate::text::re;

/// Whether a runner says that it found no test to run, which many count as a failure.
pub fn says_no_tests(output: &str) -> bool {
    let wordings = [
        re!(r"(?m)^(=+ )?(no tests ran|[0-9]+ deselected) in "),
        re!(r"(?im)^(error: | +INFO +)?no tests? (files )?(were )?(found|to run|executed)"),
        re!(r"(?m)^(NO TESTS RAN|Ran 0 tests in |No examples found\.)"),
        re!(r"(?m)^\W*Couldn.t find any (files to test|matching tests)"),
    ];
    wordings.iter().any(|wording| wording.is_match(output))
}

/// The counts in a summary such as `2 failed, 1 skipped, 3 passed`.
pub fn tally(summary: &str) -> TestCounts {
    let mut counts = TestCounts::default();
    for part in re!(r"([0-9]+) (expected fail|timed out|exec failed|[a-z]+)").captures_iter(summary) {
        let count = part[1].parse().unwrap_or(u64::MAX);
        let none = TestCounts::default();
        counts += match &part[2] {
            "passed" | "passing" | "pass" | "xpassed" => TestCounts { passed: count, ..none },
            "failed" | "failing" | "fail" | "error" | "errors" | "timed out" | "exec failed" => {
                TestCounts { failed: count, ..none }
            }
            "skipped" | "skip" | "todo" | "pending" | "ignored" | "xfailed" | "expected fail" => {
                TestCounts { skipped: count, ..none }
            }
            _ => none,
        };
    }
    counts
}
