//! Measures the way from a real session's question to a real ntfy server, and back:
//! `cargo bench --bench phone`.

#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::Duration;

use support::{Lab, bash, now, question, streamed};

const ROUNDS: usize = 20;

fn main() {
    support::isolate::isolated(&[], "the benchmark", || measure(&Lab::new()));
}

fn measure(lab: &Lab) {
    let (ntfy, agent) = (lab.ntfy(false), lab.claude("api"));
    let _daemon = lab.start(&format!("notify.hold = '0s'\n{}", ntfy.channel()));
    let (mut out, mut back) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (step, words, label) = match round % 2 {
            0 => (question(), "Which database?", "SQLite"),
            _ => (bash("touch a"), "touch a", "Yes"),
        };
        agent.go([streamed(step)]);
        while ntfy.saying(words).len() <= round / 2 {
            std::thread::sleep(Duration::from_millis(5));
        }
        let pushed = now();
        // The CLI notes in its registry file when it put the dialog up.
        let pid = &lab.until_state("api", "asking")["pid"];
        let registry =
            std::fs::read(lab.home().join(format!(".claude/sessions/{pid}.json"))).unwrap();
        let asked =
            serde_json::from_slice::<serde_json::Value>(&registry).unwrap()["statusUpdatedAt"]
                .as_f64();
        out.push(pushed - asked.unwrap() / 1e3);
        let (message, tapped) = (ntfy.until_nth(round / 2, words), now());
        ntfy.tap(&message, label);
        back.push(agent.until_request(round * 2 + 1) - tapped);
        lab.until_state("api", "idle");
    }
    for (what, mut times) in [("the dialog to the push", out), ("the tap to the model", back)] {
        times.sort_by(f64::total_cmp);
        let (median, worst) = (times[ROUNDS / 2] * 1e3, times[ROUNDS - 1] * 1e3);
        println!("{what}, {ROUNDS} times: median {median:.0} ms, worst {worst:.0} ms");
    }
}
