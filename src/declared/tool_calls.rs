//! Calls of the tools that gate knows: plain, as a Python module, or under a coverage tool.

use super::catalogue::{Entry, without};
use super::node::{Frame, Kind, Node};
use super::patterns::program;
use super::reader::Reader;
use super::words::{UNKNOWN, after_flags};
use crate::repo::paths;
use crate::shell::Word;

impl Reader<'_> {
    pub(super) fn tool(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        // Which release of the toolchain runs it is left to CI. rustup would fetch one that it lacks.
        let is_toolchain = |at: usize| at == 1 && words[0].text == "cargo" && words[1].text.starts_with('+');
        let names_release = words.len() > 1 && is_toolchain(1) && words[1].text != "+stable";
        let frame = &Frame { is_fetched: frame.is_fetched || names_release, ..frame.clone() };
        let words: &[Word] =
            &(0..words.len()).filter(|at| !is_toolchain(*at)).map(|at| words[at].clone()).collect::<Vec<_>>();
        let (entry, mut call) = self.catalogue.recognise(words)?;
        // Where CI keeps its coverage does not decide whether the tests pass.
        if let Some(coverage) = &entry.tool.coverage
            && call.arguments.iter().any(|word| word.text.contains(UNKNOWN))
        {
            call.arguments = without(&call.arguments, &coverage.drops);
        }
        if entry.tool.wraps {
            return Some(self.measured(entry, words, frame));
        }
        // The tool's own folders stand in for those of the declaration.
        let kept = [&call.program[..], &call.arguments].concat();
        let holds_sources = |folder: &&str| self.files(folder).listed().next().is_some();
        let folder = match entry.tool.keeps {
            Some(_) => paths::upwards(&frame.folder).find(holds_sources).unwrap_or_default(),
            None => &frame.folder,
        };
        let frame = frame.in_folder(folder);
        Some(self.unknowable(&kept, &frame).unwrap_or_else(|| frame.node(Kind::Tool(call))))
    }

    /// `c8 mocha`: the tool that a coverage tool starts, with that before it.
    fn measured(&self, entry: &Entry, words: &[Word], frame: &Frame) -> Vec<Node> {
        let is_program = |word: &Word| !word.is_flag() && !word.text.contains(['*', '=']);
        for start in (1..words.len()).filter(|start| is_program(&words[*start])) {
            let mut nodes = self.command(&words[start..], frame);
            if nodes.iter().any(|node| node.hazard().is_some()) {
                return nodes;
            }
            let mut inner = &mut nodes[..];
            loop {
                match inner {
                    [Node { kind: Kind::Tool(call), .. }] => {
                        call.wrap = Some(Box::new(entry.with(&words[1..start])));
                        return nodes;
                    }
                    [Node { kind: Kind::Script(script), .. }] => inner = &mut script.nodes[..],
                    _ => break,
                }
            }
        }
        self.other(words, frame)
    }

    pub(super) fn by_module(&self, words: &[Word], frame: &Frame) -> Option<Vec<Node>> {
        if program(&words[0].text) != "python" {
            return None;
        }
        let rest = after_flags(&words[1..], &["-W".into(), "-X".into()]);
        let flags = &words[1..words.len() - rest.len()];
        if !flags.last().is_some_and(|flag| flag.text.ends_with('m') && !flag.text.starts_with("--")) {
            return self.tool(rest.get(..).filter(|rest| !rest.is_empty())?, frame);
        }
        let mut inner = Frame { by_module: true, ..frame.clone() };
        let joined =
            flags.iter().filter_map(|word| word.text.strip_prefix("-W")).find(|value| !value.is_empty());
        let apart = flags.iter().position(|word| word.text == "-W").and_then(|at| flags.get(at + 1));
        if let Some(warnings) = joined.or(apart.map(|word| word.text.as_str())) {
            inner.export("PYTHONWARNINGS", Word::literal(warnings));
        }
        let nodes = self.command(rest, &inner);
        (!matches!(&nodes[..], [Node { kind: Kind::Unknown(_), .. }])).then_some(nodes)
    }
}
