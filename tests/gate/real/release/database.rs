//! An app with a real PostgreSQL server.

use crate::real::tools;
use crate::release::Judged;
use crate::release::server::free_port;
use crate::support::Repo;

const APP: &str = r#"import http.server, os, subprocess
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/count":
            return self.send_error(404)
        query = "select json_build_object('notes', count(*)) from notes"
        ran = subprocess.run(["psql", os.environ["DATABASE_URL"], "-Atc", query], capture_output=True)
        self.send_response(500 if ran.returncode else 200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(ran.stdout)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"#;

const WORKFLOW: &str = "on: pull_request
jobs:
  test:
    runs-on: ubuntu-latest
    services:
      db: { image: 'postgres:16', ports: ['5432:5432'], env: { POSTGRES_DB: shop } }
    env: { DATABASE_URL: 'postgres://postgres@localhost/shop' }
    steps:
      - run: psql $DATABASE_URL -v ON_ERROR_STOP=1 -f schema.sql
      - { name: Test, run: sh test.sh }
";

fn shop() -> Repo {
    let path = format!("{}/servers/postgres/bin:{}", tools(), std::env::var("PATH").unwrap());
    let repo = Repo::new().env("PATH", path);
    repo.write("serve", APP).write("schema.sql", "create table notes (id int);").write("test.sh", "");
    repo.write("INTERFACES.md", "### GET /count\nResponse: `{ \"notes\": 0 }`\n");
    repo
}

const ONLY_API: &str = "release --only api --app='PORT=$PORT python3 serve'";

#[test]
#[ignore = "needs real tools"]
fn the_app_has_the_server_and_the_schema_of_cis_job() {
    let repo = shop();
    repo.write(".github/workflows/ci.yml", WORKFLOW).commit();
    assert_eq!(repo.run(ONLY_API).label("api"), "RUNTIME_CONTRACT_PASS");
    repo.write("schema.sql", "create table renamed (id int);");
    has!(repo.run(ONLY_API).is("NO-SHIP").messages(), "GET /count", "got 500");
}

#[test]
#[ignore = "needs real tools"]
fn endpoints_that_fail_for_lack_of_a_server_are_unverified() {
    let (repo, port) = (shop(), free_port());
    let own = format!(
        "extends = ['gate:release']\nservices.postgres.port = {port}\n\
        jobs.app-setup.env.DATABASE_URL = 'postgres://app@localhost:{port}/app'\n"
    );
    repo.write(".gate/release.toml", &own).commit();
    has!(
        repo.run(ONLY_API).is("BLOCKED").reasons(),
        "refused `app` a connection",
        "services = [\"postgres\"]"
    );
    let server = "jobs.app-setup.services = ['postgres']\njobs.app-setup.steps = [{ run = 'psql $DATABASE_URL -f schema.sql' }]";
    assert_eq!(
        repo.write(".gate/release.toml", own + server).run(ONLY_API).label("api"),
        "RUNTIME_CONTRACT_PASS"
    );
}
