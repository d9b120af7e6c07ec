//! Whether the sessions can be seen, and could be continued.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::{Finding, Findings, fail, ok, warn};
use crate::act::gate;
use crate::cli::brain;
use crate::cli::look::Look;
use crate::engine::plugin;
use crate::host::tmux;
use crate::model::{Ability, Obstacle, State, Unreachable};
use crate::policy::Policy;
use crate::service::Native;
use crate::view::{Detail, SessionView};

/// Their panes are captured in a few calls.
const AT_ONCE: usize = 250;
const OLDEST_TMUX: [u32; 2] = [3, 2];

/// `3.3a` is `[3, 3]`.
fn numbers(version: &str) -> Vec<u32> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}

/// `sees_all` is whether the scan has missed nothing, as it says it has if it needs tmux and finds none.
pub async fn tmux(sees_all: bool) -> Finding {
    let fix = format!("install tmux {}.{} or later", OLDEST_TMUX[0], OLDEST_TMUX[1]);
    match tmux::version().await {
        Ok(version) if (&[0][..]..&OLDEST_TMUX[..]).contains(&&numbers(&version)[..]) => {
            fail(format!("{version} is too old"), fix)
        }
        Ok(version) => ok(version),
        Err(tmux::Error::NotInstalled) if sees_all => {
            ok("it is not installed, and no session needs it")
        }
        Err(error) => fail(error, fix),
    }
}

pub async fn sessions(findings: &mut Findings, view: &Look, policy: &Policy) {
    let fix = "clear that; if the service lacks something that this shell has, run `fleet-atc service install` from here";
    findings.add("seeing", view.unseen.iter().map(|problem| fail(problem, fix)));
    let sessions =
        Vec::from_iter(view.sessions.iter().filter_map(|it| Some((it, it.detail.as_deref()?))));
    if sessions.is_empty() {
        let fix =
            "start an agent; if one is running, see config_dirs and tmux_sockets under [scan]";
        findings.add("sessions", [warn("none is seen", fix)]);
    }
    for some in sessions.chunks(AT_ONCE) {
        let checks = some.iter().map(|(session, detail)| typeable(session, detail, policy));
        findings.add("session", join_all(checks).await);
    }
    let watched = || sessions.iter().filter(|(session, _)| !session.ignored);
    let mut lacking = BTreeMap::new();
    for (session, [lack, advice]) in
        watched().filter_map(|(it, of)| Some((it, of.advice.as_ref()?)))
    {
        lacking.entry(advice).or_insert((lack, Vec::new())).1.push(session.name.as_str());
    }
    for (advice, (lack, names)) in lacking {
        findings.add("engine", [warn(format!("{}: {lack}", names.join(", ")), advice)]);
    }
    let unpriced: BTreeSet<_> = watched().filter_map(|(_, it)| it.unpriced.as_ref()).collect();
    for model in unpriced {
        let detail =
            format!("none is known for {model}, so its tokens count at the dearest usual rates");
        let fix = "add a [[price]] to the policy, or set budgets in tokens";
        findings.add("price", [warn(detail, fix)]);
    }
    let versions: BTreeSet<_> =
        sessions.iter().filter_map(|(it, _)| Some((it.engine, it.version.as_ref()?))).collect();
    for (engine, version) in versions {
        let tested = &policy.dialect(engine).tested;
        if numbers(version) > numbers(tested) {
            let detail =
                format!("{engine} {version} is newer than {tested}, the last that was tested");
            let fix = "update fleet-atc; until then, an error that it does not know is reported and not retried";
            findings.add("version", [warn(detail, fix)]);
        }
    }
}

/// Runs the gate's own checks, but for a person's recent typing, which passes by itself.
async fn typeable(session: &SessionView, detail: &Detail, policy: &Policy) -> Finding {
    let who = format!("{} ({})", session.name, session.key);
    if session.ignored {
        ok(format!("{who} is ignored by a rule"))
    } else if let Err(why) = detail.recipient.routes.able(Ability::Send) {
        let fix = match why {
            Unreachable::HoldsMessages(_) => plugin::ADVICE,
            _ => "run it in tmux",
        };
        warn(format!("{who} can be watched and not continued: {why}"), fix)
    } else if detail.has_strange_layout && session.via.as_deref() == Some("pane") {
        let fix = "update fleet-atc, or add a [[layout]] to the policy";
        fail(format!("{who} shows a prompt that is not recognised"), fix)
    } else if session.state == State::Unknown {
        let fix = format!("see `fleet-atc explain {}`", session.key);
        warn(format!("{who} is in an unknown state, so it would not be continued"), fix)
    } else if let Some([reason, remedy]) = &detail.ceiling {
        warn(format!("{who} is held. {reason}"), remedy)
    } else if session.paused {
        warn(format!("{who} is paused"), "run `fleet-atc resume`")
    } else if session.state == State::Asking {
        let fix = match detail.recipient.routes.can(Ability::Answer) {
            true => "run `fleet-atc needs --answer`",
            false => "answer it where it runs",
        };
        warn(format!("{who} waits for an answer"), fix)
    } else if let Err(Obstacle::Blocked(why)) = gate::rehearse(&detail.recipient, policy).await {
        let fix = "clear that in its pane before you leave";
        warn(format!("{who} cannot be typed into now: {why}"), fix)
    } else {
        ok(format!(
            "{who} can be continued, through {}",
            detail.route.as_deref().unwrap_or_default()
        ))
    }
}

pub async fn brains(findings: &mut Findings, view: &Look, manager: &Native) {
    for brain in &view.brains {
        let name = &brain.status.name;
        let fix = format!("`fleet-atc brain setup {name}` starts it and its timer again");
        let off = |why| format!("{name} is off duty, since {why}; questions go to the phone");
        let finding = match brain::checked(view, manager, brain).await.problem {
            None => ok(format!("{name} can take questions")),
            Some(why) => warn(off(why), fix),
        };
        findings.add("brain", [finding]);
    }
    let sound = view.sources.iter().filter(|(_, standing)| !view.unseen.contains(standing));
    findings.add("source", sound.map(|(name, standing)| ok(format!("{name}: {standing}"))));
}
