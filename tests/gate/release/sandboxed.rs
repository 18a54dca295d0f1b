//! The app runs in a sandbox, as CI's job runs its tests.

use super::server::{self, Server};
use super::{Judged, project};
use crate::support::{Repo, Run};

const WORKFLOW: &str = "on: pull_request
env: { FROM_WORKFLOW: w }
jobs:
  lint:
    runs-on: ubuntu-latest
    steps: [{ run: ./lint-it }]
  test:
    runs-on: ubuntu-latest
    strategy: { matrix: { db: [shop] } }
    env: { DATABASE: '${{ matrix.db }}' }
    steps:
      - run: cp env.example .env
      - run: echo EXPORTED=e >> $GITHUB_ENV
      - run: ./lint-it
      - { name: Run the tests, run: ./suite, env: { OF_TESTS: t } }
      - run: touch after-tests
";

/// A Django project whose `python3` logs what it is asked to do, and whose server runs `body`.
fn django(body: &str) -> Repo {
    let repo = project().env("DATABASE", "the-developers");
    repo.write("manage.py", "DJANGO_SETTINGS_MODULE")
        .write("settings.py", "DATABASES = {}")
        .tool("django-admin", "true");
    repo.tool("python3", &format!("echo \"$2\" >> $SIDE/calls; if [ \"$2\" = runserver ]; then {body}; fi"));
    repo.commit();
    repo
}

fn start(repo: &Repo) -> Run {
    repo.run("release --only api")
}

fn own_job(repo: &Repo, keys: &str) {
    repo.write(".gate/release.toml", format!("extends = ['gate:release']\n{keys}"));
}

#[test]
fn it_gets_the_variables_and_the_preparing_steps_of_the_job_that_tests_it() {
    let repo = django(
        "echo $FROM_WORKFLOW $DATABASE $EXPORTED $OF_TESTS $OWN $(cat .env) $(ls | grep -c -e linted -e after-); touch served; exit 1",
    );
    repo.write(".github/workflows/ci.yml", WORKFLOW).write("env.example", "copied");
    repo.script("lint-it", "touch linted").script("suite", "true");
    own_job(&repo, "jobs.app-setup.env.OWN = 'o'");
    repo.commit();
    has!(start(&repo).is("NO-SHIP").messages(), "w shop e t o copied 0");
    assert!(!repo.exists("served") && !repo.exists(".env"));
}

#[test]
fn it_does_not_reach_the_developers_database_unless_the_team_says_so() {
    let database = Server::new(|_| server::json(200, "{}"));
    let port = database.port;
    let repo = django(&format!(
        "printf 'GET /drop HTTP/1.1\\r\\n\\r\\n' > /dev/tcp/127.0.0.1/{port}; sleep 0.2; exit 1"
    ));
    has!(start(&repo).is("BLOCKED").reasons(), "refused a connection to 127.0.0.1", "sandbox.connect");
    assert_eq!((database.lines().len(), repo.read("../side/calls")), (0, "migrate\nrunserver\n".into()));

    // gate migrates no database that may be the developer's.
    own_job(&repo, &format!("sandbox.connect = ['{port}']"));
    repo.write("../side/calls", "");
    start(&repo).is("NO-SHIP");
    assert_eq!(
        (database.lines(), repo.read("../side/calls")),
        (vec!["GET /drop".into()], "runserver\n".into())
    );
}

#[test]
fn a_missing_database_is_no_fault_of_the_app() {
    let port = server::free_port();
    let repo = django(&format!("exec 3<> /dev/tcp/127.0.0.1/{port}; exit 1"));
    own_job(&repo, &format!("services.postgres.port = {port}"));
    has!(start(&repo).is("BLOCKED").reasons(), "`services = [\"postgres\"]` under `[jobs.app-setup]`");
}

#[test]
fn the_teams_own_migration_takes_the_place_of_gates_and_blocks_when_it_fails() {
    let repo = django("exit 0");
    own_job(&repo, "jobs.app-setup.steps = [{ name = 'schema', run = 'echo cannot migrate; exit 1' }]");
    let run = start(&repo).is("NO-SHIP");
    assert_eq!([run.status("app-setup:schema"), run.status("app")], ["failed", "upstream"]);
    assert!(!repo.exists("../side/calls"));
}

#[test]
fn a_run_that_needs_no_app_prepares_none() {
    let repo = django("exit 0");
    let off = "stages.api.when = false\nstages.visual.when = false\nstages.accessibility.when = false";
    own_job(&repo, &format!("{off}\njobs.app-setup.steps = [{{ run = 'touch $SIDE/calls' }}]"));
    repo.run("release --skip python-untested");
    assert!(!repo.exists("../side/calls"));
}

