//! Runs an `ask` step.

use serde_json::Value;

use super::check::{self, Hosted};
use super::job::Job;
use crate::checks::Measured;
use crate::expr::{self, Context};
use crate::host::Host;
use crate::model::{self, App, Question, Toolbox, Usage};
use crate::pipeline::{Ask, parse_duration};
use crate::record::redact;
use crate::record::{Metric, Outcome};
use crate::unverified::Unverified;

/// The most that a setting of `[asking]` allows.
pub fn limit(source: &Option<String>, context: &Context) -> Result<u64, Unverified> {
    let value =
        source.as_ref().map(|source| expr::eval(source, context)).transpose().map_err(String::from)?;
    value.map_or(Ok(u64::MAX), |value| {
        u64::try_from(value).map_err(|_| "a limit of `[asking]` must be a whole number".into())
    })
}

/// Texts in as few parts as hold them. One that is too long by itself is split at lines, with its first line repeated.
fn pack(texts: &[String], room: usize) -> Vec<String> {
    let mut parts = vec![String::new()];
    for text in texts {
        let (title, mut rest) =
            (crate::text::clip(text.lines().next().unwrap_or_default(), room / 4), text.as_str());
        let mut lead = String::new();
        while !rest.is_empty() {
            let fits = rest.floor_char_boundary(room - lead.len());
            let end = if fits == rest.len() {
                fits
            } else {
                rest[..fits].rfind('\n').map_or(fits, |line| line + 1)
            };
            match parts.last_mut() {
                Some(last) if last.len() + lead.len() + end <= room => *last += &(lead + &rest[..end]),
                _ => parts.push(lead + &rest[..end]),
            }
            (lead, rest) = (format!("{title} (continued)\n"), &rest[end..]);
        }
    }
    parts
}

fn prompts(ask: &Ask, context: &Context, most: usize) -> Result<Vec<String>, Unverified> {
    const LEAST_ROOM: usize = 200;
    let render = |part: &str| {
        let context = context.with([("part", part.into())]);
        let texts =
            ask.prompt.iter().map(|prompt| expr::text(prompt, &context)).collect::<Result<Vec<_>, _>>();
        Ok::<_, Unverified>(
            redact::mask(
                &texts.map_err(|mistake| format!("the prompt cannot be put together: {mistake}"))?.join("\n"),
            )
            .into_owned(),
        )
    };
    let frame = render("")?;
    let too_long = || {
        Unverified::new(
            format!("the prompt is over the model's limit of {most} bytes"),
            "raise the model's `max_prompt_bytes`",
        )
    };
    let Some(source) = &ask.split else {
        return if frame.len() > most { Err(too_long()) } else { Ok(vec![frame]) };
    };
    let texts = expr::eval(source, context)
        .and_then(|texts| expr::strings(&texts))
        .map_err(|mistake| format!("`split` cannot be evaluated: {mistake}"))?;
    let room = most.checked_sub(frame.len()).filter(|room| *room >= LEAST_ROOM).ok_or_else(too_long)?;
    pack(&texts.iter().map(|text| redact::mask(text).into_owned()).collect::<Vec<_>>(), room)
        .iter()
        .map(|part| render(part))
        .collect()
}

/// The field in which two replies differ.
struct Conflict(String);

/// Joins lists. Where anything else differs, either choice could hide a fault.
fn join(into: &mut Value, later: Value) -> Result<(), Conflict> {
    match (into, later) {
        (Value::Object(into), Value::Object(later)) => {
            for (key, value) in later {
                join(into.entry(&key).or_insert(Value::Null), value).map_err(|_| Conflict(key))?;
            }
        }
        (Value::Array(into), Value::Array(later)) => into.extend(later),
        (into @ Value::Null, later) => *into = later,
        (into, later) if *into != later && !later.is_null() => return Err(Conflict(String::new())),
        _ => {}
    }
    Ok(())
}

