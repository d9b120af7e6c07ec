//! Combines process, registry, transcript and screen into one verdict, with its evidence.

use std::sync::Arc;

use jiff::Timestamp;

use super::digest::{Digest, ErrorLine, Last, SETTLE};
use super::fate::Fate;
use super::glance::MISSES;
use super::launch;
use super::registry::Registry;
use super::session::Session;
use crate::engine::{View, World, reset};
use crate::model::{
    Account, Activity, Billing, EngineName, Failure, Fault, Launch, Loss, OwnResume, Question,
    Rest, Route, SessionId, Sighting, Span, Tags, text,
};

/// How long a dialog is left unreported while tmux does not show it.
const SCREEN_WITHIN: Span = Span::secs(30);
/// A one-shot run that is still there this long after its turn is judged like any other session.
const LINGERS: Span = Span::secs(10);
/// Two looks this far apart that show no turn are more than a redraw.
const CALM_FOR: Span = Span::secs(1);

/// An activity, when it began, and why we think so.
type Verdict = (Activity, Timestamp, String);

pub fn sighting(session: &Session, world: &World) -> Sighting {
    let registry = session.registry.as_ref();
    let digest = session.digest();
    let pane =
        session.live.facts.as_ref().and_then(|facts| world.panes.get(&facts.leader)).cloned();
    let (activity, since, reason) = verdict(session, world);
    let strange_layout = session.live.glance.as_ref().is_some_and(|glance| glance.misses >= MISSES);
    let route = match (obstacle(session, &activity), registry.filter(|r| r.is_job()), &pane) {
        (Some(reason), ..) => Route::None(reason.into()),
        (None, Some(job), _) => (job.messaging_socket_path.clone())
            .map_or(Route::None("it is a background job with no socket".into()), Route::Socket),
        (None, None, Some(pane)) => Route::Pane(pane.clone()),
        (None, None, None) => Route::None(Route::NO_PANE.into()),
    };

    let mut missing = Vec::new();
    if let (Route::None(reason), true) = (&route, activity.is_live()) {
        missing.push(reason.clone());
    }
    if session.transcript.is_none() && session.prompted_at().is_some() && activity.is_at_prompt() {
        missing.push("its transcript has not been found".into());
    }
    if strange_layout {
        missing.push("its screen layout is not recognised, so nothing will be typed".into());
    }
    if session.live.facts.as_ref().is_some_and(|facts| facts.stopped) {
        missing.push("its process is suspended".into());
    }
    let status =
        session.status().map(|status| match registry.and_then(|r| r.waiting_for.as_ref()) {
            Some(what) => format!("its registry file says {status} ({what})"),
            None => format!("its registry file says {status}"),
        });
    let digests = session.transcript.iter().chain(&session.subagents).map(|file| &file.digest);
    let finished = matches!(activity, Activity::Idle(Rest::Finished { .. })).then_some(since);
    let mate = session.teammate.as_ref();
    let name = registry.and_then(|r| r.name.clone()).or(mate.map(|mate| mate.name.clone()));
    let name = name.filter(|name| !name.trim().is_empty());
    let name = name.unwrap_or_else(|| {
        session.cwd.file_name().unwrap_or("claude".as_ref()).to_string_lossy().into_owned()
    });
    let resumable = session.transcript.as_ref().and_then(|file| file.path.file_stem()?.to_str());
    let config = session.own_config.then_some(session.config.as_path());
    let job = registry.filter(|registry| registry.is_job()).and_then(|job| job.job_id.as_deref());
    Sighting {
        engine: EngineName::ClaudeCode,
        process: session.process,
        id: session.id().map(|id| SessionId(id.to_owned())),
        continues: session.moved_from.clone().map(SessionId),
        name: text::clip(&text::one_line(&name), 100),
        cwd: session.cwd.clone(),
        version: registry.and_then(|r| r.version.clone()),
        account: Account {
            dir: session.config.clone(),
            billing: digest.and_then(|digest| digest.billing).unwrap_or(Billing::Unknown),
        },
        provider: session.provider.clone(),
        one_shot: session.is_one_shot(),
        pane,
        route,
        transcript: session.transcript.as_ref().map(|file| file.path.clone()),
        resolutions: digests.clone().flat_map(|digest| digest.resolved.clone()).collect(),
        progress_at: digests.filter_map(|digest| Some(digest.last.as_ref()?.1)).max(),
        output_at: digest.and_then(|digest| digest.output_at).max(finished),
        attached_at: session.attached_at,
        prompted_at: digest.and_then(|digest| digest.prompted_at),
        unrecorded: session.unrecorded,
        last_words: digest.and_then(|digest| digest.last_words.clone()),
        flagged: digest.map(|digest| digest.flagged.clone()).unwrap_or_default(),
        tags: Tags {
            is_named: registry.is_some_and(|r| r.name_source.as_deref() == Some("user")),
            is_suspended: session.live.facts.as_ref().is_some_and(|facts| facts.stopped),
            lead: mate.map(|mate| SessionId(mate.lead.clone())),
            ..Tags::default()
        },
        resume_line: resumable
            .and_then(|id| launch::resume_line(id, &session.flags, &session.cwd, config)),
        relaunch: matches!(activity, Activity::Lost(_))
            .then(|| relaunch(session, resumable))
            .flatten(),
        stop_command: job.zip(session.live.origin.as_ref()).map(|(job, (_, environment))| {
            Arc::new(launch::stop_job(session.process.pid, job, environment, config))
        }),
        activity,
        since,
        strange_layout,
        evidence: status.into_iter().chain([reason]).collect(),
        missing,
    }
}

