//! Runs a goal's check. That is done by a second process of this program, the keeper, so that the
//! check ends even if the daemon is killed, and no flood of output reaches the loop.

pub mod keeper;
mod output;
mod shell;

use anyhow::{Context as _, Result};
pub use shell::vet;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::host::dirs::Dirs;
use crate::host::{process, run};
use crate::model::{CheckEnd, CheckOrder, CheckResult, Span};

/// The time that the keeper has, beyond the check's own.
const MARGIN: Span = Span::secs(60);

/// Dropping this closes the keeper's input, at which the keeper ends the check.
pub async fn run(order: &CheckOrder, dirs: &Dirs) -> CheckResult {
    let kept = tokio::time::timeout(order.timeout.std() + MARGIN.std(), keep(order, dirs)).await;
    match kept {
        Ok(Ok(result)) => result,
        Ok(Err(error)) => CheckEnd::Unrunnable(format!("{error:#}")).into(),
        Err(_) => CheckEnd::TimedOut(order.timeout).into(),
    }
}

async fn keep(order: &CheckOrder, dirs: &Dirs) -> Result<CheckResult> {
    let mut command = run::own_program().context("this program's own file is not found")?;
    command.args(["goal", "--keeper"]).current_dir("/");
    command.env_clear().env("HOME", &dirs.home).envs([process::check_mark(order.agent)]);
    let mut keeper = command.spawn().context("no process can be started")?;
    let (mut input, answer) =
        keeper.stdin.take().zip(keeper.stdout.take()).context("it has no pipes")?;
    let (mut line, mut result) = (serde_json::to_vec(order)?, String::new());
    line.push(b'\n');
    if input.write_all(&line).await.is_ok() {
        let _ = BufReader::new(answer).read_line(&mut result).await;
    }
    Ok(serde_json::from_str(&result).unwrap_or(CheckEnd::CutShort.into()))
}
