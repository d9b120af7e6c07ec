//! Sessions of each engine in mid-turn. Those of Codex, Copilot and Gemini are processes that only
//! sleep under the CLI's name, with its files.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cost::measure;
use crate::crowd::{self, Member, tool_output};
use crate::row;
use crate::support::isolate::repo;
use crate::support::{Daemon, Lab, until};

/// Plays Codex's shared server, if that is what this process was started as.
pub fn hold_locks() {
    let mut args = std::env::args().skip(1);
    if args.next().as_deref() == Some("app-server") {
        let folder = fs::read_dir(args.next().unwrap()).unwrap();
        let locks = Vec::from_iter(folder.map(|it| File::open(it.unwrap().path()).unwrap()));
        locks.iter().for_each(|it| it.lock().unwrap());
        println!("held");
        loop {
            std::thread::park();
        }
    }
}

pub fn lines(lines: impl IntoIterator<Item = Value>) -> String {
    let stamp = |mut line: Value| {
        line["timestamp"] = json!(Timestamp::now());
        format!("{line}\n")
    };
    lines.into_iter().map(stamp).collect()
}

fn fresh_id() -> String {
    let (time, rest) = (
        format!("{:012x}", Timestamp::now().as_millisecond()),
        format!("{:020x}", fastrand::u128(..) >> 48),
    );
    format!("{}-{}-{}-{}-{}", &time[..8], &time[8..], &rest[..4], &rest[4..8], &rest[8..])
}

pub fn codex(lab: &Lab, count: usize) -> (Vec<Member>, Daemon) {
    let ids = Vec::from_iter((0..count).map(|_| fresh_id()));
    let locks = Vec::from_iter(
        ids.iter().map(|id| lab.write(&format!(".codex/thread-writer-locks/{id}.lock"), "")),
    );
    let mut command = lab.command(std::env::current_exe().unwrap());
    command.arg0("codex").arg("app-server").arg(locks[0].parent().unwrap());
    let mut server = Daemon(command.stdout(std::process::Stdio::piped()).spawn().unwrap());
    std::io::Read::read_exact(server.0.stdout.as_mut().unwrap(), &mut [0; 4]).unwrap();
    let thread = |(index, id): (usize, &String)| {
        let start = lines([
            json!({"type": "session_meta", "payload": {"id": id, "cwd": format!("/src/thread{index}"), "source": "cli"}}),
            json!({"type": "event_msg", "payload": {"type": "task_started", "turn_id": id}}),
            json!({"type": "turn_context", "payload": {"turn_id": id, "model": "gpt-5"}}),
        ]);
        let day = Timestamp::now().strftime(".codex/sessions/%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S");
        Member {
            name: id.clone(),
            pane: String::new(),
            transcript: lab.write(&format!("{day}-{id}.jsonl"), start),
        }
    };
    (ids.iter().enumerate().map(thread).collect(), server)
}

fn codex_step() -> String {
    let (id, usage) = (fresh_id(), json!({"input_tokens": 1000, "output_tokens": 50}));
    lines([
        json!({"type": "response_item", "payload": {"type": "function_call", "name": "exec_command", "call_id": id, "arguments": json!({"cmd": format!("make {}", fastrand::u16(..))}).to_string()}}),
        json!({"type": "token_usage_record", "payload": {"response_id": id, "model": "gpt-5", "usage": usage}}),
        json!({"type": "response_item", "payload": {"type": "function_call_output", "call_id": id, "output": tool_output()}}),
    ])
}

/// Each shows the recorded screen of a turn. `files` gets its pid, id and directory, and gives its log.
fn in_panes(
    lab: &Lab,
    engine: &str,
    files: impl Fn(&str, &str, &str) -> std::path::PathBuf,
) -> Vec<Member> {
    let screen = repo().join(format!("tests/recordings/{engine}/working/pane.ansi"));
    let script = format!(
        "head -c -1 {}; GEMINI_CLI_NO_RELAUNCH=1 exec -a {engine} sleep 9999",
        screen.display()
    );
    let start = |index| {
        let (name, id) = (format!("{engine}{index}"), fresh_id());
        let dir =
            lab.write(&format!("src/{name}/.keep"), "").parent().unwrap().display().to_string();
        let started = lab.tmux(&[
            "new-session",
            "-dPF",
            "#{pane_id} #{pane_pid}",
            "-x120",
            "-y40",
            "-c",
            &dir,
            "bash",
            "-c",
            &script,
        ]);
        let (pane, pid) = started.split_once(' ').unwrap();
        std::thread::sleep(std::time::Duration::from_millis(30));
        Member { name, pane: pane.into(), transcript: files(pid, &id, &dir) }
    };
    (0..100).map(start).collect()
}

