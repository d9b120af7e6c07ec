//! The shell that runs a check.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::host::run;
use crate::model::{Denial, Span, text, turn_down};

const PATIENCE: Span = Span::secs(10);

/// Bash if it is there, since people write `source` and `[[`. `path` is the `PATH` to look in.
pub fn command(path: Option<impl AsRef<OsStr>>) -> Command {
    let Ok(bash) = which::which_in("bash", path, "/") else { return run::command("/bin/sh") };
    let mut command = run::command(bash);
    // Under ssh it would read `.bashrc`, whose variables are not the session's.
    command.arg("--norc");
    command
}

fn first_word(check: &str) -> Option<String> {
    shlex::Shlex::new(check).next()
}

/// The program that a check begins with, if there is one.
pub fn program(check: &str, path: Option<&String>, cwd: &Path) -> Option<PathBuf> {
    which::which_in(first_word(check)?, path, cwd).ok()
}

/// Finds a slip while its author is still at the terminal, and runs nothing of the check. Returns a
/// first word that names no command here. The session's `PATH` may be another, so that is no error.
pub async fn vet(check: &str) -> Result<Option<String>, Denial> {
    let ask = async |words: &[&str]| {
        let output = run::output(command(std::env::var_os("PATH")).args(words), PATIENCE).await;
        output.ok().filter(|it| !it.status.success())
    };
    if let Some(complaint) = ask(&["-n", "-c", "--", check, "check"]).await {
        turn_down!(Usage, "the shell cannot read the check: {}", text::one_line(&complaint.err));
    }
    let is_name = |word: &String| word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let Some(word) = first_word(check).filter(is_name) else { return Ok(None) };
    Ok(ask(&["-c", r#"command -v -- "$1""#, "check", &word]).await.map(|_| word))
}
