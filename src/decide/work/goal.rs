//! Sends a session back to work after each finished turn, until its goal's check passes.

use super::{check, lined_up, readiness};
use crate::decide::pass::{Pass, notice};
use crate::decide::send::mailbox;
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Ability, Cause, CheckEnd, CheckResult, CheckRun, Denial, Event, Goal, GoalStage, Mail, Memory,
    NeedKind, Outcome, Purpose, Session, SessionKey, Span, Stage, State, WorkCause, WorkEvent,
    text, turn_down,
};

const LONGEST_CHECK: usize = 10_000;
/// How long a missed goal is a need, if nobody takes the session up again.
const MISSED_FOR: Span = Span::hours(24);
/// The characters of the last output that such a need quotes.
const QUOTED: usize = 800;
const SENT_BACK: &str = "this turn has had its round";

pub fn set(
    pass: &mut Pass,
    memory: &mut Memory,
    wanted: &str,
    check: String,
    max: u32,
    timeout: Span,
) -> Result<String, Denial> {
    if check.trim().is_empty() {
        turn_down!(Usage, "the check is empty");
    }
    if check.len() > LONGEST_CHECK {
        turn_down!(Usage, "the check is over {LONGEST_CHECK} bytes; put it in a script");
    }
    let session = memory.find(wanted)?;
    let (key, name) = (session.key, session.seen.name.clone());
    if session.ignored {
        turn_down!(Refused, "a [[rule]] in the policy ignores {name}");
    }
    if session.seen.is_one_shot() {
        turn_down!(
            Refused,
            "{name} is a one-shot run, which exits after its turn and cannot be sent back"
        );
    }
    if !session.is_live() {
        turn_down!(Missing, "{name} has exited");
    }
    if let Err(reason) = session.seen.routes.able(Ability::Send) {
        turn_down!(Missing, "{name} could not be sent back to work, since {reason}");
    }
    let hindrance = readiness::goal_hindrance(memory, session);
    let stage = GoalStage::Waiting(hindrance.unwrap_or("no daemon has seen it yet").into());
    let goal = Goal { check, max, rounds: 0, timeout, judged: None, stage };
    let (check, cwd) = (check::shown(pass, &goal), session.seen.cwd.display().to_string());
    let replaced = remove(pass, memory, key).map(|old| format!(" This replaces `{old}`."));
    pass.log(memory.session(key), Event::Work(WorkEvent::GoalSet { check: &check, max }));
    lined_up::change(memory, key, |_, work| work.goal = Some(goal));
    let when = hindrance
        .map_or("Its last turn has finished, so the check is due now.".into(), |why| {
            format!("The check waits for now, since {why}.")
        });
    Ok(format!(
        "{name} is to work until `{check}` passes in {cwd}. It is sent back at most {}, and the check has {timeout} for each run.{} {when}",
        text::counted(max, "time", "times"),
        replaced.unwrap_or_default(),
    ))
}

pub fn clear(pass: &mut Pass, memory: &mut Memory, wanted: &str) -> Result<String, Denial> {
    let session = memory.find(wanted)?;
    let (key, name) = (session.key, session.seen.name.clone());
    Ok(match remove(pass, memory, key) {
        Some(check) => format!("The goal of {name}, `{check}`, is cleared."),
        None => format!("{name} has no goal."),
    })
}

/// Returns the check of the goal that the session had.
pub fn remove(pass: &mut Pass, memory: &mut Memory, key: SessionKey) -> Option<String> {
    let mut goal = lined_up::change(memory, key, |_, work| work.goal.take())?;
    let check = check::shown(pass, &goal);
    stand_down(pass, memory, key, &mut goal, "the goal is cleared");
    pass.log(memory.session(key), Event::Work(WorkEvent::GoalCleared { check: &check }));
    Some(check)
}