fn copilot(lab: &Lab) -> Vec<Member> {
    in_panes(lab, "copilot", |pid, id, dir| {
        lab.write(&format!(".copilot/session-state/{id}/inuse.{pid}.lock"), "");
        let start = [
            json!({"type": "session.start", "data": {"sessionId": id, "context": {"cwd": dir}}}),
            json!({"type": "user.message", "data": {"content": "Work through the plan"}}),
            json!({"type": "assistant.turn_start", "data": {}}),
        ];
        lab.write(&format!(".copilot/session-state/{id}/events.jsonl"), lines(start))
    })
}

fn copilot_step() -> String {
    let id = fresh_id();
    let call = json!({"toolCallId": id, "name": "bash", "arguments": {"command": format!("make {}", fastrand::u16(..))}});
    lines([
        json!({"type": "session.usage_record", "id": id, "data": {"usage": {"model": "gpt-4.1", "inputTokens": 1000, "outputTokens": 50}}}),
        json!({"type": "assistant.message", "data": {"model": "gpt-4.1", "content": "", "toolRequests": [call]}}),
        json!({"type": "tool.execution_complete", "data": {"toolCallId": id, "success": true, "result": {"content": tool_output()}}}),
    ])
}

fn gemini(lab: &Lab) -> Vec<Member> {
    in_panes(lab, "gemini", |pid, id, dir| {
        lab.write(&format!(".gemini/tmp/{pid}/.project_root"), dir);
        let start = [
            json!({"sessionId": id, "kind": "main"}),
            json!({"id": id, "type": "user", "content": [{"text": "Work"}]}),
        ];
        lab.write(&format!(".gemini/tmp/{pid}/chats/session-{}.jsonl", &id[..8]), lines(start))
    })
}

fn gemini_step() -> String {
    let id = fresh_id();
    let result = json!([{"functionResponse": {"id": id, "response": {"output": tool_output()}}}]);
    let call = json!({"id": id, "name": "run_shell_command", "args": {"command": format!("make {}", fastrand::u16(..))}, "result": result, "status": "success"});
    lines([
        json!({"id": id, "type": "gemini", "content": "", "model": "gemini-2.5-pro", "tokens": {"input": 1000, "output": 50}, "toolCalls": [call]}),
    ])
}

fn at_work(lab: &Lab, work: &str, most: f64, members: &[Member], step: fn() -> String) {
    let cost = crowd::writing(members, step, || {
        let daemon = lab.start("");
        let working = || lab.sessions().iter().filter(|it| it["state"] == "working").count();
        until("every session to be seen at work", || working() == members.len());
        measure(lab, &daemon)
    });
    row(
        work,
        &format!("{most}% of a core"),
        cost.cpu <= most,
        format!("{:.2}%; {:.0} MiB", cost.cpu, cost.mib),
    );
}

/// An engine's name, what starts its sessions, and the lines of one step of their work.
type Writers<'a, T> = (&'a str, &'a (dyn Fn(&Lab) -> T + Sync), fn() -> String);

/// Each in a home of its own, and all in the same minute.
pub fn writing(_: &Lab) {
    let claude = |lab: &Lab| crowd::gather(lab, "writer", 100, &["hang"], &[]);
    let engines: [Writers<_>; 4] = [
        ("Claude Code", &|lab| (claude(lab), None), crowd::step),
        (
            "Codex",
            &|lab| Some(codex(lab, 100)).map(|(all, server)| (all, Some(server))).unwrap(),
            codex_step,
        ),
        ("Copilot", &|lab| (copilot(lab), None), copilot_step),
        ("Gemini", &|lab| (gemini(lab), None), gemini_step),
    ];
    std::thread::scope(|scope| {
        for (name, gather, step) in engines {
            scope.spawn(move || {
                let lab = &Lab::new();
                let (members, _server) = gather(lab);
                at_work(lab, &format!("100 writing sessions of {name}"), 0.5, &members, step);
            });
        }
    });
}

pub fn threads(lab: &Lab) {
    let (members, _server) = codex(lab, 300);
    at_work(lab, "300 working Codex threads", 3.0, &members, codex_step);
}
