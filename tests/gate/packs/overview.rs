use serde_json::{Value, json};

use crate::support::{Repo, fixture};

/// A real record, with a waiver, a metric and a step that could not run.
pub fn sample() -> (Repo, Value) {
    let repo = Repo::with_pack("steps.a = { run = 'true', metrics = { covered = 50 } }");
    let own = "steps.b = { run = 'absent', requires = 'absent', unverified = 'warn' }
        severity.old = { match.step = 'a', set = 'low', reason = 'TICKET-8', until = 2098-02-03 }";
    repo.write(".gate/p.toml", format!("extends = ['acme:base']\n{own}")).commit();
    let record = repo.run("p").record;
    (repo, record)
}

/// The record as that of another repository, on a day of January.
pub fn variant(record: &Value, repository: &str, day: u32, covered: f64) -> Value {
    let mut record = record.clone();
    record["provenance"]["repository"] = repository.into();
    record["started_at"] = format!("2026-01-{day:02}T10:00:00.000Z").into();
    record["metrics"]["covered"] = covered.into();
    record
}

fn overview(repo: &Repo, arguments: &str) -> Value {
    repo.gate(&format!("report {arguments} --format json")).json()
}

#[test]
fn each_repository_has_its_newest_whole_verdict_and_its_history() {
    let (repo, record) = sample();
    let mut failed = variant(&record, "x/shop", 9, 61.5);
    failed["verdict"] = json!({ "name": "FAIL", "exit": 1 });
    failed["provenance"]["packs"][0] = json!({ "name": "acme", "rev": "v2", "commit": "0123456789abcdef" });
    failed["waivers"][0]["until"] = "2026-02-01".into();
    failed["flaky"] = json!([{ "state": "quarantined", "message": "", "entry":
        { "test_id": "test_pay", "suite": "a", "status": "quarantined", "first_seen": "2025-12-24T00:00:00Z" } }]);
    let mut partial = variant(&record, "x/shop", 20, 1.0);
    partial["partial"] = true.into();
    let mut other = variant(&record, "x/api", 1, 70.0);
    (other["waivers"], other["provenance"]["packs"]) = (json!([]), json!([]));
    let early = variant(&record, "x/shop", 2, 40.0);
    for (name, record) in [("a", &failed), ("b/copy", &failed), ("c", &partial), ("d", &early), ("e", &other)]
    {
        repo.write(&format!("all/{name}.json"), record.to_string());
    }
    repo.resave("all/d.json");
    insta::assert_snapshot!(
        repo.sh("$GATE report all").replace(&repo.sh("git rev-parse HEAD")[..7], "COMMIT")
    );
    let shop = &overview(&repo, "all/a.json all/d.json")["repositories"][0];
    assert_eq!(shop["metrics"]["covered"][0], json!({ "at": "2026-01-02T10:00:00Z", "value": 40 }));
    assert_eq!(shop["waivers"][0]["ends_soon"], true);
    assert_eq!(overview(&repo, "all/c.json all/e.json")["repositories"][1]["waivers"][0]["ends_soon"], false);
    has!(repo.sh("$GATE report all/c.json all/e.json"), "PASS_WITH_WARNINGS (partial)");
}

#[test]
fn a_damaged_record_is_named_and_stops_nothing() {
    let (repo, record) = sample();
    let with = |key: &str, value: Value| {
        let mut record = variant(&record, "x/shop", 9, 1.0);
        record[key] = value;
        record.to_string()
    };
    repo.write("all/cut.json", &record.to_string()[..500])
        .write("all/empty.json", "")
        .write("all/other.json", "{}");
    repo.write("all/newer.json", with("schema_version", 2.into()))
        .write("all/time.json", with("started_at", "noon".into()));
    repo.write("all/inner.json", with("steps", 7.into())).write("all/notes.txt", "");
    has!(repo.refused("report all"), "there is no record that can be read");
    repo.write("all/good.json", variant(&record, "x/shop", 1, 1.0).to_string());
    let all = overview(&repo, "all");
    assert_eq!((&all["records"], all["damaged"].as_array().unwrap().len()), (&json!(1), 6));
    for format in ["text", "html"] {
        let report = repo.sh(&format!("$GATE report all --format {format}"));
        has!(
            report,
            "cut.json",
            "empty.json",
            "other.json",
            "inner.json",
            "time.json",
            "a newer gate wrote it"
        );
    }
    has!(repo.refused("report all --format sarif"), "an overview has no format `sarif`");
}

#[test]
fn a_record_of_the_first_release_goes_by_its_folder() {
    let (repo, record) = sample();
    let old = std::fs::read(fixture("stored/run.json")).unwrap();
    repo.write("all/billing/1.json", &old).write("all/shop/1.json", &old);
    repo.write("all/shop/2.json", variant(&record, "x/shop", 1, 1.0).to_string());
    let all = overview(&repo, "all");
    let rows = all["repositories"].as_array().unwrap();
    let names: std::collections::BTreeSet<_> =
        rows.iter().map(|row| row["repository"].as_str().unwrap()).collect();
    assert_eq!(Vec::from_iter(names), ["billing", "x/shop"]);
    has!(repo.sh("$GATE report all"), "TICKET-7 (until 2099-01-01)", "quarantined:");
}

#[test]
fn a_checkouts_own_runs_give_an_overview() {
    let (repo, _) = sample();
    repo.run("p");
    let all = overview(&repo, ".gate/out");
    assert_eq!(
        json!([all["records"], all["damaged"], all["repositories"][0]["repository"]]),
        json!([2, [], "repo"])
    );
}

#[test]
fn names_stay_text() {
    let (repo, record) = sample();
    repo.write("all/a.json", variant(&record, "<img src=x>\u{1b}[2J\n::error::", 1, 1e308).to_string());
    repo.write("all/b.json", variant(&record, "b", 1, -1e308).to_string());
    let page = repo.sh("$GATE report all --format html");
    assert!(page.contains("&lt;img") && !page.contains("<img") && !page.contains("NaN"), "{page}");
    let text = repo.sh("CLICOLOR_FORCE=1 $GATE report all");
    assert!(!text.contains("\u{1b}[2J") && !text.contains("\n::"), "{text}");
}
