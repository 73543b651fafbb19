//! Quoting other people's text in messages.

use std::fmt;

/// Text from a file, made short and safe to print.
#[derive(Clone, Debug)]
pub struct Excerpt(String);

impl Excerpt {
    const CHARACTERS: usize = 60;

    pub fn of(text: impl AsRef<[u8]>) -> Self {
        let mut characters = text.as_ref().utf8_chunks().flat_map(|chunk| {
            let invalid = chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER);
            chunk.valid().chars().chain(invalid)
        });
        let start = printable(characters.by_ref().take(Self::CHARACTERS));
        Self(if characters.next().is_some() { start + "..." } else { start })
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Escapes control, invisible and direction-changing characters.
pub fn printable(characters: impl Iterator<Item = char>) -> String {
    let mut text = String::new();
    for character in characters {
        match character {
            ' '..='~' => text.push(character),
            _ => text.extend(character.escape_debug()),
        }
    }
    text
}
