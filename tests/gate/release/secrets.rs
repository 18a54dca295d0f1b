//! The secret scan, and what keeps secrets out of a run's files.

use super::server::{self, Server};
use super::{check, project, token};
use crate::support::Repo;

/// Letters and digits that look drawn by chance.
fn noise(length: usize) -> String {
    let alphabet: Vec<char> = ('a'..='z').chain('0'..='9').chain('A'..='Z').collect();
    (0..length).map(|at| alphabet[(at * 23 + 5) % alphabet.len()]).collect()
}

#[test]
fn each_kind_of_secret_is_found() {
    let key = format!("{0}BEGIN RSA PRIVATE KEY{0}\n{1}\n{1}\n", "-----", noise(64));
    let repo = check("secrets", "");
    let planted = [
        ("aws-access-key", format!("id = AKIA{}", noise(16).to_uppercase())),
        ("github-token", token()),
        ("named-value", format!("DB_PASSWORD={}", noise(20))),
        ("named-value", format!("{{\"clientSecret\": \"{}\"}}", noise(32))),
        ("named-value", format!("const apiKey: string = '{}';", noise(24))),
        ("named-value", format!("aws_secret_access_key = {}/{}", noise(19), noise(20))),
        ("named-value", format!(r#"{{"source": ["api_token = \"{}\"\n"]}}"#, noise(24))),
        ("registry-credential", format!("//registry.internal/:_auth={}", noise(12))),
        ("short-password", format!("password = '{}'", noise(11))),
        ("private-key", key.clone()),
        ("private-key", format!("{{\"key\": {key:?}}}")),
        ("slack-token", format!("xoxb-{}-{}", 8_301_946_275_u64, noise(24))),
        ("stripe-key", format!("sk_live_{}", noise(24))),
        ("url-password", format!("postgres://app:{}@db.internal/app", noise(14))),
        ("url-password", format!("postgres://app:{}@db:5432/app", noise(14))),
    ];
    let mut expected = Vec::new();
    for ((rule, line), at) in planted.iter().zip(10..) {
        repo.write(&format!("{at}.txt"), format!("\n{line}\n")).resave(&format!("{at}.txt"));
        expected.push(format!("high a {at}.txt:2 {rule}"));
    }
    assert_eq!(repo.run("p").is("FAIL").findings(), expected);
}

#[test]
fn examples_marked_lines_and_ignored_files_are_no_secrets() {
    let repo = check("secrets", "");
    repo.write(".gitignore", ".env").write(".env", token());
    repo.write("a.js", format!("a('{0}'); // gate:allow-secret\n// gate:allow-secret\nb('{0}');\n", token()));
    repo.write("b.py", "password = os.environ['DATABASE_PASSWORD']\ntoken = 'your-token-goes-here-1'\nsecret = make_secret_for_user2\n");
    repo.write("c.md", format!("AKIA{}EXAMPLE and postgres://user:password123@db.example.com", "IOSFODNN7"));
    repo.run("p").is("PASS");
    repo.write("a.js", format!("a(); // gate:allow-secret\nb('{}');\n", token())).run("p").is("FAIL");
}

#[track_caller]
fn is_nowhere(repo: &Repo, secret: &str, arguments: &str) {
    let output = repo.gate(arguments);
    assert!(output.code == 1 && !output.all().contains(secret), "{}", output.all());
    assert_eq!(repo.sh(&format!("grep -rlF '{secret}' .gate artifacts ../cache 2>/dev/null || true")), "");
}

#[test]
fn no_report_or_log_holds_a_secret_of_the_tree() {
    let (repo, secret) = (project(), token());
    repo.write("src/app.js", format!("const key = '{secret}';\n"));
    repo.write("said/lint", format!("src/app.js:1:7: error: '{secret}' is never used\n"));
    // Wherever a message is cut short, one of these is cut within the secret.
    let risks: String = (0..20).map(|at| format!("- {} {secret}\n", "a".repeat(100 + 10 * at))).collect();
    repo.write("SECURITY_REPORT.md", format!("## Critical findings\n{risks}"));
    for format in ["text", "json", "markdown"] {
        is_nowhere(&repo, &secret[..16], &format!("run release --format {format}"));
    }
}

#[test]
fn no_report_or_log_holds_a_credential_that_the_app_repeats() {
    let app = Server::new(|request| server::json(500, &request.headers.join(" ")));
    let repo = project().env("SHOP_KEY", noise(30));
    repo.write(
        ".gate/release.toml",
        "extends = ['release']\ninputs.api_headers.default = { X-Key = 'SHOP_KEY' }",
    );
    is_nowhere(
        repo.write("INTERFACES.md", "GET /a"),
        &noise(30),
        &format!("run release --app_url={}", app.url),
    );
    has!(repo.read("artifacts/verification/VERIFICATION_REPORT.md"), "redacted");
}
