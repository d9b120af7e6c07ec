//! Whether the sessions can be seen, and could be continued.

use std::collections::BTreeSet;

use super::Findings;
use crate::act::gate;
use crate::cli::brain;
use crate::cli::state::View;
use crate::host::tmux;
use crate::model::{Job, MailId, Obstacle, Route, Session, Span, State};
use crate::policy::Policy;
use crate::service::Native;

const OLDEST_TMUX: [u32; 2] = [3, 2];

/// `3.3a` is `[3, 3]`.
fn numbers(version: &str) -> Vec<u32> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

pub async fn tmux(findings: &mut Findings) {
    let fix = format!("install tmux {}.{} or later", OLDEST_TMUX[0], OLDEST_TMUX[1]);
    match tmux::version().await {
        Ok(version) if (&[0][..]..&OLDEST_TMUX[..]).contains(&&numbers(&version)[..]) => {
            findings.fail("tmux", format!("{version} is too old"), fix)
        }
        Ok(version) => findings.ok("tmux", version),
        Err(error) => findings.fail("tmux", error, fix),
    }
}

pub async fn sessions(findings: &mut Findings, view: &View, policy: &Policy) {
    for problem in view.memory.fleet.problems.keys() {
        findings.fail("seeing", problem, "clear that; if the service lacks something that this shell has, run `fleet-atc service install` from here");
    }
    let sessions: Vec<&Session> =
        view.memory.sessions.values().filter(|session| session.is_live()).collect();
    if sessions.is_empty() {
        findings.warn("sessions", "none is seen", "start an agent in tmux; if one is running, see config_dirs and tmux_sockets under [scan]");
    }
    for session in &sessions {
        typeable(findings, view, session, policy).await;
    }
    let watched = || sessions.iter().filter(|session| !session.ignored);
    let advice: BTreeSet<_> = watched().filter_map(|it| it.seen.tags.advice.as_ref()).collect();
    for advice in advice {
        let mut lacking =
            watched().filter(|it| it.seen.tags.advice.as_ref() == Some(advice)).peekable();
        let lack =
            lacking.peek().and_then(|it| it.seen.missing.first()).cloned().unwrap_or_default();
        let names: Vec<_> = lacking.map(|it| it.seen.name.as_str()).collect();
        findings.warn("engine", format!("{}: {lack}", names.join(", ")), advice);
    }
    let unpriced: BTreeSet<_> = watched().filter_map(|it| it.seen.tags.unpriced.as_ref()).collect();
    for model in unpriced {
        let detail =
            format!("none is known for {model}, so its tokens count at the dearest usual rates");
        findings.warn("price", detail, "add a [[price]] to the policy, or set budgets in tokens");
    }
    let versions: BTreeSet<_> = sessions
        .iter()
        .filter_map(|session| Some((session.seen.engine, session.seen.version.as_ref()?)))
        .collect();
    for (engine, version) in versions {
        let tested = &policy.dialect(engine).tested;
        if numbers(version) > numbers(tested) {
            let detail =
                format!("{engine} {version} is newer than {tested}, the last that was tested");
            findings.warn("version", detail, "update fleet-atc; until then, an error that it does not know is reported and not retried");
        }
    }
}

/// Runs the gate's own checks, but for a person's recent typing, which passes by itself.
async fn typeable(findings: &mut Findings, view: &View, session: &Session, policy: &Policy) {
    let who = format!("{} ({})", session.seen.name, session.key);
    let job = Job::new(MailId(0), String::new(), session, Span::ZERO);
    if session.ignored {
        findings.ok("session", format!("{who} is ignored by a rule"));
    } else if let Route::None(why) = &session.seen.route {
        findings.warn(
            "session",
            format!("{who} can be watched and not continued: {why}"),
            "run it in tmux, or as a background job",
        );
    } else if session.seen.strange_layout {
        findings.fail(
            "session",
            format!("{who} shows a prompt that is not recognised"),
            "update fleet-atc, or add a [[layout]] to the policy",
        );
    } else if session.state == State::Unknown {
        findings.warn(
            "session",
            format!("{who} is in an unknown state, so it would not be continued"),
            format!("see `fleet-atc explain {}`", session.key),
        );
    } else if let Some(held) = session.hold() {
        findings.warn("session", format!("{who} is held. {}", held.reason), &held.remedy);
    } else if view.memory.is_paused(session) {
        findings.warn("session", format!("{who} is paused"), "run `fleet-atc resume`");
    } else if session.state == State::Asking {
        findings.warn(
            "session",
            format!("{who} waits for an answer"),
            "run `fleet-atc needs --answer`",
        );
    } else if let Err(Obstacle::Blocked(why)) = gate::rehearse(&job, policy).await {
        findings.warn(
            "session",
            format!("{who} cannot be typed into now: {why}"),
            "clear that in its pane before you leave",
        );
    } else {
        findings.ok("session", format!("{who} can be continued"));
    }
}

pub async fn brains(findings: &mut Findings, view: &View, manager: &Native) {
    for (name, brain) in &view.memory.fleet.brains {
        match brain::trouble(view, manager, name, brain).await {
            None => findings.ok("brain", format!("{name} can take questions")),
            Some(why) => findings.warn(
                "brain",
                format!("{name} is off duty, since {why}; questions go to the phone"),
                format!("`fleet-atc brain setup {name}` starts it and its timer again"),
            ),
        }
    }
    let is_sound = |standing: &String| !view.memory.fleet.problems.contains_key(standing);
    for (name, standing) in view.memory.fleet.sources.iter().filter(|(_, it)| is_sound(it)) {
        findings.ok("source", format!("{name}: {standing}"));
    }
}
