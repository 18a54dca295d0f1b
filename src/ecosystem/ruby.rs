//! A `Gemfile` and its gemspec. Both are Ruby, so only the calls that name a gem are read.

use super::{Install, Manifest, Site, Unreadable, words};
use crate::text::re;

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let files = site.files;
    let gemspecs: Vec<&str> =
        files.listed().filter(|file| file.ends_with(".gemspec") && !file.contains('/')).collect();
    let mut packages = Vec::new();
    for name in gemspecs.iter().chain(&["Gemfile"]) {
        let source = files.text(name)?.unwrap_or_default();
        let named =
            re!(r#"(?m)^[^#\n]*?\b(?:gem|add_\w*dependency)[ (]+["']([\w.-]+)["']"#).captures_iter(&source);
        packages.extend(named.map(|found| found[1].to_owned()));
    }
    let is_bundled = files.has("Gemfile") && site.has_program("bundle");
    let install =
        Install { folder: files.folder.to_owned(), command: words("bundle install"), is_done: false };
    Ok(Manifest {
        name: gemspecs.first().map(|file| file.trim_end_matches(".gemspec").to_owned()),
        packages,
        launcher: if is_bundled { words("bundle exec") } else { Vec::new() },
        add: "bundle add --group development".into(),
        install: files.has("Gemfile").then_some(install),
        ..Manifest::default()
    })
}