#[test]
fn a_front_end_and_a_back_end_are_one_app() {
    let repo = project();
    repo.write(
        "api/package.json",
        r#"{"dependencies": {"express": "*"}, "scripts": {"start": "node a.js"}}"#,
    )
    .write("api/a.js", "app.listen(process.env.PORT || 4100)")
    .write(
        "web/package.json",
        r#"{"devDependencies": {"vite": "*"}, "scripts": {"preview": "vite preview"}}"#,
    )
    .write("web/vite.config.js", "{ server: { port: 4200, proxy: { '/api': 'http://localhost:4300' } } }");
    let vars = repo.run("release --only lint").record["vars"].clone();
    let found = ["app_dir", "app_port", "front_url", "other_apps"].map(|name| vars[name].to_string());
    assert_eq!(found, ["\"api\"", "4300", "\"http://localhost:4200\"", "[]"]);
}

#[test]
fn any_step_can_run_inside_a_job() {
    let repo = Repo::with(
        "jobs.j = { env.A = 'a', steps = [{ run = 'echo b > made' }] }
        steps.s = { inside = 'j', run = 'echo $A $(cat made)' }",
    );
    assert_eq!(repo.commit().run("p --only s").is("PASS").step("s")["output"], "a b");
    assert!(!repo.exists("made"));
    repo.edit(".gate/p.toml", "inside = 'j'", "inside = 'k'");
    has!(repo.refused("run p"), "unknown job `k`");
}

#[test]
fn an_app_that_was_given_no_settings_is_unverified_and_one_that_was_fails() {
    let repo = django("cat .env; exit 1");
    repo.write(".env.example", "").commit();
    has!(start(&repo).is("BLOCKED").reasons(), "looking for .env", "`env` under `[jobs.app-setup]`");
    own_job(&repo, "jobs.app-setup.env.KEY = 'k'");
    start(&repo).is("NO-SHIP");
}

#[test]
fn in_the_working_tree_it_takes_no_step_of_ci_and_migrates_nothing() {
    let repo = django("exit 1");
    repo.write(".github/workflows/ci.yml", WORKFLOW).write("env.example", "copied").write(".env", "mine");
    own_job(&repo, "jobs.app-setup.sandbox = false");
    start(&repo).is("NO-SHIP");
    assert_eq!([repo.read(".env"), repo.read("../side/calls")], ["mine", "runserver\n"]);
}

#[test]
fn nothing_is_seeded_where_no_app_answers() {
    let repo = django("exit 1");
    let flags = format!("--app_url=http://127.0.0.1:{} --seed='touch seeded'", server::free_port());
    has!(
        repo.run(&format!("release --only api {flags}")).is("BLOCKED").reasons(),
        "nothing answers",
        "app_port"
    );
    assert!(!repo.exists("seeded"));
}

