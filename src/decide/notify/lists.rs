//! What a chat is told for `status` and `needs`, of this host.

use jiff::Timestamp;

use crate::model::{
    Activity, ChannelId, ChatList, Memory, NeedFields, OnHost, Session, Span, text,
};
use crate::policy::Policy;

pub fn of(
    list: ChatList,
    memory: &Memory,
    policy: &Policy,
    to: &ChannelId,
    now: Timestamp,
) -> String {
    match list {
        ChatList::Status => status(memory, policy, now),
        ChatList::Needs => needs(memory, policy, to),
    }
}

fn id(memory: &Memory, need: &NeedFields) -> String {
    OnHost { host: memory.hub.is_joined().then_some(memory.hub.name), id: need.id }.to_string()
}

fn status(memory: &Memory, policy: &Policy, now: Timestamp) -> String {
    let mut sessions: Vec<&Session> = memory.listed(now).filter(|it| !it.ignored).collect();
    let is_calm = |it: &Session| {
        matches!(it.seen.activity, Activity::Working(_) | Activity::Idle(_) | Activity::Ended(_))
    };
    sessions.sort_by_key(|session| is_calm(session));
    let line = |session: &&Session| {
        let paused = if memory.is_paused(session) { ", paused" } else { "" };
        let held = match session.is_held() {
            true if session.is_unstopped() => ", over its ceiling",
            true => ", held by a ceiling",
            false => "",
        };
        let age = Span::between(session.since, now).rough();
        let needs = memory.pressing().filter(|it| it.key == Some(session.key));
        let needs: String = needs.map(|need| format!(", {}", id(memory, need))).collect();
        format!("{}: {} for {age}{paused}{held}{needs}", session.seen.name, session.state)
    };
    let needs = text::counted(memory.pressing_needs(), "need", "needs");
    let head = format!("{}, {needs}.", text::counted(sessions.len(), "session", "sessions"));
    let problems = memory.problems().map(|problem| format!("Problem: {problem}"));
    let quotas = memory.quotas.iter().filter(|it| !it.windows.is_empty()).map(|quota| {
        let used = Vec::from_iter(quota.readings().map(|it| format!("{} {}%", it.window, it.used)));
        format!("Quota of {}: {}", text::short_path(&quota.dir, &policy.home), used.join(", "))
    });
    let problems = problems.chain(quotas);
    Vec::from_iter([head].into_iter().chain(problems).chain(sessions.iter().map(line))).join("\n")
}

fn needs(memory: &Memory, policy: &Policy, channel: &ChannelId) -> String {
    let Some(viewer) = policy.channel(channel) else { return String::new() };
    let lines = memory.pressing().map(|need| {
        let words = text::clip(&text::one_line(&viewer.view(need).text), 100);
        format!("{} {} {}: {words}", id(memory, need), need.name, need.headline())
    });
    let list = lines.collect::<Vec<_>>().join("\n");
    if list.is_empty() { "Nothing needs you.".into() } else { list }
}
