//! Takes the credentials out of a setting's value, and collects the servers and files that it names.

use std::path::PathBuf;

use url::Url;

use crate::text::re;

/// What the settings that reach a sandbox refer to. Its commands must be able to reach all of it.
#[derive(Default)]
pub struct Mentions {
    /// By host and port.
    pub servers: Vec<(String, u16)>,
    pub paths: Vec<PathBuf>,
}

impl Mentions {
    /// Gives the value without the user names and passwords of its URLs.
    pub fn admit(&mut self, value: &str) -> String {
        let value = re!(r"://[^/\s]+@").replace_all(value, "://");
        // Without a scheme only `user:password@host` counts, since a value such as `node@22` holds no secret.
        let value = re!(r#"(^|[=\s"'])[^/\s"'=@:]+:[^/\s]*@"#).replace_all(&value, "$1");
        for word in value.split(|c: char| c.is_whitespace() || ",|=\"'".contains(c)) {
            self.add_word(word);
        }
        value.into_owned()
    }

    fn add_word(&mut self, word: &str) {
        if word.starts_with('/') {
            self.paths.extend(word.split(':').map(PathBuf::from));
            return;
        }
        // A proxy is often given without a scheme, and Cargo writes `sparse+` before one.
        let text = match word.split_once("://") {
            Some((scheme, rest)) => format!("{}://{rest}", scheme.rsplit('+').next().unwrap_or(scheme)),
            None if re!(r"^[\w.-]+:\d+/?$").is_match(word) => format!("http://{word}"),
            None => return,
        };
        let Ok(url) = Url::parse(&text) else { return };
        if url.scheme() == "file" {
            self.paths.extend(url.to_file_path());
        } else if let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default()) {
            self.servers.push((host.trim_matches(['[', ']']).to_owned(), port));
        }
    }
}
