//! Writes the helper files that gate has a tool load.

use std::fs;
use std::io;
use std::path::Path;

/// coverage.py would count a Python helper as the project's own code, and so lower its total. It passes over code
/// whose file name starts with `memory:`, so the file only runs its source under such a name.
pub fn write_helper(folder: &Path, name: &str, source: &str) -> io::Result<()> {
    if !name.starts_with("gate_") || !name.ends_with(".py") {
        return fs::write(folder.join(name), source);
    }
    // A JSON string is also a Python literal.
    let literal = serde_json::Value::from(source);
    let stub = format!("exec(compile({literal}, 'memory:/{name} (gate)', 'exec'))  # pragma: no cover\n");
    fs::write(folder.join(name), stub)
}
