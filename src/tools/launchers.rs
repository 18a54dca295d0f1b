//! Programs that only start the rest of their line, such as `npx`, `uv run` and `env`.

use super::call::Place;
use super::flags;
use super::patterns::program;
use super::reader::CommandReader;
use crate::repo::paths;
use crate::shell::Word;
use crate::text::re;
use crate::tools::COMMANDS;

impl CommandReader<'_> {
    /// The command that a launcher starts. `None` if this is no launcher, or has a flag that gate does not know.
    pub(super) fn launched(&self, words: &[Word], place: &Place) -> Option<(Vec<Word>, Place)> {
        let (name, known) = COMMANDS.launchers.iter().find(|(name, _)| starts_with(words, name))?;
        let (_, mut rest) = flags::leading(&words[name.split(' ').count()..], known)?;
        let mut place = place.clone();
        while let Some(assignment) = re!(r"(?s)^([A-Za-z_]\w*)=(.*)$").captures(&rest.first()?.text) {
            place.env.insert(assignment[1].to_owned(), assignment[2].to_owned());
            rest = &rest[1..];
        }
        let mut rest = rest.to_vec();
        let first = rest[0].text.clone();
        let pinned = first.rsplit_once('@').or(first.split_once("=="));
        if let Some((package, _)) = pinned.filter(|(package, _)| !package.is_empty()) {
            rest[0] = Word::literal(paths::name(package));
            place.packages = vec![first];
        } else if first.ends_with(".py") {
            rest.insert(0, Word::literal("python"));
        }
        Some((rest, place))
    }
}

fn starts_with(words: &[Word], launcher: &str) -> bool {
    let mut parts = launcher.split(' ');
    parts.next() == Some(program(&words[0].text))
        && parts.enumerate().all(|(index, part)| words.get(index + 1).is_some_and(|word| word.text == part))
}

/// For `python FLAGS -m MODULE ARGUMENTS`: the flags, and the module with its arguments.
pub(super) fn python_module(words: &[Word]) -> Option<(Vec<Word>, &[Word])> {
    const FLAGS: [&str; 12] = ["-W=", "-X=", "-W*", "-X*", "-b", "-bb", "-B", "-O", "-OO", "-u", "-s", "-P"];
    if program(&words[0].text) != "python" {
        return None;
    }
    let module = words.iter().position(|word| word.text == "-m")?;
    let (_, others) = flags::leading(&words[1..module], &FLAGS)?;
    let rest = &words[module + 1..];
    (others.is_empty() && !rest.is_empty()).then(|| (words[1..module].to_vec(), rest))
}
