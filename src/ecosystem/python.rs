//! `pyproject.toml`, `setup.cfg`, `setup.py` and files of requirements.

use serde_json::Value;

use super::files::{self, Files};
use super::{Install, Manifest, Site, Unreadable, words};
use crate::repo::paths;
use crate::text::re;

/// A package's name as every spelling of it compares.
pub fn normal(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// The package that a line of requirements names, or its folder.
pub fn named_by(line: &str) -> Option<String> {
    let line = line.split(" #").next()?.split(" --").next()?.trim().trim_end_matches('\\');
    let path = line.strip_prefix("-e ").unwrap_or(line).trim();
    if path.starts_with("../") || path.starts_with("./") {
        return Some(path.split('[').next()?.to_owned());
    }
    // As PEP 508 has it, up to its extras, version, address or marker.
    let name = re!(r"^\s*([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)\s*($|[\[(<>=!~@;])").captures(line)?;
    Some(normal(&name[1]))
}

/// The project's files of requirements.
pub fn requirement_files<'a>(files: Files<'a>) -> Vec<&'a str> {
    let is_one = |file: &&str| {
        let is_named = paths::parent(file).is_empty() && file.contains("requirements");
        file.ends_with(".txt") && (is_named || paths::parent(file) == "requirements")
    };
    files.listed().filter(is_one).collect()
}

fn packages(files: Files, data: &Value) -> Result<Vec<String>, Unreadable> {
    let (project, tool) = (&data["project"], &data["tool"]);
    let setup = files.ini("setup.cfg")?;
    let lists = [
        &project["dependencies"],
        &project["optional-dependencies"],
        &data["dependency-groups"],
        &tool["uv"]["dev-dependencies"],
        &tool["pdm"]["dev-dependencies"],
        &setup["options"]["install_requires"],
        &setup["options.extras_require"],
    ];
    let mut lines: Vec<String> =
        lists.into_iter().flat_map(files::strings).flat_map(str::lines).map(str::to_owned).collect();
    for file in requirement_files(files) {
        lines.extend(files.text(file)?.unwrap_or_default().lines().map(str::to_owned));
    }
    // This one is a program, so each string after the first mention of requirements is tried.
    let program = files.text("setup.py")?.unwrap_or_default();
    let requiring = program.find("require").map_or("", |start| &program[start..]);
    lines.extend(re!(r#"["']([^"'\n]+)["']"#).captures_iter(requiring).map(|found| found[1].to_owned()));

    let poetry = &tool["poetry"];
    let groups = files::values(&poetry["group"]).map(|group| &group["dependencies"]);
    let tables: Vec<&Value> =
        [&poetry["dependencies"], &poetry["dev-dependencies"]].into_iter().chain(groups).collect();
    let sources = tables.iter().copied().chain([&tool["uv"]["sources"]]).flat_map(files::values);
    let folders = sources.filter_map(|source| source["path"].as_str()).map(str::to_owned);
    let keys = tables.iter().flat_map(|table| files::keys(table)).map(|name| normal(name));
    Ok(lines.iter().filter_map(|line| named_by(line)).chain(keys).chain(folders).collect())
}

pub(super) fn read(site: &Site) -> Result<Manifest, Unreadable> {
    let files = site.files;
    let data = files.toml("pyproject.toml")?;
    let has_environment = files.above_with(&[".venv", "venv"]).is_some();
    let (uv, poetry) = (files.above_with(&["uv.lock"]), files.above_with(&["poetry.lock"]));
    // The project's own environment is on PATH. One that is kept elsewhere is entered through its manager.
    let launcher = if has_environment {
        Vec::new()
    } else if poetry.is_some() && site.has_program("poetry") {
        // Poetry names the environment after the project's path.
        let home = files.repo.is_checkout().then(|| files.repo.home.join(poetry.unwrap_or_default()));
        let project = home.map(|folder| format!("--project={}", folder.display()));
        ["poetry".to_owned()].into_iter().chain(project).chain(["run".to_owned()]).collect()
    } else if uv.is_some() && site.has_program("uv") && std::env::var_os("UV_PROJECT_ENVIRONMENT").is_some() {
        words("uv run --no-sync")
    } else {
        Vec::new()
    };
    let (add, locked) = match (uv, poetry) {
        (Some(folder), _) => ("uv add --dev", Some((folder, "uv sync --frozen --all-packages"))),
        (None, Some(folder)) => ("poetry add --group dev", Some((folder, "poetry install"))),
        (None, None) => ("pip install", None),
    };
    let install = locked.map(|(folder, command)| Install {
        folder: folder.to_owned(),
        command: words(command),
        is_done: has_environment,
    });
    Ok(Manifest {
        name: data["project"]["name"].as_str().or(data["tool"]["poetry"]["name"].as_str()).map(normal),
        packages: packages(files, &data)?,
        launcher,
        add: add.to_owned(),
        install,
        ..Manifest::default()
    })
}