fn merge(ask: &Ask, context: &Context, replies: Vec<Value>) -> Result<Value, Unverified> {
    if let Some(source) = &ask.merge {
        let merged = expr::eval(source, &context.with([("replies", expr::value_of(&replies))]));
        return Ok(merged
            .and_then(|merged| expr::to_json(&merged))
            .map_err(|mistake| format!("`merge` cannot be evaluated: {mistake}"))?);
    }
    let mut whole = Value::Null;
    replies.into_iter().try_for_each(|reply| join(&mut whole, reply)).map_err(|Conflict(field)| {
        Unverified::new(
            format!("the prompt was split, and the replies differ in `{field}`"),
            "say in `ask.merge` how to make one of them",
        )
    })?;
    Ok(whole)
}

fn app(ask: &Ask, context: &Context) -> Result<Option<App>, Unverified> {
    let Some(browser) = &ask.browser else { return Ok(None) };
    let say = |text: &str| {
        expr::text(text, context).map_err(|mistake| format!("`browser` cannot be evaluated: {mistake}"))
    };
    let patience = parse_duration(
        Some(say(&browser.timeout)?).filter(|time| !time.is_empty()).as_deref().unwrap_or("60s"),
    )
    .map_err(|mistake| mistake.to_string())?;
    Ok(Some(App {
        url: say(&browser.url)?,
        command: expr::render(&browser.start, expr::Escape::Shell, context).map_err(String::from)?,
        patience,
    })
    .filter(|app| !app.url.is_empty()))
}

fn reply(job: &Job, host: &Host, context: &Context, usage: &mut Usage) -> Result<Value, Unverified> {
    let (plan, ask) = (job.plan(), job.unit().step.ask.as_ref().ok_or("the step has no action")?);
    let (asking, shared) = (&plan.pipeline.asking, &job.runner.asked);
    let model = model::choose(&plan.pipeline.models, ask.model.as_deref().unwrap_or("default"))?;
    let schema = ask.schema().map_err(|mistake| mistake.to_string())?;
    let budget = (limit(&asking.max_calls, &plan.context)?, limit(&asking.max_tokens, &plan.context)?);
    let objection = |reply: &Value, seen: &[String]| {
        let context = context.with([("reply", expr::value_of(reply)), ("seen", expr::value_of(&seen))]);
        let why = ask
            .reject
            .as_ref()
            .map(|source| expr::eval(source, &context))
            .transpose()
            .map_err(|mistake| format!("`reject` cannot be evaluated: {mistake}"))?;
        Ok(why.filter(|why| why.is_true()).map(|why| why.to_string()))
    };
    let mut replies = Vec::new();
    for prompt in prompts(ask, context, model.max_prompt_bytes)? {
        let question = Question { model: &model, system: &asking.system, prompt, schema: &schema, budget };
        let mut tools = Toolbox::new(&model, app(ask, context)?, shared);
        replies.push(model::ask(host, shared, &question, &mut tools, usage, objection)?);
    }
    merge(ask, context, replies)
}

pub(super) async fn run(job: &Job) -> Outcome {
    let own = job.clone();
    let work = move |host: &Host, context: &Context| {
        let (mut usage, mut measured) = (Usage::default(), Measured::default());
        match reply(&own, host, context, &mut usage) {
            Ok(reply) => measured.output = reply,
            Err(unverified) => measured.unverified = Some(unverified),
        }
        let counts = [
            ("model_calls", usage.calls),
            ("model_tokens", usage.tokens),
            ("model_attempts", usage.attempts),
        ];
        measured.found.metrics.extend(
            counts
                .into_iter()
                .filter(|_| usage.calls > 0)
                .map(|(name, count)| (name.to_owned(), Metric(count as f64))),
        );
        Ok(measured)
    };
    let tier = job.unit().step.ask.as_ref().and_then(|ask| ask.model.as_deref()).unwrap_or("default");
    check::hosted(job, Hosted { name: format!("ask {tier}"), work }).await
}
