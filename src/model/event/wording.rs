//! The one place where an event becomes a sentence.

use jiff::Timestamp;

use crate::model::{
    Command, Event, EventKind, Hold, Lift, NeedFields, NeedKind, Purpose, Sighting, Sign, State,
    Successor, text,
};

impl Event<'_> {
    /// `clock` writes a time as the person reads it.
    pub fn render(self, clock: impl Fn(Timestamp) -> String) -> (EventKind, String) {
        use {Event as E, EventKind as K};
        match self {
            E::Started { is_dry_run } => (K::Started, started(is_dry_run)),
            E::Exiting => (K::Stopped, "a signal asked for it".into()),
            E::Reloaded(path) => (K::Reloaded, path.display().to_string()),
            E::PolicyWarning(warning) => (K::Warning, warning.into()),
            E::SleepRefused(why) => {
                (K::Warning, format!("the machine may go to sleep while agents work: {why}"))
            }
            E::RowSetAside(kind) => (
                K::Warning,
                format!("a {kind} row of the database cannot be read, and is set aside"),
            ),
            E::Hub(event) => (K::Hub, event.to_string()),
            E::Problem(problem) => (K::Problem, problem.into()),
            E::ProblemOver(problem) => (K::ProblemOver, problem.into()),
            E::Notice(text) => (K::Notice, text.into()),
            E::Woke => (K::Woke, "the machine slept, or its clock jumped".into()),
            E::Presence(sign) => {
                (if sign.is_present() { K::Present } else { K::Away }, sign.words())
            }

            E::Found(Sighting { engine, process, cwd, .. }) => {
                (K::Found, format!("{engine}, pid {}, in {}", process.pid, cwd.display()))
            }
            E::Verdict { state, evidence } => (K::State(state), evidence.into()),
            E::Stalled(span) => {
                (K::State(State::Stalled), format!("no new message in its transcripts for {span}"))
            }
            E::Finished(words) => (K::Finished, words.into()),
            E::Paused(message) => (K::Paused, message.into()),
            E::Unpaused { is_all, by_hand } => (K::Unpaused, unpaused(is_all, by_hand).into()),
            E::Reviving { of_the_day } => (K::Revive, format!("revival {of_the_day} of the day")),
            E::RevivalFailed(why) => (K::ReviveFailed, why.into()),

            E::Recovering(purpose, plan) => (K::Send(purpose), plan.into()),
            E::Withdrawn(purpose) => {
                (K::Withdrawn, format!("the {purpose} is no longer called for"))
            }
            E::Unsticking(why) => (K::Unstick, format!("its turn is interrupted: {why}")),
            E::Resubmitted => {
                (K::Sent, "its own prompt, which the interrupt had put back in the box".into())
            }
            E::Recovered(incident, took) => {
                let tries = match (incident.retries, incident.resumes) {
                    (0, resumes @ 1..) => text::counted(resumes, "resume", "resumes"),
                    (retries, _) => text::counted(retries, "retry", "retries"),
                };
                (K::Recovered, format!("the model answered after {} and {tries}", took.rough()))
            }
            E::Outage { provider, sessions, within } => {
                let sessions = text::counted(sessions, "session", "sessions");
                (K::Outage, format!("{sessions} of {provider} failed a retry within {within}"))
            }
            E::OutagePresumed { provider } => {
                (K::Outage, format!("every working session of {provider} has used up its retries"))
            }
            E::OutageOver { provider, lasted } => {
                (K::OutageOver, format!("{provider} answers again after {}", lasted.rough()))
            }
            E::OutageMoot { provider } => {
                (K::OutageOver, format!("no session waits for {provider} any more"))
            }
            E::Queued { sender } => (K::Queued, format!("a message from {sender}")),
            E::NotTyped(why) => (K::Held, format!("nothing is typed: {why}")),
            E::Dismissing => (K::Dismiss, "closing the usage limit menu with Escape".into()),
            E::Sent(text) => (K::Sent, format!("{text:?}")),
            E::WouldSend(text) => (K::WouldSend, format!("{text:?}")),
            E::Stuck(why) => (K::Held, format!("no further key is sent: {why}")),
            E::Confirmed => (K::Confirmed, "the session has the text".into()),
            E::Undelivered(what) => (K::Undelivered, what.into()),

            E::Loop(event) => event.render(),
            E::Work(event) => event.render(),
            E::Remedy(event) => event.render(),
            E::GoingOn { of_the_day: n } => {
                (K::Send(Purpose::GoOn), format!("it asked whether to go on; yes {n} of the day"))
            }

            E::Limit(message) => (K::Limit, message.into()),
            E::LimitEnded { subject } => (K::LimitEnded, format!("the limit on {subject}")),
            E::WrapUp(kind) => (K::Send(Purpose::WrapUp), format!("its {kind} is near")),
            E::Held(hold) => (held(hold), hold.reason.clone()),
            E::MemberHeld(hold, it) => (held(hold), format!("{} That ends the {it}.", hold.reason)),
            E::Lifted(why) => (K::Lifted, lifted(why).into()),
            E::Deferred { until } => {
                (K::Deferred, format!("a person's own prompt may run until {}", clock(until)))
            }
            E::Interrupted(hold) => (K::Interrupted, hold.map_or("", |it| &it.reason).into()),
            E::NotInterrupted(why) => (K::Held, format!("it cannot be interrupted: {why}")),
            E::Stopping(why) => (K::Stop, why.to_string()),
            E::Stopped(message) => (K::Stopped, message.into()),
            E::StopFailed(Some(member), why) => (K::StopFailed, format!("{member}: {why}")),
            E::StopFailed(None, why) => (K::StopFailed, why.into()),
            E::CarryingOn => {
                (K::Send(Purpose::CarryOn), "the reserve that held it no longer does".into())
            }
            E::NearLimit(it) => (K::NearLimit, format!("{}% of the {} used", it.used, it.noun())),
            E::LoopReleased(run) => {
                (K::Released, format!("its loop goes on, with pid {}", run.pid))
            }

            E::MemberStarted(it) => (K::MemberStarted, successor(it)),
            E::MemberStopped(member) => (K::Stopped, format!("the {member} was ended")),
            E::MemberEnded(member, state) => (K::MemberEnded, format!("{member}: {state}")),
            E::SwarmEnded { fleet, swarm } => {
                (K::SwarmEnded, format!("the swarm {swarm} of the fleet {fleet}"))
            }

            E::NeedOpened(it) => (K::NeedOpened(Some(it.kind)), need(it)),
            E::NeedClosed(it) => (K::NeedClosed, need(it)),
            E::Escalated(need, note) => (K::Escalated, format!("{need}: {note}")),
            E::Answer { need, sender, summary } => {
                (K::Answer, format!("{need} from {sender}: {summary}"))
            }
            E::AnswerRefused { need, sender, why } => {
                (K::Refused, format!("an answer to {need} from {sender}: {why}"))
            }
            E::Answered(Ok(message)) => (K::Answered, message.into()),
            E::Answered(Err(message)) => (K::Unanswered, message.into()),
            E::Refused(denial) => (K::Refused, denial.to_string()),
            E::Pushed(alert, to) => (K::Pushed, format!("{alert} to {to}")),
            E::PushFailed(alert, to, why) => {
                (K::PushFailed, format!("{alert} to {to}: {why}; it will be retried"))
            }
            E::PushDropped(it, to, why) => (K::PushDropped, format!("{it} to {to}: {why}")),
            E::TestPushed(to) => (K::Pushed, format!("a test to {to}")),
            E::TestDropped(to, why) => (K::PushDropped, format!("a test to {to}: {why}")),
            E::PushFallback(need, to) => (K::PushFallback, format!("need {need} goes to {to}")),
            E::Deaf(it, why) => (K::Problem, format!("{it} gets no replies: {why}")),
            E::Listening(it) => (K::ProblemOver, format!("{it} gets replies again")),
            E::PhoneText(text) => (K::Phone, text.into()),
            E::TapRefused(denial) => (K::Phone, format!("a tap: {denial}")),
            E::OpenTopicText(on) => {
                (K::Refused, format!("text on {on}, which anyone can write to"))
            }

            E::BrainSetUp(name, by) => {
                (K::BrainSetup, format!("{name}, with heartbeats from: {by}"))
            }
            E::BrainTornDown(name) => (K::BrainTeardown, name.into()),
            E::BrainBound(name) => (K::Brain, format!("it is the brain {name}")),
            E::BrainRestarted { of_the_day: n } => (K::Restart, format!("restart {n} of the day")),
            E::BrainCommand(it, None) => (K::Brain, command(it)),
            E::BrainCommand(it, Some(why)) => {
                (K::Brain, format!("{}; not done: {why}", command(it)))
            }
            E::BrainNeed { line, outcome } => (K::Brain, format!("NEED: {line} ({outcome})")),
            E::Heartbeat(headline) => (K::Send(Purpose::Heartbeat), headline.into()),

            E::Worker(name, queue) => (K::Worker, format!("{name} of {queue}")),
            E::Wake(queue, work) => {
                (K::Send(Purpose::Wake), format!("{queue} has work waiting: {}", work.join(", ")))
            }
            E::QueueUnknown(queue, why) => (K::QueueUnknown, format!("{queue}: {why}")),
            E::LeaseGone { worker, queue, task } => {
                (K::NotReleased, format!("{worker} of {queue} no longer holds task {task}"))
            }
            E::LeaseReturned(message) => (K::Released, message.into()),
            E::LeaseKept(message) => (K::Kept, message.into()),
            E::LeaseStuck(message) => (K::ReleaseFailed, message.into()),
        }
    }
}

