//! Masks text that comes in pieces, any of which may end within a secret.

use super::finder::Finder;

/// A longer line is passed on in parts.
const LINE_BYTES: usize = 64 * 1024;
/// No secret that has yet to arrive in full starts further back, with the name before it.
const REACH: usize = 4 * 1024;

#[derive(Default)]
pub struct Masker {
    /// The unfinished line.
    pending: Vec<u8>,
    finder: Finder,
    has_masked: bool,
}

impl Masker {
    /// Takes the next bytes, and gives the lines that they complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend(bytes);
        let complete = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(end) => self.pending.len() - bytes.len() + end + 1,
            None if self.pending.len() > LINE_BYTES => self.safe_cut(),
            None => 0,
        };
        self.release(complete)
    }

    /// Gives what is left.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.pending.len())
    }

    pub(super) fn has_masked(&self) -> bool {
        self.has_masked
    }

    /// A place in a long line that parts no secret from its name or its rest.
    fn safe_cut(&self) -> usize {
        let mut finder = self.finder;
        let cut = self.pending.len() - 2 * REACH;
        let near = finder.spans(&self.pending).into_iter().filter(|span| span.start < cut + REACH);
        near.map(|span| span.end).fold(cut, usize::max)
    }

    fn release(&mut self, length: usize) -> Vec<u8> {
        if length == 0 {
            return Vec::new();
        }
        let masked = self.finder.mask(&self.pending[..length]).into_owned();
        self.has_masked |= masked != self.pending[..length];
        self.pending.drain(..length);
        masked
    }
}
