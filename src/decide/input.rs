//! What comes to the core beside an observation: results and news, and requests that get a verdict.

use std::path::PathBuf;

use jiff::Timestamp;

use super::ceiling::stop_result;
use super::needs::dialog;
use super::notify::{inbox, lost_taps, outbox, report};
use super::openfleet::{by_hand, ledger};
use super::pass::{Pass, notice};
use super::queue::{item, lease};
use super::recovery::{hang, incident};
use super::send::confirm;
use super::{command, restore, work};
use crate::model::{
    BadRow, Caller, ChannelId, Command, DeliveryId, Effect, Event, Exit, Incoming, LeaseResult,
    LedgerWrite, MailId, MemberStopRequest, Memory, NeedId, Posted, ProcessId, QueueId, QueueJob,
    Role, SendStep, SessionKey, StopResult, StopSubject, Verdict, WorkResult,
};

#[derive(Clone)]
pub enum Input {
    /// The memory has just been read from the database. `spare` is the copy of it.
    Loaded {
        bad_rows: Vec<BadRow>,
        spare: Option<Box<Memory>>,
        last_scan: Option<Timestamp>,
    },
    /// A daemon has started. `nonce` is random.
    Started {
        is_dry_run: bool,
        nonce: u64,
        last_scan: Option<Timestamp>,
    },
    /// The database was damaged, and has been moved there. With the spare copy.
    Replaced(PathBuf, Option<Box<Memory>>),
    /// What a verb has stored while the daemon could not be reached.
    Stored(Box<Memory>),
    /// The stops on record are another process's, and this one begins its own.
    ForgetStops,
    Reloaded(PathBuf),
    Notice(String),
    SleepRefused(String),
    Exiting,
    /// The gate has finished with a mail.
    Sent(MailId, SendStep),
    /// A dry run would have sent this mail.
    Rehearsed(MailId),
    Answered(NeedId, Result<(), String>),
    Pushed(DeliveryId, Posted),
    /// A test has gone past the outbox.
    Tested(ChannelId, Posted),
    /// Why a channel's replies cannot be fetched; unset once they can.
    Listening(ChannelId, Option<String>),
    Stopped(StopSubject, StopResult),
    /// This line is now in its ledger.
    Written(Box<LedgerWrite>),
    RevivalFailed(SessionKey, String),
    /// Why an `Action::Interrupt` could not be carried out.
    NotInterrupted(SessionKey, String),
    NotUnstuck(SessionKey, String),
    Work(WorkResult),
    /// The short form of the report.
    Report(String),
    /// What a chat has asked for: a title, and the text.
    WrittenUp(ChannelId, String, String),
    Queue(QueueId, Box<QueueJob>, Result<LeaseResult, String>),
}

#[derive(Clone)]
pub enum Request {
    /// The gate asks leave for a step of a send.
    Send(MailId, SendStep),
    /// The same for a key of an answer.
    Key(NeedId, SendStep),
    Phone(ChannelId, Box<Incoming>, Role),
    /// With the process of the session that it comes from, unless it is a person's.
    Command(Option<ProcessId>, Box<Command>),
    /// From another host, which has said whose it is.
    Relayed(Caller, Box<Command>),
    StopMembers(Box<MemberStopRequest>),
}

