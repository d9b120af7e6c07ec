//! Runs a queue's CLI: with no shell, a time limit, and a bound on what it may print.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::At;
use crate::model::text;

const LONGEST: u64 = 16 << 20;

pub struct Ran {
    /// Its program and first argument.
    what: String,
    pub code: Option<i32>,
    pub out: String,
    err: String,
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let mut bytes = Vec::new();
    pipe.context("it has no output")?.take(LONGEST + 1).read_to_end(&mut bytes).await?;
    anyhow::ensure!(bytes.len() as u64 <= LONGEST, "it printed more than 16 MiB");
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl At<'_> {
    pub(super) fn run(self, arguments: &[&str]) -> Result<Ran> {
        self.run_other(&self.entry.command, arguments)
    }

    /// Only for a thread beside the runtime.
    pub(super) fn run_other(self, program: &[String], arguments: &[&str]) -> Result<Ran> {
        let mut words = program.iter().map(|word| self.policy.path(Path::new(word)));
        let name = program.last().and_then(|word| word.rsplit('/').next()).unwrap_or_default();
        let what = format!("`{name} {}`", arguments.first().unwrap_or(&""));
        let mut command = Command::new(words.next().context("it has no command")?);
        command
            .args(words)
            .args(arguments)
            .current_dir(self.site.dir.as_ref().unwrap_or(&self.policy.home));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let exchange = async {
            let mut child =
                command.process_group(0).kill_on_drop(true).spawn().context("it cannot be run")?;
            let (out, err) = (drain(child.stdout.take()), drain(child.stderr.take()));
            let all = async { anyhow::Ok((tokio::try_join!(out, err)?, child.wait().await?)) };
            let timeout = self.entry.timeout;
            let result = tokio::time::timeout(timeout.std(), all).await;
            // It has an id only while it has not been waited for, so the group is still its own.
            if let Some(group) = child.id() {
                let _ = killpg(Pid::from_raw(group as i32), Signal::SIGKILL);
            }
            result.map_err(|_| anyhow!("it did not finish within {timeout}"))?
        };
        let ((out, err), status) =
            tokio::runtime::Handle::current().block_on(exchange).context(what.clone())?;
        Ok(Ran { what, code: status.code(), out, err })
    }
}

impl Ran {
    pub fn success(self) -> Result<Ran> {
        if self.code == Some(0) {
            return Ok(self);
        }
        let said = [&self.err, &self.out].into_iter().find_map(|it| it.trim().lines().last());
        let code = self.code.map_or("a signal".into(), |code| format!("exit code {code}"));
        bail!(
            "{} ended with {code}: {}",
            self.what,
            // Its secrets are blanked before it is cut any shorter.
            text::clip(&text::one_line(said.unwrap_or("no message")), 2 * text::EXCERPT)
        )
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let ran = self.success()?;
        serde_json::from_str(&ran.out)
            .map_err(|error| anyhow!("{} printed something unexpected ({error})", ran.what))
    }
}
