//! Combines process, log and screen into one verdict, with its evidence.

use jiff::Timestamp;

use super::fate::Fate;
use super::session::{Cli, MISSES, REDRAW, SETTLE, Session};
use super::story::Turn;
use crate::engine::{View, World};
use crate::model::prose::LastWords;
use crate::model::{
    Account, Activity, Billing, Failure, Fault, Loss, OwnResume, Question, Rest, Route, SessionId,
    Sighting, Tags, text,
};

/// An activity, when it began, and why we think so.
type Verdict = (Activity, Timestamp, String);

pub fn sighting(cli: &Cli, session: &Session, world: &World) -> Sighting {
    let (story, live) = (&session.story, &session.live);
    let pane = session.pane(world).filter(|_| !session.one_shot).cloned();
    let (activity, since, reason) = verdict(cli, session, world);
    let route = match (&live.route, &pane) {
        _ if session.one_shot => Route::None("it makes one turn, and takes no input".into()),
        (Some(route), _) => route.clone(),
        _ if session.id.is_none() => {
            Route::None("its log is not known, so nothing could confirm a send".into())
        }
        (None, Some(pane)) => Route::Pane(pane.clone()),
        (None, None) => Route::None(Route::NO_PANE.into()),
    };
    let is_typed_into = matches!(route, Route::Pane(_));
    let strange_layout =
        is_typed_into && live.glance.as_ref().is_some_and(|it| it.misses >= MISSES);
    let unpriced = story.model.clone().filter(|model| !world.policy.prices.knows(model));
    let is_open_ended = |it: &Failure| it.fault == Fault::UsageLimit && it.resets_at.is_none();
    let missing = [
        live.lack.map(|(lack, _)| lack.to_owned()),
        if let Route::None(why) = &route { Some(why.clone()) } else { None },
        session.unrecorded.then(|| "it keeps no log, so its spend cannot be counted".into()),
        strange_layout
            .then(|| "its screen layout is not recognised, so nothing will be typed".into()),
        unpriced.as_ref().map(|model| {
            format!("no price is known for {model}, so its tokens count at the dearest usual rates")
        }),
        activity
            .failure()
            .filter(|it| is_open_ended(it))
            .map(|_| "its engine does not say when the limit resets".into()),
        live.facts
            .as_ref()
            .filter(|facts| facts.stopped)
            .map(|_| "its process is suspended".into()),
    ];
    let cwd = story.cwd.as_ref().filter(|_| session.process.part.is_some()).unwrap_or(&session.cwd);
    let name = cwd.file_name().map_or(cli.name.to_string(), |name| name.to_string_lossy().into());
    let is_queue = matches!(route, Route::Queue(_));
    Sighting {
        engine: cli.name,
        process: session.process,
        id: session.id.clone().map(SessionId),
        continues: None,
        name: text::clip(&text::one_line(&name), 100),
        cwd: cwd.clone(),
        version: story.version.clone(),
        account: Account {
            dir: session.config.clone(),
            billing: story.billing.unwrap_or(Billing::Unknown),
        },
        provider: story.provider.clone().unwrap_or_else(|| session.provider.clone()),
        one_shot: session.one_shot,
        pane,
        route,
        transcript: session.log.as_ref().map(|log| log.path.clone()),
        progress_at: story.progress_at.max(live.helped_at),
        output_at: story.output_at,
        attached_at: session.attached_at,
        prompted_at: story.prompted_at,
        unrecorded: session.unrecorded,
        last_words: story.last_words.clone(),
        resolutions: story.resolved.clone(),
        flagged: story.flagged.clone(),
        tags: Tags {
            viewer: session.viewer,
            retry_with: story
                .retry_with
                .clone()
                .filter(|_| activity.failure().is_some() && !is_queue),
            queues: is_queue,
            is_suspended: live.facts.as_ref().is_some_and(|facts| facts.stopped),
            unpriced,
            advice: live.lack.map(|(_, advice)| advice.to_owned()),
            ..Tags::default()
        },
        resume_line: resume_line(cli, session, cwd),
        relaunch: matches!(activity, Activity::Lost(_))
            .then(|| Err(format!("{} sessions are not revived", cli.name))),
        stop_command: None,
        missing: missing.into_iter().flatten().filter(|_| activity.is_live()).collect(),
        activity,
        since,
        strange_layout,
        evidence: vec![reason],
    }
}

fn resume_line(cli: &Cli, session: &Session, cwd: &std::path::Path) -> Option<String> {
    let quoted = |text: &str| shlex::try_quote(text).ok().map(String::from);
    let id = quoted(session.id.as_ref().filter(|_| session.story.since.is_some())?)?;
    let moved = session.moved_to.as_deref().and_then(quoted);
    let setting = moved.map_or(String::new(), |dir| format!("{}={dir} ", cli.variable));
    Some(format!("cd {} && {setting}{}{id}", quoted(cwd.to_str()?)?, cli.resume))
}