fn relaunch(session: &Session, resumable: Option<&str>) -> Option<Result<Arc<Launch>, String>> {
    let (command, environment) = session.live.origin.as_ref()?;
    Some(if session.teammate.is_some() {
        Err("it is a teammate, which only its lead can start".into())
    } else if session.is_one_shot() || session.registry.as_ref().is_some_and(Registry::is_job) {
        Err("it is not an interactive session".into())
    } else {
        launch::resume(command, environment, &session.cwd, resumable).map(Arc::new)
    })
}

fn obstacle(session: &Session, activity: &Activity) -> Option<&'static str> {
    let is_known =
        session.registry.is_some() || session.teammate.is_some() || session.transcript.is_some();
    if session.is_one_shot() {
        Some("it runs in print mode, which takes no input")
    } else if !is_known {
        Some("it has no registry file, so its state and transcript are not known")
    } else if session.parked_job().is_some() {
        Some("its pane shows the agents view or another session")
    } else if session.unrecorded || (session.transcript.is_none() && activity.failure().is_some()) {
        Some("it keeps no transcript, so nothing could confirm a send")
    } else {
        None
    }
}

fn verdict(session: &Session, world: &World) -> Verdict {
    let since = session.status_since();
    match (session.live.fate, &session.live.doubt, session.status()) {
        (Some(Fate::Lost(loss)), ..)
            if !session.is_one_shot() || run_ended_at(session).is_none() =>
        {
            let reason = match loss {
                Loss::Killed => "its process is gone, and left its registry file behind",
                Loss::Server => "its process went with its tmux server",
                Loss::Reboot => "the machine has restarted since it began",
            };
            (Activity::Lost(loss), world.now, reason.into())
        }
        (Some(_), ..) => {
            let failure = failed(session, world).map(|(failure, _)| failure);
            let failure = failure.filter(|it| session.is_one_shot() && !it.inherited);
            (Activity::Ended(failure), world.now, "its process has exited".into())
        }
        (None, Some(doubt), _) => (Activity::Unknown, since, doubt.clone()),
        _ if session.parked_job().is_some() => (
            Activity::Unknown,
            since,
            "it has moved its conversation to a background job that is not running".into(),
        ),
        // An error of its own is told of as it exits.
        (None, None, None | Some("idle" | "shell"))
            if session.is_single_turn
                && session.is_one_shot()
                && run_ended_at(session).is_none_or(|at| world.now < at + LINGERS) =>
        {
            working(session, "it runs until its one turn is over")
        }
        _ if session.is_in_team() && !session.is_one_shot() => in_team(session, world),
        (None, None, Some("busy")) => working(session, "a turn is under way"),
        (None, None, Some("waiting")) => waiting(session, world),
        (None, None, Some(status @ ("idle" | "shell"))) => {
            at_rest(session, status == "shell", world)
        }
        (None, None, Some(_)) => {
            (Activity::Unknown, since, "that status is not one we know".into())
        }
        (None, None, None) => {
            let reason = match session.id() {
                Some(_) => "no registry file gives its status",
                None => "there is only its screen to go by",
            };
            let shown = unregistered(session, world).filter(|_| session.registry.is_none());
            shown.unwrap_or((Activity::Unknown, since, reason.into()))
        }
    }
}

