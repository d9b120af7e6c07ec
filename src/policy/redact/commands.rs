//! Secrets that are known by their place in a command: after a short option, or fed to its input.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Found;
use super::lists::{Family, LISTS, Takes};
use super::looks::{self, runs};
use super::value::Value;

/// A command that takes a secret.
#[derive(Clone, Copy, PartialEq)]
struct Rule {
    /// The words that have yet to come.
    awaits: &'static str,
    takes: &'static Takes,
}

/// By program.
static RULES: LazyLock<HashMap<&str, Vec<Rule>>> = LazyLock::new(|| {
    let mut rules = HashMap::<_, Vec<_>>::new();
    for Family { commands, takes } in &LISTS.commands.rules {
        for command in commands {
            let (program, awaits) = command.split_once(' ').unwrap_or((command, ""));
            rules.entry(program).or_default().push(Rule { awaits, takes });
        }
    }
    rules
});

/// One command of a pipeline, as far as it has been read.
#[derive(Default)]
struct Command<'a> {
    rules: Vec<Rule>,
    is_echo: bool,
    /// Its last word that is no option.
    last: Option<Value<'a>>,
    /// What is piped or redirected into it.
    input: Option<Value<'a>>,
    has_heredoc: bool,
}

struct Search<'a> {
    text: &'a str,
    found: &'a mut Found,
    /// Where the last secret ended.
    done: usize,
}

/// Words are split inside quotes too, since those often hold a command for another shell.
pub fn find(text: &str, found: &mut Found) {
    let mut search = Search { text, found, done: 0 };
    let (mut command, mut before, mut end) = (Command::default(), "", 0);
    for run in runs(text, |it| !it.is_ascii_whitespace()) {
        let word = &text[run.clone()];
        if text[end..run.start].contains('\n') && !matches!(before, "\\" | "|") {
            let input = command.has_heredoc.then(|| Value::until(text, run.start, "\n"));
            command.input = command.input.or(input);
            search.finish(&mut command);
        }
        end = run.end;
        match word {
            "|" => {
                let input = command.last.clone().filter(|_| command.is_echo);
                search.finish(&mut command);
                command.input = input;
            }
            "&&" | "||" | ";" => search.finish(&mut command),
            _ if run.start < search.done => {}
            _ => search.take(&mut command, before, word, run.start),
        }
        if word.ends_with(';') {
            search.finish(&mut command);
        }
        before = word;
    }
    search.finish(&mut command);
}

impl<'a> Search<'a> {
    fn take(&mut self, command: &mut Command<'a>, before: &str, word: &str, at: usize) {
        let text = self.text;
        let mut is_awaited = false;
        for rule in &mut command.rules {
            let (next, later) = rule.awaits.split_once(' ').unwrap_or((rule.awaits, ""));
            if next.is_empty() {
                if let Some(value) = self.argument(rule.takes, before, word, at) {
                    self.blank(&value);
                    // What follows `sshpass -p …` is another program, with a `-p` of its own.
                    if !matches!(rule.takes, Takes::Login(_)) {
                        rule.awaits = "\n";
                    }
                }
            } else if word == next || is_among_options(next, word) {
                (rule.awaits, is_awaited) = (later, true);
            }
        }
        let is_quoted = word.starts_with(['\'', '"']);
        if before.eq_ignore_ascii_case("by") && is_quoted && is_sql_login(&text[..at]) {
            self.blank(&Value::at(text, at));
        }
        if command.is_echo && matches!(before, ">" | ">>") && LISTS.commands.files.has_end_of(word)
        {
            command.last.iter().for_each(|it| self.blank(it));
        }
        let program = word.rsplit(['/', '(', '"', '\'', '`']).next().unwrap_or(word);
        if let Some(rules) = RULES.get(program) {
            let new = Vec::from_iter(rules.iter().filter(|it| !command.rules.contains(it)));
            command.rules.extend(new);
            command.rules.truncate(32);
            is_awaited = true;
        }
        let is_redirect = || word.contains('>') || before.ends_with('>');
        let is_operand = || !word.starts_with(['-', '\\']) && !is_redirect();
        let is_inside = command.last.as_ref().is_some_and(|it| it.covers(at));
        if matches!(program, "echo" | "printf") {
            (command.is_echo, command.last) = (true, None);
        } else if before == "<<<" {
            command.input = Some(Value::at(text, at));
        } else if let Some(rest) = word.strip_prefix("<<<").filter(|it| !it.is_empty()) {
            command.input = Some(Value::at(text, at + word.len() - rest.len()));
        } else if word.starts_with("<<") {
            command.has_heredoc = word != "<<<";
        } else if is_awaited && !command.is_echo {
            command.last = None;
        } else if (command.is_echo || !command.rules.is_empty()) && is_operand() && !is_inside {
            command.last = Some(Value::at(text, at));
        }
    }

    fn argument(&self, takes: &Takes, before: &str, word: &str, at: usize) -> Option<Value<'a>> {
        let joined = |option: &str| {
            let rest = word.strip_prefix(option)?;
            let rest = if option.starts_with("--") { rest.strip_prefix('=')? } else { rest };
            (!rest.is_empty()).then(|| Value::at(self.text, at + word.len() - rest.len()))
        };
        let next =
            |is_after: bool| (is_after && !word.starts_with('-')).then(|| Value::at(self.text, at));
        match takes {
            Takes::Option(option) => next(before == option).or_else(|| joined(option)),
            Takes::Joined(option) => joined(option),
            Takes::Login(option) => {
                let is_after = before == option
                    || (is_among_options(option, before) && before.ends_with(&option[1..]));
                let login = next(is_after).or_else(|| joined(option))?;
                // Some services take a key as the user, with no password.
                let (user, _) = login.text.split_once([':', ',', '%', '='])?;
                Some(if looks::is_opaque(user) { login } else { login.from(user.len() + 1) })
            }
            Takes::Last | Takes::Input => None,
        }
    }

    fn finish(&mut self, command: &mut Command<'a>) {
        let command = std::mem::take(command);
        for rule in command.rules.iter().filter(|rule| matches!(rule.awaits, "" | "\n")) {
            match rule.takes {
                Takes::Last => command.last.iter().for_each(|it| self.blank(it)),
                Takes::Input => command.input.iter().for_each(|it| self.blank(it)),
                _ => {}
            }
        }
    }

    fn blank(&mut self, value: &Value) {
        if !looks::is_stand_in(value.text) {
            let range = value.range();
            self.done = self.done.max(range.end);
            self.found.push(range);
        }
    }
}

/// As `-b` is in `-cb`.
fn is_among_options(option: &str, word: &str) -> bool {
    let letters = word
        .strip_prefix('-')
        .filter(|it| it.len() <= 6 && it.bytes().all(|it| it.is_ascii_alphabetic()));
    option.len() == 2
        && option.strip_prefix('-').zip(letters).is_some_and(|(letter, all)| all.contains(letter))
}

/// `IDENTIFIED BY`, or `IDENTIFIED WITH plugin BY`.
fn is_sql_login(before: &str) -> bool {
    let mut words = before.split_ascii_whitespace().rev().take(4);
    words.any(|word| word.eq_ignore_ascii_case("identified"))
}
