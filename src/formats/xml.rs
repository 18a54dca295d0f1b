//! A small XML tree. It takes the control characters that test runners leave in messages.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion, escape};

use super::error::Unreadable;
use super::source::Source;
use crate::text;

const DEEPEST: usize = 128;

#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes
            .iter()
            .find(|(key, value)| key == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Element> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The outermost elements of this name, at any depth.
    pub fn find_all<'a>(&'a self, name: &str) -> Vec<&'a Element> {
        self.children
            .iter()
            .flat_map(|child| if child.name == name { vec![child] } else { child.find_all(name) })
            .collect()
    }

    fn open(tag: &BytesStart) -> Result<Self, quick_xml::Error> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute?;
            let value =
                attribute.normalized_value(XmlVersion::Explicit1_1).unwrap_or(attribute.value.clone());
            attributes.push((attribute.key.0.to_owned(), text::plain(&value).into_owned()));
        }
        Ok(Self { name: tag.local_name().into_inner().to_owned(), attributes, ..Self::default() })
    }
}

/// Where the first of these elements opens, outside comments.
fn root_start(text: &str, roots: &[&str]) -> Option<usize> {
    let mut marks = text::re!(r"(?s)<!--.*?(?:-->|\z)|<([\w-]+)").captures_iter(text);
    let root = marks.find(|mark| mark.get(1).is_some_and(|name| roots.contains(&name.as_str())))?;
    Some(root.get_match().start())
}

/// The documents in the output, past any banner. Each root must be one of `roots`.
pub fn read(source: &Source, roots: &[&'static str]) -> Result<Vec<Element>, Unreadable> {
    let text = source.text()?;
    let start = root_start(&text, roots).ok_or(Unreadable::NoElement(roots[0]))?;
    let mut reader = Reader::from_str(&text[start..]);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut open = vec![Element::default()];
    loop {
        let event = reader.read_event();
        let fault = |cause: quick_xml::Error| {
            let line = 1 + text
                .bytes()
                .take(start + reader.error_position() as usize)
                .filter(|byte| *byte == b'\n')
                .count();
            Unreadable::XmlInvalid { line, cause }
        };
        let depth = open.len() - 1;
        match event.map_err(fault)? {
            Event::Start(_) if depth >= DEEPEST => {
                return Err(Unreadable::XmlTooDeep(DEEPEST));
            }
            Event::Start(tag) => open.push(Element::open(&tag).map_err(fault)?),
            Event::End(_) if depth > 0 => {
                let element = open.remove(depth);
                open[depth - 1].children.push(element);
            }
            Event::Text(text) => open[depth].text.push_str(&text),
            Event::CData(text) => open[depth].text.push_str(&text),
            Event::GeneralRef(name) => {
                let written = format!("&{};", &*name);
                open[depth].text.push_str(&escape::unescape(&written).unwrap_or(written.as_str().into()));
            }
            Event::Eof if depth > 0 => return Err(Unreadable::XmlCutShort),
            Event::Eof => break,
            _ => {}
        }
    }
    let documents: Vec<Element> =
        open.remove(0).children.into_iter().filter(|root| roots.contains(&root.name.as_str())).collect();
    if documents.is_empty() { Err(Unreadable::NoElement(roots[0])) } else { Ok(documents) }
}