fn working(session: &Session, reason: &str) -> Verdict {
    // A call that had to be approved is not in the transcript while it runs.
    let is_approved =
        session.asked.as_ref().is_some_and(|(at, _)| Some(*at) > session.last_message_at());
    let tool_running = is_approved || session.open_calls().next().is_some();
    (Activity::Working { tool_running }, session.status_since(), reason.into())
}

fn is_settled(session: &Session, world: &World) -> bool {
    let changed_at = session.changed_at();
    !(changed_at - SETTLE..=changed_at + SETTLE).contains(&world.now)
}

fn is_over(digest: &Digest, now: Timestamp) -> bool {
    digest.over_at().is_some_and(|at| now >= at)
}

/// When the turn of a one-shot run came to its end, if it has.
fn run_ended_at(session: &Session) -> Option<Timestamp> {
    session
        .digest()?
        .over_at()
        .and(session.last_message_at())
        .filter(|at| *at >= session.attached_at)
}

/// For a teammate, and for a lead whose registry file may say `busy` only because of one.
fn in_team(session: &Session, world: &World) -> Verdict {
    let (glance, now) = (session.fresh_glance(), world.now);
    let at_work = |reason: &str| {
        let (activity, since, reason) = working(session, reason);
        (
            activity,
            session.digest().and_then(|it| it.turn_at).map_or(since, |at| at.max(since)),
            reason,
        )
    };
    // A lead's registry file tells of its dialogs.
    if let Some(glance) = glance.filter(|_| session.teammate.is_some()) {
        let words = match &glance.view {
            _ if glance.waits_for_lead => {
                Some("It waits for an answer in the pane of its lead.".into())
            }
            View::Dialog(words) => Some(world.policy.redactor.excerpt_of_rows(words)),
            _ => None,
        };
        if let Some(question) = words.map(Question::on_screen) {
            return (
                Activity::Asking(question),
                glance.since,
                "its screen shows that it waits".into(),
            );
        }
    }
    let is_helping = |it: &Digest| {
        it.last.as_ref().is_some_and(|(_, at)| *at >= session.attached_at) && !is_over(it, now)
    };
    // An interrupt before the first byte of a reply leaves no line.
    let has_stopped = glance
        .is_some_and(|it| it.is_calm() && it.at > it.since.max(session.changed_at()) + CALM_FOR);
    if session.subagents.iter().any(|it| is_helping(&it.digest)) {
        at_work("a subagent of its own is at work")
    } else if glance.is_some_and(|it| it.is_working) {
        at_work("its screen shows a turn under way")
    } else if has_stopped || session.digest().is_some_and(|it| is_over(it, now)) {
        at_rest(session, false, world)
    } else {
        at_work("the end of its turn is not in its transcript")
    }
}

