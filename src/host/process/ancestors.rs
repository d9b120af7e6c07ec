//! What kind of program started a process, and whether that could start another.

use itertools::Itertools;

use super::platform::{is_fork, terminal};
use super::{Facts, command, input_at, is_in_foreground, is_raw, same, upwards};
use crate::model::{Ancestor, AncestorKind, Origin, ProcessId, text};

const SHELLS: [&str; 11] =
    ["sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "fish", "tcsh", "csh", "nu"];
const INITS: [&str; 5] = ["systemd", "launchd", "init", "runsv", "s6-supervise"];
const SCHEDULERS: [&str; 4] = ["cron", "crond", "anacron", "atd"];
const TERMINAL_SERVERS: [&str; 5] = ["tmux", "screen", "zellij", "sshd", "sshd-session"];
const MANAGERS: [&[&str]; 3] = [&INITS, &SCHEDULERS, &TERMINAL_SERVERS];
const DEEPEST: usize = 32;

/// From its parent up to the first interactive shell or manager.
pub fn ancestors(pid: i32) -> Vec<Ancestor> {
    let all = upwards(pid).skip(1).take(DEEPEST).map(|facts| describe(&facts));
    all.take_while_inclusive(|it| !matches!(it.kind, AncestorKind::Shell | AncestorKind::Manager))
        .collect()
}

/// The interactive shell whose terminal it shares. That outlives it, however it is killed.
pub fn shell(process: &Facts) -> Option<ProcessId> {
    let last = ancestors(process.id.pid).pop().filter(|it| it.kind == AncestorKind::Shell)?;
    Some(same(last.process).ok()?.filter(|shell| shell.leader == process.leader)?.id)
}

/// Cron, a service manager or a terminal server.
pub fn is_manager(facts: &Facts) -> bool {
    describe(facts).kind == AncestorKind::Manager
}

fn describe(facts: &Facts) -> Ancestor {
    let (pid, words) = (facts.id.pid, command(facts.id.pid));
    let base = |word: &str| word.rsplit('/').next().unwrap_or_default().to_owned();
    // A login shell is `-bash`, and a server may call itself `tmux: server`.
    let first = words.first().and_then(|word| word.split([' ', ':']).next()).unwrap_or_default();
    let program = base(first).trim_start_matches('-').to_lowercase();
    let is_option = |word: &str| word.starts_with(['-', '+']);
    let has_flag = |flag: char| {
        words.iter().skip(1).any(|it| is_option(it) && !it.starts_with("--") && it.contains(flag))
    };
    // What follows an option such as `--rcfile` is no script.
    let takes_value = |word: &str| matches!(word, "--rcfile" | "--init-file" | "-o" | "-O");
    let script =
        words.windows(2).find(|it| !is_option(&it[1]) && !takes_value(&it[0])).map(|it| &it[1]);
    let script = script.filter(|_| !has_flag('c'));
    let kind = if pid == 1 || MANAGERS.iter().any(|it| it.contains(&program.as_str())) {
        AncestorKind::Manager
    } else if !SHELLS.contains(&program.as_str()) {
        AncestorKind::Program
    } else if script.is_some() || has_flag('c') || is_fork(pid) || terminal(pid).is_none() {
        AncestorKind::Script
    } else {
        AncestorKind::Shell
    };
    // Any other argument could be a prompt or a secret.
    let script = script.filter(|it| is_file_name(it));
    let label = script.map_or(program.clone(), |it| format!("{program} {}", base(it)));
    Ancestor { process: facts.id, kind, label: text::clip(&text::one_line(&label), 60) }
}

fn is_file_name(word: &str) -> bool {
    let is_extension = |end: &str| end.len() <= 4 && end.bytes().all(|it| it.is_ascii_lowercase());
    word.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c))
        && (word.starts_with(['/', '.'])
            || word.rsplit_once('.').is_some_and(|(_, end)| is_extension(end)))
}

/// With no owner.
pub fn origin(pid: i32) -> Origin {
    let ancestors = ancestors(pid);
    let shell = ancestors.last().filter(|it| it.kind == AncestorKind::Shell);
    Origin { owner: None, input_at: shell.and_then(|it| input_at(it.process.pid)), ancestors }
}

/// The nearest of a run's ancestors that is still there, unless that is a shell which has gone back
/// to its person.
pub fn launcher(origin: &Origin) -> Option<&Ancestor> {
    let nearest = origin.ancestors.iter().find(|it| !matches!(same(it.process), Ok(None)))?;
    let pid = nearest.process.pid;
    let is_done = nearest.kind == AncestorKind::Shell
        && (input_at(pid) != origin.input_at || is_at_prompt(pid));
    (!is_done).then_some(nearest)
}

/// A shell edits its command line with the terminal's own line editing turned off.
fn is_at_prompt(pid: i32) -> bool {
    is_in_foreground(pid).unwrap_or(false) && is_raw(pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_takes_a_script_and_no_address_or_token() {
        assert!(["loop.sh", "./loop", "/srv/a/run.py"].into_iter().all(is_file_name));
        assert!(!["db://me:T0KEN@host.org", "T0KEN.T0KEN", "T0/KEN"].into_iter().any(is_file_name));
    }
}
