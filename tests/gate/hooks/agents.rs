use serde_json::{Value, json};

use super::{WORDS, with_quick};
use crate::support::{Repo, text};

fn stop_with(repo: &Repo, flags: &str, event: &Value) -> Value {
    serde_json::from_str(
        &repo.write("../event", event.to_string()).sh(&format!("gate hook agent {flags} <../event")),
    )
    .unwrap()
}

fn stop(repo: &Repo, event: &Value) -> Value {
    stop_with(repo, "--rounds 2", event)
}

#[test]
fn an_agent_is_sent_back_until_it_has_fixed_the_findings_or_used_its_rounds() {
    let (repo, event) = (with_quick(WORDS), json!({ "session_id": "one", "stop_hook_active": true }));
    let answer = stop(repo.write("a.txt", "bad\nugly\n"), &event);
    assert_eq!(answer["decision"], "block");
    has!(
        answer["reason"],
        "- a.txt:1: bad [words]",
        "- a.txt:2: ugly",
        "log: .gate/out/runs/",
        "round 1 of 2"
    );
    let reason = text(&answer["reason"]);
    let rerun = reason.lines().find_map(|line| line.strip_prefix("rerun: gate ")).unwrap();
    assert_eq!(repo.gate(rerun).code, 1);

    has!(stop(repo.write("a.txt", "bad\n"), &event)["reason"], "round 2 of 2");
    let answer = stop(&repo, &event);
    assert!(answer["decision"].is_null());
    has!(answer["systemMessage"], "gave up after 2 rounds", "has not passed", "a.txt:1");
    assert_eq!(stop(repo.write("a.txt", "good\n"), &event), json!({}));
}

#[test]
fn each_agent_is_answered_in_its_own_words_and_has_its_own_rounds() {
    let repo = with_quick(WORDS);
    repo.write("a.txt", "bad\n");
    has!(
        stop(&repo, &json!({ "conversation_id": "c", "loop_count": 0, "status": "completed" }))["followup_message"],
        "round 1"
    );
    assert_eq!(
        stop(&repo, &json!({ "conversation_id": "c", "loop_count": 1, "status": "aborted" })),
        json!({})
    );
    assert_eq!(
        stop(&repo, &json!({ "session_id": "g", "hook_event_name": "AfterAgent" }))["decision"],
        "deny"
    );
    for name in ["one", "two"] {
        has!(stop(&repo, &json!({ "sessionId": name }))["reason"], "round 1");
    }
}

#[test]
fn every_kind_of_fault_is_named_in_one_round() {
    let later = "[steps.later]\nafter = 'words'\nrun = 'echo b.c:7: error: broken; false'\nparse = 'gcc'";
    let repo = with_quick(&format!("mode = 'fail-fast'\n{WORDS}{later}"));
    has!(
        stop(repo.write("a.txt", "bad\n".repeat(40)), &json!({}))["reason"],
        "a.txt:1:",
        "and 33 more from words",
        "b.c:7: broken"
    );
}

#[test]
fn a_commit_cannot_loosen_the_policy() {
    let loose = "steps.words.run = 'true'";
    let repo = with_quick(WORDS);
    repo.branch().write("a.txt", "bad\n").write(".gate/quick.toml", loose).commit();
    has!(stop(&repo, &json!({}))["reason"], "a.txt:1: bad", ".gate/quick.toml");

    // Here the branch is its own base.
    let repo = with_quick(WORDS);
    has!(stop(repo.write("a.txt", "bad\n"), &json!({}))["reason"], "round 1");
    has!(stop(repo.write(".gate/quick.toml", loose).commit(), &json!({}))["reason"], "a.txt:1: bad");
}

#[test]
fn a_deleted_test_is_told_to_the_agent_once_and_then_to_the_user() {
    let repo = with_quick(WORDS);
    repo.write("test_a.py", "def test_tax():\n    assert 0\n").branch().write("test_a.py", "\n");
    has!(stop(&repo, &json!({}))["reason"], "test_tax", "undo it or tell the user");
    has!(stop(&repo, &json!({}))["systemMessage"], "may weaken the checks", "test_tax");
}

