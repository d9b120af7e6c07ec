//! A session and a clock, for the tests beside the rules.

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use crate::model::*;
use crate::policy::Policy;

pub const IDLE: Activity = Activity::Idle(Rest::Fresh);
pub const WORKING: Activity = Activity::Working(Doing::Model);
pub const S1: SessionKey = SessionKey(1);

/// So many seconds into the night.
pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_799_100_000 + seconds).unwrap()
}

pub fn policy(text: &str) -> Policy {
    Policy::parse(text, "/".as_ref(), TimeZone::UTC).unwrap()
}

/// It is `s<number>`, in a pane, and has been doing this since the night began.
pub fn session(number: u64, activity: Activity) -> Session {
    let pane = Some(PaneRef { socket: "/tmux".into(), id: PaneId(number) });
    let seen = Sighting {
        process: ProcessId::new(number as i32, 1),
        id: Some(SessionId(format!("id{number}"))),
        name: format!("agent{number}"),
        cwd: "/src".into(),
        account: Account { dir: "/config".into(), billing: Billing::ApiKey },
        provider: "api".into(),
        routes: Routes::pane(pane.clone()),
        pane,
        transcript: Transcript::At("/transcript".into()),
        activity,
        since: at(0),
        attached_at: at(0),
        ..Sighting::default()
    };
    Session { state: seen.activity.state(), ..Session::new(SessionKey(number), seen) }
}

pub fn failed(id: &str, fault: Fault, at: Timestamp) -> Activity {
    Activity::Failed(Failure { id: id.into(), at, fault, ..Failure::default() })
}

pub fn memory(activities: impl IntoIterator<Item = Activity>) -> Memory {
    let sessions = (1..).zip(activities).map(|(n, it)| (SessionKey(n), session(n, it)));
    Memory { sessions: sessions.collect(), ..Memory::default() }
}

pub fn first(memory: &mut Memory) -> &mut Session {
    memory.sessions.values_mut().next().unwrap()
}
