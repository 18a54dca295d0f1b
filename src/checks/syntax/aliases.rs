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

fn words_of(text: &str) -> Vec<String> {
    re!(r"[\w$-]+").find_iter(text).map(|word| word.as_str().to_owned()).collect()
}

/// What one file's imports say about `module.member`.
pub(super) struct Imports<'a, 'tree> {
    member: &'a str,
    /// The module's last name.
    module: &'a str,
    tokens: &'a [Node<'tree>],
    /// Where the member is imported by its name.
    named: Vec<Node<'tree>>,
    /// The names under which the module is imported.
    aliases: HashSet<String>,
    /// Whether all the module's names are imported.
    is_open: bool,
}

impl<'a, 'tree> Imports<'a, 'tree> {
    /// `None` for a name that has no module.
    pub fn of(name: &'a str, root: &Node<'tree>, all: &'a [Node<'tree>]) -> Option<Self> {
        let parts: Vec<&str> = re!(r"\.|::").split(name).collect();
        let (member, path) = parts.split_last()?;
        let (named, aliases) = Default::default();
        let mut imports = Self { member, module: path.last()?, tokens: all, named, aliases, is_open: false };
        for statement in root.dfs().filter_map(import) {
            let text = statement.text();
            let words = words_of(&text);
            let is_own_file = re!(r#"["'`]\."#).is_match(&text);
            if !is_own_file && path.iter().all(|part| words.iter().any(|word| word == part)) {
                imports.add(&statement, &words, name);
            }
        }
        Some(imports)
    }

    fn add(&mut self, statement: &Node<'tree>, words: &[String], name: &str) {
        let text = statement.text();
        if !text.contains(name) {
            self.named.extend(tokens(statement).into_iter().find(|token| token.text() == self.member));
        }
        self.aliases.insert(self.module.to_owned());
        for run in words.windows(3).filter(|run| run[0] == self.module && run[1] == "as") {
            self.aliases.insert(run[2].clone());
        }
        // Where the module is named by a string, its alias stands before that, outside any braces.
        if text.contains(['"', '\'']) {
            self.aliases.extend(words_of(&re!(r#"(?s)\{.*\}|["'].*"#).replace_all(&text, " ")));
        }
        self.is_open |= re!(r"^\.|\*[\s;}]*$").is_match(&text);
    }

    fn is_dot(&self, at: Option<usize>) -> bool {
        at.and_then(|at| self.tokens.get(at)).is_some_and(|token| [".", "?.", "::"].contains(&&*token.text()))
    }

    fn follows_dot(&self, at: usize) -> bool {
        self.is_dot(at.checked_sub(1))
    }

    /// Where the member is imported by its name, or is reached by an alias of the module or after an import of all its names.
    pub fn uses(&self) -> Vec<Node<'tree>> {
        let mut found = self.named.clone();
        for (at, token) in self.tokens.iter().enumerate().filter(|(_, token)| token.text() == self.member) {
            if !self.follows_dot(at) {
                found.extend(self.is_open.then(|| token.clone()));
            } else if at >= 2
                && !self.follows_dot(at - 2)
                && self.aliases.contains(&*self.tokens[at - 2].text())
            {
                found.push(self.tokens[at - 2].clone());
            }
        }
        found
    }

    /// Whether the module is used as a value, as in `m = os`, in a file that also names the member.
    pub fn hands_module_on(&self, root: &Node) -> bool {
        let is_value = |(at, token): (usize, &Node)| {
            token.kind() == "identifier"
                && (token.text() == self.module || self.aliases.contains(&*token.text()))
                && !self.follows_dot(at)
                && !self.is_dot(Some(at + 1))
                && !token.ancestors().any(|above| binds_module(&above))
        };
        let names_member = root.dfs().any(|node| node.is_leaf() && node.text() == self.member);
        names_member && self.tokens.iter().enumerate().any(is_value)
    }
}

/// Whether a node is an import, or the declaration that one fills.
fn binds_module(node: &Node) -> bool {
    let is_declaration = node.kind() == "variable_declarator";
    import(node.clone()).is_some()
        || is_declaration && node.dfs().filter_map(import).any(|it| it.range() == node.range())
}
