//! How the shared code is to read a session that has a registry file, or ought to.

use std::path::PathBuf;

use jiff::Timestamp;

use super::asked::Reader;
use super::session::{ByRegistry, Session};
use super::team::Teammate;
use super::{CLI, fold, invocation, routes, screen, upgrade, verdict};
use crate::engine::shared::exit::{SERVER_LINGERS, is_gone, is_hung_up};
use crate::engine::shared::{
    Cli, Clues, Interpreter, MISSES, REDRAW, SETTLE, Schedule, Signs, Snapshot, Verdict,
};
use crate::engine::{PassInput, Reading, View};
use crate::host::process::{self, Environment, Facts};
use crate::host::screen::Screen;
use crate::model::{Activity, Billing, Routes, Span};
use crate::policy::Dialect;

/// A dialog is on the screen this soon after the registry tells of it.
const DRAWN: Span = Span::millis(100);
/// The notice of paid usage stays this long, and may have to wait for others.
const OVERAGE_SHOWS: Span = Span::secs(6);
/// A one-shot run exits this soon after it has removed its registry file.
const EXITS_WITHIN: Span = Span::secs(2);

/// A server exits with its last pane, and has then taken nothing along. So its death explains an
/// exit only if it had a reason to live on, and it or the pane went first.
pub fn note_company(session: &mut Session, has_company: bool) {
    let Some(Facts { id, leader, .. }) = session.live.facts else { return };
    let (server, own) = (session.server, &mut session.own.live);
    if own.registered.is_some() {
        let group = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(id.pid)));
        let under_a_shell = group.is_ok_and(|group| group.as_raw() != leader);
        // A run that has been detached outlives the server.
        let is_detached = session.one_shot && (is_gone(server) || is_hung_up(Some(leader)));
        own.is_tenant =
            !is_detached && (under_a_shell || has_company || (own.is_tenant && is_gone(server)));
    } else if session.live.doubt.is_none() && !is_gone(server) {
        own.is_tenant = own.is_tenant && is_hung_up(Some(leader));
    }
}

/// It is on a subscription that may be used up, and has just had a reply.
fn may_show_overage(session: &Session, now: Timestamp) -> bool {
    let has_room = session.own.live.plugin.as_deref().is_some_and(|it| it.has_quota_left());
    session.state.billing == Some(Billing::Subscription)
        && !has_room
        && session.state.progress_at.is_some_and(|at| now < at + OVERAGE_SHOWS.times(6.0))
}

impl Interpreter for ByRegistry {
    const KILLED: &str = "its process is gone, and left its registry file behind";

    fn prepare(session: &mut Session, facts: &Facts, environment: &Environment) {
        let command = process::command(facts.id.pid);
        let (arguments, config) = (invocation::arguments(&command), &session.config);
        let is_direct = session.provider.split(':').next() == Some("api.anthropic.com");
        if let Some(provider) = invocation::cloud(environment).or(is_direct.then_some(CLI.provider))
        {
            session.provider = provider.into();
        }
        session.id = invocation::conversation(&arguments).map(String::from);
        session.unrecorded =
            invocation::is_unrecorded(&arguments, environment, config, &session.cwd);
        session.own.is_single_turn = session.one_shot;
        session.own.teammate = Teammate::of(&arguments, config);
    }

    fn read(session: &mut Session, _: &Cli, pass: &PassInput, reading: &mut Reading) {
        if !session.own.superseded {
            session.read_transcripts(pass, reading);
        }
    }

    fn files(session: &Session) -> Vec<PathBuf> {
        let report = session.own.live.plugin.as_deref().map(|it| it.path());
        let registry = session.own.live.registered.map(|_| session.registry_path());
        session.files().map(|it| it.path.clone()).chain(registry).chain(report).collect()
    }

    fn is_vouched_for(session: &Session) -> bool {
        session.own.live.registered.is_some()
    }

    /// A hang-up or a shutdown lets the CLI clean up just as `/exit` does, so a missing registry
    /// file does not prove that anybody meant it to end.
    fn clues(session: &Session) -> Option<Clues> {
        let registry = session.registry_path();
        let is_left = registry.exists() || session.token.as_ref().is_some_and(|key| key.exists());
        // A one-shot run is busy until it exits, and may take the last pane of its server along.
        let status = session.registry().and_then(|registry| registry.status.as_deref());
        let was_busy = status == Some("busy") && !session.one_shot;
        let (is_tenant, last) = (session.own.live.is_tenant, session.live.facts.as_ref());
        let is_with_pane = is_tenant && !is_left && is_hung_up(last.map(|it| it.leader));
        let is_done = session.one_shot && session.run_ended_at().is_some();
        (session.id.is_some() && !is_done).then_some(Clues {
            needed_server: is_tenant || (was_busy && !is_left),
            was_killed: is_left,
            settle_in: if is_with_pane { SERVER_LINGERS } else { Span::ZERO },
        })
    }

