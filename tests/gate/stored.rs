//! What gate 0.1.0 stored still opens whole. That release wrote the files of `fixtures/stored`, and ran its pipeline.

use serde_json::Value;

use crate::support::Repo;

/// Asserts that `now` has every value of `then`.
#[track_caller]
fn holds(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            let own = now.get(key).unwrap_or_else(|| panic!("{place}.{key} is lost"));
            holds(own, field, &format!("{place}.{key}"))
        }),
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{place}");
            items.iter().enumerate().for_each(|(at, item)| holds(&now[at], item, &format!("{place}[{at}]")))
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn a_record_opens_whole_and_gives_every_report() {
    let repo = Repo::from_fixture("stored");
    holds(&repo.gate("report run.json --format json").json(), &repo.json("run.json"), "run");
    assert_eq!(repo.gate("report run.json --format evidence").json(), repo.json("evidence.json"));
    for format in ["text", "html", "sarif", "gitlab", "github"] {
        has!(repo.sh(&format!("$GATE report run.json --format {format}")), "too plain");
    }
    has!(repo.sh("$GATE report run.json --format junit"), "name=\"budgets\"");
    has!(repo.sh("$GATE report run.json --format markdown"), "Verification: PASS", "wobbly");
}

#[test]
fn a_pipeline_runs_with_its_pack_lock_registry_and_budgets() {
    let repo = Repo::from_fixture("stored");
    let (run, then) = (repo.run("quick").is("PASS"), repo.json("run.json"));
    holds(&run.record["findings"][0], &then["findings"][0], "finding");
    holds(&run.record["flaky"][0]["entry"], &then["flaky"][0]["entry"], "flaky");
    assert_eq!(run.step("budgets")["output"][0]["budget"], repo.json("budgets.json")["size"]);
    has!(repo.refused("run quick --floor=1"), "acme:base.toml has locked");
    assert_eq!(repo.sh("$GATE pack update"), "acme is up to date\n");
    assert_eq!(repo.status(), "");
}

#[test]
fn a_registry_keeps_its_entry_when_it_is_written_again() {
    let repo = Repo::from_fixture("stored");
    let mut then = repo.json(".gate/flaky.json");
    repo.sh("$GATE flaky clear wobbly");
    let now = repo.json(".gate/flaky.json");
    assert_eq!(now["entries"][0]["status"], "cleared");
    for changed in ["/updated_at", "/entries/0/status", "/entries/0/updated_at", "/entries/0/evidence"] {
        then.pointer_mut(changed).unwrap().clone_from(now.pointer(changed).unwrap());
    }
    holds(&now, &then, "registry");
}

#[test]
fn new_evidence_has_every_key_of_the_old() {
    let repo = Repo::from_fixture("stored");
    repo.run("quick");
    let (now, then) = (repo.json(".gate/out/verification-evidence.json"), repo.json("evidence.json"));
    assert_eq!(
        (&now["schema_version"], &now["quarantined"]),
        (&then["schema_version"], &then["quarantined"])
    );
    for place in ["", "/gates/0"] {
        let [own, old] = [&now, &then].map(|evidence| evidence.pointer(place).unwrap().as_object().unwrap());
        assert_eq!(old.keys().find(|key| !own.contains_key(*key)), None);
    }
}
