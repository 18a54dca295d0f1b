//! No secret leaves gate, whatever the pipeline.

use std::process::Stdio;

use rustix::process::Signal;

use crate::processes::{signal, started};
use crate::support::{Repo, eventually};

/// Letters and digits that look drawn by chance.
fn noise(length: usize) -> String {
    let alphabet: Vec<char> = ('a'..='z').chain('0'..='9').chain('A'..='Z').collect();
    (0..length).map(|at| alphabet[(at * 47 + 5) % alphabet.len()]).collect()
}

fn token() -> String {
    format!("ghp_{}", noise(36))
}

/// A repository whose one step runs this script, which lies outside it.
fn running(script: &str) -> Repo {
    let repo = Repo::with("steps.a.run = 'script'");
    repo.tool("script", script).write(".gitignore", ".env*\n");
    repo
}

fn log(repo: &Repo) -> String {
    repo.gate("run p");
    repo.read(".gate/out/latest/logs/a.log")
}

/// Runs with `-v` and every report, and asserts that nothing that gate printed or wrote holds one of the secrets.
#[track_caller]
fn leaks_none(repo: &Repo, secrets: &[&str]) {
    let reports = ["html", "junit", "markdown", "json", "sarif", "github", "gitlab"]
        .map(|name| format!("--report {name}=../reports/{name}"));
    let said = repo.gate(&format!("run p -v {}", reports.join(" "))).all();
    let written = repo.sh("find .gate/out ../reports ../cache -type f -exec cat {} + 2>/dev/null || true");
    has!(written, "[redacted]");
    for secret in secrets {
        assert!(!said.contains(secret), "{secret} is in:\n{said}");
        assert!(!written.contains(secret), "{secret} was written");
    }
}

#[test]
fn a_token_is_masked_by_its_shape_with_no_scan() {
    leaks_none(&running(&format!("echo {0}; echo 'a\\n{0}' >&2; exit 1", token())), &[&noise(36)]);
}

#[test]
fn a_known_secret_is_masked_in_base64_wherever_it_starts() {
    let repo = running("for user in a ab abc; do printf %s \"$user:$SHOP_TOKEN\" | base64; done")
        .env("SHOP_TOKEN", "plum-tree-42-and-more");
    let lines = log(&repo);
    assert_eq!(lines.lines().count(), 3);
    for line in lines.lines() {
        let rest = line.replace("[redacted]", "");
        assert!(line.contains("[redacted]") && rest.trim_end_matches('=').len() <= 7, "{line}");
    }
}

#[test]
fn an_env_file_in_an_ignored_folder_is_read_too() {
    let repo = running("cut -d= -f2 local/deploy/.env; exit 1");
    repo.write(".gitignore", "local/\n").write("local/deploy/.env", "API_TOKEN=plum-tree-42\n");
    leaks_none(&repo, &["plum-tree-42"]);
}

#[test]
fn secret_values_of_env_files_and_the_environment_are_masked() {
    let repo = running("cut -d= -f2- .env api/.env.local; echo $SHOP_TOKEN $PGPASSWORD $CACHE; exit 1")
        .env("SHOP_TOKEN", "plum-tree-42")
        .env("PGPASSWORD", "hunter2")
        .env("CACHE", "redis://app:Tr0ub4dor@cache/0");
    repo.write(".env", format!("export DB_PASSWORD=\"summer house 7\" # ours\nUNNAMED={}\n", noise(24)));
    repo.resave(".env").write("api/.env.local", "stripeSecret='winter#house9'\n");
    leaks_none(
        &repo,
        &["plum-tree-42", "hunter2", "Tr0ub4dor", "summer house 7", &noise(24), "winter#house9"],
    );
}

#[test]
fn ordinary_words_numbers_and_paths_stay_readable() {
    let commit = "3f786850e387550fdab836ed7e6dc881de23001b";
    let line = format!(
        "postgres development 3000 12345678 true /bin/sh https://a.example/token {commit} created_at"
    );
    let repo = running(&format!("echo {line}; cat .env"))
        .env("GOOGLE_APPLICATION_CREDENTIALS", "/bin/sh")
        .env("TOKEN_URL", "https://a.example/token")
        .env("BUILD_SHA", commit);
    let plain = "NODE_ENV=development\nPORT=3000\nUSE_TOKEN=true\nSORT_KEY=created_at\n";
    repo.write(".env", format!("{plain}DB_PASSWORD=postgres\nPIN_SECRET=12345678\nDB=pg://u:postgres@db\n"));
    let masked = "DB_PASSWORD=[redacted]\nPIN_SECRET=[redacted]\nDB=pg://u:[redacted]@db\n";
    assert_eq!(log(&repo), format!("{line}\n{plain}{masked}"));
}

#[test]
fn a_secret_is_masked_however_it_arrives() {
    let (token, mask) = (token(), "[redacted]");
    let (start, end) = token.split_at(20);
    assert_eq!(log(&running(&format!("printf {start}; sleep 0.2; echo {end}"))), format!("{mask}\n"));
    assert_eq!(log(&running(&format!("printf '\\e[1m{start}\\e[31m{end}\\n'"))), format!("{mask}\n"));
    let one_line = log(&running(&format!("for _ in $(seq 9000); do printf '{token} '; done")));
    assert!(one_line == format!("{mask} ").repeat(9000));

    let lines = format!("'{0}BEGIN PRIVATE KEY{0}' {1} {1} '{0}END PRIVATE KEY{0}'", "-----", noise(64));
    let key = log(&running(&format!("for line in {lines}; do echo \"E  $line\"; sleep 0.1; done")));
    assert_eq!(key.lines().skip(1).take(2).collect::<Vec<_>>(), ["E  [redacted]"; 2]);
}

