//! What a session is doing, on what evidence, and what happens next, in words.

use itertools::Itertools;
use jiff::Timestamp;

use super::need;
use super::session::{Detail, SessionView};
use crate::model::{Account, LogEntry, NeedFields, Pause, QuotaWindow, Span, text, when};

/// How many of its last entries in the log `explain` shows.
pub const LOG_ENTRIES: u32 = 12;

/// How its reader likes a time.
type Clock<'a> = &'a dyn Fn(Timestamp) -> String;

pub struct Page<'a> {
    pub session: &'a SessionView,
    pub detail: &'a Detail,
    pub needs: &'a [&'a NeedFields],
    pub log: &'a [LogEntry],
    pub now: Timestamp,
}

impl Page<'_> {
    pub fn text(&self, clock: Clock) -> String {
        let mut lines = self.head(clock, true);
        lines.extend(self.needs.iter().map(|it| format!("\n{}", need::describe(it, self.now))));
        lines.extend(self.log.first().map(|_| String::new()));
        lines.extend(self.log.iter().map(|entry| format!("{} {entry}", clock(entry.at))));
        lines.join("\n")
    }

    pub fn without_excerpts(&self, clock: Clock) -> String {
        self.head(clock, false).join("\n")
    }

    fn head(&self, clock: Clock, has_excerpts: bool) -> Vec<String> {
        let Page { session, detail, now, .. } = *self;
        let fault = session.fault.map_or(String::new(), |fault| format!(" ({fault})"));
        let age = Span::between(session.since, now).rough();
        let head =
            format!("{} ({}): {}{fault}, for {age}", session.name, session.key, session.state);
        let mut lines = vec![head, String::new()];
        let facts = facts(session, detail, now, clock).into_iter();
        for (label, values, _) in facts.filter(|(.., is_ours)| has_excerpts || *is_ours) {
            let rows = std::iter::once(label).chain(std::iter::repeat("")).zip(values);
            lines.extend(rows.map(|(label, it)| format!("{label:<11}{}", text::one_line(&it))));
        }
        lines
    }
}

/// A label, its lines, and whether those are sure to hold nothing that an agent wrote.
type Fact = (&'static str, Vec<String>, bool);

const OURS: bool = true;
const THEIRS: bool = false;

fn facts(session: &SessionView, detail: &Detail, now: Timestamp, clock: Clock) -> Vec<Fact> {
    let moment = |at| format!("{} ({})", clock(at), when::countdown(at, now));
    let next = session.next.iter().map(|plan| match plan.at {
        Some(at) => format!("{}, at {}", plan.text, moment(at)),
        None => plan.text.clone(),
    });
    let place = session.fleet.iter().chain(&session.swarm).join("/");
    let member = session.member.iter().map(|it| format!("{it} of {place}"));
    let until = |pause: Pause| pause.until.map_or("`fleet-atc resume`".into(), moment);
    let pause = detail.pause.map(|pause| format!("paused until {}", until(pause)));
    let ignored = session.ignored.then(|| "a [[rule]] in the policy ignores it".to_owned());
    let incident = detail.incident.iter().map(|&(since, sends)| {
        let retries = text::counted(session.retries, "retry", "retries");
        let daily = text::counted(sends, "continue counts", "continues count");
        format!("since {}, {retries}; {daily} against the daily cap", clock(since))
    });
    let fate = session.stop.as_ref().map(|stop| format!("It {}.", stop.text));
    let (version, pid) =
        (session.version.as_deref().unwrap_or("(version unknown)"), session.pid.unwrap_or(0));
    let process = format!("{} {version}, pid {pid}, in {}", session.engine, session.cwd.display());
    let Account { dir, billing } = &session.account;
    let account = format!("{} (billing: {billing}), through {}", dir.display(), detail.provider);
    let quota = |it: &QuotaWindow| {
        let resets =
            it.resets_at.map(|at| format!("; resets at {}", moment(at))).unwrap_or_default();
        format!(
            "{}: {}% used, {} ago{resets}",
            it.window,
            it.used,
            Span::between(it.seen_at, now).rough()
        )
    };
    vec![
        ("Title", Vec::from_iter(session.title.clone()), THEIRS),
        ("Because", detail.evidence.clone(), THEIRS),
        ("Next", next.collect(), OURS),
        ("Member", member.collect(), THEIRS),
        ("Resets", Vec::from_iter(detail.resets_at.map(moment)), OURS),
        ("Hands off", pause.into_iter().chain(ignored).collect(), OURS),
        ("Ceiling", detail.ceiling.iter().flatten().cloned().chain(fate).collect(), OURS),
        ("Lineage", Vec::from_iter(session.lineage.clone()), OURS),
        ("Incident", incident.collect(), OURS),
        ("Missing", session.missing.clone(), THEIRS),
        ("To mend", detail.advice.iter().map(|[_, advice]| advice.clone()).collect(), THEIRS),
        ("Process", vec![process], THEIRS),
        ("Session id", session.id.iter().map(|id| id.0.clone()).collect(), THEIRS),
        (
            "Transcript",
            session.transcript.iter().map(|it| it.display().to_string()).collect(),
            THEIRS,
        ),
        ("Account", vec![account], THEIRS),
        ("Quota", detail.quota.iter().map(quota).collect(), OURS),
        ("Route", Vec::from_iter(detail.route.clone()), THEIRS),
        (
            "Spend",
            session
                .spend
                .iter()
                .map(|it| format!("{it}, {} tokens", text::number(it.tokens)))
                .collect(),
            OURS,
        ),
        ("Mailbox", detail.mailbox.clone(), THEIRS),
    ]
}
