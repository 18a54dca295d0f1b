//! What reading any command works with.

use std::cell::Cell;
use std::sync::Arc;

use super::call::Place;
use super::catalogue::Catalogue;
use crate::ecosystem::{Ecosystem, Manifest};
use crate::pipeline::{Declaring, Pipeline};
use crate::repo::paths;
use crate::shell::Command;

/// Past these limits a script is not looked into, and so runs whole.
const DEEPEST_SCRIPTS: usize = 16;
const MOST_COMMANDS: usize = 20_000;

/// A project whose manifest was read.
pub struct Home {
    pub ecosystem: Ecosystem,
    pub folder: String,
    pub manifest: Arc<Manifest>,
}

pub struct CommandReader<'a> {
    pub(super) lists: &'a Declaring,
    pub(super) catalogue: Catalogue<'a>,
    pub(super) homes: &'a [Home],
    commands_read: Cell<usize>,
}

impl<'a> CommandReader<'a> {
    pub fn new(pipeline: &'a Pipeline, homes: &'a [Home]) -> Self {
        Self {
            lists: &pipeline.declared,
            catalogue: Catalogue::of(pipeline),
            homes,
            commands_read: Cell::new(0),
        }
    }

    /// The project that a command in this folder would find.
    pub fn home(&self, ecosystem: Ecosystem, folder: &str) -> Option<&'a Home> {
        paths::upwards(folder).find_map(|above| {
            self.homes.iter().find(|home| home.ecosystem == ecosystem && home.folder == above)
        })
    }

    /// The place of one command of a text. `None` past the limits.
    pub(super) fn enter(&self, command: &Command, outer: &Place) -> Option<Place> {
        self.commands_read.set(self.commands_read.get() + 1);
        if self.commands_read.get() > MOST_COMMANDS || outer.scripts.len() > DEEPEST_SCRIPTS {
            return None;
        }
        let mut place = outer.clone();
        place.folder = paths::join(&outer.folder, &command.folder);
        place.env.extend(command.env.clone());
        Some(place)
    }
}
