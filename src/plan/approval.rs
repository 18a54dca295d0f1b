//! Where gate cannot confine a command that it found by itself, the user approves its text once.

use std::io;
use std::path::PathBuf;

use super::{Gate, Plan, Purpose, Unit};
use crate::{os, process, text};

const NEEDS_APPROVAL: &str = "gate cannot confine commands on this system, and this one is not approved; run `gate setup` to approve it";

/// The text to approve, if the unit needs an approval.
fn text_of<'a>(plan: &'a Plan, unit: &Unit) -> Option<&'a String> {
    let placement = unit.placement.filter(|placement| placement.is_confined && unit.gate.may_run())?;
    plan.groups[placement.group].texts.get(&unit.id)
}

fn file_for(plan: &Plan, text: &str) -> io::Result<PathBuf> {
    let name = text::digest([&*plan.repo.home.to_string_lossy(), text]);
    Ok(os::cache_folder().map_err(io::Error::other)?.join("approved").join(name))
}

/// The units that wait for an approval, each with its text. A CI machine needs none.
pub fn pending(plan: &Plan) -> Vec<(usize, String)> {
    if plan.groups.is_empty() || crate::repo::ci::is_on_runner() || process::can_confine() {
        return Vec::new();
    }
    let mut pending = Vec::new();
    for (index, unit) in plan.units.iter().enumerate() {
        let Some(text) = text_of(plan, unit) else { continue };
        if !file_for(plan, text).is_ok_and(|file| file.exists()) {
            pending.push((index, text.clone()));
        }
    }
    pending
}

pub fn approve(plan: &Plan, text: &str) -> io::Result<()> {
    let file = file_for(plan, text)?;
    std::fs::create_dir_all(file.parent().unwrap_or(&file))?;
    std::fs::write(file, text)
}

pub(super) fn require(plan: &mut Plan) {
    if plan.request.purpose == Purpose::Installing {
        return;
    }
    for (index, _) in pending(plan) {
        plan.units[index].gate = Gate::Unverified(NEEDS_APPROVAL.into());
    }
}
