//! The helper through which every other program is run.

use std::io::ErrorKind;

use fleet_atc::host::process;
use fleet_atc::host::run::{self, Error, Output};
use fleet_atc::model::Span;

use crate::support::until;

const AMPLE: Span = Span::secs(60);

fn shell(script: &str, timeout: Span) -> Result<Output, Error> {
    run::blocking(run::command("sh").args(["-c", script]), timeout)
}

#[tokio::test]
async fn gives_no_input_and_both_streams_even_to_a_runtimes_own_thread() {
    let Output { status, out, err } = shell("cat; echo out; echo err >&2; exit 3", AMPLE).unwrap();
    assert_eq!((status.code(), &*out, &*err), (Some(3), "out\n", "err\n"));
}

#[tokio::test]
async fn takes_more_input_than_a_pipe_holds() {
    let input = "x".repeat(1 << 20);
    let output = run::with_input(&mut run::command("cat"), input.as_bytes(), AMPLE).await;
    assert!(output.unwrap().out == input);
}

#[test]
fn tells_a_missing_program_from_one_that_prints_for_ever() {
    let missing = run::blocking(&mut run::command("/nowhere"), AMPLE);
    assert!(matches!(missing, Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound));
    assert!(matches!(shell("yes", AMPLE), Err(Error::TooLong)));
}

#[test]
fn ends_what_a_late_program_has_started_even_after_its_own_exit() {
    let note = tempfile::NamedTempFile::new().unwrap();
    let script = format!("sleep 600 & echo $! > '{}'", note.path().display());
    assert!(matches!(shell(&script, Span::secs(2)), Err(Error::TimedOut(_))));
    let pid = std::fs::read_to_string(note.path()).unwrap().trim().parse().unwrap();
    until("its child has gone", || process::facts(pid).unwrap().is_none());
}
