//! The one place that makes a `Sighting`. An engine amends it with what only that engine knows.

use std::path::Path;

use jiff::Timestamp;

use super::error_line::ErrorLine;
use super::interpreter::{Interpreter, Verdict};
use super::session::{Cli, Exit, Session};
use super::snapshot::MISSES;
use super::state::Turn;
use crate::engine::PassInput;
use crate::model::{
    Ability, Account, Activity, Billing, Details, Failure, Fault, Loss, Route, Routes, SessionId,
    SessionKind, Sighting, Transcript, Unreachable, text,
};

pub fn of<I: Interpreter>(session: &Session<I>, cli: &Cli, pass: &PassInput) -> Sighting {
    let verdict = match session.live.exit {
        None => I::verdict(session, cli, pass),
        Some(Exit::Lost(loss)) => {
            let reason = match loss {
                Loss::Killed => I::KILLED,
                Loss::Server => "its process went with its tmux server",
                Loss::Reboot => "the machine has restarted since it began",
            };
            (Activity::Lost(loss), pass.now, reason.into())
        }
        Some(Exit::Ended) => {
            let failure = failed(session, cli, pass).and_then(|it| it.0.failure().cloned());
            let failure = failure.filter(|it| session.one_shot && !it.inherited);
            (Activity::Ended(failure), pass.now, "its process has exited".into())
        }
    };
    let is_going = session.live.missed.is_some() && session.live.exit.is_none();
    let routes = match I::routes(session, &verdict.0, pass) {
        Routes::None(Unreachable::NoPane) if is_going => Routes::none("its process has gone"),
        routes => routes,
    };
    build(session, cli, verdict, routes, pass)
}

pub fn build<I: Interpreter>(
    session: &Session<I>,
    cli: &Cli,
    (activity, since, reason): Verdict,
    routes: Routes,
    pass: &PassInput,
) -> Sighting {
    let (state, live) = (&session.state, &session.live);
    let strange_layout = !matches!(
        routes.able(Ability::Send),
        Ok(Route::Plugin(_) | Route::Server(_) | Route::Queue(_))
    ) && live.snapshot.as_deref().is_some_and(|it| it.misses >= MISSES);
    let unpriced = state.model.clone().filter(|model| !pass.policy.prices.knows(model));
    let is_suspended = live.facts.as_ref().is_some_and(|facts| facts.stopped);
    let missing = [
        live.lack.map(|(lack, _)| lack.to_owned()),
        strange_layout
            .then(|| "its screen layout is not recognised, so nothing will be typed".into()),
        unpriced.as_ref().map(|model| {
            format!("no price is known for {model}, so its tokens count at the dearest usual rates")
        }),
        is_suspended.then(|| "its process is suspended".into()),
    ];
    let cwd = state.cwd.as_ref().filter(|_| session.process.part.is_some()).unwrap_or(&session.cwd);
    let program = cli.resume.split(' ').next().unwrap_or_default();
    let billing = state.billing.unwrap_or(Billing::Unknown);
    let advice = live.lack.map(|(_, advice)| advice.to_owned());
    Sighting {
        engine: cli.name,
        process: session.process,
        id: session.id.clone().map(SessionId),
        continues: None,
        name: name(&cwd.file_name().map_or(program.into(), |name| name.to_string_lossy())),
        cwd: cwd.clone(),
        version: state.version.clone(),
        account: Account { dir: session.config.clone(), billing },
        provider: state.provider.as_ref().unwrap_or(&session.provider).clone(),
        kind: if session.one_shot { SessionKind::OneShot } else { SessionKind::Interactive },
        pane: session.pane(pass).cloned(),
        routes,
        transcript: Transcript::new(session.path().map(Into::into), session.unrecorded),
        progress_at: state.progress_at.max(live.helped_at).max(live.streamed_at),
        output_at: state.output_at,
        attached_at: session.attached_at,
        prompted_at: state.prompted_at,
        last_words: state.last_words.clone(),
        resolutions: state.resolved.clone(),
        flagged: state.flagged.clone(),
        details: Details {
            viewer: session.viewer,
            is_suspended,
            strange_layout,
            unpriced,
            advice,
            repetition: state.repetition(),
            wait_shown: session.wait_shown(),
            prompt_digest: state.prompt_digest.clone(),
            compacted_at: state.compacted_at,
            quota: state.quota.as_deref().map(|it| it.windows.clone()).unwrap_or_default(),
            overage: session.overage(),
            ..Details::default()
        },
        resume_line: None,
        relaunch: None,
        stop_command: None,
        missing: missing.into_iter().flatten().filter(|_| activity.is_live()).collect(),
        activity,
        since,
        evidence: vec![reason],
    }
}

pub fn name(words: &str) -> String {
    text::clip(&text::one_line(words), 100)
}

/// For a person to run. `words` are the conversation's id, and any flags.
pub fn resume_line(cli: &Cli, cwd: &Path, config: Option<&str>, words: &[&str]) -> Option<String> {
    let quoted = |text| shlex::try_quote(text).ok();
    let setting = config.and_then(quoted).map(|dir| format!("{}={dir} ", cli.variable));
    let setting = setting.unwrap_or_default();
    let words = shlex::try_join(words.iter().copied()).ok()?;
    Some(format!("cd {} && {setting}{}{words}", quoted(cwd.to_str()?)?, cli.resume))
}

/// If its transcript ends in an error.
pub fn failed<I>(session: &Session<I>, cli: &Cli, pass: &PassInput) -> Option<Verdict> {
    let state = &session.state;
    let (Turn::Failed(error), Some(at)) = (&state.turn, state.since) else { return None };
    let (mut failure, because) = classed(error, at, cli, pass);
    let met = state.limit.as_ref().filter(|_| failure.fault == Fault::UsageLimit);
    failure.limit = failure.limit.or(met.map(|(_, name)| name.clone()));
    (failure.inherited, failure.own_resume) = (at < session.attached_at, state.own_resume);
    let reason =
        format!("its last turn ended in an error, {} by {because}: {}", failure.fault, error.text);
    Some((Activity::Failed(failure), at, reason))
}

/// What the error itself says, and what decided its class.
pub fn classed(error: &ErrorLine, at: Timestamp, cli: &Cli, pass: &PassInput) -> (Failure, String) {
    let dialect = pass.policy.dialect(cli.name);
    let class = dialect.classify(&error.text, &error.codes);
    let advice = dialect.context_advice.iter().filter(|_| class.fault == Fault::Context);
    let is_limit = class.fault == Fault::UsageLimit;
    let failure = Failure {
        id: error.id.clone().unwrap_or_else(|| at.to_string()),
        at,
        fault: class.fault,
        text: advice.fold(error.text.clone(), |text, advice| format!("{text} · {advice}")),
        resets_at: error.resets_at.filter(|_| is_limit),
        unzoned_reset: error.unzoned_reset.filter(|_| is_limit),
        limit: error.limit.clone(),
        ..Failure::default()
    };
    (failure, class.because)
}
