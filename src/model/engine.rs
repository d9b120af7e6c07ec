//! The name of an agent CLI. Only `engine` knows what any of them stands for.

use std::fmt;

use serde::Deserialize;
use serde_with::SerializeDisplay;

macro_rules! engines {
    ($($word:literal => $_engine:path,)+) => { &[$($word),+] };
}
const WORDS: &[&str] = include!("../../policy/engines.in");

/// Its place in `policy/engines.in`. It is stored and printed as its word.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, SerializeDisplay,
)]
#[serde(try_from = "String")]
pub struct EngineName(u8);

impl EngineName {
    pub const ALL: [EngineName; WORDS.len()] = {
        let (mut all, mut index) = ([EngineName(0); WORDS.len()], 0);
        while index < all.len() {
            all[index] = EngineName(index as u8);
            index += 1;
        }
        all
    };

    /// For a constant: a word that is not listed fails the build.
    pub const fn listed(word: &str) -> EngineName {
        let mut index = 0;
        while !WORDS[index].eq_ignore_ascii_case(word) {
            index += 1;
        }
        EngineName(index as u8)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn word(self) -> &'static str {
        WORDS[self.index()]
    }
}

impl TryFrom<String> for EngineName {
    type Error = String;

    fn try_from(text: String) -> Result<EngineName, String> {
        super::place_among(WORDS, &text).map(|index| EngineName::ALL[index])
    }
}

impl fmt::Display for EngineName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word())
    }
}
