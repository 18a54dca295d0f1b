//! Programs that start the rest of their line.

use super::node::{Frame, Kind, Node};
use super::patterns::program;
use super::reader::Reader;
use super::words::{after_flags, literals};
use crate::repo::paths;
use crate::shell::Word;
use crate::text::re;

impl Reader<'_> {
    /// `npx`, `uv run`, `env` and the like start the rest of their line.
    pub(super) fn launched(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        let all = self
            .lists
            .launchers
            .iter()
            .map(|one| (one, false))
            .chain(self.lists.fetchers.iter().map(|one| (one, true)));
        let starts = |name: &str| {
            let parts: Vec<&str> = name.split(' ').collect();
            let own = words
                .iter()
                .enumerate()
                .map(|(at, word)| if at == 0 { program(&word.text) } else { &word.text });
            own.take(parts.len()).eq(parts.iter().copied()).then_some(parts.len())
        };
        let (length, name, valued, fetches) = all
            .filter_map(|((name, valued), fetches)| Some((starts(name)?, name, valued, fetches)))
            .max_by_key(|(length, ..)| *length)?;
        let mut rest = after_flags(&words[length..], valued);
        let flags = &words[length..words.len() - rest.len()];
        let mut inner = frame.clone();
        while let Some((name, value)) = rest.first().and_then(|word| {
            re!(r"(?s)^([A-Za-z_]\w*)=(.*)$")
                .captures(&word.text)
                .map(|found| (found[1].to_owned(), found[2].to_owned()))
        }) {
            let source = rest[0].source.split_once('=').map_or("", |(_, source)| source).to_owned();
            inner.export(
                &name,
                if rest[0].is_dynamic {
                    Word { text: value, source, is_dynamic: true }
                } else {
                    Word::literal(&value)
                },
            );
            rest = &rest[1..];
        }
        let mut rest = rest.to_vec();
        let pinned =
            rest.first().and_then(|first| first.text.rsplit_once('@').or(first.text.split_once("==")));
        if let Some((package, _)) = pinned.filter(|(package, _)| !package.is_empty()) {
            inner.pins = vec![rest[0].text.clone()];
            rest[0] = Word::literal(paths::name(package));
        }
        let may_fetch = name == "npx" && flags.iter().any(|flag| flag.text == "-y" || flag.text == "--yes");
        inner.is_fetched |= fetches || may_fetch || !inner.pins.is_empty();
        if name == "uv run" {
            self.want(&frame.folder, flags.iter().map(|word| word.text.clone()).collect());
        }
        if let Some(place) =
            flags.iter().position(|flag| flag.text == "--directory").and_then(|at| flags.get(at + 1))
        {
            inner.folder = self.folder(&frame.folder, &place.text);
        }
        if flags.iter().any(|flag| flag.text == "-m") {
            rest.splice(..0, literals(&["python", "-m"]));
        } else if rest.first().is_some_and(|first| first.text.ends_with(".py")) {
            rest.insert(0, Word::literal("python"));
        }
        let nodes = self.command(&rest, &inner);
        // What gate does not know keeps the launcher that finds it.
        Some(match &nodes[..] {
            [Node { kind: Kind::Unknown(_), .. }] => frame.node(Kind::Unknown(words.to_vec())),
            _ => nodes,
        })
    }
}
