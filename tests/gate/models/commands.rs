//! The `command` provider, and its presets with stand-ins for the agents.

use super::scripted::Scripted;
use super::step;
use crate::processes::ends;
use crate::support::Repo;

#[test]
fn a_reply_may_be_fenced_or_follow_thoughts() {
    let repo = Repo::with(&step("a", "")).with_model();
    for printed in [
        r#"Here:\n```json\n{"ok": true}\n```\nDone."#,
        r#"<think>{"ok": false}?</think>\n{"ok": true}"#,
        r#"```\r\n{"ok": true}\r\n```\r\n"#,
    ] {
        repo.answers("a", &format!("printf '{printed}'")).run("p").is("PASS");
    }
}

#[test]
fn a_command_that_hangs_is_stopped() {
    let repo = Repo::with(&step(
        "a",
        "[models.default]\ncommand = 'sleep 300 & echo $! >pid; wait'\ntimeout = '2s'",
    ));
    has!(repo.run("p").is("BLOCKED").reasons(), "no answer in 2s");
    ends(&repo, "pid");
}

#[test]
fn a_missing_command_is_tried_once() {
    let run = Repo::with(&step("a", "")).env("GATE_MODEL_COMMAND", "no-such-model").run("p").is("BLOCKED");
    has!(run.reasons(), "could not be started");
    assert_eq!(run.record["metrics"]["model_calls"], 1);
}

/// The stand-in comes first on PATH, and keeps its arguments and its input.
fn agent(name: &str, body: &str) -> Repo {
    let repo = Repo::with(&format!("extends = 'models'\n{}", step("a", "")));
    repo.write(".gate/models.toml", format!("extends = 'gate:models/{name}'"));
    let root = repo.outside("repo").display().to_string();
    repo.tool(
        name,
        &format!("echo \"$*\" >{root}/arguments; cat >{root}/input; ls -A >{root}/folder\n{body}"),
    );
    repo
}

#[test]
fn claude_is_restricted_and_its_errors_are_no_reply() {
    let reply = r#"echo '{"subtype": "success", "is_error": false, "structured_output": {"ok": true}, "usage": {"input_tokens": 7, "cache_creation_input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": 2}}'"#;
    let repo = agent("claude", reply).env("GATE_MODEL_NAME", "large");
    assert_eq!(repo.run("p").is("PASS").record["metrics"]["model_tokens"], 1109);
    has!(
        repo.read("arguments"),
        "-p ",
        r#"--json-schema {"type":"object""#,
        "--tools Read,Grep,Glob",
        "--setting-sources user",
        "--model large"
    );
    has!(repo.read("input"), "Is it fine?");
    let error = r#"echo '{"subtype": "success", "is_error": true, "result": "Not logged in", "structured_output": {"ok": true}}'"#;
    for ending in ["", "; exit 1"] {
        has!(
            agent("claude", &format!("{error}{ending}")).run("p").is("BLOCKED").reasons(),
            "gave no reply: Not logged in"
        );
    }
}

#[test]
fn codex_is_read_only_and_may_have_no_answer() {
    let repo = agent("codex", r#"echo thinking >&2; echo '{"ok": true}'"#);
    repo.run("p").is("PASS");
    has!(repo.read("arguments"), "exec --sandbox read-only", "features.hooks=false", "--output-schema /");
    has!(agent("codex", "true").run("p").is("BLOCKED").reasons(), "it is empty");
}

#[test]
fn gemini_finds_the_schema_in_the_prompt() {
    let repo = agent("gemini", r#"printf %s '{"response": "```json\n{\"ok\": true}\n```"}'"#);
    repo.run("p").is("PASS");
    has!(repo.read("input"), r#""required":["ok"]"#);
    let error = r#"echo '{"error": {"message": "quota"}}'"#;
    has!(agent("gemini", error).run("p").is("BLOCKED").reasons(), "no reply: quota");
}

#[test]
fn gemini_trusts_only_an_empty_folder_and_its_tokens_count() {
    let reply = r#"{"response": "{\"ok\": true}", "stats": {"models": {"a": {"tokens": {"total": 900}}, "b": {"tokens": {"total": 50}}}}}"#;
    let repo = agent(
        "gemini",
        &format!("[ \"$GEMINI_CLI_TRUST_WORKSPACE\" = true ] || exit 55\nprintf %s '{reply}'"),
    );
    assert_eq!(repo.run("p").is("PASS").record["metrics"]["model_tokens"], 950);
    assert_eq!(repo.read("folder"), "");
    has!(repo.read("arguments"), &format!("--include-directories {}", repo.outside("repo").display()));
}

#[test]
fn a_command_that_fails_is_quoted_and_the_model_is_not_blamed() {
    let run =
        agent("gemini", "printf 'Error: no key is set\\n    at main (cli.js:1)\\n' >&2; exit 41").run("p");
    has!(run.reasons(), "no key is set");
    assert!(!run.reasons().contains("stronger"));
}
