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

    #[test]
    fn every_verb_has_an_example() {
        check(&Cli::command(), "fleet-atc");
    }
}
