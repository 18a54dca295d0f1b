//! A failure that the sandbox may have caused leaves a step unverified, with the line that would allow it.

use std::net::TcpListener;

use super::job;
use crate::support::Repo;

/// Puts the line that the report suggests into the pipeline.
fn allow(repo: &Repo, reasons: &str) {
    let line = reasons.split('`').find(|part| part.starts_with("sandbox.")).unwrap();
    repo.write(".gate/p.toml", format!("{line}\n{}", repo.read(".gate/p.toml")));
}

#[test]
fn a_refused_write() {
    let repo = job("", &["{ run = 'echo gone >$SIDE/../notes/a.txt' }"]);
    repo.write("../notes/a.txt", "mine");
    let reasons = repo.run("p").is("BLOCKED").reasons();
    assert_eq!(repo.read("../notes/a.txt"), "mine");
    allow(&repo, &reasons);
    repo.run("p").is("PASS");
}

#[test]
fn a_refused_connection() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port();
    let repo = job("", &[&format!("{{ run = 'echo reset >/dev/tcp/127.0.0.1/{port}' }}")]);
    let repo = repo.env("CI", "true");
    let reasons = repo.run("p").is("BLOCKED").reasons();
    assert!(server.accept().is_err());
    allow(&repo, &reasons);
    repo.run("p").is("PASS");
    assert!(server.accept().is_ok());
}

#[test]
fn an_ignored_file_that_the_user_has() {
    let repo = job("", &["{ run = 'grep -q A=1 .env' }"]);
    repo.write(".gitignore", ".env\n").run("p").is("FAIL");
    let reasons = repo.write(".env", "A=1\n").run("p").is("BLOCKED").reasons();
    allow(&repo, &reasons);
    repo.run("p").is("PASS");
}

#[test]
fn a_missing_command() {
    for command in ["no-such-program", "sh -c \"no-such-program; exit 2\""] {
        let repo = job("", &[&format!("{{ run = '{command}' }}")]);
        repo.write(".gate/p.toml", format!("extends = 'quick'\n{}", repo.read(".gate/p.toml")));
        has!(repo.run("p").is("BLOCKED").reasons(), "no-such-program");
    }
}

#[test]
fn the_user_s_build_output_and_a_refusal_that_was_got_over_excuse_nothing() {
    let repo = job("", &["{ run = 'touch $SIDE/../a || true' }", "{ run = 'cat dist/a.js' }"]);
    repo.write(".gitignore", "dist\n").write("dist/a.js", "").run("p").is("FAIL");
}

#[test]
fn on_a_ci_system_s_runner_its_services_are_allowed() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let repo = job(
        "",
        &[&format!("{{ run = 'echo >/dev/tcp/127.0.0.1/{}' }}", server.local_addr().unwrap().port())],
    );
    repo.env("GITHUB_ACTIONS", "true").run("p").is("PASS");
}

#[test]
fn without_confinement_a_job_that_could_reach_the_user_s_server_is_left_to_ci() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for (image, why) in [("redis", "another program listens"), ("mongo", "no service for mongo")] {
        let service =
            format!("    services: {{ db: {{ image: {image}, ports: ['{port}:6379'] }} }}\n    steps:");
        let repo =
            crate::declared::with(&crate::declared::workflow(&["mystery"]).replace("    steps:", &service));
        has!(repo.env("GATE_CONFINE", "0").left("").concat(), why);
    }
}