/// Returns whether the goal is to be kept. `places` is how many more checks may start.
pub fn update(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    goal: &mut Goal,
    has_steps: bool,
    places: &mut usize,
) -> bool {
    let session = &memory.sessions[&key];
    let since = session.since;
    // While it is listed it may yet be resumed or revived.
    let is_gone =
        !session.is_live() && (session.is_stopped_by_hand() || !session.is_listed(pass.now));
    match &goal.stage {
        _ if session.state == State::Unknown => return true,
        &GoalStage::Missed { rest, at, .. } => {
            let is_taken_up = session.is_live() && since != rest;
            return !is_gone && !is_taken_up && !pass.reached(at + MISSED_FOR);
        }
        _ if is_gone => {
            miss_by_exit(pass, memory, key, goal);
            return false;
        }
        GoalStage::Checked { rest, result } if *rest == since && result.end == CheckEnd::Passed => {
            meet(pass, memory, key, goal);
            return false;
        }
        &GoalStage::Sending { mail, .. } if lined_up::is_past_recall(memory, mail) => return true,
        _ => {}
    }
    if let Some(why) = delay(pass, memory, session, goal, has_steps) {
        stand_down(pass, memory, key, goal, why);
        return true;
    }
    if goal.rest().is_some_and(|rest| rest != since) {
        stand_down(pass, memory, key, goal, "the session has had another turn");
    }
    let session = &memory.sessions[&key];
    match goal.stage {
        GoalStage::Waiting(_) => check::start(pass, session, goal, 0, places),
        GoalStage::Checking { starts, run: CheckRun::Unstarted, .. } => {
            check::start(pass, session, goal, starts, places);
        }
        // A damaged row can take a mail with it, and that may have been typed.
        GoalStage::Sending { mail, .. } if !memory.mailbox.contains_key(&mail) => {
            (goal.judged, goal.stage) = (Some(since), GoalStage::Waiting(SENT_BACK.into()));
        }
        _ => {}
    }
    if let GoalStage::Checked { result, .. } = goal.stage.clone() {
        send_back(pass, memory, key, goal, &result);
    }
    true
}

/// What comes before the goal.
fn delay(
    pass: &mut Pass,
    memory: &Memory,
    session: &Session,
    goal: &Goal,
    has_steps: bool,
) -> Option<&'static str> {
    let has_mail = || memory.mail_for(session.key).any(|it| it.purpose != Purpose::Goal);
    readiness::goal_hindrance(memory, session)
        .or((goal.judged == Some(session.since)).then_some(SENT_BACK))
        .or(has_steps.then_some("the steps of a sequence go first"))
        .or_else(|| has_mail().then_some("a message goes first"))
        .or_else(|| lined_up::may_be_starting(pass, session).then_some("a turn may be starting"))
}

/// Ends its check, and takes back a round that has not been typed.
fn stand_down(pass: &mut Pass, memory: &mut Memory, key: SessionKey, goal: &mut Goal, why: &str) {
    check::end(pass, &memory.sessions[&key], goal, why);
    if let GoalStage::Sending { mail, .. } = goal.stage
        && lined_up::recall(memory, mail).is_some()
    {
        goal.rounds = goal.rounds.saturating_sub(1);
        pass.log(memory.session(key), Event::Withdrawn(Purpose::Goal));
    }
    goal.stage = GoalStage::Waiting(why.into());
}

fn meet(pass: &mut Pass, memory: &mut Memory, key: SessionKey, goal: &Goal) {
    let (session, check) = (&memory.sessions[&key], check::shown(pass, goal));
    let event = WorkEvent::GoalMet { check: &check, rounds: goal.rounds };
    pass.log(Some(session), Event::Work(event));
    let words = format!("{} has met its goal: {}.", session.seen.name, event.render().1);
    notice(pass, memory, words);
}

