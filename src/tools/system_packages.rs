//! Commands that install system packages, and whether this machine already has those.

use super::patterns;
use super::{COMMANDS, Mention};
use crate::shell::Word;
use crate::text::any_wildcard;

impl Mention {
    fn without_sudo(&self) -> &[Word] {
        if self.words[0].text == "sudo" { &self.words[1..] } else { &self.words }
    }

    /// What a command such as `apt install` or `pip install` asks for.
    pub fn packages(&self) -> impl Iterator<Item = &str> {
        self.without_sudo().iter().filter(|word| !word.is_flag()).skip(2).map(|word| word.text.as_str())
    }

    pub fn installs_system_packages(&self) -> bool {
        patterns::matches(&COMMANDS.system_installs, self.without_sudo())
    }

    /// A server's package also starts that server, which the one on this machine cannot stand for.
    pub fn asks_for_installed_packages(&self) -> bool {
        let is_there =
            |package: &str| !any_wildcard(&COMMANDS.server_packages, package) && is_installed(package);
        patterns::matches(&COMMANDS.debian_installs, self.without_sudo()) && self.packages().all(is_there)
    }
}

/// dpkg keeps the checksums of a package's files for as long as it is installed.
fn is_installed(package: &str) -> bool {
    let start = format!("/var/lib/dpkg/info/{}", glob::Pattern::escape(package));
    let exists =
        |ending: &str| glob::glob(&format!("{start}{ending}")).is_ok_and(|mut all| all.next().is_some());
    !package.contains('/') && (exists(".md5sums") || exists(":*.md5sums"))
}
