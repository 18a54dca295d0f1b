//! Answers a coding agent's stop hook.

use std::fs;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cli::child::{self, Handle};
use crate::cli::selection::{self, Selection};
use crate::cli::{self, Exit, print};
use crate::pipeline::Diagnostics;
use crate::plan::Request;
use crate::record::{Finding, Run, store};
use crate::repo::Repo;
use crate::report::brief;
use crate::text;

pub const TIMEOUT: Duration = Duration::from_secs(540);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// How often the agent is sent back before gate gives up
    #[arg(long, visible_alias = "max-rounds", value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long the checks may take [default: 9m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// The agent whose settings hold this hook. One stop may start several hooks, and each counts its own rounds
    #[arg(long = "for", value_name = "AGENT")]
    agent: Option<String>,
}

/// What is kept of one session. The agents' own `stop_hook_active` says only that some hook has blocked.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Session {
    /// How often the agent has been sent back in a row.
    rounds: u32,
    /// The base of the first of those rounds, which a commit in a later one cannot move.
    base: Option<String>,
    /// The fingerprints of the integrity findings that the agent has been told of.
    told: Vec<String>,
}

enum Answer {
    Pass,
    SendBack(String),
    /// The agent may stop, and the user must know this.
    Tell(String),
}

pub fn run(args: Args) -> Exit {
    let mut said = Vec::new();
    if !std::io::stdin().is_terminal() {
        std::io::stdin().take(16 * text::MIB).read_to_end(&mut said).ok();
    }
    let event: Value = serde_json::from_str(&text::decode(&said)).unwrap_or_default();
    let is_asked_by_gate = std::env::var_os("GATE_STEP").is_some();
    let is_cut_short = matches!(event["status"].as_str(), Some("aborted" | "error"));
    let answer = match is_asked_by_gate || is_cut_short {
        true => Answer::Pass,
        // The agent cannot fix gate's own error, and would be sent back for ever.
        false => answer(args, &event).unwrap_or_else(|faults| {
            Answer::Tell(format!(
                "gate cannot run, so the change has not been checked:\n{}",
                text::plain(&faults.render())
            ))
        }),
    };
    let reply = match answer {
        Answer::Pass => json!({}),
        Answer::SendBack(reason) if event.get("loop_count").is_some() => {
            json!({ "followup_message": reason })
        }
        Answer::SendBack(reason) if event["hook_event_name"] == "AfterAgent" => {
            json!({ "decision": "deny", "reason": reason })
        }
        // VS Code reads only the inner form and Copilot's CLI only the outer. Their events alone have a time.
        Answer::SendBack(reason)
            if event["hook_event_name"] == "Stop" && event.get("timestamp").is_some() =>
        {
            let inner = json!({ "hookEventName": "Stop", "decision": "block", "reason": reason });
            json!({ "decision": "block", "reason": reason, "hookSpecificOutput": inner })
        }
        Answer::SendBack(reason) => json!({ "decision": "block", "reason": reason }),
        Answer::Tell(message) => {
            // Not every agent shows `systemMessage`.
            cli::complain(&message.clone().into());
            json!({ "systemMessage": message })
        }
    };
    print(&format!("{reply}\n"))
}

fn session_file(repo: &Repo, event: &Value, agent: Option<&str>) -> PathBuf {
    let id = ["session_id", "conversation_id", "sessionId"].iter().find_map(|key| event[key].as_str());
    repo.root.join(store::OUT).join("rounds").join(text::digest([id, agent].map(Option::unwrap_or_default)))
}

fn answer(args: Args, event: &Value) -> Result<Answer, Diagnostics> {
    let repo = cli::repo()?;
    // An agent starts its hooks in whatever folder it is in, and the arguments were written for the root.
    std::env::set_current_dir(&repo.root)
        .map_err(|error| format!("cannot go to {}: {error}", repo.root.display()))?;
    let file = session_file(&repo, event, args.agent.as_deref());
    let mut session: Session =
        serde_json::from_slice(&fs::read(&file).unwrap_or_default()).unwrap_or_default();
    let request = under_the_base(&repo, args.selection.into(), &mut session)?;

    let (handle, timeout) = (Handle::default(), args.timeout.unwrap_or(TIMEOUT));
    handle.interrupt_after(timeout);
    let run = child::record("run", &selection::words(&request), &handle, |_| {})?;
    let answer = match run.verdict.exit {
        128.. => Answer::Tell(format!(
            "gate did not finish within {}, so the change has not passed.",
            humantime::format_duration(timeout)
        )),
        _ => decide(&run, &mut session, args.rounds),
    };
    match answer {
        Answer::SendBack(_) => session.rounds += 1,
        _ => (session.rounds, session.base) = (0, None),
    }
    if session == Session::default() {
        fs::remove_file(&file).ok();
        return Ok(answer);
    }
    store::prepare(&repo.root)
        .and_then(|_| store::write_atomically(&file, |out| Ok(serde_json::to_writer(out, &session)?)))
        .map_err(|error| format!("cannot count the rounds: {error}"))?;
    Ok(answer)
}

/// Asks for every kind of fault at once, by the policy that the change started from.
fn under_the_base(repo: &Repo, mut request: Request, session: &mut Session) -> Result<Request, Diagnostics> {
    let found = repo.change(request.base.as_deref(), false)?.commit;
    let head = repo.commit_named("HEAD")?;
    let kept = session.base.as_deref().map(|id| repo.commit_named(id)).transpose()?.flatten();
    // Where the branch is its own base, each commit moves that.
    let base = kept.filter(|_| found == head).or(found.clone());
    if base != found {
        request.base.clone_from(&base);
    }
    session.base.clone_from(&base);
    request.integrity |= base.is_some();
    request.policy_from = request.policy_from.or(base).or(head);
    Ok(Request { keep_going: true, ..request })
}

fn decide(run: &Run, session: &mut Session, rounds: u32) -> Answer {
    let weakening: Vec<&Finding> =
        run.findings.iter().filter(|finding| brief::weakens_checks(finding)).collect();
    let untold: Vec<String> = weakening
        .iter()
        .map(|finding| finding.fingerprint.clone())
        .filter(|id| !session.told.contains(id))
        .collect();
    let (has_passed, may_send_back) = (run.verdict.exit == 0, session.rounds < rounds);
    let faults = brief::render(run);
    if has_passed && weakening.is_empty() {
        return Answer::Pass;
    }
    if has_passed && (untold.is_empty() || !may_send_back) {
        return Answer::Tell(format!("The change passes, but it may weaken the checks. {faults}"));
    }
    if !may_send_back {
        let rounds = text::count(rounds as usize, "round");
        return Answer::Tell(format!(
            "gate gave up after {rounds} of fixing, and the change has not passed. {faults}"
        ));
    }
    let mut orders =
        Vec::from_iter((!has_passed).then_some("Fix the causes, and do not weaken or skip the checks."));
    if !untold.is_empty() {
        orders.push("If what `integrity` names is your doing, undo it or tell the user why it is needed.");
    }
    session.told.extend(untold);
    Answer::SendBack(format!(
        "{faults}\n{} This is round {} of {rounds}.",
        orders.join(" "),
        session.rounds + 1
    ))
}
