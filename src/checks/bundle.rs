use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::measured::{Checked, Measured};
use super::options::Options;
use crate::host::Host;
use crate::repo::paths;
use crate::shapes::Many;
use crate::text::re;
use crate::unverified::Unverified;

/// Weighs the scripts and style sheets of a web build, uncompressed, in units of 1,024 bytes. Metrics: `bundle_total_kb`, and
/// `initial_chunk_kb` for the heaviest page's first load or, where nothing says what that is, the largest script.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bundle {
    /// Next.js's `build-manifest.json`, a Vite manifest or a folder. It must exist.
    path: String,
    /// Where to look without `path`. If none of these is there, the step does not apply.
    usual: Many<String>,
    /// The projects in which to look for those. Each one's build is weighed, and the metrics are the greatest.
    folders: Many<String>,
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// What the pages of the App Router load beside the framework. From Next.js 16 on, only each page's own manifest says that.
fn app_pages(host: &Host, folder: &str) -> Result<Vec<Vec<String>>, Unverified> {
    let listed = paths::join(folder, "app-build-manifest.json");
    if host.full(&listed).exists() {
        let manifest = host.data(&listed)?;
        let pages = manifest["pages"].as_object().into_iter().flat_map(|pages| pages.values());
        return Ok(pages.map(|own| strings(own).map(str::to_owned).collect()).collect());
    }
    let app = host.full(&paths::join(folder, "server/app"));
    let files = if app.is_dir() { host.on_disk(&app.to_string_lossy())? } else { Vec::new() };
    let manifests = files.iter().filter(|file| file.ends_with("page_client-reference-manifest.js"));
    let manifests: Vec<Value> = manifests.map(|file| host.full(file).to_string_lossy().into()).collect();
    if manifests.is_empty() {
        return Ok(Vec::new());
    }
    let pages: Vec<Vec<String>> = host.node(include_str!("bundle.mjs"), &manifests.into())?;
    let file = |url: &String| {
        Some(percent_decode_str(re!(r"static/[^?]*").find(url)?.as_str()).decode_utf8_lossy().into_owned())
    };
    Ok(pages.iter().map(|urls| urls.iter().filter_map(file).collect()).collect())
}

/// What each page loads first.
fn next_pages(host: &Host, folder: &str, manifest: &Value) -> Result<Vec<Vec<String>>, Unverified> {
    let shared = |list: &Value| strings(list).map(str::to_owned).collect::<Vec<_>>();
    let routed = manifest["pages"].as_object().into_iter().flat_map(|pages| pages.values());
    let routed = routed.map(|own| [shared(&manifest["pages"]["/_app"]), shared(own)].concat());
    let in_app = app_pages(host, folder)?.into_iter().chain([Vec::new()]);
    Ok(routed.chain(in_app.map(|own| [shared(&manifest["rootMainFiles"]), own].concat())).collect())
}

/// Each entry with what it imports statically.
fn vite_entries(manifest: &Value) -> Vec<Vec<String>> {
    let entries = manifest.as_object().into_iter().flatten().filter(|(_, chunk)| chunk["isEntry"] == true);
    let loaded = |(name, _): (&String, &Value)| {
        let (mut open, mut seen, mut files) = (vec![name.as_str()], BTreeSet::new(), Vec::new());
        while let Some(chunk) = open.pop().map(|name| &manifest[name]) {
            files.extend(chunk["file"].as_str().into_iter().chain(strings(&chunk["css"])).map(str::to_owned));
            open.extend(strings(&chunk["imports"]).filter(|name| seen.insert(*name)));
        }
        files
    };
    entries.map(loaded).collect()
}

fn is_asset(file: &str) -> bool {
    re!(r"\.([cm]?js|css)$").is_match(file)
}

