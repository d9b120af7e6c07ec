//! From a line in a transcript to the key that it calls for, as the stand-in reads that.

use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::crowd::{self, Member};
use crate::support::{Lab, StandIn};
use crate::{percentile, row, stand_in};

const POLICY: &str = "recover = { backoff = ['0s'], human_grace = '0s' }\n";
const ERROR: &str = "API Error: 529 Overloaded";
const CONTINUE: &str = r#""content":"continue""#;

fn millis(from: Timestamp, to: Timestamp) -> f64 {
    1e3 * to.duration_since(from).as_secs_f64()
}

/// One after another, at uneven times.
fn provoke(members: &[Member], line: impl Fn() -> String, answer: &str, round: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(round as u64);
    let write = |member: &Member| {
        std::thread::sleep(Duration::from_millis(random.u64(100..500)));
        member.append(&line())
    };
    let written: Vec<Timestamp> = members.iter().map(write).collect();
    members.iter().zip(written).map(|(it, at)| millis(at, it.until_line(answer, round))).collect()
}

fn report(work: &str, limit: f64, delays: &[f64]) {
    let (median, p99) = (percentile(delays, 0.5), percentile(delays, 0.99));
    row(
        work,
        &format!("p99 at most {limit} ms"),
        p99 <= limit,
        format!("p99 {p99:.0} ms, median {median:.0} ms, of {}", delays.len()),
    );
}

pub fn latency(lab: &Lab) {
    let writers = crowd::gather(lab, "writer", 10, &["hang"], &[]);
    let resting =
        crowd::gather(lab, "idle", 90, &["say:Done.", "say:OK", "say:OK", "say:OK", "hang"], &[]);
    let _daemon = lab.start(&format!("{POLICY}budget.session = '$5'"));
    crowd::writing(&writers, crowd::step, || {
        lab.scan_for(3);
        let rounds =
            (0..4).map(|round| provoke(&resting, || StandIn::error_line(ERROR), CONTINUE, round));
        report(
            "Error line written to text submitted, zero backoff, 100 sessions",
            250.0,
            &rounds.flatten().collect::<Vec<_>>(),
        );

        // The last `continue` has left each in a turn.
        let costly = || format!("{}\n", stand_in::reply("That was dear.", 600.0));
        let delays =
            [&resting, &writers].map(|members| provoke(members, costly, "[Request interrupted", 0));
        report("Crossing a ceiling to the signal (Escape), 100 sessions", 100.0, &delays.concat());
    });
}

pub fn backlog(lab: &Lab) {
    const FILES: usize = 2000;
    let result = json!({"type": "user", "message": {"role": "user", "content": "test case ... ok\n".repeat(530)}}).to_string();
    for file in 0..FILES {
        let mut text = String::new();
        while text.len() < 10_000_000_000 / FILES {
            let mut reply = stand_in::reply("Running the tests again.", 1.0);
            reply["timestamp"] =
                json!(Timestamp::now() - jiff::SignedDuration::from_mins(15 * (file as i64 + 100)));
            writeln!(text, "{reply}\n{result}").unwrap();
        }
        lab.write(&format!(".claude/projects/-src-old{}/{file}.jsonl", file / 50), text);
    }
    let members = crowd::gather(lab, "idle", 20, &["say:Done."], &[]);
    members[0].until_line("Done.", 0);
    lab.policy(POLICY);
    let start = |(round, member): (usize, &Member)| {
        let _ = std::fs::remove_dir_all(lab.home().join(".local"));
        member.append(&StandIn::error_line(&format!("{ERROR} ({round})")));
        let (at, _daemon) = (Timestamp::now(), lab.start_as(lab.atc().arg("run")));
        millis(at, member.until_line(CONTINUE, 0))
    };
    let worst = percentile(&Vec::from_iter(members.iter().take(5).enumerate().map(start)), 1.0);
    let measured =
        format!("{worst:.0} ms from the start to a waiting error's `continue`; worst of 5");
    row("Start with 10 GB of old transcripts", "supervising within 1 s", worst <= 1000.0, measured);
}