#[test]
fn a_secret_is_masked_where_it_is_shortened_or_escaped() {
    let (secret, odd) = (noise(30), r#"a"b&c<7/d"#);
    let script =
        format!("echo \"'{}...{}'\"; echo '{odd:?} a%22b%26c%3C7%2Fd'", &secret[..12], &secret[17..]);
    let repo = running(&script).env("A_TOKEN", secret).env("B_TOKEN", odd);
    assert_eq!(log(&repo), "'[redacted]...[redacted]'\n\"[redacted]\" [redacted]\n");
}

#[test]
fn a_report_that_a_tool_writes_is_masked_with_its_findings() {
    let repo = Repo::with(
        "[steps.a]\nrun = 'script >{{ out }}/r.xml'\nparse = { format = 'junit', file = '{{ out }}/r.xml' }",
    );
    let case = "<testcase name='t'><failure message='got $A_TOKEN'/></testcase>";
    repo.tool("script", &format!("echo \"<testsuite>{case}</testsuite>\""));
    leaks_none(&repo.env("A_TOKEN", "plum-tree-42"), &["plum-tree-42"]);
}

#[test]
fn a_secret_in_a_flaky_tests_name_stays_out_of_the_registry() {
    let repo = Repo::with(
        "imports.js = { files = ['*.js'], patterns = ['import (?<path>.+)'] }\n\
        [steps.a]\nrun = 'script >{{ out }}/r.xml'\nrerun = 'script >{{ out }}/r.xml'\n\
        parse = { format = 'junit', file = '{{ out }}/r.xml' }",
    )
    .env("A_TOKEN", "plum-tree-42");
    let case = "<testcase name='logs in with $A_TOKEN' file='a.test.js'>$failure</testcase>";
    let fails_once = "test -e ../seen || failure='<failure/>'; touch ../seen";
    repo.tool(
        "script",
        &format!("{fails_once}; echo \"<testsuite>{case}</testsuite>\"; test -z \"$failure\""),
    );
    repo.write("a.test.js", "").branch().run("p").is("PASS");
    let registry = repo.read(".gate/flaky.json");
    assert!(registry.contains("logs in with [redacted]") && !registry.contains("plum-tree-42"), "{registry}");
}

#[test]
fn a_later_step_gets_the_token_that_an_earlier_one_made() {
    let repo = Repo::with(
        "steps.a.run = 'cat ../token'\nsteps.b = { needs = 'a', run = 'test {{ steps.a.output }} = $(cat ../token)' }",
    );
    repo.write("../token", token()).run("p").is("PASS");
    leaks_none(&repo, &[&token()]);
}

#[test]
fn a_variable_of_a_step_and_an_env_file_that_a_step_writes_count() {
    let repo = Repo::with(
        "steps.a.run = 'cp ../pulled .env'\n\
        steps.b = { needs = 'a', env.B_TOKEN = 'pear-tree-{{ 40 + 3 }}', run = 'cut -d= -f2 .env; echo $B_TOKEN' }",
    );
    leaks_none(repo.write("../pulled", "A_TOKEN=plum-tree-42\n"), &["plum-tree-42", "pear-tree-43"]);
}

#[test]
fn a_plan_and_a_record_mask_an_input() {
    let repo = Repo::with("inputs.key.default = ''\nsteps.a.run = 'echo {{ inputs.key }}'");
    repo.write(".env", "A_TOKEN=plum-tree-42\n");
    for command in ["plan p -v", "plan p --format json", "run p --format json"] {
        let output = repo.gate(&format!("{command} --key=plum-tree-42"));
        assert_eq!((output.code, output.all().contains("plum-tree-42")), (0, false), "{}", output.all());
    }
}

#[test]
fn a_killed_run_leaves_no_secret_in_a_log_or_the_cache() {
    let repo = Repo::with(
        "steps.a = { cache = true, run = 'echo $A_TOKEN' }\n\
        steps.b = { after = 'a', run = 'echo $A_TOKEN; echo $$ >pid; sleep 300' }",
    )
    .env("A_TOKEN", "plum-tree-42");
    let mut gate = started(&repo, "run p");
    eventually("it is logged", || repo.sh("cat .gate/out/runs/*/logs/*.log").lines().count() == 2);
    signal(&gate, Signal::KILL);
    gate.wait().unwrap();
    assert_eq!(repo.sh("grep -rls plum-tree-42 .gate ../cache || true"), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_flood_is_masked_in_memory_that_does_not_grow() {
    let peak = |megabytes: usize| {
        let repo = running(&format!(
            "head -c {megabytes}000000 /dev/zero | tr '\\0' ' '; echo $A_TOKEN; grep VmHWM /proc/$PPID/status >../peak"
        ))
        .env("A_TOKEN", "plum-tree-42");
        assert!(
            repo.gate_command("run p")
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(repo.sh("tail -c 12 .gate/out/latest/logs/a.log"), " [redacted]\n");
        repo.read("../peak").split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    assert!(peak(21) < peak(1) + 5000);
}
