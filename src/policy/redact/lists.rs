//! The contents of `policy/secrets.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

pub static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policy/secrets.toml"))
        .expect("the built-in lists about secrets are valid")
});

#[derive(Deserialize)]
pub struct Lists {
    pub prefixes: Vec<String>,
    pub hooks: Vec<String>,
    pub public: Words,
    pub openers: Vec<String>,
    pub nothings: Words,
    pub examples: Words,
    pub names: Names,
    pub commands: Commands,
}

#[derive(Deserialize)]
pub struct Names {
    pub chosen: Words,
    pub issued: Words,
    pub vague: Words,
    pub private: Words,
    pub secrets: Words,
    pub logins: Words,
    pub unrelated: Words,
    pub about: Words,
}

#[derive(Deserialize)]
pub struct Commands {
    pub rules: Vec<Family>,
    pub files: Words,
}

/// Commands that take a secret in the same way.
#[derive(Deserialize)]
pub struct Family {
    pub commands: Vec<String>,
    pub takes: Takes,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Takes {
    Option(String),
    Joined(String),
    Login(String),
    Last,
    Input,
}

/// They are compared without regard to case.
#[derive(Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Words {
    all: Vec<String>,
    /// One bit for each one's last two bytes, which rules out most words at once.
    ends: [u32; 32],
}

impl From<Vec<String>> for Words {
    fn from(all: Vec<String>) -> Words {
        let mut ends = [0; 32];
        all.iter().map(|it| end(it)).for_each(|(row, bit)| ends[row] |= bit);
        Words { all, ends }
    }
}

/// The low five bits of a letter are the same in both cases.
fn end(word: &str) -> (usize, u32) {
    match word.as_bytes() {
        [.., row, column] => (usize::from(row % 32), 1 << (column % 32)),
        _ => (0, 0),
    }
}

impl Words {
    fn candidates(&self, word: &str) -> &[String] {
        let (row, bit) = end(word);
        if self.ends[row] & bit == 0 { &[] } else { &self.all }
    }

    pub fn has(&self, word: &str) -> bool {
        self.candidates(word).iter().any(|it| it.eq_ignore_ascii_case(word))
    }

    pub fn has_end_of(&self, word: &str) -> bool {
        self.candidates(word).iter().any(|end| {
            let tail = word.len().checked_sub(end.len()).map(|at| &word.as_bytes()[at..]);
            tail.is_some_and(|tail| tail.eq_ignore_ascii_case(end.as_bytes()))
        })
    }
}
