//! `completions` and `man`

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::CommandFactory;
use serde_json::json;

use super::{Cli, Context};

/// Print a script that completes verbs and options in a shell
#[derive(clap::Args)]
#[command(
    after_help = "Example: fleet-atc completions bash > ~/.local/share/bash-completion/completions/fleet-atc"
)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

/// Print the man page, or write one for each verb
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc man ~/.cargo/share/man/man1")]
pub struct Man {
    /// Write the pages into this directory
    dir: Option<PathBuf>,
}

impl Completions {
    pub fn run(self, context: &Context) -> Result<()> {
        let mut script = Vec::new();
        // For a name with a hyphen in it, clap_complete's bash script completes nothing after a verb.
        clap_complete::generate(self.shell, &mut Cli::command(), "fleetatc", &mut script);
        print(context, &String::from_utf8(script)?.replace("fleetatc", "fleet-atc"))
    }
}

impl Man {
    pub fn run(self, context: &Context) -> Result<()> {
        let Some(dir) = self.dir else {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            return print(context, &String::from_utf8(page)?);
        };
        std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
            .with_context(|| format!("cannot write the man pages into {}", dir.display()))?;
        context.out.done(&format!("Wrote the man pages into {}.", dir.display()))
    }
}

fn print(context: &Context, text: &str) -> Result<()> {
    if context.out.json {
        context.out.value(&json!({"text": text}))
    } else {
        context.out.pretty(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(command: &clap::Command, path: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains("Example") && help.contains(path), "`{path} --help` has no example");
        for verb in command.get_subcommands() {
            check(verb, &format!("{path} {}", verb.get_name()));
        }
    }

    /// The words of each `fleet-atc` command on a line of shell.
    fn commands_in(line: &str) -> Vec<Vec<String>> {
        let words = shlex::split(line).unwrap_or_else(|| panic!("{line:?} is not a line of shell"));
        let is_operator =
            |word: &String| ["|", "&&", "||", ";", "&", ">", "<", ">>"].contains(&word.as_str());
        let own = |words: &[String]| {
            let words = Vec::from_iter(words.iter().skip_while(|it| it.contains('=')).cloned());
            (words.first()? == "fleet-atc").then_some(words)
        };
        words.split(is_operator).filter_map(own).collect()
    }

    fn complaint(words: &[String]) -> Option<String> {
        let error =
            Cli::command().try_get_matches_from(words).err().filter(|it| it.use_stderr())?;
        Some(format!("{}: {error}", words.join(" ")))
    }

    #[test]
    fn the_parser_takes_every_example_in_the_manual_and_in_the_help() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = root.join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
        let pages =
            pages.chain(["README.md", "CHANGELOG.md", "plugin/README.md"].map(|it| root.join(it)));
        let mut scripts = Vec::new();
        for page in pages.filter(|it| it.extension().is_some_and(|it| it == "md")) {
            let text = std::fs::read_to_string(page).unwrap().replace("\\\n", "");
            scripts.extend(
                text.split("```sh\n").skip(1).map(|it| it.split("```").next().unwrap().to_owned()),
            );
        }
        let mut verbs = vec![Cli::command()];
        while let Some(verb) = verbs.pop() {
            let help = verb.get_after_help().unwrap().to_string();
            scripts.push(
                help.split("\n\n")
                    .filter(|it| it.starts_with("Example"))
                    .collect::<String>()
                    .replace("Example:", ""),
            );
            verbs.extend(verb.get_subcommands().cloned());
        }
        let lines = scripts.iter().flat_map(|it| it.lines()).filter(|it| it.contains("fleet-atc "));
        let commands = Vec::from_iter(lines.flat_map(commands_in));
        assert!(commands.len() > 150, "{}", commands.len());
        assert_eq!(Vec::from_iter(commands.iter().filter_map(|it| complaint(it))), [""; 0]);
        assert!(complaint(&commands_in("A=1 fleet-atc limit --budgit 5 # no").remove(0)).is_some());
    }

    #[test]
    fn every_verb_has_an_example() {
        check(&Cli::command(), "fleet-atc");
    }
}
