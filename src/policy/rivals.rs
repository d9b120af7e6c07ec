//! The other auto-continuers that `doctor` knows.

use serde::Deserialize;

use super::Pattern;

#[derive(Deserialize)]
pub struct Rival {
    pub name: String,
    command: Pattern,
    options: Option<Pattern>,
    pub unit: String,
    pub stop: Option<String>,
}

impl Rival {
    pub fn runs_as(&self, line: &str) -> bool {
        let bare = self.options.as_ref().map_or(line.into(), |it| it.replace_all(line, ""));
        self.command.is_match(&bare)
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_ainbs_daemons_from_its_other_commands() {
        let rivals = rivals();
        let is_rival = |line| rivals.iter().any(|rival| rival.runs_as(line));
        for line in [
            "/opt/homebrew/bin/ainb hangar daemon run",
            "ainb hangar --format=json daemon run",
            "/usr/bin/ainb-hangar-daemon",
            "ainb --format json fleet daemon",
            "ainb fleet --format json daemon -v",
            "ainb fleet atc supervise tower",
        ] {
            assert!(is_rival(line), "{line}");
        }
        for line in [
            "ainb",
            "ainb hangar daemon status",
            "ainb --format json fleet daemons",
            "ainb run -p fix the fleet daemon",
            "man ainb hangar daemon run",
        ] {
            assert!(!is_rival(line), "{line}");
        }
    }
}
