//! Says which CLI each thread in the shared server is run for, whatever its title. A CLI offers its
//! threads some tools on a port of its own, and the server tells which port a thread uses.

use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::command;
use super::server::Server;
use crate::engine::shared::by_transcript::SessionTable;
use crate::engine::shared::json::word;
use crate::engine::{PassInput, Reading};
use crate::host::process;
use crate::model::{Address, ProcessId, Route, Span};

/// The name under which a CLI registers those tools.
const TOOLS: &str = "codex_tui";
/// A server answers in milliseconds, so a new thread has its CLI in the pass that finds it.
const FIRST_WAIT: Duration = Duration::from_millis(300);
/// A slower answer is looked out for this long.
const AWAITED: Span = Span::secs(3);

#[derive(Default)]
pub struct Clients {
    threads: HashMap<ProcessId, Known>,
    call: Option<(Timestamp, Receiver<Answers>)>,
}

type Answers = Vec<(ProcessId, Client)>;

#[derive(Clone, Copy)]
struct Client {
    port: u16,
    /// Unset if it had gone before it was looked for.
    process: Option<ProcessId>,
}

struct Known {
    client: Option<Client>,
    /// Another CLI can take a thread over, which matters from its first prompt on.
    prompted_at: Option<Timestamp>,
    asked_at: Timestamp,
    /// Until the next try, while the server has named no port.
    rest: Span,
}

impl Clients {
    pub fn of(&self, thread: ProcessId) -> Option<ProcessId> {
        self.threads.get(&thread)?.client?.process
    }

    pub fn follow(&mut self, table: &SessionTable, pass: &PassInput, reading: &mut Reading) {
        self.threads.retain(|thread, _| table.sessions.contains_key(thread));
        self.receive(Duration::ZERO);
        if self.call.is_none() {
            self.ask(table, pass.now);
        }
        reading.expectant |= self.call.as_ref().is_some_and(|(at, _)| pass.now < *at + AWAITED);
    }

    fn ask(&mut self, table: &SessionTable, now: Timestamp) {
        let (mut due, before) = (Vec::new(), self.threads.len());
        for session in table.sessions.values().filter(|it| it.live.facts.is_some()) {
            let Some(Route::Server(address)) = &session.live.route else { continue };
            let (known, prompted_at) =
                (self.threads.get(&session.process), session.state.prompted_at);
            let is_due = |known: &Known| {
                known.prompted_at != prompted_at
                    || (known.client.is_none() && now > known.asked_at + known.rest)
            };
            if known.is_none_or(is_due) {
                let client = known.and_then(|known| known.client);
                // The longer it has gone with no port, the less likely it is to get one.
                let age = Span::between(session.attached_at, now);
                let rest = age.clamp(Span::millis(200), Span::secs(30));
                let known = Known { client, prompted_at, asked_at: now, rest };
                self.threads.insert(session.process, known);
                due.push((session.process, address.clone(), client));
            }
        }
        if !due.is_empty() {
            let (reply, answers) = mpsc::channel();
            std::thread::spawn(move || reply.send(find(&due)));
            self.call = Some((now, answers));
            self.receive(if self.threads.len() > before { FIRST_WAIT } else { Duration::ZERO });
        }
    }

    fn receive(&mut self, patience: Duration) {
        let Some((_, answers)) = &self.call else { return };
        let answers = answers.recv_timeout(patience);
        self.call.take_if(|_| !matches!(answers, Err(RecvTimeoutError::Timeout)));
        for (thread, client) in answers.into_iter().flatten() {
            self.threads.entry(thread).and_modify(|known| known.client = Some(client));
        }
    }
}

/// Those of these threads that have another port than the one that is known.
fn find(due: &[(ProcessId, Address, Option<Client>)]) -> Answers {
    let mut servers: HashMap<&Path, Option<Server>> = HashMap::new();
    let listeners = std::cell::LazyCell::new(|| {
        let is_cli = |&pid: &i32| command::is_session(pid, &process::command(pid));
        process::listeners(&process::of_user(|pid| is_cli(&pid)))
    });
    let mut answers = Vec::new();
    for (thread, Address { account, id }, before) in due {
        let server =
            servers.entry(account).or_insert_with(|| Server::connect(account, *thread).ok());
        let port = server.as_mut().and_then(|server| port_of(server, id));
        if let Some(port) = port.filter(|&port| before.is_none_or(|it| it.port != port)) {
            let process = listeners.get(&port).and_then(|&pid| Some(process::facts(pid).ok()??.id));
            answers.push((*thread, Client { port, process }));
        }
    }
    answers
}

fn port_of(server: &mut Server, thread: &str) -> Option<u16> {
    let wanted = json!({"threadId": thread, "serverName": TOOLS, "detail": "toolsAndAuthOnly"});
    let listed = server.call("mcpServerStatus/list", wanted).ok()?;
    url::Url::parse(word(&listed["data"][0]["httpOrigin"])).ok()?.port()
}
