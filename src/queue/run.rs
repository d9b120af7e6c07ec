//! Runs a queue's CLI, and words its failures.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::Client;
use crate::host::run::{self, Output};
use crate::model::text;

pub struct Finished {
    /// Its program and first argument.
    what: String,
    pub output: Output,
}

impl Client<'_> {
    pub(super) fn run(self, arguments: &[&str]) -> Result<Finished> {
        self.run_other(&self.entry.command, arguments)
    }

    pub(super) fn run_other(self, program: &[String], arguments: &[&str]) -> Result<Finished> {
        let mut words = program.iter().map(|word| self.policy.path(Path::new(word)));
        let name = program.last().and_then(|word| word.rsplit('/').next()).unwrap_or_default();
        let what = format!("`{name} {}`", arguments.first().unwrap_or(&""));
        let mut command = run::command(words.next().context("it has no command")?);
        let dir = self.queue_id.dir.as_ref().unwrap_or(&self.policy.home);
        let ran =
            run::blocking(command.args(words).args(arguments).current_dir(dir), self.entry.timeout);
        Ok(Finished { output: ran.map_err(|error| anyhow!("{what}: it {error}"))?, what })
    }
}

impl Finished {
    /// What it printed, if it succeeded.
    pub fn success(&self) -> Result<&str> {
        let Output { status, out, err } = &self.output;
        let code = match status.code() {
            Some(0) => return Ok(out),
            Some(code) => format!("exit code {code}"),
            None => "a signal".into(),
        };
        let said = [err, out].into_iter().find_map(|it| it.trim().lines().last());
        // Its secrets are blanked before it is cut any shorter.
        let said = text::clip(&text::one_line(said.unwrap_or("no message")), 2 * text::EXCERPT);
        bail!("{} ended with {code}: {said}", self.what)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.success()?)
            .map_err(|error| anyhow!("{} printed something unexpected ({error})", self.what))
    }
}
