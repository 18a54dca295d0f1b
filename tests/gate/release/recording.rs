//! The responses that end-to-end tests get from the app that gate started.

use super::server::{self, Reply, Server, free_port};
use super::{Judged, project};
use crate::support::eventually;

const SPEC: &str = "openapi: 3.1.0\npaths:\n  /a/{id}:\n    \
    get: { responses: { 200: { content: { application/json: { schema: { required: [id] } } } } } }";
const CLIENT: &str = r#"for path in "$@"; do
  exec 3<>"/dev/tcp/127.0.0.1/${BASE_URL##*:}"
  printf 'GET %s HTTP/1.1\r\nHost: app\r\nAccept-Encoding: gzip\r\n\r\n' "$path" >&3
  cat <&3 >> ../got
done"#;

fn answer(line: &str) -> Reply {
    match line {
        "GET /a/1?full" => server::json(200, r#"{"id": 1, "access_token": "t0ken-of-the-tests"}"#),
        "GET /a/2" | "GET /a/3" | "GET /hidden" => server::json(200, "{}"),
        _ => server::json(404, "{}"),
    }
}

#[test]
fn the_responses_of_the_tests_are_held_to_the_spec_with_no_fixture() {
    for (paths, verdict, findings) in [
        ("/a/1?full /hidden /a/gone", "SHIP", ["low fixtures openapi.yaml:4 wrong-status"]),
        ("/a/1?full /a/2 /a/3", "NO-SHIP", ["high fixtures openapi.yaml:4 missing-field"]),
    ] {
        let (repo, port) = (project(), free_port());
        repo.write("openapi.yaml", SPEC).script("client", CLIENT);
        let started = repo.outside("side/started");
        std::thread::spawn(move || {
            eventually("the app's start", || started.exists());
            Server::on(port, |request| answer(&request.line))
        });
        let app = format!("--app='touch $SIDE/started; sleep 300' --app_url=http://127.0.0.1:{port}");
        let run =
            repo.run(&format!("release --only tests,contracts {app} --e2e='./client {paths}'")).is(verdict);
        assert_eq!(run.findings(), findings, "{}", run.messages());
        has!(repo.read("../got"), "HTTP/1.1 200", "t0ken-of-the-tests");
        assert_eq!(repo.sh("grep -rl t0ken-of . || true"), "");
    }
}