fn miss_by_exit(pass: &mut Pass, memory: &mut Memory, key: SessionKey, goal: &mut Goal) {
    stand_down(pass, memory, key, goal, "the session has exited");
    let session = &memory.sessions[&key];
    let why = format!("the session exited before `{}` had passed", check::shown(pass, goal));
    pass.log(Some(session), Event::Work(WorkEvent::GoalMissed { why: &why }));
    if !session.is_stopped_by_hand() && !session.ignored {
        let words = format!("{} has missed its goal: {why}.", session.seen.name);
        notice(pass, memory, words);
    }
}

/// Sends the session back, or gives the goal up.
fn send_back(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    goal: &mut Goal,
    result @ CheckResult { end, output }: &CheckResult,
) {
    let (session, check) = (&memory.sessions[&key], check::shown(pass, goal));
    let (rest, times) = (session.since, text::counted(goal.rounds, "time", "times"));
    let why = match end {
        CheckEnd::Unrunnable(_) => format!("`{check}` {end}"),
        _ if goal.rounds >= goal.max => {
            format!("`{check}` {end}, after the agent was sent back {times}")
        }
        _ => {
            goal.rounds += 1;
            pass.log(Some(session), Event::Work(WorkEvent::SentBack(goal, end)));
            let text = check::round_text(pass, goal, result);
            let mail = mailbox::queue(pass, memory, key, text, Purpose::Goal);
            memory
                .mailbox
                .get_mut(&mail)
                .into_iter()
                .for_each(|it| (it.rest, it.expires) = (Some(rest), None));
            goal.stage = GoalStage::Sending { rest, mail };
            return;
        }
    };
    let (why, output) = (pass.excerpt(&why), check::ending(output, QUOTED).to_owned());
    pass.log(Some(session), Event::Work(WorkEvent::GoalMissed { why: &why }));
    // It will not be run again, so any secret in it can go.
    (goal.check, goal.stage) = (check, GoalStage::Missed { rest, at: pass.now, why, output });
}

/// A round counts once any of it may have been typed, and is never sent again.
pub fn settled(pass: &Pass, memory: &mut Memory, goal: &mut Goal, mail: &Mail, outcome: &Outcome) {
    let GoalStage::Sending { rest, mail: id } = goal.stage else { return };
    if mail.purpose != Purpose::Goal || memory.mailbox.contains_key(&id) {
        return;
    }
    goal.stage = GoalStage::Waiting(SENT_BACK.into());
    if mail.stage == Stage::Waiting {
        goal.rounds = goal.rounds.saturating_sub(1);
        return;
    }
    goal.judged = Some(rest);
    let session = memory.session_mut(mail.session).filter(|it| it.is_live() && it.since == rest);
    if let (Some(session), Outcome::Failed(why)) = (session, outcome) {
        let what = format!(
            "Its goal's check has failed, and the message that says so did not arrive: {why}. The goal stands, and is checked after its next turn."
        );
        session.contact.undelivered = Some((pass.now, what));
    }
}

pub fn wants(pass: &mut Pass, memory: &Memory, wants: &mut Wants) {
    for session in memory.sessions.awake().filter(|it| it.work.is_some() && !it.ignored) {
        let Some(goal) = session.work.as_deref().and_then(|it| it.goal.as_ref()) else { continue };
        let (cause, kind, text) = if let GoalStage::Missed { rest, why, output, .. } = &goal.stage {
            let text = format!("It has missed its goal: {why}.\n{output}");
            (WorkCause::Missed(*rest), NeedKind::Err, text)
        } else if readiness::has_background_work(memory, session)
            && !memory.is_paused(session)
            && !session.is_held()
            && pass.reached(session.since + pass.terms(session).stall_tool)
        {
            let text = format!(
                "Its turn finished at {}, and its goal's check still waits for work that it left running in the background. If that is a server, tell the agent to stop it.",
                pass.clock(session.since)
            );
            (WorkCause::Background(session.since), NeedKind::Stall, text)
        } else {
            continue;
        };
        wants.insert(Cause::Work(session.key, cause), Wanted::about(session, kind, text));
    }
}
