//! Asks a model, and takes only a reply that fits its schema.

mod anthropic;
mod browser;
mod command;
mod openai;
mod settings;
mod tools;
mod wire;

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use serde_json::Value;

pub use browser::App;
pub use settings::{Model, Provider, choose, keys};
pub use tools::Toolbox;

use crate::checks::{Doubt, Host};
use crate::record::redact;
use crate::text::{self, re};

/// How often one question is put.
const ATTEMPTS: u64 = 3;
/// How often a model may use tools before it must answer.
const MOST_ROUNDS: usize = 40;

/// What all the `ask` steps of a run share.
#[derive(Default)]
pub struct Shared {
    calls: AtomicU64,
    tokens: AtomicU64,
    /// Set once the app or the browser has failed.
    browser_ended: AtomicBool,
}

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub calls: u64,
    pub tokens: u64,
    pub attempts: u64,
}

pub struct Question<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub prompt: String,
    pub schema: &'a Value,
    /// The most calls and tokens of the whole run.
    pub budget: (u64, u64),
}

impl Question<'_> {
    /// The prompt, with the schema where the server is not given that.
    fn text(&self) -> String {
        match self.model.structured_output {
            true => self.prompt.clone(),
            false => {
                format!("{}\n\nThe JSON Schema of your reply:\n{}\n", self.prompt.trim_end(), self.schema)
            }
        }
    }
}

struct Call {
    id: String,
    name: String,
    input: Value,
}

enum Turn {
    Reply(String),
    Calls(Vec<Call>),
    /// No reply this time, though there may be one the next.
    Failed(String),
}

/// One exchange with a model, which remembers what has been said.
trait Conversation {
    /// The model's next turn, and the tokens that it took if the provider says.
    fn next(&mut self, host: &Host) -> Result<(Turn, Option<u64>), Doubt>;
    fn tell(&mut self, text: &str);
    /// Each call with its result, or why it has none.
    fn report(&mut self, results: Vec<(Call, Result<String, String>)>);
}

/// The JSON in a reply, bare or fenced. A local model may think aloud before it.
fn json_in(reply: &str) -> Result<Value, String> {
    let reply = &*re!(r"(?s)^\s*<think>.*?</think>").replace(reply, "");
    let fenced = || {
        re!(r"(?ms)^\s*```\w*\s*?$(.*?)^\s*```")
            .captures_iter(reply)
            .filter_map(|block| serde_json::from_str(&block[1]).ok())
            .last()
    };
    serde_json::from_str(reply).or_else(|error| fenced().ok_or(error)).map_err(|error| {
        if reply.trim().is_empty() { "it is empty".into() } else { format!("it is not JSON: {error}") }
    })
}

/// A command reads files by itself, so its reply may quote a secret that no prompt held.
fn mask(reply: &mut Value) {
    match reply {
        Value::String(text) => *text = redact::mask(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}

pub fn validator(schema: &Value) -> Result<jsonschema::Validator, String> {
    jsonschema::validator_for(schema)
        .map_err(|error| format!("not a valid JSON Schema: {}", text::clip(&error.to_string(), 200)))
}

fn log(host: &Host, title: &str, said: &str) {
    let file = std::fs::File::options().create(true).append(true).open(&host.log);
    file.and_then(|mut file| writeln!(file, "--- {title}\n{}", redact::mask(said))).ok();
}

/// `objection` says why a reply that fits the schema will not do, given what the browser showed.
pub fn ask(
    host: &Host,
    shared: &Shared,
    question: &Question,
    tools: &mut Toolbox,
    usage: &mut Usage,
    objection: impl Fn(&Value, &[String]) -> Result<Option<String>, String>,
) -> Result<Value, Doubt> {
    let validator = validator(question.schema)?;
    let mut conversation: Box<dyn Conversation> = match question.model.provider {
        Provider::Command => Box::new(command::Chat::new(question, tools)),
        Provider::Openai => Box::new(openai::Chat::new(question, tools)?),
        Provider::Anthropic => Box::new(anthropic::Chat::new(question, tools)?),
    };
    log(host, "prompt", &question.prompt);
    let (mut attempts, mut rounds) = (0, 0);
    loop {
        usage.attempts = usage.attempts.max(attempts + 1);
        if shared.calls.fetch_add(1, Relaxed) >= question.budget.0
            || shared.tokens.load(Relaxed) >= question.budget.1
        {
            let (calls, tokens) = question.budget;
            return Err(Doubt::new(
                format!("the run's budget of {calls} calls and {tokens} tokens is spent"),
                "raise the input max_model_calls or max_model_tokens",
            ));
        }
        usage.calls += 1;
        let (turn, tokens) = conversation.next(host)?;
        let tokens = tokens.unwrap_or_else(|| tokens_in(question.system) + tokens_in(&question.prompt));
        usage.tokens = usage.tokens.saturating_add(tokens);
        shared.tokens.fetch_add(tokens.min(u32::MAX.into()), Relaxed);
        let fault = match turn {
            Turn::Calls(_) if rounds == MOST_ROUNDS => {
                return Err(format!("the model gave no reply in {MOST_ROUNDS} rounds of tools").into());
            }
            Turn::Calls(calls) => {
                rounds += 1;
                let run = |call: Call| {
                    let result = tools.call(host, shared, &call.name, &call.input)?;
                    log(
                        host,
                        &format!("{} {}", call.name, call.input),
                        result.as_ref().unwrap_or_else(|refusal| refusal),
                    );
                    Ok((call, result))
                };
                conversation.report(calls.into_iter().map(run).collect::<Result<_, Doubt>>()?);
                continue;
            }
            Turn::Failed(why) => why,
            Turn::Reply(said) => {
                log(host, "reply", &said);
                let misfit = |reply: &Value| {
                    validator.validate(reply).err().map(|error| {
                        format!(
                            "it does not fit the schema at `{}`: {}",
                            error.instance_path(),
                            text::clip(&error.to_string(), 300)
                        )
                    })
                };
                let why = match json_in(&said) {
                    Ok(mut reply) => match misfit(&reply)
                        .map_or_else(|| objection(&reply, &tools.seen), |why| Ok(Some(why)))?
                    {
                        Some(why) => why,
                        None => {
                            mask(&mut reply);
                            return Ok(reply);
                        }
                    },
                    Err(why) => why,
                };
                conversation
                    .tell(&format!("Your reply was not accepted: {why}. Reply again, with JSON alone."));
                format!("the reply was not accepted: {why}")
            }
        };
        attempts += 1;
        if attempts == ATTEMPTS {
            return Err(Doubt::new(
                format!("after {ATTEMPTS} attempts, {}", redact::mask(&fault)),
                "read the step's log, and try a stronger model",
            ));
        }
    }
}

/// Where a provider does not count, four bytes stand for a token.
fn tokens_in(text: &str) -> u64 {
    text.len().div_ceil(4) as u64
}

fn refused(said: &str) -> Doubt {
    Doubt::new(
        format!("the model refused: {}", text::clip(said, 200)).trim_end_matches([':', ' ']),
        "try another model",
    )
}

fn cut_off() -> Doubt {
    Doubt::new(
        "the model's reply was cut off",
        "raise the model's `max_tokens`, or lower its `max_prompt_bytes`",
    )
}
