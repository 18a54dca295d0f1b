//! justfiles. They are read here, since just may not be installed.

use indexmap::IndexMap;

use super::{parted, target};
use crate::declared::node::{Frame, Kind, Node};
use crate::declared::reader::Reader;
use crate::declared::words::literals;
use crate::ecosystem::Unreadable;
use crate::repo::paths;
use crate::shell::{self, Word};
use crate::text::re;

const NAMES: [&str; 3] = ["justfile", "Justfile", ".justfile"];

#[derive(Default)]
struct Recipe {
    line: u32,
    /// Each with its default.
    parameters: Vec<(String, Option<String>)>,
    earlier: Vec<String>,
    body: Vec<(u32, String)>,
}

#[derive(Default)]
struct Justfile {
    file: String,
    variables: IndexMap<String, String>,
    exported: Vec<String>,
    recipes: IndexMap<String, Recipe>,
    /// Whether a setting changes how its recipes run.
    has_settings: bool,
}

fn unquoted(value: &str) -> Option<String> {
    re!(r#"^(?:"([^"]*)"|'([^']*)')$"#)
        .captures(value.trim())
        .and_then(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned()))
}

fn parse(file: String, source: &str) -> Justfile {
    let mut parsed = Justfile { file, ..Justfile::default() };
    let mut open = None;
    for (number, line) in (1..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        if line.starts_with([' ', '\t']) {
            open.iter()
                .for_each(|name: &String| parsed.recipes[name].body.push((number, line.trim().to_owned())));
            continue;
        }
        open = None;
        if let Some(found) = re!(r"^(export\s+)?([\w-]+)\s*:=(.*)").captures(line) {
            parsed.variables.extend(unquoted(&found[3]).map(|value| (found[2].to_owned(), value)));
            parsed.exported.extend(found.get(1).map(|_| found[2].to_owned()));
        } else if line.starts_with("set ") || line.starts_with("[working-directory") {
            parsed.has_settings |= !line.starts_with("set shell") && !line.starts_with("set windows");
        } else if let Some(found) =
            re!(r#"^@?([\w-]+)((?:[^:#"']|"[^"]*"|'[^']*')*):($|[^=#][^#]*)"#).captures(line)
        {
            let parameters =
                re!(r#"([*+$]*)([\w-]+)(?:=("[^"]*"|'[^']*'|\S+))?"#).captures_iter(&found[2]).map(|one| {
                    let default = one.get(3).and_then(|value| unquoted(value.as_str()));
                    (one[2].to_owned(), default.or(one[1].contains('*').then(String::new)))
                });
            let earlier = re!(r#"\(\s*([\w-]+)[^)]*\)|([\w-]+)"#)
                .captures_iter(&found[3])
                .filter_map(|one| one.get(1).or(one.get(2)));
            let earlier = earlier.map(|name| name.as_str().to_owned()).collect();
            parsed.recipes.insert(
                found[1].to_owned(),
                Recipe { line: number, parameters: parameters.collect(), earlier, body: Vec::new() },
            );
            open = Some(found[1].to_owned());
        }
    }
    parsed
}

impl Reader<'_> {
    fn justfile(&self, folder: &str) -> Result<Option<Justfile>, Unreadable> {
        let Some(file) = NAMES.iter().map(|name| paths::join(folder, name)).find(|file| self.is_listed(file))
        else {
            return Ok(None);
        };
        let source = self.files("").text(&file)?.unwrap_or_default();
        Ok(Some(parse(file, &source)))
    }

    pub(super) fn just(&self, words: &[Word], frame: &Frame) -> Result<Option<Vec<Node>>, Unreadable> {
        let found =
            paths::upwards(&frame.folder).find_map(|folder| self.justfile(folder).transpose()).transpose()?;
        let Some(justfile) = found else { return Ok(None) };
        let frame = frame.in_folder(paths::parent(&justfile.file));
        let (_, mut rest) = parted(words, &[]);
        if rest.is_empty() {
            rest.extend(justfile.recipes.keys().next().map(|name| Word::literal(name)));
        }
        let mut nodes = Vec::new();
        while !rest.is_empty() {
            let name = rest.remove(0).text;
            let taken =
                justfile.recipes.get(&name).map_or(0, |recipe| recipe.parameters.len()).min(rest.len());
            nodes.extend(self.recipe(&justfile, &name, &rest.drain(..taken).collect::<Vec<_>>(), &frame));
        }
        Ok(Some(nodes))
    }

    fn recipe(&self, justfile: &Justfile, name: &str, arguments: &[Word], frame: &Frame) -> Vec<Node> {
        let whole = [&literals(&["just", name]), arguments].concat();
        let Some(recipe) = justfile.recipes.get(name).filter(|_| !shell::line(arguments).contains("__gate_"))
        else {
            return frame.unread(&format!("just {name}"), "gate cannot tell what the recipe is");
        };
        let given = arguments.iter().map(|word| Some(word.source.clone())).chain(std::iter::repeat(None));
        let mut known = justfile.variables.clone();
        known.extend(
            recipe
                .parameters
                .iter()
                .zip(given)
                .filter_map(|((name, default), given)| Some((name.clone(), given.or(default.clone())?))),
        );
        self.script(target(name, Some(whole.clone())), frame, |inner| {
            let mut inner =
                Frame { is_entangled: inner.is_entangled || justfile.has_settings, ..inner.clone() };
            for name in &justfile.exported {
                match justfile.variables.get(name) {
                    Some(value) => inner.export(name, Word::literal(value)),
                    None => inner.is_entangled = true,
                }
            }
            let mut nodes: Vec<Node> = recipe
                .earlier
                .iter()
                .flat_map(|earlier| self.recipe(justfile, earlier, &[], &inner))
                .collect();
            let value = |found: &regex::Captures| {
                known.get(found[1].trim()).cloned().unwrap_or_else(|| "${GATE_JUST}".into())
            };
            let filled = |line: &str| re!(r"\{\{(.*?)\}\}").replace_all(line, value).into_owned();
            let joined = recipe.body.iter().map(|(_, line)| filled(line)).collect::<Vec<_>>().join("\n");
            let first = recipe.body.first().map_or(recipe.line, |(number, _)| *number);
            let frame = Frame {
                is_entangled: inner.is_entangled || joined.contains("${GATE_JUST}"),
                ..inner.at(&justfile.file, first)
            };
            match joined.lines().next().filter(|line| line.starts_with("#!")) {
                Some(line) if line.contains("sh") => {
                    nodes.extend(self.text(&joined, &Frame { is_entangled: true, ..frame }))
                }
                Some(_) => nodes.extend(frame.node(Kind::Unknown(whole))),
                // Each line has a shell of its own.
                None => {
                    for (offset, line) in (0..).zip(joined.replace("\\\n", " ").lines()) {
                        let frame = Frame {
                            may_fail: frame.may_fail || line.trim_start_matches('@').starts_with('-'),
                            ..frame.at(&justfile.file, first + offset)
                        };
                        nodes.extend(self.text(line.trim_start_matches(['@', '-']), &frame));
                    }
                }
            }
            nodes
        })
    }

    pub(super) fn usual_recipes(
        &self,
        is_usual: &dyn Fn(&str) -> bool,
        frame: &Frame,
    ) -> Result<Vec<Node>, Unreadable> {
        let Some(justfile) = self.justfile(&frame.folder)? else { return Ok(Vec::new()) };
        let usual = justfile.recipes.iter().filter(|(name, _)| is_usual(name));
        Ok(usual
            .flat_map(|(name, recipe)| {
                self.recipe(&justfile, name, &[], &frame.at(&justfile.file, recipe.line))
            })
            .collect())
    }
}
