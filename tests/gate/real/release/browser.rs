//! What the browser waits for, hides and refuses.

use std::sync::atomic::{AtomicU32, Ordering};

use super::super::Trial;
use crate::release::Judged;
use crate::release::server::{self, Server};
use crate::support::Repo;

fn visiting(app: &Server, step: &str) -> Repo {
    let inputs = if step.contains("inputs.update") { "inputs.update.default = false" } else { "" };
    Repo::with(&format!("{inputs}\n[steps.a]\nwith.url = '{}'\n{step}", app.url))
}

const SHOTS: &str = "uses = 'screenshots'\nwith.widths = [390]\nwith.update = '{{ inputs.update }}'\n";

#[test]
#[ignore = "needs real tools"]
fn animations_stand_still_and_masked_regions_may_change() {
    let visits = AtomicU32::new(0);
    let app = Server::new(move |_| {
        let colour = 0x123457 * visits.fetch_add(1, Ordering::Relaxed) % 0xffffff;
        server::html(&format!(
            "<style>@keyframes turn {{ to {{ rotate: 1turn }} }} h1 {{ animation: turn 1.3s infinite }}</style>\
             <h1>Turning</h1><p id=clock style='height: 50px; background: #{colour:06x}'>"
        ))
    });
    let repo = visiting(&app, &format!("{SHOTS}with.mask = '#clock'")).with_node_modules();
    repo.run("p --update=true").is("PASS");
    assert_eq!(repo.run("p").is("PASS").record["metrics"]["visual_diff_pct"], 0);
}

#[test]
#[ignore = "needs real tools"]
fn the_browser_reaches_no_other_origin() {
    let other = Server::new(|_| server::html(""));
    let (away, port) = (other.url.clone(), other.port);
    let app = Server::new(move |request| match request.line.as_str() {
        "GET /" => server::html(&format!(
            "<img src='{away}/a'><img src=/moved><iframe src=/moved></iframe><script src='{away}/b'></script>\
             <script>fetch('/moved'); new WebSocket('ws://127.0.0.1:{port}'); navigator.sendBeacon('{away}')</script>"
        )),
        _ => server::redirect(&away),
    });
    let repo = visiting(&app, &format!("{SHOTS}with.pages = ['/', '/moved']")).with_node_modules();
    let run = repo.run("p --update=true").is("BLOCKED");
    has!(run.reasons(), &format!("/moved ends up at {}", other.url));
    has!(run.messages(), &format!("without the script {}/b", other.url));
    assert_eq!(other.lines(), [""; 0]);
}

#[test]
#[ignore = "needs real tools"]
fn a_missing_package_or_browser_is_unverified_with_its_install_command() {
    let repo = visiting(&Server::new(|_| server::html("<p>")), "uses = 'accessibility'").with_node_modules();
    repo.sh("mkdir ../few; ln -s $(command -v node git bash) ../few");
    let few = repo.outside("few").display().to_string();
    let repo = repo.env("PATH", &few).env("PLAYWRIGHT_BROWSERS_PATH", few).env("NODE_PATH", "");
    has!(repo.run("p").is("BLOCKED").reasons(), "npx playwright install chromium");
    for (package, install) in [("*playwright*", "--save-dev playwright"), ("axe-core", "--save-dev axe-core")]
    {
        let links = glob::glob(&format!("{}/node_modules/{package}", repo.root.display())).unwrap();
        links.for_each(|link| std::fs::remove_file(link.unwrap()).unwrap());
        has!(repo.run("p").is("BLOCKED").reasons(), install);
    }
}

const FORM: &str = "<!doctype html><html lang=en><title>In</title><main><form method=post><label>Mail <input name=mail></label>\
    <label>Password <input name=password type=password></label><button>Go</button></form></main>";

#[test]
#[ignore = "needs real tools"]
fn a_form_logs_in_and_a_fault_behind_it_is_found() {
    let styles =
        Server::new(|_| server::Reply { header: "content-type: text/css".into(), ..server::html("") });
    let sheet = format!("<link rel=stylesheet href={}/theme.css>", styles.url);
    let app = Server::new(move |request| {
        let is_known = request.headers.iter().any(|header| header == "cookie: sid=7");
        match request.line.as_str() {
            "POST /login" if request.body == "mail=ada%40example.com&password=letmein" => server::Reply {
                header: "location: /account\r\nset-cookie: sid=7".into(),
                ..server::redirect("")
            },
            "GET /login" | "POST /login" => server::html(FORM),
            "GET /account" if is_known => server::html(&format!(
                "<!doctype html><html lang=en><title>Me</title>{sheet}<main><img src=data:,></main>"
            )),
            _ => server::redirect("/login"),
        }
    });
    let repo = Repo::new().with_node_modules().env("MAIL", "ada@example.com").env("WORD", "letmein");
    let release = format!("release --only accessibility --app_url={} --pages=/account", app.url);
    has!(repo.run(&release).is("BLOCKED").reasons(), "/account ends up at /login");

    let login = "{ page = '/login', fields = { mail = '$MAIL', Password = '$WORD' } }";
    repo.write(".gate/release.toml", format!("extends = ['gate:release']\ninputs.login.default = {login}"));
    has!(repo.run(&release).is("CONDITIONAL").reasons(), "image-alt", "theme.css", "allow_origins");
    assert_eq!(styles.lines(), [""; 0]);
    let run = repo.run(&format!("{release} --allow_origins={}", styles.url));
    assert_eq!(run.findings(), ["medium axe image-alt"]);
    assert_eq!(styles.lines()[0], "GET /theme.css");
    has!(repo.env("WORD", "another").run(&release).is("BLOCKED").reasons(), "does not let the account in");
}

#[test]
#[ignore = "needs real tools"]
fn a_form_login_takes_the_token_from_the_answer() {
    let app = Server::new(|request| {
        match request.line.as_str() {
"POST /session" => server::json(200, r#"{"user": {"token": "made-up-session"}}"#),
"GET /me" if request.headers.contains(&"authorization: Bearer made-up-session".to_owned()) => server::json(200, "{}"),
"GET /me" => server::json(401, "{}"),
_ => server::html("<form><input name=user><button>Go</button></form><script>document.forms[0].onsubmit = async (event) => {
event.preventDefault(); await fetch('/session', { method: 'POST' }); document.body.innerHTML = 'Welcome'; };</script>"),
}
    });
    let repo = Repo::with(&format!(
"steps.enter = {{ uses = 'login', with = {{ url = '{0}', how = {{ page = '/', fields.user = 'someone' }} }} }}
[steps.calls]
uses = 'api-calls'
with = {{ url = '{0}', specs = 'api.md', session = '{{{{ steps.enter.output }}}}' }}
needs = ['enter']", app.url));
    repo.write("api.md", "- GET /me\n");
    repo.with_node_modules().run("p").is("PASS");
}