    /// A one-shot run is about to exit, or a turn in a team to count as over.
    fn is_about_to_change(session: &Session, now: Timestamp) -> bool {
        let own = &session.own.live;
        let is_exiting =
            session.one_shot && session.live.exit.is_none() && own.registered.is_none();
        let is_near = |at: Timestamp| (at - SETTLE..at).contains(&now);
        (is_exiting && own.registered_at.is_some_and(|at| (at..at + EXITS_WITHIN).contains(&now)))
            || (session.is_in_team() && fold::over_at(&session.state).is_some_and(is_near))
    }

    /// It has just begun to wait, and its screen does not say for what yet.
    fn awaits_dialog(session: &Session, now: Timestamp) -> bool {
        let since = session.status_since();
        let is_new = (since - SETTLE..since + SETTLE).contains(&now);
        is_new && session.status() == Some("waiting") && session.question().is_none()
    }

    /// A session that is understood from its files has its screen read once, and then only for the
    /// words of a dialog.
    fn schedule(session: &Session, now: Timestamp) -> Schedule {
        let (last, since) = (session.live.snapshot.as_deref(), session.status_since());
        let pace = |is_lively| Span::secs(if is_lively { 1 } else { 15 });
        match session.status() {
            _ if session.parked_job().is_some() || session.own.superseded => Schedule::Never,
            _ if session.is_in_team() => {
                let is_over = fold::over_at(&session.state).is_some();
                let is_lively = !(is_over && last.is_some_and(Snapshot::is_calm));
                Schedule::AfterAndEvery(session.changed_at(), pace(is_lively))
            }
            // Every turn looks like this until its prompt has been read.
            Some("busy")
                if session.may_be_busy_for_others() && now > session.changed_at() + REDRAW =>
            {
                let changed_at = session.changed_at();
                let is_lively = now < changed_at + SETTLE.times(4.0);
                Schedule::AfterAndEvery(changed_at, pace(is_lively))
            }
            Some("busy" | "idle" | "shell") if may_show_overage(session, now) => {
                Schedule::Every(OVERAGE_SHOWS.times(0.3))
            }
            Some("busy") => Schedule::Never,
            _ if Self::awaits_dialog(session, now) && now < since + DRAWN => Schedule::Never,
            _ if Self::awaits_dialog(session, now) => Schedule::Every(DRAWN),
            // One prompt or page can follow another with no change in the registry.
            Some("waiting") => {
                let dialog = session.question().and_then(|it| it.dialog.as_ref());
                let has_more =
                    dialog.is_some_and(|it| it.paged) || session.open_calls().count() > 1;
                Schedule::AfterAndEvery(since, pace(has_more || now < since + Span::secs(5)))
            }
            None => Schedule::Every(Span::secs(5)),
            Some(_) => match last {
                _ if session.live.known_layout && session.transcript.is_some() => Schedule::Never,
                Some(last) if !session.live.known_layout => match last.misses < MISSES {
                    true => Schedule::Every(Span::secs(2)),
                    false => Schedule::AfterAndEvery(since, pace(false)),
                },
                _ => Schedule::After(since),
            },
        }
    }

    fn expects_prompt(session: &Session) -> bool {
        matches!(session.status(), Some("idle" | "shell"))
    }

    fn signs(screen: &Screen, view: &View, dialect: &Dialect) -> Signs {
        Signs {
            banners: screen::banners(screen, dialect),
            is_working: matches!(view, View::Prompt { rows, .. } if screen::is_working(screen, rows, dialect)),
            waits_for_lead: screen.lines().any(|row| dialect.matches(|it| &it.waits_for_lead, row)),
            offers_plan: false,
            is_in_overage: matches!(view, View::Prompt { rows, .. } if screen::is_in_overage(screen, rows, dialect)),
        }
    }

    fn read_dialog(session: &mut Session, screen: &Screen, cli: &Cli, pass: &PassInput) {
        if session.status() == Some("waiting") {
            let (dialect, redactor) = (pass.policy.dialect(cli.name), &pass.policy.redactor);
            let since = session.status_since();
            let reader = Reader { dialect, redactor, config: &session.config, since };
            let asked = reader.read(screen, session.open_calls(), session.question().cloned());
            session.asked = asked.map(|question| (since, question));
        }
    }

    fn verdict(session: &Session, _: &Cli, pass: &PassInput) -> Verdict {
        verdict::of(session, pass)
    }

    fn routes(session: &Session, activity: &Activity, pass: &PassInput) -> Routes {
        routes::of(session, activity, pass)
    }

    fn restore(json: &str) -> Option<Session> {
        serde_json::from_str(json).ok().or_else(|| upgrade::session(json))
    }

    fn version(session: &Session) -> Option<u64> {
        Some(session.version())
    }
}
