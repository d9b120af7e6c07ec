//! Every other verb and each feature, on a small fleet and on one of twenty times its size.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cost::{cpu_of, cpu_of_verb};
use crate::support::{Daemon, Lab, Receiver, StandIn, bash, until};
use crate::{crowd, engines, row};

const SIZES: [usize; 2] = [100, 2000];
const VERBS: [&str; 22] = [
    "status --json",
    "report",
    "report --html report.html",
    "quota",
    "cost --by model",
    "log --session s7",
    "pause s7",
    "resume s7",
    "pause",
    "resume",
    "away",
    "back",
    "limit s7 --budget 50USD",
    "limit s7 --clear",
    "goal",
    "cancel --all",
    "fleet tree",
    "brain status",
    "plugin status",
    "policy show",
    "completions bash",
    "watchdog",
];

/// Milliseconds of processor time, under a name.
type Timings = Vec<(String, f64)>;

/// The daemon's processor time from the start of `cause` until the status line has these words.
fn reaction(lab: &Lab, daemon: &Daemon, words: &str, cause: impl FnOnce()) -> f64 {
    spent(daemon, || {
        cause();
        until(words, || lab.ok(&["status", "--line"]).replace(',', "").contains(words));
    })
}

/// With what follows within a moment.
fn spent(daemon: &Daemon, work: impl FnOnce()) -> f64 {
    let pid = daemon.0.id().to_string();
    let before = cpu_of(&pid);
    work();
    std::thread::sleep(Duration::from_secs(2));
    1e3 * (cpu_of(&pid) - before)
}

/// Shell commands with secrets among them, no two alike.
fn script(bytes: usize) -> String {
    let word = |length| String::from_iter((0..length).map(|_| fastrand::alphanumeric()));
    let line = || match fastrand::u8(..4) {
        0 => format!("export API_TOKEN={}\n", word(32)),
        1 => format!("curl -u deploy:{} https://example.org/{}\n", word(16), word(6)),
        2 => format!("git commit -m 'Fix the parser for {} in the reader'\n", word(8)),
        _ => format!("cargo test --package {} -- --nocapture | tail -n 20\n", word(7)),
    };
    let mut text = String::new();
    while text.len() < bytes {
        text += &line();
    }
    text
}

fn failing_call(session: &StandIn) {
    let id = fastrand::u64(..).to_string();
    let line = |role: &str, block: Value| {
        let message = json!({"role": role, "model": "m", "content": [block]});
        json!({"type": role, "timestamp": Timestamp::now(), "message": message})
    };
    let call = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "make"}});
    let result = json!({"type": "tool_result", "tool_use_id": id, "content": crowd::tool_output()});
    session.append(format!("{}\n{}\n", line("assistant", call), line("user", result)));
}

fn without_panes(count: usize) -> Timings {
    let (lab, hook) = (&Lab::new(), Receiver::start());
    let mut sessions = crowd::finished(lab, count);
    let daemon = &lab.start(&hook.channel());
    reaction(lab, daemon, &format!("{count} idle"), || {});
    let time = |verb: &str| {
        (format!("`{verb}`"), cpu_of_verb(lab, daemon, &Vec::from_iter(verb.split(' '))))
    };
    let mut timings = Vec::from_iter(VERBS.map(time));
    let mut note = |name: &str, took| timings.push((name.into(), took));

    let finish = || {
        sessions[0].finish(&format!("{}Shall I go on?", script(900_000)));
        sessions[0].status("idle");
    };
    note("One session ends with 900 kB of text and secrets", spent(daemon, finish));
    let ask = || sessions[0].call(&bash(&script(900_000)));
    note("One asks to run as much", reaction(lab, daemon, "1 asking", ask));
    let ask = || sessions[1..].iter_mut().for_each(|it| it.call(&bash(&script(2000))));
    let asking = format!("{count} asking");
    note("Each asks to run 2 kB, with secrets", reaction(lab, daemon, &asking, ask));
    let push = || {
        lab.ok(&["away"]);
        until("the pushes", || hook.posts().len() >= count);
    };
    note("A webhook is told of each", spent(daemon, push));
    note("`needs`, with one for each", time("needs").1);
    note("`report`, the same", time("report").1);

    let go_on = || {
        for session in &mut sessions {
            session.finish("Done.");
            session.status("busy");
        }
    };
    reaction(lab, daemon, &format!("{count} working"), go_on);
    let repeat = || sessions.iter().for_each(|it| (0..21).for_each(|_| failing_call(it)));
    let looping = format!("{count} looping");
    note("Each repeats a call 21 times", reaction(lab, daemon, &looping, repeat));
    timings
}

fn goals(count: usize) -> Timings {
    let lab = &Lab::new();
    let members = crowd::gather(lab, "job", count, &["say:Done."], &[]);
    let daemon = &lab.start("recover.human_grace = '0s'");
    reaction(lab, daemon, &format!("{count} idle"), || {});
    let check = "test -e tried || ! touch tried";
    let goals = spent(daemon, || {
        members.iter().for_each(|it| drop(lab.ok(&["goal", &it.name, "--check", check])));
        until("every goal", || lab.output().matches("goal-met").count() == count);
    });
    let broadcast = spent(daemon, || drop(lab.ok(&["broadcast", "--all", "hi"])));
    let sequence = spent(daemon, || drop(lab.ok(&["sequence", "--all", "one", "two"])));
    let names =
        ["A goal is set for each, and met in one round", "`broadcast`", "`sequence` of two"];
    names
        .map(|it| format!("{it}; a quarter as many"))
        .into_iter()
        .zip([goals, broadcast, sequence])
        .collect()
}

fn quotas(count: usize) -> Timings {
    let lab = &Lab::new();
    let (members, _server) = engines::codex(lab, count);
    let daemon = &lab.start("quota.keep = '20%'");
    reaction(lab, daemon, &format!("{count} working"), || {});
    let resets_at = Timestamp::now().as_second() + 3600;
    let fill = || {
        for used in 1..=10 {
            let window =
                json!({"used_percent": used, "window_minutes": 300, "resets_at": resets_at});
            let limits = json!({"limit_id": "codex", "primary": window});
            let line = json!({"type": "event_msg", "payload": {"type": "token_count", "rate_limits": limits}});
            members.iter().for_each(|it| _ = it.append(&engines::lines([line.clone()])));
            std::thread::sleep(Duration::from_secs(1));
        }
    };
    let name = "Each Codex thread reports its quota ten times, under a reserve; a quarter as many";
    vec![(name.into(), reaction(lab, daemon, "10%", fill))]
}

pub fn run(_: &Lab) {
    let [small, large] =
        SIZES.map(|count| [without_panes(count), goals(count / 4), quotas(count / 4)].concat());
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        let is_met = large <= small * (SIZES[1] / SIZES[0]) as f64 * 1.25;
        row(
            &name,
            "in proportion to the sessions",
            is_met,
            format!("{small:.0} ms; {large:.0} ms"),
        );
    }
}
