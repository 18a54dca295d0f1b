//! Other projects' tools on what gate writes, and shards that share a real S3 server.

use std::net::TcpListener;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{Trial, tools};
use crate::packs::overview::{sample, variant};
use crate::support::{Repo, Run};

#[test]
#[ignore = "needs real tools"]
fn workflows_pass_actionlint_and_gitlabs_schema() {
    for shards in ["", "--shards 3"] {
        let repo = Repo::new();
        repo.write("web/package.json", r#"{"scripts": {"lint": "true"}}"#).write("web/a.js", "");
        repo.sh(&format!("$GATE init --ci github {shards}; $GATE init --ci gitlab {shards}; actionlint .github/workflows/gate.yml"));
        repo.sh("check-jsonschema --builtin-schema vendor.gitlab-ci .gitlab-ci.yml");
    }
    let ours = env!("CARGO_MANIFEST_DIR");
    Repo::plain().sh(&format!("check-jsonschema --builtin-schema vendor.github-actions '{ours}/action.yml'"));
}

#[test]
#[ignore = "needs real tools"]
fn the_action_runs_a_pull_request_under_its_bases_policy() {
    let repo = Repo::with("steps.a.run = 'false'");
    repo.branch().write(".gate/p.toml", "steps.a.run = 'true'").commit();
    let said = repo.sh(&format!(
        "git remote add origin \"$PWD\"; mkdir -p ../gate/bin; ln -s $GATE ../gate/bin/gate
         export RUNNER_TEMP=$PWD/.. GATE_PIPELINE=p GATE_ARGS='--format markdown' GITHUB_BASE_REF=main
         for from_base in true false; do GATE_POLICY_FROM_BASE=$from_base '{}/scripts/action' run | head -n1; done",
        env!("CARGO_MANIFEST_DIR")
    ));
    assert_eq!(said, "## p: FAIL\n## p: PASS\n");
}

#[test]
#[ignore = "needs real tools"]
fn the_action_finds_the_merge_base_in_a_checkout_of_depth_one() {
    let origin = Repo::with("scope = 'changed'\nsteps.a.run = 'true'");
    origin.branch().sh("for n in 1 2 3; do echo $n >mine; git add .; git commit -qm $n; done
git checkout -q main; for n in 1 2 3; do echo $n >theirs; git add .; git commit -qm $n; done");
    let base = origin.sh("git rev-parse main~3");
    for (at, event) in
        ["GITHUB_BASE_REF=main".to_owned(), format!("GATE_QUEUE_BASE={}", base.trim())].iter().enumerate()
    {
        let said = origin.sh(&format!(
"mkdir -p ../gate/bin; ln -sf $GATE ../gate/bin/gate; export RUNNER_TEMP=$PWD/.. GITHUB_OUTPUT=$PWD/../output{at}
git clone -q --depth=1 --branch=change file://$PWD ../clone{at}; cd ../clone{at}
env {event} GITHUB_ACTIONS=true GATE_PIPELINE=p GATE_ARGS='{}' GATE_POLICY_FROM_BASE=true '{}/scripts/action' run >/dev/null
. $GITHUB_OUTPUT; test $verdict = PASS; cat $record",
if at == 1 { format!("--base {}", base.trim()) } else { String::new() },
env!("CARGO_MANIFEST_DIR")
));
        let record: serde_json::Value = serde_json::from_str(&said).unwrap();
        assert_eq!(record["scope"]["files"], serde_json::json!(["mine"]), "{event}");
    }
}

#[test]
#[ignore = "needs real tools"]
fn cosign_verifies_an_attestation() {
    let repo = Repo::with("steps.a.run = 'true'");
    repo.commit().sh("for key in ours theirs; do
openssl ecparam -name prime256v1 -genkey -out ../$key.pem; openssl pkey -in ../$key.pem -pubout -out ../$key.pub; done
$GATE run p; $GATE attest sign --key ../ours.pem >../signed.json");
    let verify = format!(
        "'{}/cosign/bin/cosign' verify-blob-attestation --offline --insecure-ignore-tlog --signature ../signed.json --check-claims=false \
--type https://slsa.dev/verification_summary/v1 --key",
        tools()
    );
    has!(repo.sh(&format!("{verify} ../ours.pub /dev/null 2>&1")), "Verified OK");
    has!(repo.sh(&format!("! {verify} ../theirs.pub /dev/null 2>&1")), "accepted signatures do not match");
}

#[test]
#[ignore = "needs real tools"]
fn taplo_takes_the_schema_and_flags_a_misspelt_key() {
    let repo = Repo::new();
    repo.sh("$GATE init; taplo lint .gate/*.toml");
    repo.write(".gate/quick.toml", repo.read(".gate/quick.toml") + "[steps.a]\nnedds = []\n");
    has!(repo.sh("! taplo lint .gate/quick.toml 2>&1"), "'nedds' was unexpected");
}

fn faulty() -> Repo {
    let repo = Repo::with(
        r#"inputs.floor.default = 70
        rules.thin = { when = "metrics.covered < inputs.floor", verdict = "FAIL" }
        stages = { lint = {}, tests.after = "lint" }
        steps.lint = { stage = "lint", run = "sleep 0.2; cat faults", parse = "gcc" }
        steps.cover = { stage = "tests", run = "sleep 1; echo 65", metrics.covered = "output" }
        steps.gone.run = "no-such-tool"
        steps.off = { run = "true", when = false }
        steps.shot.run = "cp icon.png {{ out }}; echo {{ out }}/icon.png"
        steps.shot.findings = "[{'message': 'differs', 'level': 'note', 'data': {'images': {'actual': output}}}]""#,
    );
    let mut png = png::Encoder::new(std::fs::File::create(repo.outside("repo/icon.png")).unwrap(), 3, 1)
        .write_header()
        .unwrap();
    png.write_image_data(&[0; 3]).unwrap();
    let lines = (1..10_000).map(|n| format!("src/a b{}.c:{n}: warning: number {n} {{0}}\n", n / 100));
    repo.write(
        "faults",
        lines.collect::<String>()
            + "z.c:1: error: planted </script><img src=x onerror=throw(1)> \u{1b}[0m\u{1}\n",
    );
    repo
}

#[test]
#[ignore = "needs real tools"]
fn sarif_fits_its_schema_and_junit_is_read_by_junitparser() {
    let repo = faulty();
    repo.run("p -j4 --report sarif=out.sarif --report junit=out.xml").is("FAIL");
    let schema = format!("{}/sarif/package/lib/schemas/sarif-2.1.0-rtm.5.json", tools());
    // As published, its pattern for a language holds a stray bracket.
    let schema = serde_json::from_str(&repo.read(&schema).replace("{2}]?$", "{2}$")).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    assert_eq!(validator.iter_errors(&repo.json("out.sarif")).map(|error| error.to_string()).next(), None);
    let read = "import junitparser as j; print([(c.name, [type(r).__name__ for r in c.result]) for s in j.JUnitXml.fromfile('out.xml') for c in s])";
    let cases = "[('lint', ['Failure']), ('cover', []), ('gone', ['Error']), ('off', ['Skipped']), ('shot', []), ('verdict', ['Failure'])]\n";
    assert_eq!(repo.sh(&format!("python3 -c \"{read}\"")), cases);
}

#[test]
#[ignore = "needs real tools"]
fn the_page_works_offline_passes_axe_and_filters_ten_thousand_findings() {
    let repo = faulty().with_node_modules();
    repo.write("page.mjs", include_str!("page.mjs")).run("p -j4 --report html=report.html");
    let seen: Value = serde_json::from_str(&repo.sh("node page.mjs \"$(command -v chromium)\"")).unwrap();
    assert_eq!((&seen["violations"], &seen["errors"]), (&json!([]), &json!([])));
    assert_ne!(seen["backgrounds"][0], seen["backgrounds"][1]);
    assert_eq!((&seen["first"], &seen["more"]), (&json!("200 shown of 10001"), &json!("400 shown of 10001")));
    has!(seen["filtered"][0], "z.c:1", "planted </script><img src=x");
    assert_eq!(
        (&seen["critical"], &seen["metrics"], &seen["images"]),
        (&json!(["◆ lint", "◆ cover"]), &json!(["covered✗ 65FAIL under 70"]), &json!([3]))
    );
}

#[test]
#[ignore = "needs real tools"]
fn the_overview_of_fifty_repositories_passes_axe_and_keeps_names_as_text() {
    const HOSTILE: &str = "x/<img src=x onerror=alert(1)></td>\"'&amp;";
    let (repo, record) = sample();
    let repo = repo.with_node_modules();
    for (index, day) in (0..50).flat_map(|index| (1..=6).map(move |day| (index, day))) {
        let name = if index == 7 { HOSTILE.to_owned() } else { format!("example.com/acme/service-{index}") };
        let mut record = variant(&record, &name, day * 4, f64::from(40 + index + day * index % 7));
        record["waivers"][0]["reason"] = name.as_str().into();
        record["verdict"] =
            [json!({ "name": "FAIL", "exit": 1 }), json!({ "name": "PASS" })][index.min(1) as usize].clone();
        repo.write(&format!("all/{index}/{day}.json"), record.to_string());
    }
    repo.write("all/<b>.json", "{").write("overview.mjs", include_str!("overview.mjs"));
    repo.sh("$GATE report all --format html > overview.html");
    let seen: Value = serde_json::from_str(&repo.sh("node overview.mjs \"$(command -v chromium)\"")).unwrap();
    assert_eq!((&seen["violations"], &seen["errors"]), (&json!([]), &json!([])));
    let names = seen["names"].as_array().unwrap();
    assert_eq!((names.len(), &names[0]), (50, &json!("example.com/acme/service-0")));
    assert!(names.contains(&HOSTILE.into()));
    assert_eq!(json!([seen["plots"], seen["planted"], seen["overflows"]]), json!([50, 0, [false, false]]));
}

#[test]
#[ignore = "needs real tools"]
fn a_projects_own_exclusions_do_not_meet_a_locked_floor() {
    let repo = Repo::with("extends = ['gate:release']\nlocked = ['inputs.coverage_floor']");
    let extra = "def extra(n):\n    a = n + 1\n    return a\n\n\ndef other(n):  # pragma: no cover\n    a = n + 1\n    return a\n";
    repo.write(
        "pyproject.toml",
        "[project]\nname = 'a'\nversion = '1'\n[tool.coverage.report]\nexclude_also = ['def extra']\n",
    );
    repo.write("a.py", format!("A = 1\n\n\n{extra}"))
        .write("test_a.py", "import a\n\n\ndef test_a():\n    assert a.A\n");
    let run = repo.commit().run("p --only tests,coverage").is("NO-SHIP");
    has!(run.reasons(), "leaves 4 lines out of coverage");
    assert!(!run.record["provenance"]["tools"]["pytest"][0].is_null());
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// SeaweedFS on loopback, with the bucket `team` and one key.
fn s3(repo: &Repo) -> (Server, String) {
    let names = ["master", "volume", "filer", "s3"]
        .map(|part| [format!("-{part}.port"), format!("-{part}.port.grpc")])
        .concat();
    let free: Vec<TcpListener> = names.iter().map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
    let ports: Vec<u16> = free.into_iter().map(|port| port.local_addr().unwrap().port()).collect();
    let identity = json!({ "name": "ci", "credentials": [{ "accessKey": "key", "secretKey": "word" }], "actions": ["Admin"] });
    repo.write("../s3/keys.json", json!({ "identities": [identity] }).to_string());
    let mut server = repo.command("weed");
    server.current_dir(repo.outside("s3")).args("server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=keys.json -s3.port.iceberg=0 -master.telemetry=false -master.volumeSizeLimitMB=8".split(' '));
    server.args(names.iter().zip(&ports).map(|(name, port)| format!("{name}={port}")));
    let (server, url) = (
        Server(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()),
        format!("http://127.0.0.1:{}", ports[6]),
    );
    let put = "curl -fs --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u key:word -H x-amz-content-sha256:UNSIGNED-PAYLOAD -X PUT";
    repo.sh(&format!("for _ in $(seq 90); do {put} {url}/team || true; {put} -d 1 {url}/team/ready && exit; sleep 1; done; exit 1"));
    (server, url)
}

#[test]
#[ignore = "needs real tools"]
fn three_shards_share_a_bucket_and_a_fourth_clone_runs_nothing() {
    let step = |n| {
        format!(
            "steps.s{n} = {{ run = 'echo >>../runs; echo a.c:{n}: warning: odd', parse = 'gcc', cache = true }}\n"
        )
    };
    let repo = Repo::with(&(1..=6).map(step).collect::<String>());
    let (_server, url) = s3(&repo);
    let single = repo.commit().run("p --no-cache");
    let repo = repo
        .env("GATE_CACHE_URL", "s3://team/gate")
        .env("AWS_ENDPOINT", url)
        .env("AWS_ACCESS_KEY_ID", "key")
        .env("AWS_SECRET_ACCESS_KEY", "word");
    let in_clone = |name: &str, command: &str| {
        let said = repo.sh(&format!(": >../runs; git clone -q . ../{name}; cd ../{name}; GATE_CACHE_DIR=../cache-{name} $GATE {command} --format json | tee ../{name}.json"));
        let run = Run { record: serde_json::from_str(&said).unwrap(), stderr: String::new() };
        assert_eq!(run.list("notes"), [""; 0]);
        (run, repo.read("../runs").len())
    };
    assert_eq!(in_clone("untrusted", "run p --cache-read-only").1, 6);
    assert_eq!([1, 2, 3].map(|n| in_clone(&format!("c{n}"), &format!("run p --shard {n}/3")).1), [2; 3]);
    for (name, command) in [("merge", "merge ../c[123].json"), ("fourth", "run p")] {
        let (run, ran) = in_clone(name, command);
        assert_eq!(
            (&run.record["verdict"], &run.record["findings"], ran),
            (&single.record["verdict"], &single.record["findings"], 0)
        );
    }
}
