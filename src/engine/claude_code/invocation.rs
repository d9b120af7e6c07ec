//! What a process's command line and environment say of it before it has written anything.

use std::path::Path;

use super::settings;
use crate::engine::shared::arguments::{Arguments, Table, Takes, is_among};
use crate::engine::shared::{base, is_runtime};
use crate::host::process::Environment;

/// These run the program without starting a session.
const SUBCOMMANDS: &str = "accept-program agents attach auth auto-mode config daemon doctor gateway import \
                           install kill logs mcp plugin plugins purge respawn rm setup-token stop update \
                           upgrade";
const TOOL_FLAGS: &str = "--background --bg --bg-pty-host --chrome-native-host --claude-in-chrome-mcp -h \
                          --help -v --version";
const NO_HISTORY: &str = "CLAUDE_CODE_SKIP_PROMPT_HISTORY";

/// A resumed session is given these again.
pub const KEPT: &Table = &[
    (
        Takes::Nothing,
        "--allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader --bare --brief --chrome \
         --dangerously-skip-permissions --disable-slash-commands --exclude-dynamic-system-prompt-sections --ide \
         --no-chrome --restricted --safe-mode --strict-mcp-config --verbose",
    ),
    (
        Takes::One,
        "--agent --agents --append-system-prompt --append-system-prompt-file --autocompact --debug-file --effort \
         --fallback-model --model -n --name --permission-mode --permission-prompts --plugin-dir --plugin-url \
         --remote-control-session-name-prefix --setting-sources --settings --system-prompt --system-prompt-file \
         --system-prompt-snapshot",
    ),
    (Takes::Maybe, "-d --debug --prompt-suggestions --remote-control"),
    (
        Takes::Many,
        "--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --mcp-config --tools",
    ),
];

/// These chose the conversation or its directory at the first start.
pub const DROPPED: &Table = &[
    (Takes::Nothing, "-c --continue --fork-session --tmux"),
    (Takes::One, "--session-id"),
    (Takes::Maybe, "-r --resume --from-pr --teleport -w --worktree"),
    (Takes::Many, "--file"),
];

/// Those of print mode and of a teammate that take a value.
const OTHERS: &Table = &[(
    Takes::One,
    "--agent-color --agent-id --agent-name --agent-type --input-format --json-schema --lead-verify-key \
     --max-budget-usd --max-turns --output-format --parent-session-id --permission-prompt-tool --team-name \
     --teammate-mode",
)];

/// The program, which in older versions is a runtime and a script, and the words after it.
pub fn split(command: &[String]) -> Option<(&[String], &[String])> {
    command.split_at_checked(1 + usize::from(is_runtime(command.first()?)))
}

pub fn arguments(command: &[String]) -> Arguments<'_> {
    flags(split(command).unwrap_or_default().1)
}

/// From the words after the program.
pub fn flags(words: &[String]) -> Arguments<'_> {
    Arguments::parse(words, &[KEPT, DROPPED, OTHERS])
}

pub fn is_session(command: &[String]) -> bool {
    let is_cli = |word: &String| {
        matches!(base(word), "claude" | "claude.exe")
            || word.contains("/claude/versions/")
            || word.ends_with("/claude-code/cli.js")
    };
    split(command).is_some_and(|(program, rest)| {
        program.last().is_some_and(is_cli)
            && !rest.first().is_some_and(|word| is_among(SUBCOMMANDS, word))
            && !arguments(command).has(TOOL_FLAGS)
    })
}

pub fn has_print_flag(arguments: &Arguments) -> bool {
    arguments.has("-p --print")
}

/// It answers one prompt and exits, as it does whenever its output is no terminal. A program that
/// streams its input, such as an editor, can give it any number.
pub fn is_single_turn(command: &[String], is_redirected: impl Fn() -> bool) -> bool {
    let arguments = arguments(command);
    is_session(command)
        && arguments.value("--input-format") != Some("stream-json")
        && (has_print_flag(&arguments) || is_redirected())
}

/// The id that it was told to use. `--resume` also takes a name, and a fork gets an id of its own.
pub fn conversation<'a>(arguments: &Arguments<'a>) -> Option<&'a str> {
    let resumed = arguments.value("-r --resume").filter(|_| !arguments.has("--fork-session"));
    arguments.value("--session-id").or(resumed).filter(|id| is_id(id))
}

pub fn is_id(word: &str) -> bool {
    word.len() == 36 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

/// Whether it was started with transcripts turned off. The `env` of its settings, of which the most
/// particular wins, outranks its environment.
pub fn is_unrecorded(
    arguments: &Arguments,
    environment: &Environment,
    config: &Path,
    cwd: &Path,
) -> bool {
    let set = settings::loaded(arguments, config, cwd).find_map(|(_, settings)| {
        let value = settings["env"].get(NO_HISTORY)?;
        Some(value.as_str().map_or_else(|| value.to_string(), String::from))
    });
    arguments.has("--no-session-persistence")
        || set.as_ref().or(environment.get(NO_HISTORY)).is_some_and(|value| is_on(value))
}

/// The cloud that its requests go to, if any.
pub fn cloud(environment: &Environment) -> Option<&'static str> {
    let variable = |cloud: &str| format!("CLAUDE_CODE_USE_{}", cloud.to_uppercase());
    let is_used = |cloud: &&str| environment.get(&variable(cloud)).is_some_and(|it| is_on(it));
    ["Bedrock", "Vertex", "Foundry"].into_iter().find(is_used)
}

/// As the CLI reads a switch in its environment.
fn is_on(value: &str) -> bool {
    is_among("1 true yes on", &value.trim().to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn knows_the_cli_by_its_command_line() {
        for line in [
            "claude",
            "/a/bin/claude --resume x",
            "node /a/claude-code/cli.js",
            "/a/claude/versions/2.1.9",
            "claude -p stop",
            "claude --append-system-prompt --help",
        ] {
            assert!(is_session(&words(line)), "{line}");
        }
        for line in [
            "vim claude",
            "claude attach 1f",
            "claude-monitor",
            "node server.js",
            "node",
            "bash",
            "claude --model opus --bg go",
            "claude bg-pty-host --bg-pty-host /a.sock",
        ] {
            assert!(!is_session(&words(line)), "{line}");
        }
    }

    #[test]
    fn a_prompt_or_a_value_does_not_make_a_single_turn() {
        for (line, is_single) in [
            ("claude -p go", true),
            ("claude go --print", true),
            ("claude -cp go", true),
            ("claude --allowedTools Bash -p", true),
            ("claude 'try -p here'", false),
            ("claude -- -p", false),
            ("claude --name -p", false),
            ("claude -p --input-format stream-json", false),
        ] {
            assert_eq!(is_single_turn(&words(line), || false), is_single, "{line}");
        }
    }
}
