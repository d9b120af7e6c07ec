//! The commands that resume a conversation and that stop a job.

use std::path::Path;

use super::CLI;
use super::invocation::{self, DROPPED, KEPT};
use crate::engine::shared::arguments::{Flag, look_up};
use crate::engine::shared::{is_runtime, sighting};
use crate::host::process::{self, Environment};
use crate::model::Launch;
use crate::policy::Redactor;

/// These belong to the pane or the shell that it first ran in.
const LOCAL: [&str; 7] = ["TMUX", "TMUX_PANE", "TERM", "PWD", "OLDPWD", "SHLVL", "_"];

/// The flags that a person needs to get the same session back, less any whose value is a prompt,
/// a URL or a piece of JSON, where a secret could be, or is seen to hold one.
pub fn shareable_flags(command: &[String], redactor: &Redactor) -> Vec<String> {
    let is_plain =
        |word: &String| word.len() <= 100 && !word.contains(['{', '\n']) && !word.contains("://");
    let groups = split(command).map(|(_, groups)| groups).unwrap_or_default().into_iter();
    groups
        .filter(|group| !group[0].contains("system-prompt") && group.iter().all(is_plain))
        .filter(|group| redactor.redact(&group.join(" ")) == group.join(" "))
        .flatten()
        .cloned()
        .collect()
}

pub fn resume_line(id: &str, flags: &[String], cwd: &Path, config: Option<&str>) -> Option<String> {
    let words = Vec::from_iter([id].into_iter().chain(flags.iter().map(String::as_str)));
    sighting::resume_line(&CLI, cwd, config, &words)
}

/// The same program with the same flags and environment, on this conversation and with no prompt.
/// A prompt may be added as one more word.
pub fn resume(
    command: &[String],
    environment: &Environment,
    cwd: &Path,
    id: Option<&str>,
) -> Result<Launch, String> {
    let (program, flags) = split(command)?;
    let mut words: Vec<String> =
        program.iter().chain(flags.into_iter().flatten()).cloned().collect();
    words.extend(id.into_iter().flat_map(|id| ["--resume", id]).chain(["--"]).map(str::to_owned));
    Ok(elsewhere(words, environment, cwd))
}

/// With these flags the CLI denies, and never asks about, whatever is not listed. The user's own
/// settings are left out, since they may allow more.
pub fn confined(
    name: &str,
    commands: &[String],
    files: &[&str],
    cwd: &Path,
    environment: &Environment,
) -> Launch {
    let fixed = "--permission-mode dontAsk --setting-sources project --strict-mcp-config \
                 --tools Bash,Read,Edit,Write --allowedTools";
    let words =
        ["claude", "--name", name].into_iter().chain(fixed.split_whitespace()).map(str::to_owned);
    let commands = commands.iter().map(|command| format!("Bash({command}:*)"));
    let files = files.iter().map(|file| format!("Edit(./{file})"));
    elsewhere(words.chain(commands).chain(files).collect(), environment, cwd)
}

fn elsewhere(words: Vec<String>, environment: &Environment, cwd: &Path) -> Launch {
    Launch { words, environment: part(environment, |name| !LOCAL.contains(&name)), cwd: cwd.into() }
}

/// A flag and its values.
type Group<'a> = &'a [String];

/// The program, and the flags that are kept.
fn split(command: &[String]) -> Result<(&[String], Vec<Group<'_>>), String> {
    let (program, _) = invocation::split(command).ok_or("its command line is not known")?;
    let mut kept = Vec::new();
    for Flag { name, words, .. } in invocation::arguments(command).flags {
        let is_kept = look_up(KEPT, &name).is_some();
        // One that shares a word with another cannot be kept apart from it.
        if !(is_kept || look_up(DROPPED, &name).is_some()) || !words[0].starts_with(&name) {
            return Err(format!("it was started with {name}, a flag that is not known"));
        }
        kept.extend(is_kept.then_some(words));
    }
    Ok((program, kept))
}

/// A job that is merely killed is started again by its supervisor.
pub fn stop_job(pid: i32, job: &str, environment: &Environment, config: Option<&str>) -> Launch {
    let own = process::executable(pid).filter(|path| !is_runtime(path) && Path::new(path).exists());
    let mut environment =
        part(environment, |name| matches!(name, "HOME" | "PATH" | "TMPDIR" | "XDG_RUNTIME_DIR"));
    environment.extend(config.map(|dir| (CLI.variable.into(), dir.into())));
    let words = vec![own.unwrap_or_else(|| "claude".into()), "stop".into(), job.into()];
    Launch { words, environment, cwd: "/".into() }
}

fn part(environment: &Environment, keep: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    let mut pairs: Vec<_> =
        environment.clone().into_iter().filter(|(name, _)| keep(name)).collect();
    pairs.sort();
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resumed(line: &str) -> Result<String, String> {
        let command: Vec<String> = line.split(' ').map(str::to_owned).collect();
        resume(&command, &Environment::new(), Path::new("/"), Some("ID"))
            .map(|launch| launch.words.join(" "))
    }

    #[test]
    fn keeps_the_flags_and_drops_the_prompt_and_the_choice_of_conversation() {
        for (line, again) in [
            ("claude", "claude --resume ID --"),
            (
                "claude --verbose fix-it --model=opus -c",
                "claude --verbose --model=opus --resume ID --",
            ),
            (
                "claude -r old --allowedTools Bash Edit -n api go",
                "claude --allowedTools Bash Edit -n api --resume ID --",
            ),
            ("node /a/cli.js --session-id X -w -- --odd", "node /a/cli.js --resume ID --"),
        ] {
            assert_eq!(resumed(line).as_deref(), Ok(again));
        }
    }

    #[test]
    fn does_not_guess_at_a_flag_that_it_does_not_know() {
        assert!(resumed("claude --novel value").unwrap_err().contains("--novel"));
    }

    #[test]
    fn the_line_for_a_person_is_safe_to_paste() {
        let command = [
            "claude",
            "--allowedTools",
            "Bash(ls *)",
            "--settings",
            r#"{"key": "T0KEN"}"#,
            "--system-prompt",
            "x",
            "--name",
            "DB_PASSWORD=T0KEN",
        ];
        let flags = shareable_flags(&command.map(str::to_owned), &Redactor::new(&[]));
        let line = resume_line("id", &flags, Path::new("/a b/$(x)"), Some("/c")).unwrap();
        assert_eq!(
            line,
            "cd '/a b/$(x)' && CLAUDE_CONFIG_DIR=/c claude --resume id --allowedTools 'Bash(ls *)'"
        );
    }
}