/// With no registry file a dialog or an error is still told of. Where there is a transcript, and so
/// a route, it has to bear out the error on the screen.
fn unregistered(session: &Session, world: &World) -> Option<Verdict> {
    match by_screen(session, world)? {
        (Activity::Failed(_), ..) if session.transcript.is_some() => {
            failed(session, world).map(as_verdict)
        }
        verdict => Some(verdict),
    }
}

fn at_rest(session: &Session, background: bool, world: &World) -> Verdict {
    // The status turns busy only after the time of the prompt is written, and a short turn can be
    // over before any of it is in the transcript. The turn before says nothing of either.
    let unrecorded = session.prompted_at().filter(|&at| Some(at) > session.last_message_at());
    if let Some(prompted_at) = unrecorded.filter(|_| !is_settled(session, world)) {
        let (activity, since, reason) =
            working(session, "its latest turn is not yet in its transcript");
        return (activity, since.max(prompted_at), reason);
    }
    if let Some(verdict) = failed(session, world).map(as_verdict) {
        return verdict;
    }
    let Some((digest, (last, at))) =
        session.digest().and_then(|digest| Some((digest, digest.last.as_ref()?)))
    else {
        let on_screen =
            by_screen(session, world).filter(|(activity, ..)| activity.failure().is_some());
        let fresh =
            (Activity::Idle(Rest::Fresh), session.status_since(), "no turn is on record".into());
        return on_screen.filter(|_| session.transcript.is_none()).unwrap_or(fresh);
    };
    let settled = is_settled(session, world) || *at < session.attached_at;
    let (rest, reason) = match last {
        Last::Interrupt => (Rest::Interrupted, "its last turn was interrupted"),
        Last::Summary => (Rest::Fresh, "its conversation was compacted"),
        Last::Reply { words, ended }
            if *ended
                || (settled && digest.open.is_empty())
                || (session.is_in_team() && is_over(digest, world.now)) =>
        {
            (Rest::Finished { words: words.clone(), background }, "its last turn finished")
        }
        _ if settled => {
            (Rest::Interrupted, "its last turn stopped short with no error, as after an interrupt")
        }
        _ => return working(session, "the end of its turn is not yet in its transcript"),
    };
    (Activity::Idle(rest), *at, reason.into())
}

fn failed(session: &Session, world: &World) -> Option<(Failure, String)> {
    let digest = session.digest()?;
    let (Last::Error(error), at) = digest.last.as_ref()? else { return None };
    let ErrorLine { id, text, codes, resets_at, limit } = error.clone();
    let verdict = world.policy.dialect(EngineName::ClaudeCode).classify(&text, &codes);
    let reason =
        format!("its last message is an error, {} by {}: {text}", verdict.fault, verdict.because);
    let failure = Failure {
        id,
        at: *at,
        fault: verdict.fault,
        text,
        inherited: *at < session.attached_at,
        resets_at: resets_at.filter(|_| verdict.fault == Fault::UsageLimit),
        limit,
        own_resume: digest.own_resume,
    };
    Some((failure, reason))
}

fn as_verdict((failure, reason): (Failure, String)) -> Verdict {
    let at = failure.at;
    (Activity::Failed(failure), at, reason)
}