pub fn take(pass: &mut Pass, memory: &mut Memory, input: Input) {
    match input {
        Input::Loaded { bad_rows, spare, last_scan } => {
            restore::after_bad_rows(pass, memory, &bad_rows, &spare.unwrap_or_default());
            last_scan.inspect(|&at| incident::after_downtime(pass, memory, at));
        }
        Input::Started { is_dry_run, nonce, last_scan } => {
            let install = &mut memory.install;
            (install.starts, install.started_at) = (install.starts + 1, Some(pass.now));
            install.first_started_at.get_or_insert(pass.now);
            if install.nonce.is_empty() {
                install.nonce = format!("{nonce:016x}");
            }
            pass.log_since(last_scan, None, Event::Started { is_dry_run });
            warn_of_policy(pass);
            last_scan.inspect(|&at| lost_taps::unheard_since(pass, memory, at));
        }
        Input::Replaced(path, spare) => {
            restore::after_damage(pass, memory, &path, spare.as_deref())
        }
        Input::Stored(stored) => restore::absorb(memory, &stored),
        Input::ForgetStops => {
            memory.ceilings.member_stops.clear();
            memory.sessions.values_mut().for_each(|session| session.stop = None);
        }
        Input::Reloaded(path) => {
            memory.sessions.wake_all();
            pass.log(None, Event::Reloaded(&path));
            warn_of_policy(pass);
        }
        Input::Notice(text) => notice(pass, memory, text),
        Input::SleepRefused(why) => pass.log(None, Event::SleepRefused(&why)),
        Input::Exiting => pass.log(None, Event::Exiting),
        Input::Sent(id, step) => drop(confirm::report(pass, memory, id, step)),
        Input::Rehearsed(id) => {
            let Some(mail) = memory.mailbox.get(&id) else { return };
            let text = pass.excerpt(&mail.text);
            pass.log(memory.session(mail.session), Event::WouldSend(&text));
        }
        Input::Answered(id, result) => dialog::ended(memory, id, result),
        Input::Pushed(id, result) => outbox::posted(pass, memory, id, result),
        Input::Tested(channel, result) => outbox::tested(pass, memory, &channel, &result),
        Input::Listening(channel, trouble) => inbox::listening(pass, memory, channel, trouble),
        Input::Stopped(whom, result) => stop_result::carried_out(pass, memory, &whom, result),
        Input::Written(write) => ledger::entered(pass, memory, *write),
        Input::RevivalFailed(key, why) => command::revive::failed(pass, memory, key, &why),
        Input::NotInterrupted(key, why) => {
            pass.log(memory.session(key), Event::NotInterrupted(&why))
        }
        Input::NotUnstuck(key, why) => hang::refused(pass, memory, key, why),
        Input::Work(result) => work::result(pass, memory, result),
        Input::Report(text) => report::written(pass, memory, text),
        Input::WrittenUp(channel, title, text) => {
            outbox::reply_with(pass, memory, &channel, title, &text)
        }
        Input::Queue(id, job, result) => match *job {
            QueueJob::HandBack { key, .. } => drop(lease::returned(pass, memory, key, result)),
            QueueJob::Answer { need, .. } => {
                item::posted(pass, memory, &id, need, result.map(drop))
            }
        },
    }
}

fn warn_of_policy(pass: &mut Pass) {
    pass.policy.warnings().iter().for_each(|warning| pass.log(None, Event::PolicyWarning(warning)));
}

pub fn judge(pass: &mut Pass, memory: &mut Memory, request: Request) -> Verdict {
    match request {
        Request::Send(id, step) => Verdict::Leave(confirm::report(pass, memory, id, step)),
        Request::Key(id, step) => Verdict::Leave(dialog::step(pass, memory, id, &step)),
        Request::Phone(channel, incoming, role) => {
            inbox::received(pass, memory, &channel, *incoming, role);
            Verdict::Noted
        }
        Request::Command(agent, order) => {
            let caller = agent.map_or(Some(Caller::Person), |process| {
                memory.live().find(|it| it.seen.process == process).map(|it| Caller::Agent(it.key))
            });
            let caller = caller.ok_or(Exit::Refused.because("the caller's session is not known"));
            Verdict::Command(caller.and_then(|caller| command::take(pass, memory, caller, *order)))
        }
        Request::Relayed(caller, order) => {
            Verdict::Command(command::relayed(pass, memory, caller, *order))
        }
        Request::StopMembers(request) => {
            Verdict::Command(by_hand::plan(pass, memory, &request).map(Effect::Stopping))
        }
    }
}
