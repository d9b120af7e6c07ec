//! The other auto-continuers that `doctor` knows.

use serde::Deserialize;

use super::Pattern;

#[derive(Deserialize)]
pub struct Rival {
    pub name: String,
    pub command: Pattern,
    pub unit: String,
}

pub fn rivals() -> Vec<Rival> {
    #[derive(Deserialize)]
    struct File {
        rival: Vec<Rival>,
    }
    let file: File = toml::from_str(include_str!("../../policy/rivals.toml"))
        .expect("the built-in rivals are valid");
    file.rival
}
