use std::collections::HashSet;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::measured::{Checked, Measured, percent};
use super::options::{Options, given, pattern};
use crate::host::Host;
use crate::record::{Finding, Level};
use crate::repo::paths;
use crate::shapes::Many;
use crate::text::{self, re};
use crate::unverified::Unverified;

/// Warns of colours, fonts and spacing that are no design tokens, and of raw elements for which a component exists. A kind of
/// value without any token is not judged. Metric: `design_contract_score`, the percentage of values that conform.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DesignTokens {
    /// W3C design tokens in JSON or YAML, or a style sheet of custom properties.
    tokens: String,
    /// Globs for style sheets.
    styles: Many<String>,
    /// Globs for components and pages, with their `<style>` blocks and `style` attributes.
    markup: Many<String>,
    /// Globs for files to leave out.
    exclude: Many<String>,
    /// For each raw element, the name of the component that takes its place where a file of that name exists.
    components: IndexMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Colour,
    Font,
    Spacing,
}

/// A value as written, and in a form that is the same however it is written.
type Use<'a> = (Kind, &'a str, String);

fn colours(value: &str) -> impl Iterator<Item = Use<'_>> {
    let candidates = re!(
        r"(?i)(?:url|var)\([^)]*\)|#[0-9a-f]+\b|\b(?:rgba?|hsla?|hwb|(?:ok)?l(?:ab|ch))\([^()]*\)|[$@.\w-]+"
    )
    .find_iter(value)
    .map(|found| found.as_str());
    // Without its `#`, a word such as `fade` or a number would be read as hex.
    let is_colour = |word: &&str| {
        !word.bytes().all(|byte| byte.is_ascii_hexdigit()) && !word.eq_ignore_ascii_case("transparent")
    };
    candidates.filter(is_colour).filter_map(|word| {
        Some((Kind::Colour, word, format!("{:?}", csscolorparser::parse(word).ok()?.to_rgba8())))
    })
}

fn lengths(value: &str) -> impl Iterator<Item = Use<'_>> {
    re!(r"(?i)var\([^)]*\)|([0-9]*\.?[0-9]+)(px|rem|em)\b").captures_iter(value).filter_map(|found| {
        let pixels = found.get(1)?.as_str().parse::<f64>().ok()?
            * if found[2].eq_ignore_ascii_case("px") { 1.0 } else { 16.0 };
        (pixels > 0.0).then(|| (Kind::Spacing, found.get_match().as_str(), format!("{pixels:.2}")))
    })
}

fn fonts(value: &str) -> impl Iterator<Item = Use<'_>> {
    let names =
        value.trim_end_matches("!important").split(',').map(|name| name.trim_matches([' ', '\n', '"', '\'']));
    names
        .take_while(|name| {
            re!(r"^[\p{L}-][\w -]*$").is_match(name)
                && !re!("^(inherit|initial|unset|revert)$").is_match(name)
        })
        .map(|name| (Kind::Font, name, name.to_lowercase()))
}

fn uses<'a>(property: &str, value: &'a str) -> Vec<Use<'a>> {
    match property.to_lowercase().replace('-', "").as_str() {
        "fontfamily" => fonts(value).take(1).collect(),
        "font" => re!(r"[0-9](?:px|r?em|pt|%)(?:/\S+)?\s+(.+)")
            .captures(value)
            .and_then(|found| fonts(found.get(1)?.as_str()).next())
            .into_iter()
            .collect(),
        name if re!("^(margin|padding|(row|column|grid)?gap)").is_match(name) => lengths(value).collect(),
        name if re!("color|^background|^border|^outline|shadow$|^fill$|^stroke$").is_match(name) => {
            colours(value).collect()
        }
        _ => Vec::new(),
    }
}

fn learn(name: &str, value: &str, known: &mut HashSet<(Kind, String)>) {
    let is_font = re!("(?i)font|family|typeface").is_match(name)
        && !re!("(?i)weight|style|size|colou?r").is_match(name);
    let spacing = lengths(value)
        .filter(|_| !re!("(?i)font|text|radi|border|shadow|line|letter|breakpoint").is_match(name));
    known.extend(
        colours(value)
            .chain(spacing)
            .chain(fonts(value).filter(|_| is_font))
            .map(|(kind, _, same)| (kind, same)),
    );
}

/// `name` holds the keys and types on the way to a value.
fn learn_tree(name: &str, node: &Value, known: &mut HashSet<(Kind, String)>) {
    match node {
        Value::String(value) => learn(name, value, known),
        Value::Array(items) => items.iter().for_each(|item| learn_tree(name, item, known)),
        Value::Object(fields) if fields.contains_key("unit") => {
            learn(name, &format!("{}{}", node["value"], node["unit"]).replace('"', ""), known)
        }
        Value::Object(fields) if node["colorSpace"] == "srgb" && !fields.contains_key("hex") => {
            let [r, g, b] = [0, 1, 2].map(|at| 255.0 * node["components"][at].as_f64().unwrap_or(0.0));
            learn(name, &format!("rgba({r}, {g}, {b}, {})", node["alpha"].as_f64().unwrap_or(1.0)), known);
        }
        Value::Object(fields) => {
            let kind = node["$type"].as_str().unwrap_or_default();
            let inner = fields
                .iter()
                .filter(|(key, _)| !re!(r"^\$?(type|description|extensions|schema)$").is_match(key));
            inner.for_each(|(key, field)| learn_tree(&format!("{name}.{kind}.{key}"), field, known));
        }
        _ => {}
    }
}

