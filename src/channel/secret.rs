//! Fetches a secret from where the policy says that it is.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::policy::{Policy, Secret};

const TIMEOUT: Duration = Duration::from_secs(20);

pub async fn reveal(secret: &Secret, policy: &Policy) -> Result<String, String> {
    let (value, source) = match secret {
        Secret::Literal(value) => return Ok(value.clone()),
        Secret::Env(name) => {
            let value = std::env::var(name).map_err(|_| "is not set".to_owned());
            (value, format!("the environment variable {name}"))
        }
        Secret::File(file) => {
            let path = policy.path(&file.0);
            let value = crate::host::file::read_text(&path)
                .map_err(|error| format!("cannot be read: {error}"));
            (value, format!("the file {}", path.display()))
        }
        Secret::Command(words) => (run(words, policy).await, format!("the command {}", words[0])),
    };
    let value = value.map_err(|what| format!("{source} {what}"))?;
    match value.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{source} gives nothing")),
        value => Ok(value.to_owned()),
    }
}

async fn run(words: &[String], policy: &Policy) -> Result<String, String> {
    let mut words = words.iter().map(|word| policy.path(word.as_ref()));
    let mut command = Command::new(words.next().unwrap_or_default());
    let output = command.args(words).stdin(Stdio::null()).kill_on_drop(true).output();
    match tokio::time::timeout(TIMEOUT, output).await {
        Ok(Ok(output)) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(Ok(output)) => Err(format!("failed ({})", output.status)),
        Ok(Err(error)) => Err(format!("cannot be run: {error}")),
        Err(_) => Err(format!("did not finish within {TIMEOUT:?}")),
    }
}
