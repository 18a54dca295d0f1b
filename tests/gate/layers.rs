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