fn blanked(source: &str, what: &regex::Regex) -> String {
    what.replace_all(source, |found: &regex::Captures| "\n".repeat(found[0].matches('\n').count()))
        .into_owned()
}

fn declarations(style: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    let declaration = re!(r"(?:^|[{;\s])([$@-]*[A-Za-z][\w-]*)\s*:\s*([^;{}]+)(\{)?");
    let parts = declaration.captures_iter(style).filter(|found| found.get(3).is_none());
    parts.filter_map(|found| {
        Some((found.get(1)?.start(), found.get(1)?.as_str(), found.get(2)?.as_str().trim()))
    })
}

/// The offset, property and value of each declaration in markup.
fn embedded(source: &str) -> Vec<(usize, &str, String)> {
    let mut all = Vec::new();
    for found in re!(r#"(?s)<style\b[^>]*>(.*?)</style>|\bstyle="([^"]*)"|(?:styled[.(][^`\n]*|css)`([^`]*)`|\bstyle=\{\{(.*?)\}\}"#).captures_iter(source) {
        if let Some(object) = found.get(4) {
            for pair in re!(r#"(\w+)\s*:\s*(?:"([^"]*)"|'([^']*)'|([0-9.]+))"#).captures_iter(object.as_str()) {
                let value = pair.get(2).or(pair.get(3)).map_or_else(|| format!("{}px", &pair[4]), |text| text.as_str().to_owned());
                all.extend(pair.get(1).map(|name| (object.start() + name.start(), name.as_str(), value)));
            }
        } else if let Some(style) = found.iter().skip(1).flatten().next() {
            all.extend(declarations(style.as_str()).map(|(at, name, value)| (style.start() + at, name, value.to_owned())));
        }
    }
    all
}

impl Options for DesignTokens {
    const NAME: &str = "design-tokens";

    fn run(self, host: &Host) -> Checked {
        let (tokens, mut known) = (host.resolve(given("tokens", &self.tokens)?), HashSet::new());
        let comments = re!(r"(?s)/\*.*?\*/|<!--.*?-->|(?m:^\s*//[^\n]*)");
        match re!(r"(?i)\.(s?css|less)$").is_match(&tokens) {
            true => declarations(&blanked(&host.read(&tokens)?, comments))
                .filter(|(_, name, _)| name.starts_with(['-', '$', '@']))
                .for_each(|(_, name, value)| learn(name, value, &mut known)),
            false => learn_tree("", &host.data(&tokens)?, &mut known),
        }
        let kinds: HashSet<Kind> = known.iter().map(|(kind, _)| *kind).collect();
        if kinds.is_empty() {
            return Err(Unverified::new(
                format!("{tokens} holds no colour, font or spacing"),
                "define the tokens in it",
            ));
        }
        let every = host.among(host.repo.files()?, &self.markup, &self.exclude)?;
        let is_home = |file: &str, component: &str| {
            paths::name(file.rsplit_once("/index.").map_or(file, |(folder, _)| folder))
                .split('.')
                .next()
                .is_some_and(|stem| stem.eq_ignore_ascii_case(component))
        };
        let banned = self.components.iter().filter(|(_, component)| {
            every.iter().any(|file| !file.ends_with(".html") && is_home(file, component))
        });
        let banned = banned
            .map(|(element, component)| {
                Ok((
                    element,
                    component,
                    pattern(&format!(r"<({}|{})[\s>/]", regex::escape(element), regex::escape(component)))?,
                ))
            })
            .collect::<Result<Vec<_>, Unverified>>()?;

        let (mut findings, mut judged) = (Vec::new(), 0);
        let sheets = host.files(&self.styles, &self.exclude)?.into_iter().map(|file| (file, false));
        for (file, is_markup) in sheets
            .chain(host.files(&self.markup, &self.exclude)?.into_iter().map(|file| (file, true)))
            .filter(|(file, _)| **file != tokens)
        {
            let source = blanked(&host.read(file)?, comments);
            let line_at = text::line_finder(&source);
            let mut warn = |at: usize, rule: &str, message: String, fix: String| {
                findings.push(
                    Finding::new(Level::Warning, message)
                        .at(file, Some(line_at(at)), None)
                        .rule(Some(rule))
                        .suggestion(Some(&fix)),
                )
            };
            let all = if is_markup {
                embedded(&source)
            } else {
                declarations(&source).map(|(at, name, value)| (at, name, value.to_owned())).collect()
            };
            for (at, property, value) in &all {
                let found = if property.starts_with(['$', '@']) || property.starts_with("--") {
                    colours(value).collect()
                } else {
                    uses(property, value)
                };
                for (kind, written, same) in found.into_iter().filter(|(kind, ..)| kinds.contains(kind)) {
                    let noun = ["colour", "font", "spacing"][kind as usize];
                    judged += 1;
                    if !known.contains(&(kind, same)) {
                        warn(
                            *at,
                            noun,
                            format!("the {noun} {written} is no design token"),
                            format!("use a token of {tokens}, or add this one to it"),
                        );
                    }
                }
            }
            for (element, component, tag) in banned.iter().filter(|(_, component, _)| {
                is_markup && !file.ends_with(".html") && !is_home(file, component)
            }) {
                for found in tag.captures_iter(&source) {
                    judged += 1;
                    if found[1] == **element {
                        warn(
                            found.get_match().start(),
                            "raw-element",
                            format!("a raw <{element}>, where the component {component} exists"),
                            format!("use <{component}>"),
                        );
                    }
                }
            }
        }
        let conforming = judged - findings.len();
        Ok(Measured::of(findings)
            .metric("design_contract_score", if judged == 0 { 100.0 } else { percent(conforming, judged) }))
    }
}
