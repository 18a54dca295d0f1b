//! The uses of `module.member` that an import lets code write in another way.

use std::collections::HashSet;

use super::language::{Node, tokens};
use crate::text::re;

/// The statement, if the node brings in a module.
fn import(node: Node<'_>) -> Option<Node<'_>> {
    match &*node.kind() {
        "import_statement"
        | "import_from_statement"
        | "import_spec"
        | "import_header"
        | "use_declaration" => Some(node.clone()),
        // Go's only groups others.
        "import_declaration" if node.dfs().all(|part| part.kind() != "import_spec") => Some(node.clone()),
        "export_statement" if node.field("source").is_some() => Some(node.clone()),
        "call_expression" if re!("^(require|import)$").is_match(&node.field("function")?.text()) => node
            .ancestors()
            .find(|above| !re!("^(await|parenthesized)_expression$").is_match(&above.kind()))
            .filter(|above| re!("^(variable_declarator|member_expression)$").is_match(&above.kind())),
        _ => None,
    }
}

/// Where the member is imported by its name, or is reached by an alias of the module or after an import of all its names.
pub(super) fn uses<'a>(name: &str, root: &Node<'a>, all: &[Node<'a>]) -> Vec<Node<'a>> {
    let parts: Vec<&str> = re!(r"\.|::").split(name).collect();
    let Some((member, module @ [.., last])) = parts.split_last() else { return Vec::new() };
    let (mut found, mut aliases, mut is_open) = (Vec::new(), HashSet::new(), false);
    let words_of = |text: &str| -> Vec<String> {
        re!(r"[\w$-]+").find_iter(text).map(|word| word.as_str().to_owned()).collect()
    };
    for statement in root.dfs().filter_map(import) {
        let text = statement.text();
        let words = words_of(&text);
        // A relative path is one of the project's own files.
        if re!(r#"["'`]\."#).is_match(&text)
            || !module.iter().all(|part| words.iter().any(|word| word == part))
        {
            continue;
        }
        found.extend(
            tokens(&statement).into_iter().find(|token| token.text() == *member && !text.contains(name)),
        );
        aliases.insert((*last).to_owned());
        aliases.extend(
            words.windows(3).filter(|run| run[0] == *last && run[1] == "as").map(|run| run[2].clone()),
        );
        // Where the module is named by a string, its alias stands before that, outside any braces.
        if text.contains(['"', '\'']) {
            aliases.extend(words_of(&re!(r#"(?s)\{.*\}|["'].*"#).replace_all(&text, " ")));
        }
        is_open |= re!(r"^\.|\*[\s;}]*$").is_match(&text);
    }
    let follows_dot = |at: usize| at > 0 && [".", "?.", "::"].contains(&&*all[at - 1].text());
    for at in (0..all.len()).filter(|at| !aliases.is_empty() && all[*at].text() == *member) {
        if !follows_dot(at) {
            found.extend(is_open.then(|| all[at].clone()));
        } else if let Some(owner) = at.checked_sub(2).filter(|owner| !follows_dot(*owner)).map(|at| &all[at])
        {
            found.extend(aliases.contains(&*owner.text()).then(|| owner.clone()));
        }
    }
    found
}