#[test]
fn an_agent_is_sent_back_for_a_missing_tool_and_never_for_gates_own_error() {
    has!(stop(&with_quick("steps.a.run = 'no-such-tool'"), &json!({}))["reason"], "BLOCKED");
    let repo = with_quick("steps =");
    let answer = stop(&repo, &json!({}));
    assert!(answer["decision"].is_null());
    has!(answer["systemMessage"], "gate cannot run", "not valid TOML");
    assert_eq!(repo.gate("hook agent --polcy-from HEAD").code, 1);
    has!(
        stop_with(&with_quick("steps.a.run = 'sleep 300'"), "--timeout 1s", &json!({}))["systemMessage"],
        "gate ",
        "has not"
    );
}

#[test]
fn the_hook_does_not_start_itself_and_steps_see_no_agent() {
    let repo = with_quick("steps.a.run = 'gate hook agent; echo ${CLAUDECODE-none} ${AI_AGENT-none}'");
    let repo = repo.env("CLAUDECODE", "1").env("AI_AGENT", "x");
    assert_eq!(repo.run("").is("PASS").step("a")["output"], "{}\nnone none");
}

#[test]
fn each_agents_settings_get_the_hook_once_and_keep_the_rest() {
    let repo = with_quick(WORDS);
    repo.sh("gate hook install agent");
    let command = |agent: &str| format!("gate hook agent --for {agent}");
    let group =
        |agent| json!([{ "hooks": [{ "type": "command", "command": command(agent), "timeout": 600 }] }]);
    assert_eq!(repo.json(".claude/settings.json"), json!({ "hooks": { "Stop": group("claude") } }));
    assert_eq!(repo.json(".codex/hooks.json"), json!({ "hooks": { "Stop": group("codex") } }));
    assert_eq!(
        repo.json(".cursor/hooks.json"),
        json!({ "version": 1, "hooks": { "stop": [{ "command": command("cursor"), "timeout": 600 }] } })
    );
    assert_eq!(repo.json(".gemini/settings.json")["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"], 600_000);
    assert_eq!(
        repo.json(".github/hooks/gate.json")["hooks"]["agentStop"],
        json!([{ "type": "command", "bash": command("copilot"), "timeoutSec": 600 }])
    );
    repo.sh("gate hook uninstall agent");
    assert_eq!(repo.status(), "");

    let theirs = json!({ "model": "x", "hooks": { "Stop": [{ "hooks": [{ "type": "command", "command": "say done" }] }] } });
    repo.write(".claude/settings.json", theirs.to_string()).resave(".claude/settings.json");
    repo.sh("gate hook install agent --for claude; gate hook install agent --for claude --only words --timeout 1m");
    let hooks = repo.json(".claude/settings.json")["hooks"]["Stop"].clone();
    assert_eq!(
        hooks[1]["hooks"],
        json!([{ "type": "command", "command": "gate hook agent --only words --timeout=60s --for claude", "timeout": 120 }])
    );
    assert!(hooks[2].is_null());
    repo.sh("gate hook uninstall agent");
    assert_eq!(repo.json(".claude/settings.json"), theirs);
    has!(
        repo.write(".claude/settings.json", "{\n// mine\n}").refused("hook install agent"),
        ".claude/settings.json:2"
    );
}

#[test]
fn vs_code_is_answered_in_its_own_form_and_two_hooks_give_up_at_the_same_stop() {
    let repo = with_quick(WORDS);
    let event = json!({ "hook_event_name": "Stop", "session_id": "a", "timestamp": "2027-01-01T00:00:00Z" });
    repo.write("a.txt", "bad\n");
    let decisions = || {
        ["claude", "copilot"].map(|agent| stop_with(&repo, &format!("--rounds 1 --for {agent}"), &event)["hookSpecificOutput"]["decision"].clone())
    };
    assert_eq!(decisions(), ["block", "block"]);
    assert_eq!(decisions(), [Value::Null, Value::Null]);
}

#[test]
fn a_hook_that_a_virtual_environment_installed_works_in_any_folder() {
    let repo = with_quick(WORDS);
    repo.write(".gitignore", ".venv").write("docs/b.txt", "").commit();
    repo.sh("mkdir -p .venv/bin; cp $GATE .venv/bin; .venv/bin/gate hook install agent --for claude");
    let command = text(&repo.json(".claude/settings.json")["hooks"]["Stop"][0]["hooks"][0]["command"]);
    has!(repo.write("a.txt", "bad\n").sh(&format!("cd docs; echo {{}} | {command}")), "a.txt:1");
}
