//! Sends to, answers and halts a thread by its id.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use super::line::RESUME_GOAL;
use super::server::Server;
use crate::engine::Request;
use crate::engine::shared::json::{items, word};
use crate::host::{process, run};
use crate::model::{Address, Choice, Dialog, ProcessId, Span};

const QUEUES_WITHIN: Span = Span::secs(10);

pub fn of_server(process: ProcessId, address: &Address, request: Request) -> Result<()> {
    let (mut server, id) = (Server::connect(&address.account, process)?, address.id.as_str());
    match request {
        Request::Check => {
            let is_loaded = server.thread(id)?["status"]["type"] != "notLoaded";
            ensure!(is_loaded, "its server has let it go");
            Ok(())
        }
        Request::Send(text) if text == RESUME_GOAL => set_goal(&mut server, id, "active"),
        Request::Send(text) if text.trim() == "/compact" => {
            server.call("thread/compact/start", json!({"threadId": id})).map(drop)
        }
        Request::Send(text) => send(&mut server, id, &text),
        Request::Answer(dialog, choices) => answer(&mut server, id, &dialog, &choices),
        Request::Interrupt => interrupt(&mut server, id),
        Request::Halt => {
            // One that fails must not leave the others running.
            let halted: Vec<_> =
                server.tree(id)?.iter().map(|it| halt(&mut server, word(&it["id"]))).collect();
            halted.into_iter().collect()
        }
    }
}

/// Unlike `codex queue`, this is not held back after an interrupt, and it joins a running turn.
fn send(server: &mut Server, id: &str, text: &str) -> Result<()> {
    let turn = json!({"threadId": id, "input": [{"type": "text", "text": text}]});
    server.call("turn/start", turn).map(drop)
}

fn set_goal(server: &mut Server, id: &str, status: &str) -> Result<()> {
    let change = json!({"threadId": id, "status": status, "origin": "automatic"});
    server.call("thread/goal/set", change).map(drop)
}

fn running_turn(server: &mut Server, id: &str) -> Result<Option<Value>> {
    if server.thread(id)?["status"]["type"] != "active" {
        return Ok(None);
    }
    let latest = json!({"threadId": id, "limit": 1, "itemsView": "notLoaded"});
    let turn = server.call("thread/turns/list", latest)?["data"][0].take();
    Ok((turn["status"] == "inProgress").then(|| turn["id"].clone()))
}

fn halt(server: &mut Server, id: &str) -> Result<()> {
    interrupt(server, id)?;
    server.call("thread/backgroundTerminals/clean", json!({"threadId": id})).map(drop)
}

/// The goal goes first, or it would start the next turn.
fn interrupt(server: &mut Server, id: &str) -> Result<()> {
    let goal = server.call("thread/goal/get", json!({"threadId": id}));
    if goal.is_ok_and(|it| it["goal"]["status"] == "active") {
        set_goal(server, id, "paused")?;
    }
    if let Some(turn) = running_turn(server, id)?
        && let Err(error) = server.call("turn/interrupt", json!({"threadId": id, "turnId": turn}))
        && running_turn(server, id)?.is_some()
    {
        return Err(error);
    }
    Ok(())
}

/// The name of a request, which no other has.
pub fn call_of(request: &Value) -> &str {
    let params = &request["params"];
    params["approvalId"].as_str().unwrap_or(word(&params["itemId"]))
}

fn answer(server: &mut Server, id: &str, dialog: &Dialog, choices: &[Choice]) -> Result<()> {
    let mut pending = Vec::new();
    for thread in server.tree(id)? {
        pending.extend(server.pending(&thread)?);
    }
    let request = pending.iter().find(|it| call_of(it) == dialog.call);
    let request = request.context("its server no longer asks that")?;
    let result = match choices {
        [choice] if dialog.form.is_approval() => {
            if let Some(reason) = &choice.text {
                send(server, word(&request["params"]["threadId"]), reason)?;
            }
            // As at the pane, a bare no ends the turn.
            let refusal = if choice.text.is_some() { "decline" } else { "cancel" };
            json!({"decision": if choice.approves() { "accept" } else { refusal }})
        }
        _ => {
            let answer = |(question, choice): (&Value, &Choice)| {
                let labels =
                    choice.picks.iter().map(|&pick| word(&question["options"][pick]["label"]));
                let words: Vec<&str> = labels.chain(choice.text.as_deref()).collect();
                (word(&question["id"]).to_owned(), json!({"answers": words}))
            };
            let questions = items(&request["params"]["questions"]).iter();
            json!({"answers": questions.zip(choices).map(answer).collect::<Map<_, _>>()})
        }
    };
    server.send(json!({"id": request["id"], "result": result}))?;
    // The answer is lost if the connection closes before it is read.
    server.thread(id).map(drop)
}

/// Runs `codex queue`, with the very program that the thread runs in.
pub fn of_queue(process: ProcessId, address: &Address, request: Request) -> Result<()> {
    let program = process::executable(process.pid).filter(|path| Path::new(path).exists());
    let program = program.context("the program that it runs has been removed or replaced")?;
    let text = match request {
        Request::Check => return Ok(()),
        Request::Send(text) => text,
        _ => bail!("its engine's queue takes only text"),
    };
    let mut command = run::command(program);
    command.args(["queue", "--thread", &address.id, &format!("--message={text}")]);
    command
        .env_clear()
        .envs(process::environment(process.pid))
        .env(super::CLI.variable, &address.account);
    command.current_dir(&address.account).stdout(Stdio::null()).stderr(Stdio::null());
    let ran = run::blocking(&mut command, QUEUES_WITHIN);
    let status = ran.map_err(|error| anyhow!("`codex queue` {error}"))?.status;
    ensure!(status.success(), "`codex queue` failed ({status})");
    Ok(())
}
