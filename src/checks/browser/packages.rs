//! The packages that drive the browser, for a project that has none of its own.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Packages {
    /// Each as `NAME@VERSION`.
    pub npm: Vec<String>,
    /// The names under which a browser may be on PATH.
    pub browsers: Vec<String>,
}

impl Packages {
    pub fn pinned() -> &'static Self {
        static PINNED: LazyLock<Packages> = LazyLock::new(|| {
            toml::from_str(include_str!("../../../presets/browser.toml")).expect("a valid preset")
        });
        &PINNED
    }

    /// Where `gate setup` puts them.
    pub fn folder(&self) -> Option<PathBuf> {
        let digest = text::digest(self.npm.iter().map(String::as_str));
        Some(crate::os::cache_folder().ok()?.join("tools").join(format!("browser-{digest}")))
    }

    /// What `session.mjs` needs to find them.
    pub fn for_script(&self) -> serde_json::Value {
        serde_json::json!({ "folder": self.folder().map(|folder| folder.to_string_lossy().into_owned()), "browsers": self.browsers })
    }
}
