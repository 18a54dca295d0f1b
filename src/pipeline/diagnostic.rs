//! Mistakes in a pipeline or a command line, shown with their source.

use std::ops::Range;

use annotate_snippets::renderer::DEFAULT_TERM_WIDTH;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::tree::Sources;
use crate::text;

/// After so many, the first ones are the ones to fix.
pub const MOST_SHOWN: usize = 20;

#[derive(Debug)]
struct Place {
    file: String,
    line: usize,
    source: String,
    span: Range<usize>,
}

#[derive(Debug)]
pub struct Diagnostic {
    pub message: String,
    pub help: Option<String>,
    place: Option<Box<Place>>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, place: None }
    }

    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    /// Points at the first line of a span.
    pub(super) fn at(self, sources: &Sources, span: Range<usize>) -> Self {
        let file = sources.at(span.start);
        let text = &file.text;
        let start = text.floor_char_boundary(span.start - file.start);
        let line_start = text[..start].rfind('\n').map_or(0, |end| end + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |end| start + end);
        let end = text.ceil_char_boundary(span.end.saturating_sub(file.start)).clamp(start, line_end);
        let line = 1 + text[..line_start].matches('\n').count();
        let source = text[line_start..text.floor_char_boundary(line_end.min(start + 4096))].to_owned();
        let span = start - line_start..(end - line_start).min(source.len());
        Self { place: Some(Box::new(Place { file: text::inert(&file.label), line, source, span })), ..self }
    }

    fn render(&self, renderer: &Renderer) -> String {
        let mut group =
            Group::with_title(Level::ERROR.primary_title(text::inert(&text::clip(&self.message, 1000))));
        if let Some(place) = &self.place {
            let snippet = Snippet::source(&place.source).path(&place.file).line_start(place.line);
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(place.span.clone())));
        }
        let help = self.help.as_ref().map(|help| Level::HELP.message(text::inert(help)));
        renderer.render(&[group.elements(help)])
    }
}

/// Why nothing ran.
#[derive(Debug)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    /// With colour codes, for a stream that drops them where they are not wanted.
    pub fn render(&self) -> String {
        self.render_within(None)
    }

    /// A line of source that is wider than the terminal is shortened around the mistake.
    pub fn render_within(&self, columns: Option<usize>) -> String {
        let renderer = Renderer::styled().term_width(columns.unwrap_or(DEFAULT_TERM_WIDTH));
        let mut shown: Vec<String> =
            self.0.iter().take(MOST_SHOWN).map(|one| one.render(&renderer)).collect();
        if self.0.len() > MOST_SHOWN {
            shown.push("There are more mistakes than these.".to_owned());
        }
        shown.join("\n\n")
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(one: Diagnostic) -> Self {
        Self(vec![one])
    }
}

impl From<String> for Diagnostics {
    fn from(message: String) -> Self {
        Diagnostic::new(message).into()
    }
}

impl From<crate::repo::RepoError> for Diagnostics {
    fn from(error: crate::repo::RepoError) -> Self {
        error.to_string().into()
    }
}

impl From<crate::packs::PackError> for Diagnostics {
    fn from(error: crate::packs::PackError) -> Self {
        error.to_string().into()
    }
}

impl From<crate::record::store::LoadError> for Diagnostics {
    fn from(error: crate::record::store::LoadError) -> Self {
        error.to_string().into()
    }
}

impl From<crate::repo::globs::GlobError> for Diagnostics {
    fn from(error: crate::repo::globs::GlobError) -> Self {
        error.to_string().into()
    }
}
