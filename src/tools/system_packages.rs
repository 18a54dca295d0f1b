//! Tells whether a command only asks apt for packages that this machine already has.

use super::patterns;
use super::{COMMANDS, Mention};

impl Mention {
    pub fn asks_for_installed_packages(&self) -> bool {
        let words = if self.words[0].text == "sudo" { &self.words[1..] } else { &self.words };
        let mut packages = words.iter().filter(|word| !word.is_flag()).skip(2);
        patterns::matches(&COMMANDS.debian_installs, words) && packages.all(|word| is_installed(&word.text))
    }
}

/// dpkg keeps the checksums of a package's files for as long as it is installed.
fn is_installed(package: &str) -> bool {
    let start = format!("/var/lib/dpkg/info/{}", glob::Pattern::escape(package));
    let exists =
        |ending: &str| glob::glob(&format!("{start}{ending}")).is_ok_and(|mut all| all.next().is_some());
    !package.contains('/') && (exists(".md5sums") || exists(":*.md5sums"))
}
