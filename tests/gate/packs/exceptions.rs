use crate::support::Repo;

const POLICY: &str = "
locked = ['inputs.floor', 'steps.audit']
inputs.floor.default = 80
steps.audit = { run = 'true', metrics = { covered = 50 } }
rules.low = { when = 'metrics.covered < inputs.floor', verdict = 'FAIL', because = 'too low' }
[exceptions.legacy]
repository = 'git@Example.com:acme/Shop.git'
lock = 'inputs.floor'
reason = 'TICKET-7'
until = 2099-01-01
";
const LOWER: &str = "set.inputs.floor.default = 40";

fn shop(policy: &str, own: &str) -> Repo {
    let repo = Repo::with_pack(policy);
    repo.write(".gate/p.toml", format!("extends = ['acme:base']\n{own}"));
    repo.commit().sh("git remote add origin https://ci:hunter2@example.com:8443/acme/shop");
    repo
}

#[test]
fn an_exception_lifts_one_lock_for_one_repository() {
    let repo = shop(POLICY, "inputs.floor.default = 40");
    let run = repo.run("p").is("PASS");
    assert_eq!(run.record["provenance"]["repository"], "example.com/acme/shop");
    assert_eq!(repo.run("p --policy acme:base --floor=1").list("waivers").len(), 1);
    has!(repo.refused("run p --skip audit"), "has locked `steps.audit`");
    repo.sh("git remote set-url origin https://example.com/acme/shop-two");
    has!(repo.refused("run p"), "has locked `inputs.floor`");
    repo.sh("git remote remove origin");
    has!(repo.refused("run p"), "has locked `inputs.floor`");
}

#[test]
fn one_that_sets_a_value_keeps_the_lock() {
    let repo = shop(&format!("{POLICY}{LOWER}"), "");
    repo.run("p").is("PASS");
    has!(repo.refused("run p --floor=0"), "has locked `inputs.floor`");
    repo.sh("git remote set-url origin https://example.com/acme/other");
    assert!(repo.run("p").is("FAIL").list("waivers").is_empty());
}

#[test]
fn in_ci_the_service_names_the_repository() {
    let lowered = format!("{POLICY}{LOWER}");
    shop(&lowered, "").env("GITHUB_REPOSITORY", "acme/fork").run("p").is("FAIL");
    let repo = shop(&lowered, "").env("CI_PROJECT_URL", "https://example.com/acme/shop");
    repo.sh("git remote remove origin");
    repo.run("p").is("PASS");
    // The job is another repository's, and has only cloned this one.
    repo.env("CI_PROJECT_DIR", "/").run("p").is("FAIL");
}

#[test]
fn after_its_last_day_the_lock_holds_again() {
    let ended = POLICY.replace("2099", "2020");
    let run = shop(&format!("{ended}{LOWER}"), "").run("p").is("FAIL");
    has!(run.record["notes"], "the exception `legacy` (TICKET-7) ended after 2020-01-01");
    has!(shop(&ended, "inputs.floor.default = 40").refused("run p"), "has locked", "ended after 2020-01-01");
}

#[test]
fn a_repository_cannot_grant_itself_one() {
    let (locks, exception) = POLICY.split_at(POLICY.find("[exceptions").unwrap());
    has!(shop(locks, exception).refused("run p"), "this file does not lock `inputs.floor`", ".gate/p.toml:4");
    let own = format!("locked = ['inputs.floor']\n{exception}{LOWER}");
    has!(shop(locks, &own).refused("run p"), "acme:base.toml has locked `inputs.floor`");
}

#[test]
fn one_without_a_reason_an_end_or_a_single_repository_is_refused_everywhere() {
    for (from, to, said) in [
        ("reason = 'TICKET-7'", "", "missing key `reason`"),
        ("until = 2099-01-01", "", "missing key `until`"),
        ("2099-01-01", "'soon'", "expected a date"),
        ("acme/Shop.git", "acme/*", "expected one repository"),
        ("lock = 'inputs.floor'", "lock = 'inputs.flor'", "inputs.floor"),
    ] {
        has!(Repo::with(&POLICY.replace(from, to)).refused("run p"), said, ".gate/p.toml:");
    }
}

#[test]
fn every_waiver_shows_its_reason_and_end_in_each_report_for_people() {
    let own = "steps.b.run = 'true'
        severity.old = { match.step = 'b', set = 'low', reason = 'TICKET-8', until = 2098-02-03 }
        settled.docs = { what = 'make docs', reason = 'TICKET-9' }";
    let repo = shop(&format!("{POLICY}{LOWER}"), own);
    repo.run("p");
    for format in ["text", "markdown", "html"] {
        let report = repo.sh(&format!("$GATE report --format {format}")).replace('\\', "");
        has!(report, "TICKET-7 (until 2099-01-01)", "TICKET-8 (until 2098-02-03)", "TICKET-9 (no end)");
    }
    for pipeline in ["quick", "check", "release", "verify"] {
        let waiver =
            "severity.old = { match.rule = 'x', set = 'low', reason = 'TICKET-8', until = 2098-02-03 }";
        repo.write(".gate/q.toml", format!("extends = ['gate:{pipeline}']\n{waiver}"));
        let report = repo.gate("run q --format markdown").all().replace('\\', "");
        has!(report, "TICKET-8 (until 2098-02-03)", "Repository: example.com/acme/shop");
    }
}

#[test]
fn an_update_names_a_newer_tag() {
    let repo = Repo::new();
    repo.publish(&[("base.toml", "")])
        .sh("git -C ../pack tag -a v1.9 -m v; $GATE pack add acme ../pack --rev v1.9");
    assert_eq!(repo.sh("$GATE pack update"), "acme is up to date\n");
    repo.publish(&[("base.toml", "#")])
        .sh("cd ../pack; for tag in v1.2 v1.10 v2.0.0-rc.1 other-7; do git tag $tag; done");
    has!(repo.sh("$GATE pack update"), "a newer tag exists: `gate pack update acme --rev v1.10`");
    assert!(!repo.sh("$GATE pack update acme --rev v1.10").contains("newer"));
}