impl Sign {
    pub fn is_present(self) -> bool {
        !matches!(self, Sign::Said { is_present: false } | Sign::NoneFor(_))
    }

    fn words(self) -> String {
        match self {
            Sign::Said { .. } => "the person said so".into(),
            Sign::Client => "a tmux client is in use".into(),
            Sign::ControlClient => "someone is typing at a tmux client in control mode".into(),
            Sign::Terminal => "someone is typing to a session outside tmux".into(),
            Sign::NoneFor(span) => {
                format!("nobody has used a tmux client or typed to a session for {span}")
            }
        }
    }
}

fn started(is_dry_run: bool) -> String {
    let mode = if is_dry_run { ", as a dry run: nothing is typed, sent or stored" } else { "" };
    format!("fleet-atc {}{mode}", env!("CARGO_PKG_VERSION"))
}

fn unpaused(is_all: bool, by_hand: bool) -> &'static str {
    match (is_all, by_hand) {
        (true, true) => "a person lifted every pause",
        (true, false) => "the pause on all sessions ran out",
        (false, true) => "a person lifted its pause",
        (false, false) => "its pause ran out",
    }
}

fn held(hold: &Hold) -> EventKind {
    if hold.kind == NeedKind::Budget { EventKind::Budget } else { EventKind::Deadline }
}

fn lifted(why: Lift) -> &'static str {
    match why {
        Lift::Ignored => "a rule ignores it",
        Lift::TakenUp => "a person has taken it up again",
        Lift::NotBinding => "its ceiling no longer binds it",
        Lift::FleetNotBinding => "its fleet's ceiling no longer binds it",
        Lift::ByHand => "a person lifted the hold of a past deadline",
    }
}

fn successor(Successor { continues, fleet, .. }: &Successor) -> String {
    format!("{continues} works on after its end, as a new member of {fleet}")
}

fn need(need: &NeedFields) -> String {
    format!("{} {}: {}", need.id, need.kind, need.text)
}

/// For those that an agent may give.
fn command(command: &Command) -> String {
    match command {
        Command::Send { session, text, .. } => format!("send {session} {text:?}"),
        Command::Work(command) => command.words(),
        Command::Answer { need, words, .. } => format!("answer {need} {:?}", words.join(" ")),
        Command::Escalate { words } => format!("escalate {:?}", words.join(" ")),
        _ => String::new(),
    }
}