fn waiting(session: &Session, world: &World) -> Verdict {
    let since = session.status_since();
    let waiting_for =
        session.registry.as_ref().and_then(|r| r.waiting_for.as_deref()).unwrap_or("a dialog");
    let glance = session.live.glance.as_ref().filter(|glance| glance.at >= since);
    let dialog = glance.and_then(|glance| match &glance.view {
        View::Dialog(words) => Some(world.policy.redactor.excerpt_of_rows(words)),
        _ => None,
    });
    let leader = session.live.facts.as_ref().map(|facts| facts.leader);
    let has_pane = leader.is_some_and(|leader| world.panes.contains_key(&leader));
    let recorded = match waiting_for {
        "input needed" | "permission prompt" if let Some(question) = session.question() => {
            Some(question.clone())
        }
        "input needed" | "permission prompt" if has_pane && session.awaits_dialog(world.now) => {
            None
        }
        "input needed" => session
            .open_calls()
            .filter(|call| call.is_question())
            .find_map(|call| call.question.clone()),
        "permission prompt" => permission(session, dialog.as_deref()),
        _ => match failed(session, world).filter(|(failure, _)| failure.fault == Fault::UsageLimit)
        {
            // The menu that a limit opens is part of the limit.
            Some(limit) => return as_verdict(limit),
            None => None,
        },
    };
    let (question, reason) = match recorded {
        Some(question) => (question, "a tool call waits for an answer"),
        None if (since..=since + SETTLE).contains(&world.now) => {
            let reason = "what it waits for is not known yet";
            // The daemon before this one may have known, and its need has to stay open.
            return match session.live.found_at > Some(since) {
                true => (Activity::Unknown, since, reason.into()),
                false => working(session, reason),
            };
        }
        // A need in vague words would be replaced by another as soon as the screen has been read.
        None if glance.is_none()
            && (has_pane || world.is_blind)
            && session
                .live
                .found_at
                .is_some_and(|at| world.now < at.max(since) + SCREEN_WITHIN) =>
        {
            return (
                Activity::Unknown,
                since,
                "it waits for something, and its screen has not been read yet".into(),
            );
        }
        None => {
            let text = dialog.unwrap_or_else(|| format!("it is waiting: {waiting_for}"));
            (Question::on_screen(text), "a dialog is open")
        }
    };
    (Activity::Asking(question), since, reason.into())
}

/// For a menu that cannot be read. A running call looks like a waiting one, and only words can tell.
fn permission(session: &Session, dialog: Option<&str>) -> Option<Question> {
    let calls = session.open_calls().filter(|call| !call.is_delegation() && !call.is_question());
    let mut asked: Vec<&Question> = calls.filter_map(|call| call.question.as_ref()).collect();
    let mark = |question: &Question| {
        question.dialog.as_ref().map(|dialog| text::squeezed(dialog.mark.words()))
    };
    if asked.len() > 1 || dialog.is_some() {
        let shown = text::squeezed(&dialog?.replace('│', ""));
        let marks = asked.iter().filter_map(|question| mark(question));
        let longest = marks.filter(|mark| shown.contains(mark)).max_by_key(String::len)?;
        asked.retain(|question| mark(question).as_ref() == Some(&longest));
    }
    let mut question = (*asked.first()?).clone();
    // Two edits of one file look alike, so nobody can be sure which of them a yes would approve.
    let is_certain = asked.iter().all(|other| other.text == question.text);
    question.dialog.iter_mut().for_each(|dialog| dialog.whole &= is_certain);
    Some(question)
}

/// The fallback where there are no files. It can report, and never leads to typing.
fn by_screen(session: &Session, world: &World) -> Option<Verdict> {
    let glance =
        session.live.glance.as_ref().filter(|glance| glance.at >= session.status_since())?;
    let (redactor, at) = (&world.policy.redactor, glance.since);
    if let View::Dialog(words) = &glance.view {
        let question = Question::on_screen(redactor.excerpt_of_rows(words));
        return Some((Activity::Asking(question), at, "its screen shows a dialog".into()));
    }
    let dialect = world.policy.dialect(EngineName::ClaudeCode);
    let (banner, verdict) = glance.banners.iter().find_map(|banner| {
        let verdict = dialect.classify_banner(banner)?;
        (verdict.fault != Fault::Unknown || banner.starts_with("API Error"))
            .then_some((banner, verdict))
    })?;
    let failure = Failure {
        id: at.to_string(),
        at,
        fault: verdict.fault,
        text: redactor.excerpt(banner),
        inherited: false,
        resets_at: reset::resolve(banner, at, &world.policy.zone)
            .filter(|_| verdict.fault == Fault::UsageLimit),
        limit: None,
        own_resume: OwnResume::Unarmed,
    };
    Some(as_verdict((
        failure,
        format!("its screen shows an error, {} by {}", verdict.fault, verdict.because),
    )))
}
