//! Asks `lsof`, which alone tells a process's files on macOS. It can take seconds, and hangs on a
//! network mount that has gone, so it runs beside the loop and a late answer serves a later pass.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::host::run;
use crate::model::Span;

const TIMEOUT: Span = Span::secs(30);
/// A late answer that nobody has come back for is dropped after this long.
const KEPT: Duration = Duration::from_secs(20);
/// The kernel sets this among an open file's flags once `flock` has succeeded on it.
const WAS_LOCKED: u32 = 0x4000;

pub struct Lsof {
    program: PathBuf,
    /// How long a caller waits, unless an earlier call is still overdue.
    patience: Duration,
    calls: Arc<(Mutex<Calls>, Condvar)>,
}

/// By their arguments.
type Calls = HashMap<Vec<String>, Call>;

enum Call {
    Running { due: Instant },
    Ended { at: Instant, answer: io::Result<String> },
}

impl Lsof {
    pub fn new(program: PathBuf, patience: Duration) -> Lsof {
        Lsof { program, patience, calls: Arc::default() }
    }

    /// The names of the selected files; none while that is not known.
    pub fn names(&self, selection: &[&str]) -> Vec<PathBuf> {
        let listing = self.ask(&[&["-Fn"], selection].concat()).unwrap_or_default();
        listing.lines().filter_map(|line| line.strip_prefix('n')).map(PathBuf::from).collect()
    }

    /// Who has locked each of these files, by inode. Whoever only has one open is left out.
    pub fn lockers(&self, paths: &[&str]) -> io::Result<HashMap<u64, i32>> {
        let (mut lockers, mut pid, mut is_locked) = (HashMap::new(), None, false);
        let has_lock = |flags: &str| {
            let flags = flags.split(';').next()?.trim_start_matches("0x");
            Some(u32::from_str_radix(flags, 16).ok()? & WAS_LOCKED != 0)
        };
        for line in self.ask(&[&["-FpfGi", "--"], paths].concat())?.lines() {
            match line.split_at_checked(1) {
                Some(("p", number)) => pid = number.parse().ok(),
                Some(("f", _)) => is_locked = false,
                Some(("G", flags)) => is_locked = has_lock(flags) == Some(true),
                Some(("i", inode)) if is_locked => {
                    lockers.extend(inode.parse::<u64>().ok().zip(pid))
                }
                _ => {}
            }
        }
        Ok(lockers)
    }

    /// Fails with `WouldBlock` while the answer is yet to come.
    fn ask(&self, args: &[&str]) -> io::Result<String> {
        let args = Vec::from_iter(args.iter().map(|it| it.to_string()));
        let (calls, ended) = &*self.calls;
        let mut calls = calls.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        calls.retain(|_, call| !matches!(call, Call::Ended { at, .. } if *at + KEPT < now));
        let is_slow =
            calls.values().any(|call| matches!(call, Call::Running { due } if *due <= now));
        if !calls.contains_key(&args) {
            self.start(args.clone())?;
            calls.insert(args.clone(), Call::Running { due: now + self.patience });
        }
        let patience = if is_slow { Duration::ZERO } else { self.patience };
        let is_running = |calls: &mut Calls| matches!(calls.get(&args), Some(Call::Running { .. }));
        let waited = ended.wait_timeout_while(calls, patience, is_running);
        let (mut calls, _) = waited.unwrap_or_else(PoisonError::into_inner);
        match (!is_running(&mut calls)).then(|| calls.remove(&args)) {
            Some(Some(Call::Ended { answer, .. })) => answer,
            _ => Err(io::Error::new(io::ErrorKind::WouldBlock, "lsof has yet to answer")),
        }
    }

    fn start(&self, args: Vec<String>) -> io::Result<()> {
        let (mut command, shared) = (run::command(&self.program), self.calls.clone());
        // With no names looked up for hosts and ports, which is much of its time.
        command.arg("-nP").args(&args);
        let call = move || {
            // It exits with 1 when it finds nothing, so the status is passed over.
            let answer = run::blocking(&mut command, TIMEOUT).map(|output| output.out);
            let answer = answer.map_err(|error| io::Error::other(format!("lsof {error}")));
            let (calls, ended) = &*shared;
            let mut calls = calls.lock().unwrap_or_else(PoisonError::into_inner);
            calls.insert(args, Call::Ended { at: Instant::now(), answer });
            ended.notify_all();
        };
        std::thread::Builder::new().spawn(call).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMPLE: Duration = Duration::from_secs(60);

    /// Another process writes the script, since a descriptor of ours could make it busy.
    fn stand_in(script: &str, patience: Duration) -> (tempfile::TempDir, Lsof) {
        let dir = tempfile::tempdir().unwrap();
        let (path, text) = (dir.path().join("lsof"), format!("#!/bin/sh\ncd ${{0%/*}}\n{script}"));
        let mut write = run::command("sh");
        write.args(["-c", r#"printf %s "$1" >"$2" && chmod +x "$2""#, "sh", &text]).arg(&path);
        assert!(run::blocking(&mut write, TIMEOUT).unwrap().status.success());
        (dir, Lsof::new(path, patience))
    }

    #[test]
    fn a_process_that_only_has_a_lock_file_open_does_not_hold_it() {
        let listing = "p10 f3 G0x1\\;0x0 i7 f4 G0x1\\;0x0 i8 p20 f9 G0x4003\\;0x2 i7 ftxt i8";
        let (_dir, lsof) = stand_in(&format!("printf '%s\\n' {listing}"), AMPLE);
        assert_eq!(lsof.lockers(&["a", "b"]).unwrap(), HashMap::from([(7, 20)]));
    }

    #[test]
    fn a_slow_call_is_made_once_holds_up_no_other_and_serves_a_later_caller() {
        let script = "echo >>calls; until [ -e go ]; do sleep 0.02; done; echo n/file";
        let (dir, mut lsof) = stand_in(script, Duration::from_millis(1));
        assert!(lsof.names(&["-p1"]).is_empty());
        lsof.patience = AMPLE;
        let began = Instant::now();
        assert!(lsof.names(&["-p1"]).is_empty());
        assert_eq!(lsof.lockers(&["a"]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        assert!(began.elapsed() < TIMEOUT.std() / 2);

        std::fs::write(dir.path().join("go"), "").unwrap();
        let (calls, ended) = &*lsof.calls;
        let is_running =
            |calls: &mut Calls| calls.values().any(|it| matches!(it, Call::Running { .. }));
        drop(ended.wait_timeout_while(calls.lock().unwrap(), AMPLE, is_running));
        assert_eq!(lsof.names(&["-p1"]), [PathBuf::from("/file")]);
        assert_eq!(std::fs::read(dir.path().join("calls")).unwrap().len(), 2);
    }
}
