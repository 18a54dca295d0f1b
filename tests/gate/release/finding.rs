//! Which apps are recognised, how they are started, and what follows when one is not tried.

use serde_json::Value;

use super::{Judged, project};
use crate::support::{Repo, text};

/// `FRAMEWORK DIR PORT: COMMAND` for each app among these files.
fn found(files: &[(&str, &str)]) -> String {
    let repo = Repo::with("[steps.a]\nvalue = 'apps(paths.tests)'");
    files.iter().for_each(|(file, code)| _ = repo.write(file, code));
    let line = |app: &Value| {
        let [framework, dir, port, start] = ["framework", "dir", "port", "start"].map(|key| text(&app[key]));
        format!("{framework} {dir} {port}: {start}\n")
    };
    repo.run("p").step("a")["output"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn python_apps_are_started_by_their_module_and_name() {
    let apps = found(&[
        ("a/requirements.txt", ""),
        ("a/src/shop/__init__.py", ""),
        ("a/src/shop/web.py", "import fastapi\r\napi: FastAPI = fastapi.FastAPI()\r\n"),
        ("b/pyproject.toml", ""),
        ("b/app/main.py", "from .db import x\ndef build():\n    inner = FastAPI()\n\napp = build()\n"),
        ("c/setup.py", "import setuptools"),
        (
            "c/blog/__init__.py",
            "def create_app(config=None):\n    \"\"\"Doc.\"\"\"\n\n    app = Flask(__name__)\n",
        ),
        ("d/manage.py", "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'x')"),
        ("e/pyproject.toml", ""),
        ("e/tests/test_a.py", "app = FastAPI()"),
    ]);
    has!(
        apps,
        "FastAPI a null: env PYTHONPATH=src:.",
        "uvicorn shop.web:api --host 127.0.0.1 --port $PORT",
        "uvicorn app.main:app ",
        "flask --app blog:create_app run",
        "Django d null: python3 manage.py runserver"
    );
    assert_eq!(apps.lines().count(), 4, "{apps}");
}

#[test]
fn node_apps_get_a_free_port_where_they_take_one() {
    let apps = found(&[
        ("a/package.json", r#"{"dependencies": {"next": "*"}, "scripts": {"start": "next start -p 4000"}}"#),
        ("b/package.json", r#"{"devDependencies": {"vite": "*"}, "scripts": {"preview": "vite preview"}}"#),
        ("b/pnpm-lock.yaml", ""),
        ("c/package.json", r#"{"dependencies": {"express": "*"}, "scripts": {"start": "node a.js"}}"#),
        ("c/a.js", "app.listen(process.env.PORT || 3000)"),
        ("d/package.json", r#"{"dependencies": {"fastify": "*"}}"#),
        ("d/my server.js", "app.listen({ port: 8123 })"),
        ("library/package.json", r#"{"devDependencies": {"express": "*", "vite": "*"}}"#),
        ("tool/package.json", r#"{"scripts": {"start": "node cli.js"}}"#),
        (
            "desktop/package.json",
            r#"{"dependencies": {"electron": "*", "vite": "*"}, "scripts": {"start": "electron ."}}"#,
        ),
    ]);
    let expected = "Next.js a null: npm run start -- --hostname 127.0.0.1 --port $PORT\n\
        Vite b null: pnpm run preview --host 127.0.0.1 --port $PORT --strictPort\n\
        Express c null: npm run start\n\
        Fastify d 8123: node 'my server.js'\n";
    assert_eq!(apps, expected);
}

#[test]
fn an_app_that_does_not_start_stands_above_what_follows_from_that() {
    let repo = project();
    repo.write("web.py", "app = FastAPI()\n").tool("uvicorn", "echo \"$@\"; exit 1");
    let run = repo.run("release --skip python-untested").is("NO-SHIP");
    has!(run.messages(), "web:app --host 127.0.0.1 --port ");
    let reasons = run.reasons();
    let places = ["app failed", "app-starts failed"].map(|part| reasons.find(part).unwrap());
    assert!(places.is_sorted(), "{reasons}");
}

#[test]
fn an_app_that_was_not_tried_is_no_plain_ship() {
    let repo = project();
    repo.write("web.py", "app = Flask(__name__)\n").write("admin/manage.py", "DJANGO_SETTINGS_MODULE");
    let off = "extends = ['gate:release']\nstages.api.when = false\nstages.visual.when = false\nstages.accessibility.when = false";
    let run = repo.write(".gate/release.toml", off).run("release").is("CONDITIONAL");
    has!(
        run.reasons(),
        "no endpoint and no page of the Flask app was tried",
        "the Django app in admin was not tried"
    );

    let repo = project();
    repo.write("package.json", r#"{"dependencies": {"express": "*"}}"#).write("main.ts", "app.listen(80)");
    has!(repo.run("release --only visual").is("BLOCKED").reasons(), "set the input app");
}

#[test]
fn setup_puts_the_browser_packages_outside_the_project() {
    let repo = Repo::with("[steps.a]\nuses = 'accessibility'");
    has!(repo.refused("setup p"), "/cache/tools/browser-", "playwright-core@", "axe-core@");
    repo.write("node_modules/axe-core/a", "").write("node_modules/playwright/a", "");
    has!(repo.gate("setup p").stdout, "nothing is missing");
}

#[test]
fn the_app_may_need_a_step_of_the_repository_and_takes_none_of_its_names() {
    let repo = project();
    let own = "[steps]\nseed.run = 'touch $SIDE/seeded'\napp.needs = ['seed']\ne2e = { stage = 'tests', run = 'true' }";
    repo.write(".gate/release.toml", format!("extends = ['gate:release']\n{own}"));
    let run =
        repo.run("release --only api,tests --app='ls $SIDE/seeded; echo on $PORT; exit 1'").is("NO-SHIP");
    has!(run.messages(), "/seeded\non ");
    assert_eq!([run.status("seed"), run.status("e2e")], ["passed"; 2]);
}
