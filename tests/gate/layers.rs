//! Each top-level module uses only those that `main.rs` lists before it.

use std::path::Path;

#[test]
fn a_module_uses_only_those_listed_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let main = std::fs::read_to_string(source.join("main.rs")).unwrap();
    let layers: Vec<&str> =
        main.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let layer_of = |module: &str| layers.iter().position(|layer| *layer == module);
    let reference = regex::Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    let mut faults = Vec::new();
    for file in glob::glob(source.join("**/*.rs").to_str().unwrap()).unwrap().flatten() {
        let path = file.strip_prefix(&source).unwrap();
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if module == "main" {
            continue;
        }
        let own = layer_of(module).unwrap();
        for found in reference.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            for used in found[1].split(['{', '}', ',', ' ']).filter(|used| layer_of(used) > Some(own)) {
                faults.push(format!("{} uses {used}", path.display()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

/// The files under `src/step` that one imports, each as its path without the ending.
fn imports_of(module: &str, source: &str, modules: &[String]) -> Vec<String> {
    let folder = module.rsplit_once('/').map_or("", |(folder, _)| folder);
    let reference =
        regex::Regex::new(r"(super|crate::step|pub use)(?:::| )((?:\w+::)?)(\w+|\{[^}]*\})").unwrap();
    let mut all = Vec::new();
    for found in reference.captures_iter(source) {
        let start = if &found[1] == "crate::step" { "" } else { folder };
        for last in found[3].split(['{', '}', ',', ' ']).filter(|word| !word.is_empty()) {
            let path = format!("{start}/{}{last}", found[2].replace("::", "/"));
            let mut path = path.trim_start_matches('/');
            while !modules.iter().any(|known| *known == path || *known == format!("{path}/mod"))
                && !path.is_empty()
            {
                path = path.rsplit_once('/').map_or("", |(above, _)| above);
            }
            let own = modules.iter().find(|known| *known == path);
            all.push(own.cloned().unwrap_or(format!("{path}/mod").trim_start_matches('/').to_owned()));
        }
    }
    all
}

#[test]
fn the_files_that_run_steps_import_in_no_cycle() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/step");
    let files = glob::glob(folder.join("**/*.rs").to_str().unwrap()).unwrap().flatten();
    let name = |file: std::path::PathBuf| {
        file.strip_prefix(&folder).unwrap().with_extension("").display().to_string()
    };
    let modules: Vec<String> = files.map(name).collect();
    let mut graph = petgraph::graph::DiGraph::<&str, ()>::new();
    let nodes: Vec<_> = modules.iter().map(|module| graph.add_node(module)).collect();
    for (module, node) in modules.iter().zip(&nodes) {
        let source = std::fs::read_to_string(folder.join(format!("{module}.rs"))).unwrap();
        for used in imports_of(module, &source, &modules) {
            graph.add_edge(*node, nodes[modules.iter().position(|known| *known == used).unwrap()], ());
        }
    }
    assert!(graph.edge_count() > modules.len());
    let cycles = petgraph::algo::kosaraju_scc(&graph).into_iter().filter(|ring| ring.len() > 1);
    let cycles: Vec<Vec<&str>> = cycles.map(|ring| ring.iter().map(|node| graph[*node]).collect()).collect();
    assert_eq!(cycles, Vec::<Vec<&str>>::new());
}
