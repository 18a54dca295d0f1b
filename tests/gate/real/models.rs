//! `ask` steps with a real llama.cpp server, and claims about a UI in real Chromium.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{Trial, tools};
use crate::claims::{each, result};
use crate::models::SCHEMA;
use crate::models::scripted::{Scripted, in_turn};
use crate::release::server::{self, Server, free_port};
use crate::support::{Repo, eventually};

struct Llama(Child);

impl Drop for Llama {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
#[ignore = "needs real tools"]
fn llama_cpp_gives_a_reply_that_fits_the_schema() {
    let (folder, port) = (format!("{}/model", tools()), free_port().to_string());
    let mut command = Command::new(format!("{folder}/bin/llama-server"));
    command.args(["--model", &format!("{folder}/small.gguf"), "--host", "127.0.0.1", "--port", &port]);
    command.args(["--ctx-size", "2048", "--threads", "1", "--temp", "0", "--api-key", "key-of-the-model"]);
    let _server =
        Llama(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("scripts/install-model"));
    let url = format!("http://127.0.0.1:{port}");
    let client: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    eventually("the model is loaded", || client.get(format!("{url}/health")).call().is_ok());

    let repo =
        Repo::with(&format!("steps.a.ask = {{ prompt = 'Is two an even number?', schema = {SCHEMA} }}"));
    let repo = repo.env("GATE_MODEL_URL", &url).env("GATE_MODEL_KEY", "key-of-the-model");
    let run = repo.run("p").is("PASS");
    assert!(
        run.step("a")["output"]["ok"].is_boolean()
            && run.record["metrics"]["model_tokens"].as_u64() > Some(50)
    );

    let short = format!(
        "\nmodels.default = {{ provider = 'openai', url = '{url}', key_env = 'GATE_MODEL_KEY', max_tokens = 2 }}"
    );
    let repo = repo.env("GATE_MODEL_URL", "");
    has!(
        repo.write(".gate/p.toml", repo.read(".gate/p.toml") + &short).run("p").is("BLOCKED").reasons(),
        "cut off"
    );
    has!(repo.env("GATE_MODEL_KEY", "some-other-key").run("p").is("BLOCKED").reasons(), "401");
}

fn act(tool: &str, input: Value) -> Value {
    json!({"tool": format!("browser_{tool}"), "input": input, "reply": null})
}

fn shown(quote: &str) -> Value {
    json!({"tool": null, "input": {}, "reply": {"result": "true", "evidence": [{"file": "/", "line": null, "quote": quote}], "issue": null}})
}

/// Asserts that no browser or app is left in the repository's folder.
fn is_closed(repo: &Repo) {
    let is_there = |process: std::fs::DirEntry| {
        process.path().join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(&repo.root))
    };
    eventually("the browser closes", || !std::fs::read_dir("/proc").unwrap().flatten().any(is_there));
}

fn claiming(claims: &str) -> Repo {
    let repo = Repo::new().with_model().with_node_modules();
    repo.write("VERIFIERS.md", claims);
    repo
}

#[test]
#[ignore = "needs real tools"]
fn a_claim_about_the_ui_is_judged_in_the_app_that_gate_starts() {
    let repo = claiming("The form greets by name\n");
    let page = "<label>Name <input id=n></label><button onclick=\"o.textContent = 'Hello, ' + n.value\">Greet</button><p id=o>";
    let app = format!(
        "require('http').createServer((_, to) => to.setHeader('content-type', 'text/html').end({})).listen(process.env.PORT, '127.0.0.1');",
        json!(page)
    );
    let steps = [
        act("open", json!({"path": "/"})),
        shown("Hello, Ada"),
        act("type", json!({"selector": "Name", "text": "Ada"})),
        act("click", json!({"selector": "Greet"})),
        shown("Hello, Ada"),
    ];
    repo.write("app.js", app).answers("judge", &in_turn(&steps));
    let result = result(&repo, &format!("--app='node app.js' --app_url=http://127.0.0.1:{}", free_port()), 0);
    assert_eq!((&result["claims"][0]["result"], &result["attempts"]), (&json!("true"), &json!(2)));
    is_closed(&repo);
}

#[test]
#[ignore = "needs real tools"]
fn the_model_cannot_leave_the_origin_or_run_a_script() {
    let other = Server::new(|_| server::html("hush"));
    let away = other.url.clone();
    let app = Server::new(move |request| match request.line.as_str() {
        "GET /away" => server::redirect(&away),
        _ => server::html(&format!(
            "<h1>Shop</h1><img src={away}/a.png><a href={away}>Partner</a> <a target=_blank href={away}>Popup</a><script>document.cookie = 'a=hush'</script>"
        )),
    });
    let repo = claiming("The page is a shop\n");
    let file = format!("file://{}", repo.write("../outside", "hush").outside("outside").display());
    let opens = [
        &other.url,
        &other.url.replace("http:", ""),
        &file,
        "javascript:document.write(document.cookie)",
        "/away",
        "/",
    ];
    let mut steps = Vec::from(opens.map(|path| act("open", json!({"path": path}))));
    steps.extend([
        act("evaluate", json!({"text": "document.cookie"})),
        act("click", json!({"selector": "Popup"})),
        act("click", json!({"selector": "Partner"})),
        shown("Shop"),
    ]);
    result(repo.answers("judge", &in_turn(&steps)), &format!("--app_url={}", app.url), 0);
    let said = repo.prompts("judge").pop().unwrap();
    assert_eq!(said.matches("only the app's own pages").count(), 4, "{said}");
    has!(said, "no tool browser_evaluate", "one outside it cannot be reached");
    assert!(!said.contains("hush") && other.requests().is_empty(), "{said}");
}

#[test]
#[ignore = "needs real tools"]
fn a_page_that_hangs_leaves_its_claim_unknown() {
    let app = Server::new(|_| {
        std::thread::sleep(std::time::Duration::from_secs(200));
        server::html("")
    });
    let repo = claiming("The page is a shop\nVERIFIERS.md exists\n");
    repo.replies("judge", act("open", json!({"path": "/"})));
    let result = result(&repo, &format!("--app_url={} --app_timeout=2s", app.url), 3);
    assert_eq!(
        (each(&result, "claims", "result"), repo.prompts("judge").len()),
        (vec!["unknown".into(), "true".into()], 1)
    );
    is_closed(&repo);
}

#[test]
#[ignore = "needs real tools"]
fn a_server_with_a_company_certificate_is_trusted_through_ssl_cert_file() {
    const SERVER: &str = r#"
import http.server, json, os, ssl
class Model(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps({"choices": [{"finish_reason": "stop", "message": {"content": '{"ok": true}'}}]}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
server = http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Model)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("../own.pem", "../own.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()"#;
    let port = crate::release::server::free_port();
    let service = format!(
        "needs = ['model']\n[steps.model]\nrun = 'PORT={port} python3 ../server.py'\nservice.ready = 'listening'"
    );
    let repo = Repo::with(&crate::models::step("a", &service))
        .env("GATE_MODEL_URL", format!("https://127.0.0.1:{port}"));
    repo.write("../server.py", SERVER).sh("cd ..; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -keyout ca.key -out ca.pem -subj /CN=ca
$new -keyout own.key -out own.pem -subj /CN=mock -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    has!(repo.run("p").is("BLOCKED").reasons(), "UnknownIssuer");
    let authority = repo.outside("ca.pem").display().to_string();
    repo.env("SSL_CERT_FILE", authority).run("p").is("PASS");
}
