//! Replaces the path of each template, prompt and schema with its text, so that a record stands alone.

use toml::Spanned;
use toml::de::DeValue;

use super::lookup::Origin;
use super::tree::{self, Node, Sources, Table};
use super::{Diagnostic, Library, format_by_ending};
use crate::expr;

/// Gives the path, if the node held one.
fn inline(
    node: &mut Node,
    what: &str,
    sources: &mut Sources,
    library: &Library,
) -> Result<Option<String>, Diagnostic> {
    // A template's name may hold spaces, and a prompt is often one line.
    let is_path = |text: &&str| {
        !expr::is_template(text)
            && !text.contains('\n')
            && (what == "template"
                || crate::text::re!(r"^[^{]*[^\s.]\.[a-z][a-z0-9]{1,4}$").is_match(text)
                    && text.split(' ').count() < 3)
    };
    let Some(path) = node.get_ref().as_str().filter(is_path).map(str::to_owned) else { return Ok(None) };
    let fault = |cause: super::lookup::FileError| {
        Diagnostic::new(format!("cannot read the {what} `{path}`: {cause}")).at(sources, node.span())
    };
    let from = &sources.at(node.span().start).origin;
    let origin = Origin::named(&path, from, library).map_err(fault)?;
    let text = origin.read().map_err(fault)?;
    let start = sources.add(origin.clone(), origin.label(&library.root), text.clone()).start;
    *node = Spanned::new(start..start + text.len(), DeValue::String(text.into()));
    Ok(Some(path))
}

fn entries<'a>(merged: &'a mut Table, name: &str) -> impl Iterator<Item = &'a mut Table> + use<'a> {
    merged
        .get_mut(name)
        .and_then(tree::table_mut)
        .into_iter()
        .flat_map(|all| all.iter_mut())
        .filter_map(|(_, entry)| tree::table_mut(entry))
}

/// Gives each of a tool's helpers its text beside its name.
fn helpers(list: &mut Node, sources: &Sources, library: &Library) -> Result<(), Diagnostic> {
    let mut all = Vec::new();
    for helper in tree::items(list) {
        let (Some(path), place) = (helper.get_ref().as_str(), helper.span()) else {
            all.push(helper.clone());
            continue;
        };
        let text = Origin::named(path, &sources.at(place.start).origin, library).and_then(|file| file.read());
        let text = text.map_err(|cause| {
            Diagnostic::new(format!("cannot read the helper `{path}`: {cause}")).at(sources, place.clone())
        })?;
        let fields = [("name", crate::repo::paths::name(path).to_owned()), ("text", text)];
        let fields = fields.map(|(key, text)| tree::entry(key, place.clone(), DeValue::String(text.into())));
        all.push(Spanned::new(place, DeValue::Table(fields.into_iter().collect())));
    }
    *list = Spanned::new(list.span(), DeValue::Array(all.into_iter().collect()));
    Ok(())
}

pub(super) fn files(merged: &mut Table, sources: &mut Sources, library: &Library) -> Result<(), Diagnostic> {
    for report in entries(merged, "reports") {
        let Some(node) = report.get_mut("template") else { continue };
        let (span, path) = (node.span(), inline(node, "template", sources, library)?);
        if let Some(format) =
            path.as_deref().and_then(format_by_ending).filter(|_| !report.contains_key("format"))
        {
            report.insert(
                Spanned::new(span.clone(), "format".into()),
                Spanned::new(span, DeValue::String(format.into())),
            );
        }
    }
    for ask in entries(merged, "steps").filter_map(|step| tree::table_mut(step.get_mut("ask")?)) {
        for (key, node) in
            ask.iter_mut().filter(|(key, _)| ["prompt", "schema"].contains(&key.get_ref().as_ref()))
        {
            match node.get_mut() {
                DeValue::Array(parts) => parts
                    .iter_mut()
                    .try_for_each(|part| inline(part, key.get_ref(), sources, library).map(drop))?,
                _ => _ = inline(node, key.get_ref(), sources, library)?,
            }
        }
    }
    for tool in entries(merged, "steps").filter_map(|step| tree::table_mut(step.get_mut("tool")?)) {
        tool.get_mut("helpers").map_or(Ok(()), |list| helpers(list, sources, library))?;
    }
    let system =
        merged.get_mut("asking").and_then(tree::table_mut).and_then(|asking| asking.get_mut("system"));
    system.map_or(Ok(()), |system| inline(system, "prompt", sources, library).map(drop))
}

/// Makes `{{ here }}` name the folder of the file that says it, in words that are the same on every machine.
pub(super) fn here(node: &mut Node, label: &str) {
    match node.get_mut() {
        DeValue::Table(table) => table.iter_mut().for_each(|(_, inner)| here(inner, label)),
        DeValue::Array(items) => items.iter_mut().for_each(|inner| here(inner, label)),
        DeValue::String(text) if text.contains("here") => {
            let folder = format!("{{{{ folders[{}] }}}}", serde_json::Value::from(label));
            *text = crate::text::re!(r"\{\{\s*here\s*\}\}")
                .replace_all(text, regex::NoExpand(&folder))
                .into_owned()
                .into();
        }
        _ => {}
    }
}
