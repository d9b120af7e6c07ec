//! Stand-in sessions in real panes, each in a directory of its own.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::stand_in;
use crate::support::{Lab, StandIn, until_some};

pub struct Member {
    pub name: String,
    pub pane: String,
    pub transcript: PathBuf,
}

/// Sessions with no pane, each after one turn.
pub fn finished(lab: &Lab, count: usize) -> Vec<StandIn<'_>> {
    let start = |index| {
        let session = lab.stand_in(&format!("s{index}"));
        session.append(format!("{}\n", stand_in::reply("Reading the module.", 1.0)));
        session.finish("The tests pass now, and the change is committed on its branch.");
        session
    };
    (0..count).map(start).collect()
}

/// `launcher` is any program, with its arguments, that is to start each.
pub fn gather(
    lab: &Lab,
    prefix: &str,
    count: usize,
    steps: &[&str],
    launcher: &[&str],
) -> Vec<Member> {
    let program = std::env::current_exe().unwrap();
    let start = |index| {
        let name = format!("{prefix}{index}");
        let dir = lab.home().join("src").join(&name);
        fs::create_dir_all(&dir).unwrap();
        let tmux = ["new-session", "-dPF", "#{pane_id} #{pane_pid}", "-c", dir.to_str().unwrap()];
        let started = lab.tmux(
            &[&tmux, launcher, &[program.to_str().unwrap(), stand_in::ROLE, &name], steps].concat(),
        );
        let (pane, pid) = started.split_once(' ').unwrap();
        let slug = dir.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let file = format!(".claude/projects/{slug}/{pid:0>8}-0000-4000-8000-000000000000.jsonl");
        Member { name, pane: pane.into(), transcript: lab.home().join(file) }
    };
    let members: Vec<Member> = (0..count).map(start).collect();
    for member in &members {
        member.until_line("api-request-route", 0);
    }
    members
}

impl Member {
    /// Returns the time just before.
    pub fn append(&self, lines: &str) -> Timestamp {
        let (mut file, at) =
            (File::options().append(true).open(&self.transcript).unwrap(), Timestamp::now());
        file.write_all(lines.as_bytes()).unwrap();
        at
    }

    /// The time on its line number `index`, of those with these words.
    pub fn until_line(&self, words: &str, index: usize) -> Timestamp {
        until_some(&format!("{} to write {words}", self.name), || {
            let text = fs::read_to_string(&self.transcript).ok()?;
            let line: Value =
                serde_json::from_str(text.lines().filter(|it| it.contains(words)).nth(index)?)
                    .ok()?;
            line["timestamp"].as_str()?.parse().ok()
        })
    }
}

/// A reply and 4 kB of tool output.
pub fn step() -> String {
    let result = json!([{"type": "tool_result", "tool_use_id": "t", "content": tool_output()}]);
    let output = json!({"type": "user", "timestamp": Timestamp::now(), "message": {"role": "user", "content": result}});
    format!("{}\n{output}\n", stand_in::reply("Running the tests again.", 0.1))
}

pub fn tool_output() -> String {
    "test case ... ok\n".repeat(228)
}

/// While `work` runs, each of these gets the lines of one step every second.
pub fn writing<T>(
    members: &[Member],
    step: impl Fn() -> String + Send,
    work: impl FnOnce() -> T,
) -> T {
    let done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let started = Instant::now();
            for (member, turn) in
                members.iter().cycle().zip(1..).take_while(|_| !done.load(Ordering::Relaxed))
            {
                let due = started + Duration::from_secs(turn) / members.len() as u32;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                member.append(&step());
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap()
    })
}
