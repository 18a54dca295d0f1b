//! What every reader of a declaration works with.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::catalogue::Catalogue;
use super::node::{Frame, Node, Want};
use crate::ecosystem::{Ecosystem, Files, Manifest, Unreadable};
use crate::pipeline::{Declaring, Pipeline};
use crate::repo::{Repo, paths};

/// Stands for a folder of the step's own, in place of a temporary one of CI or tox.
pub const SCRATCH: &str = "GATE_OUT";

/// A project whose manifest was read.
pub struct Home {
    pub ecosystem: Ecosystem,
    pub folder: String,
    pub manifest: Arc<Manifest>,
}

pub struct Reader<'a> {
    pub repo: &'a Repo,
    pub lists: &'a Declaring,
    pub catalogue: Catalogue<'a>,
    pub homes: &'a [Home],
    /// How many commands have been followed.
    pub followed: Cell<usize>,
    pub wants: RefCell<Vec<Want>>,
}

impl<'a> Reader<'a> {
    pub fn new(repo: &'a Repo, pipeline: &'a Pipeline, homes: &'a [Home]) -> Self {
        let (lists, catalogue) = (&pipeline.declared, Catalogue::of(pipeline));
        Self { repo, lists, catalogue, homes, followed: Cell::new(0), wants: RefCell::default() }
    }

    pub fn files<'f>(&'f self, folder: &'f str) -> Files<'f> {
        Files { repo: self.repo, folder }
    }

    /// Whether it is one of the repository's files.
    pub fn is_listed(&self, path: &str) -> bool {
        self.repo.files().is_ok_and(|all| all.binary_search_by(|known| known.as_str().cmp(path)).is_ok())
    }

    /// The project that a command in this folder would find.
    pub fn home(&self, ecosystem: Ecosystem, folder: &str) -> Option<&'a Home> {
        paths::upwards(folder).find_map(|above| {
            self.homes.iter().find(|home| home.ecosystem == ecosystem && home.folder == above)
        })
    }

    pub fn want(&self, folder: &str, arguments: Vec<String>) {
        let want = Want { folder: folder.to_owned(), arguments };
        if !self.wants.borrow().contains(&want) {
            self.wants.borrow_mut().push(want);
        }
    }
}

/// A file that cannot be read is named, and may hold any check.
pub fn or_named(read: Result<Vec<Node>, Unreadable>, frame: &Frame) -> Vec<Node> {
    read.unwrap_or_else(|fault| {
        frame.at(&fault.file, fault.line).unread(&fault.file, &format!("it cannot be read: {}", fault.cause))
    })
}
