//! Fetches a secret from where the policy says that it is.

use super::{Policy, Secret};
use crate::host::{file, run};
use crate::model::Span;

const TIMEOUT: Span = Span::secs(20);

pub async fn reveal(secret: &Secret, policy: &Policy) -> Result<String, String> {
    let Secret::Command(words) = secret else { return stored(secret, policy) };
    let source = format!("the command {}", words[0]);
    let mut words = words.iter().map(|word| policy.path(word.as_ref()));
    let mut command = run::prompting(words.next().unwrap_or_default());
    match run::output(command.args(words), TIMEOUT).await {
        Ok(output) if output.status.success() => trimmed(&output.out, &source),
        Ok(output) => Err(format!("{source} failed ({})", output.status)),
        Err(error) => Err(format!("{source} {error}")),
    }
}

/// Runs no command, since one may prompt or hang.
pub(super) fn stored(secret: &Secret, policy: &Policy) -> Result<String, String> {
    match secret {
        Secret::Literal(value) => Ok(value.clone()),
        Secret::Env(name) => {
            let source = format!("the environment variable {name}");
            trimmed(&std::env::var(name).map_err(|_| format!("{source} is not set"))?, &source)
        }
        Secret::File(path) => {
            let path = policy.path(&path.0);
            let (source, text) = (format!("the file {}", path.display()), file::read_text(&path));
            trimmed(&text.map_err(|error| format!("{source} cannot be read: {error}"))?, &source)
        }
        Secret::Command(words) => Err(format!("the command {} was not run", words[0])),
    }
}

fn trimmed(value: &str, source: &str) -> Result<String, String> {
    match value.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{source} gives nothing")),
        value => Ok(value.to_owned()),
    }
}
