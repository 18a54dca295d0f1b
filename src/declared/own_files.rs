//! Code of the repository's own that a command starts: a file, or text for a shell.

use super::node::{Frame, Kind, Node, Script};
use super::patterns::{self, program};
use super::reader::Reader;
use super::words::{after_flags, shown, texts};
use crate::repo::paths;
use crate::shell::Word;
use crate::text::re;

const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];

const UNSEEN: &str = "gate cannot see what it starts";

impl Reader<'_> {
    /// Shell text that a command is given as its words.
    fn code(&self, code: &[Word], whole: &[Word], frame: &Frame) -> Vec<Node> {
        let source = texts(code).join(" ");
        let mut nodes = self.text(&source, &Frame { is_entangled: true, ..frame.clone() });
        nodes.retain(|node| node.hazard().is_some());
        nodes.extend(frame.node(Kind::Unknown(whole.to_vec())));
        nodes
    }

    /// A file of the repository that is run, by itself or by an interpreter. Shell is read; of the rest only the name is.
    pub(super) fn own_file(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let first = program(&words[0].text);
        let is_shell = SHELLS.contains(&first) || first == "source" || first == ".";
        if let ("eval", [_, ..]) | ("trap", [_, _, ..]) = (first, &words[1..]) {
            let code = after_flags(&words[1..], &[]);
            return Some(self.code(
                &code[..if first == "trap" { code.len().min(1) } else { code.len() }],
                words,
                frame,
            ));
        }
        let is_interpreter = is_shell || self.lists.interpreters.iter().any(|known| known == first);
        let rest = if is_interpreter { after_flags(&words[1..], &["-o".into()]) } else { words };
        let is_computed =
            |word: &Word| word.is_dynamic && re!(r#"\$\{?[a-z0-9@*_]+\}?"?$|\)"?$"#).is_match(&word.source);
        if is_shell && rest.is_empty()
            || (is_shell || !is_interpreter) && rest.first().is_some_and(is_computed)
        {
            return Some(frame.unread(&shown(words), UNSEEN));
        }
        let named = rest.first().filter(|named| is_interpreter || named.text.contains('/'))?;
        let flags = &words[..words.len() - rest.len()];
        if is_shell && flags.last().is_some_and(|flag| flag.is_flag() && flag.text.ends_with('c')) {
            return Some(self.text(&named.text, frame));
        }
        // `"$(dirname "$0")/other.sh"` is beside the script that says it.
        let beside = named
            .is_dynamic
            .then(|| paths::join(paths::parent(&frame.origin.file), paths::name(&named.text)));
        let path = beside.unwrap_or_else(|| self.folder(&frame.folder, &named.text));
        if !self.is_listed(&path) {
            return None;
        }
        let source = self.files("").text(&path).ok().flatten().unwrap_or_default();
        let started_by = source.lines().next().and_then(|line| line.strip_prefix("#!"));
        let is_shell = is_shell
            || !is_interpreter
                && started_by.is_none_or(|line| line.split([' ', '/']).any(|word| SHELLS.contains(&word)));
        let script = Script {
            name: path.clone(),
            whole: Some(words.to_vec()),
            splits: false,
            is_packaged: false,
            is_file: true,
            nodes: Vec::new(),
        };
        let arguments =
            patterns::holds(&self.lists.never, words).then(|| frame.node(Kind::Never(shown(words))));
        Some(self.unknowable(words, frame).unwrap_or_else(|| {
            self.script(script, frame, |inner| match is_shell {
                true => [
                    arguments.unwrap_or_default(),
                    self.text(&source, &Frame { is_entangled: true, is_in_file: true, ..inner.at(&path, 1) }),
                ]
                .concat(),
                false => arguments.unwrap_or_else(|| inner.node(Kind::Unknown(words.to_vec()))),
            })
        }))
    }
}