#[test]
fn the_app_is_built_once_with_its_variables_and_that_build_is_weighed() {
    let repo = project();
    let manifest =
        r#"{"dependencies": {"next": "*"}, "scripts": {"build": "make-it", "start": "next start"}}"#;
    repo.write("package.json", manifest)
        .write(".gitignore", "node_modules\ndist")
        .write("node_modules/next/a", "");
    repo.tool("npm", "test \"$2 $KEY\" = 'build k'; mkdir dist; head -c 4096 /dev/zero > dist/a.js; echo built >> $SIDE/calls");
    repo.write(".agent/PERF_BUDGET.json", r#"{"bundle_total_kb": 3}"#);
    own_job(&repo, "jobs.app-setup.env.KEY = 'k'");
    let run = repo.commit().run("release --only build,app-bundle,budgets").is("NO-SHIP");
    has!(run.reasons(), "bundle_total_kb is 4");
    assert_eq!((repo.read("../side/calls"), repo.exists("dist")), ("built\n".into(), false));
}

#[test]
fn the_install_that_it_takes_from_ci_is_not_repeated() {
    let repo = django("exit 1");
    repo.write(".github/workflows/ci.yml", WORKFLOW.replace("cp env.example .env", "composer install"));
    repo.tool("composer", "echo installed >> $SIDE/installs").commit();
    start(&repo).is("NO-SHIP");
    start(&repo).is("NO-SHIP");
    assert_eq!(repo.read("../side/installs"), "installed\n");
}

#[test]
fn running_only_the_tests_prepares_no_app() {
    let repo = django("exit 0");
    own_job(&repo, "jobs.app-setup.steps = [{ run = 'touch $SIDE/calls' }]");
    repo.run("release --only tests --skip python-untested");
    assert!(!repo.exists("../side/calls"));
}

fn next_app(scripts: &str) -> Repo {
    let repo = project();
    let scripts = format!(r#"{{"build": "make-it", "start": "next start" {scripts}}}"#);
    repo.write("package.json", format!(r#"{{"dependencies": {{"next": "*"}}, "scripts": {scripts}}}"#))
        .write(".gitignore", "node_modules\ndist\n.env")
        .write("node_modules/next/a", "");
    repo
}

#[test]
fn a_suite_that_starts_the_app_runs_in_its_sandbox() {
    for script in ["playwright test", "start-server-and-test start 3000 check"] {
        let repo = next_app(&format!(r#", "test:e2e": "{script}""#));
        let suite = "echo suite $KEY $(cat .env dist/a) >> $SIDE/calls";
        if script == "playwright test" {
            repo.write("playwright.config.js", "module.exports = { webServer: {} }");
        }
        repo.write(".env", "mine");
        repo.tool("playwright", suite);
        repo.tool(
            "npm",
            &format!("if [ $2 = build ]; then mkdir dist; echo built > dist/a; else {suite}; fi"),
        );
        own_job(&repo, "jobs.app-setup.env.KEY = 'k'");
        repo.commit().run("release --only build,tests");
        assert_eq!((repo.read("../side/calls"), repo.exists("dist")), ("suite k built\n".into(), false));
    }
}

#[test]
fn the_app_is_built_whatever_ci_calls_a_build() {
    let repo = next_app("");
    repo.write(".github/workflows/ci.yml", WORKFLOW.replace("cp env.example .env", "mkdir -p build"));
    repo.script("lint-it", "true").script("suite", "true").tool("npm", "exit 1").commit();
    assert_eq!(repo.run("release --only app-build").is("NO-SHIP").status("app-build"), "failed");
}

#[test]
fn a_check_for_missing_migrations_is_no_migration() {
    let repo = django("exit 1");
    own_job(&repo, "jobs.app-setup.steps = [{ run = 'python3 manage.py makemigrations --check' }]");
    start(&repo).is("NO-SHIP");
    assert_eq!(repo.read("../side/calls"), "makemigrations\nmigrate\nrunserver\n");
}

#[test]
fn a_database_that_may_be_real_is_never_migrated() {
    let passed = django("exit 1").env("HOSTED", "https://db.invalid");
    own_job(&passed, "jobs.app-setup.extend-pass_env = ['HOSTED']");
    start(&passed).is("NO-SHIP");
    assert_eq!(passed.read("../side/calls"), "runserver\n");

    let unconfined = django("exit 1").env("GATE_CONFINE", "0").env("GITHUB_ACTIONS", "true");
    has!(start(&unconfined).is("BLOCKED").reasons(), "cannot keep the migration away");
    assert!(!unconfined.exists("../side/calls"));
}

#[test]
fn on_a_ci_machine_it_still_reaches_no_server_that_was_there() {
    let database = Server::new(|_| server::json(200, "{}"));
    let repo = django(&format!("exec 3<> /dev/tcp/127.0.0.1/{}; exit 1", database.port));
    has!(start(&repo.env("GITHUB_ACTIONS", "true")).is("BLOCKED").reasons(), "refused a connection");
}

#[test]
fn a_sandboxed_step_reaches_only_the_services_that_it_needs() {
    for (order, verdict) in [("needs = ['db']", "PASS"), ("after = ['first']", "BLOCKED")] {
        let port = server::free_port();
        let repo = Repo::with(&format!(
            "steps.db = {{ run = 'touch $SIDE/up; sleep 300', service.ready = '{port}' }}
            steps.first = {{ needs = ['db'], run = 'true' }}
            steps.use = {{ sandbox = true, {order}, run = 'exec 3<> /dev/tcp/127.0.0.1/{port}' }}
            steps.hold = {{ needs = ['db'], after = ['use'], run = 'true' }}"
        ));
        let up = repo.outside("side/up");
        let database = std::thread::spawn(move || {
            crate::support::eventually("the service starts", || up.exists());
            Server::on(port, |_| server::json(200, "{}"))
        });
        repo.commit().run("p").is(verdict);
        database.join().unwrap();
    }
}

#[test]
fn a_step_of_ci_after_one_that_leaves_a_process_running_is_reported() {
    let repo = django("exit 1");
    let workflow = WORKFLOW.replace("cp env.example .env", "./serve &");
    repo.write(".github/workflows/ci.yml", workflow)
        .script("lint-it", "true")
        .script("suite", "true")
        .commit();
    has!(start(&repo).is("BLOCKED").reasons(), "leaves a process running");
}
