//! Follows a command's own quotes, to catch a value placed where gate's quoting would not hold.

#[derive(Clone, Debug, PartialEq)]
pub enum Within {
    Single,
    Double,
    Backticks,
    Substitution,
    Arithmetic,
    Comment,
    HereDocument(String),
}

#[derive(Clone, Debug, Default)]
pub struct Quoting {
    open: Vec<Within>,
    /// The end marker of a here-document that starts on the next line.
    announced: Option<String>,
    in_word: bool,
}

impl Quoting {
    /// What a value at this point would stand in, unless it is bare.
    pub fn value(&mut self) -> Option<&'static str> {
        self.in_word = true;
        Some(match self.open.last()? {
            Within::Substitution => return None,
            Within::Single | Within::Double => "shell quotes",
            Within::Backticks => "backticks",
            Within::Arithmetic => "shell arithmetic",
            Within::Comment => "a shell comment",
            Within::HereDocument(_) => "a here-document",
        })
    }

    pub fn within(&self) -> Option<&Within> {
        self.open.last()
    }

    pub fn read(&mut self, mut rest: &str) {
        while let Some(letter) = rest.chars().next() {
            let used = self.step(letter, rest).max(letter.len_utf8());
            self.in_word = !letter.is_whitespace() && !";&|(".contains(letter);
            rest = &rest[rest.ceil_char_boundary(used)..];
        }
    }

    /// Takes the start of `rest`, and gives how many bytes that was, if more than one letter.
    fn step(&mut self, letter: char, rest: &str) -> usize {
        let inner = self.open.last().cloned();
        let mut enter = |within| self.open.push(within);
        match (inner, letter) {
            (Some(Within::HereDocument(end)), '\n')
                if rest[1..].lines().next().is_some_and(|line| line.trim() == end) =>
            {
                self.open.pop();
            }
            (Some(Within::Single), '\'') | (Some(Within::Comment), '\n') => drop(self.open.pop()),
            (Some(Within::Single | Within::Comment | Within::HereDocument(_)), _) => {}
            (_, '\\') => return 2,
            (Some(Within::Double), '"') | (Some(Within::Backticks), '`') => drop(self.open.pop()),
            (_, '`') => enter(Within::Backticks),
            (Some(Within::Arithmetic), ')') if rest.starts_with("))") => {
                return self.open.pop().map_or(0, |_| 2);
            }
            (_, '$') if rest.starts_with("$((") => {
                enter(Within::Arithmetic);
                return 3;
            }
            (_, '$') if rest.starts_with("$(") => {
                enter(Within::Substitution);
                return 2;
            }
            (Some(Within::Double | Within::Backticks | Within::Arithmetic), _) => {}
            (Some(Within::Substitution), '(') => enter(Within::Substitution),
            (Some(Within::Substitution), ')') => drop(self.open.pop()),
            (_, '\'') => enter(Within::Single),
            (_, '"') => enter(Within::Double),
            (_, '#') if !self.in_word => enter(Within::Comment),
            (_, '<') if rest.starts_with("<<<") => return 3,
            (_, '<') => {
                if let Some(found) =
                    crate::text::re!(r#"^<<-?[ \t]*['"\\]?([A-Za-z0-9_]+)['"]?"#).captures(rest)
                {
                    self.announced = Some(found[1].to_owned());
                    return found[0].len();
                }
            }
            (_, '\n') => self.open.extend(self.announced.take().map(Within::HereDocument)),
            _ => {}
        }
        0
    }
}
