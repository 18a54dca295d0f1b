//! The part of a step's id that tells it from the other steps of its job or tool.

use std::collections::HashSet;

use crate::pipeline::Step;
use crate::text::re;

const LONGEST_LABEL: usize = 32;

/// Its name, else the first words of its command.
pub fn label_of(step: &Step, text: &str) -> String {
    let mut lines = text.lines().map(|line| re!(r"^(#.*|set -[^;]*;?)").replace(line.trim(), ""));
    let first_line = lines.find(|line| !line.is_empty());
    let source = step.name.as_deref().or(first_line.as_deref()).or(step.uses.as_deref()).unwrap_or("step");
    let mut label = String::new();
    for word in
        source.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).filter(|word| !word.is_empty())
    {
        if !label.is_empty() && label.len() + word.len() >= LONGEST_LABEL {
            break;
        }
        label += if label.is_empty() { "" } else { "-" };
        label.extend(word.chars().take(LONGEST_LABEL));
    }
    if label.is_empty() { "step".to_owned() } else { label }
}

pub fn unique(label: String, taken: &mut HashSet<String>) -> String {
    let mut candidate = label.clone();
    let mut number = 1;
    while !taken.insert(candidate.clone()) {
        number += 1;
        candidate = if label.is_empty() { number.to_string() } else { format!("{label}-{number}") };
    }
    candidate
}