/// The weight of one build's first load, and of each of its files.
fn weigh_build(host: &Host, path: &str) -> Result<(f64, Vec<(f64, String)>), Unverified> {
    let on_disk = |file: &str| host.on_disk(&host.full(file).to_string_lossy());
    let path = host.resolve(path);
    let (folder, files, pages) = if host.full(&path).is_dir() {
        let page = host.read(&paths::join(&path, "index.html")).unwrap_or_default();
        let named = re!(r#"<(?:script|link)\b[^>]*\b(?:src|href)=["']?/?([^"'\s>?#]+)"#)
            .captures_iter(&page)
            .map(|found| found[1].to_owned());
        let named =
            named.filter(|file| is_asset(file) && host.full(&paths::join(&path, file)).is_file()).collect();
        (path.as_str(), on_disk(&path)?, vec![named])
    } else {
        let (manifest, folder) = (host.data(&path)?, paths::parent(&path).trim_end_matches("/.vite"));
        let pages = if manifest["pages"].is_object() {
            next_pages(host, folder, &manifest)?
        } else {
            vite_entries(&manifest)
        };
        // Beside `static`, Next.js keeps what only the server loads.
        let served =
            if manifest["pages"].is_object() { paths::join(folder, "static") } else { folder.to_owned() };
        (folder, on_disk(&served)?, pages)
    };
    let weigh = |file: &str| {
        let gone = |_| Unverified::new(format!("{path} names {file}, which is not there"), "build again");
        Ok::<_, Unverified>(host.full(file).metadata().map_err(gone)?.len() as f64 / 1024.0)
    };
    let mut weights = files
        .into_iter()
        .filter(|file| is_asset(file))
        .map(|file| Ok((weigh(&file)?, file)))
        .collect::<Result<Vec<_>, Unverified>>()?;
    weights.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (largest, _) = weights.first().ok_or_else(|| {
        Unverified::new(
            format!("{path} holds no script or style sheet"),
            "name the folder that the build writes",
        )
    })?;
    let page = |files: &Vec<String>| {
        files
            .iter()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|file| weigh(&paths::join(folder, file)))
            .sum::<Result<f64, _>>()
    };
    let initial = pages
        .iter()
        .filter(|files| !files.is_empty())
        .map(page)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .reduce(f64::max);
    Ok((initial.unwrap_or(*largest), weights))
}

impl Bundle {
    /// A folder of scripts with no page or manifest may be a server's, so it counts only where no project has either.
    fn builds(&self, host: &Host) -> Vec<String> {
        if !self.path.is_empty() {
            return vec![self.path.clone()];
        }
        let has_build = |path: &String| {
            host.on_disk(path)
                .is_ok_and(|files| path.ends_with(".json") || files.iter().any(|file| is_asset(file)))
        };
        let folders: BTreeSet<String> =
            self.folders.iter().map(|folder| paths::join("", folder)).chain([String::new()]).collect();
        let first_in =
            |folder: &String| self.usual.iter().map(|usual| paths::join(folder, usual)).find(has_build);
        let is_for_browsers = |path: &String| {
            path.ends_with(".json") || host.full(&host.resolve(path)).join("index.html").exists()
        };
        let (for_browsers, others): (Vec<_>, Vec<_>) =
            folders.iter().filter_map(first_in).partition(is_for_browsers);
        if for_browsers.is_empty() { others } else { for_browsers }
    }
}

impl Options for Bundle {
    const NAME: &str = "bundle";

    fn run(self, host: &Host) -> Checked {
        let builds = self.builds(host);
        if builds.is_empty() {
            return Ok(
                Measured::default().skip(format!("there is no web build in {}", self.usual.join(", ")))
            );
        }
        let (mut total, mut initial, mut files) = (0.0_f64, 0.0_f64, Vec::new());
        for build in &builds {
            let (first_load, weights) = weigh_build(host, build)?;
            total = total.max(weights.iter().map(|(kb, _)| kb).sum());
            initial = initial.max(first_load);
            files.extend(weights);
        }
        files.sort_by(|a, b| b.0.total_cmp(&a.0));
        let heaviest: Vec<Value> =
            files.iter().take(10).map(|(kb, file)| json!({ "file": file, "kb": kb })).collect();
        Ok(Measured::default()
            .metric("bundle_total_kb", total)
            .metric("initial_chunk_kb", initial)
            .output(heaviest))
    }
}