fn verdict(cli: &Cli, session: &Session, world: &World) -> Verdict {
    let (story, now) = (&session.story, world.now);
    let since = story.since.unwrap_or(session.attached_at);
    let failure = failure(cli, session, world);
    match (session.live.fate, &session.live.doubt) {
        (Some(Fate::Lost(loss)), _) => {
            let reason = match loss {
                Loss::Killed => {
                    "its process is gone, in the middle of a turn or without cleaning up"
                }
                Loss::Server => "its process went with its tmux server",
                Loss::Reboot => "the machine has restarted since it began",
            };
            return (Activity::Lost(loss), now, reason.into());
        }
        (Some(Fate::Ended), _) => {
            let failure = failure.map(|(failure, _)| failure);
            let failure = failure.filter(|it| session.one_shot && !it.inherited);
            return (Activity::Ended(failure), now, "it has exited".into());
        }
        (None, Some(doubt)) => return (Activity::Unknown, since, doubt.clone()),
        // It waits for nobody, and an error of its own is told of as it exits.
        (None, None) if session.one_shot => {
            let working = Activity::Working { tool_running: !story.calls.is_empty() };
            return (working, session.attached_at, "it runs until its one turn is over".into());
        }
        (None, None) => {}
    }
    if let Some((failure, reason)) = failure {
        return (Activity::Failed(failure), since, reason);
    }
    if let Some(asking) = asking(session, world) {
        return asking;
    }
    let changed_at = story.progress_at.unwrap_or(since);
    let title_after = |pause| {
        let glance = session.live.glance.as_ref().filter(|it| it.at >= changed_at + pause);
        glance.map_or("", |glance| &glance.title)
    };
    let dialect = world.policy.dialect(cli.name);
    let working = |reason: &str| {
        (Activity::Working { tool_running: !story.calls.is_empty() }, since, reason.into())
    };
    let (rest, reason) = match &story.turn {
        _ if session.awaits_dialog(now) && session.pane(world).is_some() => {
            return working("what it waits for is not known yet");
        }
        Turn::Open if changed_at < session.attached_at => {
            (Rest::Interrupted, "its last turn was cut off before this process took it up")
        }
        Turn::Open if dialect.matches(|it| &it.ready_title, title_after(SETTLE)) => {
            (Rest::Interrupted, "its last turn stopped short with no error, as after an interrupt")
        }
        Turn::Open => return working("its log shows a turn under way"),
        _ if dialect.matches(|it| &it.busy_title, title_after(REDRAW)) => {
            return working("the title of its pane says so");
        }
        Turn::Finished => {
            let plan = story
                .plan
                .as_ref()
                .map(|(plan, _)| text::excerpt(&format!("Implement this plan?\n{plan}")));
            let words =
                plan.or(story.aside.clone()).map(LastWords::Question).or(story.words.clone());
            let words = words.unwrap_or(LastWords::Statement(String::new()));
            (Rest::Finished { words, background: false }, "its last turn finished")
        }
        Turn::Interrupted => (Rest::Interrupted, "its last turn was interrupted"),
        Turn::None | Turn::Failed { .. } => (Rest::Fresh, "no turn is on record"),
    };
    (Activity::Idle(rest), since, reason.into())
}

fn asking(session: &Session, world: &World) -> Option<Verdict> {
    let story = &session.story;
    let changed_at = story.progress_at.unwrap_or(session.attached_at);
    let calls = || story.calls.iter().filter(|_| changed_at >= session.attached_at);
    let logged =
        |asks| calls().filter(|call| call.asks == asks).find_map(|call| call.question.clone());
    let is_early = session.awaits_dialog(world.now) && session.pane(world).is_some();
    let (question, since, reason) = if let Some((since, question)) = &session.asked {
        (question.clone(), *since, "a dialog waits for an answer")
    } else if let Some(question) = logged(true).or(logged(false).filter(|_| !is_early)) {
        (question, changed_at, "its log shows a call that waits for an answer")
    } else {
        let glance = session.live.glance.as_ref().filter(|it| it.at >= changed_at + REDRAW)?;
        let View::Dialog(words) = &glance.view else { return None };
        // A viewer's dialog holds up nothing in the server.
        session.process.part.is_none().then_some(())?;
        (
            Question::on_screen(world.policy.redactor.excerpt_of_rows(words)),
            glance.since,
            "a dialog is open",
        )
    };
    Some((Activity::Asking(question), since, reason.into()))
}

fn failure(cli: &Cli, session: &Session, world: &World) -> Option<(Failure, String)> {
    let (Turn::Failed { text, codes, resets_at }, Some(at)) =
        (&session.story.turn, session.story.since)
    else {
        return None;
    };
    let verdict = world.policy.dialect(cli.name).classify(text, codes);
    let is_limit = verdict.fault == Fault::UsageLimit;
    let failure = Failure {
        id: at.to_string(),
        at,
        fault: verdict.fault,
        text: text.clone(),
        inherited: at < session.attached_at,
        resets_at: resets_at.filter(|_| is_limit),
        limit: session.story.limit.clone().filter(|_| is_limit).map(|(_, name)| name),
        own_resume: OwnResume::Unarmed,
    };
    Some((
        failure,
        format!(
            "its last turn ended in an error, {} by {}: {text}",
            verdict.fault, verdict.because
        ),
    ))
}
