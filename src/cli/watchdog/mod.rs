//! `watchdog`: notices a dead daemon from outside it. It uses neither the daemon's database nor its
//! outbox, since either may be the reason.

mod record;
mod upkeep;

use std::time::Duration;

use anyhow::Result;
use record::{Page, Record};
pub use record::{forget, read as last_run};

use super::{Context, client, output};
use crate::channel::{self, Message};
use crate::host;
use crate::model::{Alert, Exit, NeedFields, NeedId, NeedKind, Posted, Presentation, Span, text};
use crate::policy::{Channel, Policy};
use crate::service::launchd::Launchd;
use crate::service::{Manager, Native};

/// Long enough for the service manager to replace a daemon that has crashed.
const SECOND_LOOK: Duration = Duration::from_secs(6);
/// The waits between attempts in one run. After them, the next run tries again.
const RETRY: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];
/// A service that asks for a longer wait is tried again on the next run.
const BRIEF: Span = Span::secs(5);

/// Starts between two runs that are more than a person restarting it.
const CRASH_LOOP: u64 = 5;

/// Check that the daemon is at work, and tell the channels once if it is not
///
/// `service install` has a timer run this every minute.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc watchdog")]
pub struct Watchdog {
    /// Print only what has changed or failed
    #[arg(long)]
    quiet: bool,
}

impl Watchdog {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Some(mut record) = Record::open(&context.dirs)? else {
            return context.out.done("Another watchdog is running.");
        };
        let launchd = match cfg!(target_os = "macos") {
            true => Some(Launchd::find(&context.dirs).await),
            false => None,
        };
        launchd.iter().for_each(|launchd| upkeep::bound_log(context, launchd));
        let mut health = client::health(context).await;
        if health.is_err() && record.down.is_none() {
            tokio::time::sleep(SECOND_LOOK).await;
            health = client::health(context).await;
        }
        if let (Err(_), Some(launchd)) = (&health, &launchd) {
            health = upkeep::replace_hung(context, launchd, &mut record).await.unwrap_or(health);
        }
        let (policy, policy_fault) = record::policy(context, health.as_ref().ok()).await?;
        let trouble = match health {
            Ok(health) => crash_loop(&mut record, health.starts),
            Err(error) => Some(error),
        };

        let mut news = None;
        match (&trouble, record.down.take()) {
            (Some(_), Some(page)) => record.down = Some(page),
            (Some(trouble), None) => {
                let text = diagnose(context, trouble, policy_fault).await;
                record.down = Some(Page::new(Alert::Opened(need(policy.redactor.excerpt(&text)))));
                (record.back, news) = (None, Some(text));
            }
            (None, Some(page)) => {
                let down_for = Span::between(page.at, host::now()).rough();
                let text = format!(
                    "fleet-atc is at work again, {down_for} after it was found to have stopped."
                );
                // A channel that never heard of the stop has no use for this.
                let mut back = Page::new(Alert::Notice(text.clone()));
                let ids = policy.channels().map(Channel::id);
                back.taken.extend(ids.filter(|id| !page.taken.contains(id)));
                (record.back, news) = (Some(back), Some(text));
            }
            (None, None) => {}
        }
        record.save();
        let mut failures = Vec::new();
        for page in record.down.iter_mut().chain(&mut record.back) {
            failures.extend(deliver(page, &policy).await);
        }
        record.back.take_if(|page| failures.is_empty() || host::now() > page.at + Span::hours(24));
        let lacking = check_secrets(&mut record, &policy).await;
        record.lacks_secret = lacking.is_some();
        failures.extend(lacking);
        if let (None, Some(url)) = (&trouble, &policy.settings.watchdog.ping_url) {
            let failure = channel::ping(url, &policy).await.err();
            failures.extend(failure.map(|why| format!("the dead-man URL: {why}")));
        }

        record.failures = failures.iter().map(|failure| text::clip(failure, 200)).take(4).collect();
        record.save();

        let standing = || match &trouble {
            Some(trouble) => format!("Still down: {trouble:#}."),
            None => "The daemon is at work.".into(),
        };
        if let Some(message) = news.or_else(|| (!self.quiet).then(standing)) {
            context.out.done(&message)?;
        }
        failures.iter().for_each(|failure| context.out.note(&format!("Cannot reach {failure}")));
        if failures.is_empty() { Ok(()) } else { Err(output::Reported(Exit::Failed).into()) }
    }
}

/// A daemon that keeps dying can still answer between two deaths.
fn crash_loop(record: &mut Record, starts: u64) -> Option<anyhow::Error> {
    let restarts = record.starts.replace(starts).map_or(0, |before| starts.saturating_sub(before));
    let why = format!("the daemon keeps restarting ({restarts} times since the last check)");
    (restarts >= CRASH_LOOP).then(|| anyhow::anyhow!(why))
}

/// A service has another environment than a login, and the night of a page is too late to find that
/// out. A secret's command may be slow or ask for a touch, so this is done once for each daemon.
async fn check_secrets(record: &mut Record, policy: &Policy) -> Option<String> {
    let subject = Some((record.starts?, policy.digest()));
    if record.secrets_checked != subject {
        for secret in policy.secrets() {
            if let Err(why) = channel::reveal(secret, policy).await {
                return Some(format!("a secret: {why}"));
            }
        }
        record.secrets_checked = subject;
    }
    None
}

async fn diagnose(
    context: &Context,
    trouble: &anyhow::Error,
    policy_fault: Option<String>,
) -> String {
    let manager = Native::find(&context.dirs).await;
    let status = manager.status().await.ok().filter(|_| manager.is_installed());
    let advice = match status {
        Some(status) if status.stopped => {
            format!("Its service was stopped, and `{}` starts it.", Native::START_HINT)
        }
        Some(status) => {
            format!("Its service is {}, and `{}` says why.", status.state, Native::LOG_HINT)
        }
        None if client::in_force(context, Duration::from_millis(100)).await.is_err() => {
            "It still runs, so unfreeze or end it before you start another.".into()
        }
        None => "`fleet-atc run` starts it.".into(),
    };
    let policy =
        policy_fault.map_or(String::new(), |fault| format!(" Its policy has a mistake: {fault}"));
    format!("No session is being watched, since {trouble:#}. {advice}{policy}")
}

/// The daemon numbers its needs from one.
fn need(text: String) -> NeedFields {
    let blank = NeedFields::blank(NeedId(0), NeedKind::Daemon, host::now());
    NeedFields { name: "fleet-atc".into(), text, ..blank }
}

/// Gives the page to each channel that has yet to take it, all at once. Returns those that failed.
async fn deliver(page: &mut Page, policy: &Policy) -> Vec<String> {
    let (host, Page { id, at, alert, .. }) = (&policy.sender(), &*page);
    let is_urgent = matches!(alert, Alert::Opened(_));
    let presentation = &Presentation { is_urgent, ..Presentation::default() };
    let message = Message { id, host, at: *at, alert, presentation };
    let is_owed = |channel: &&Channel| {
        let is_wanted =
            channel.kinds.as_ref().is_none_or(|kinds| kinds.contains(&NeedKind::Daemon));
        is_wanted && !page.taken.contains(&channel.id())
    };
    let attempts = policy.channels().filter(is_owed).map(async |channel| {
        let mut waits = RETRY.into_iter();
        loop {
            match (channel::post(channel, &message, policy).await, waits.next()) {
                (Posted::Failed { retry_after, .. }, Some(wait)) if retry_after <= Some(BRIEF) => {
                    tokio::time::sleep(wait.max(retry_after.map_or(wait, Span::std))).await
                }
                (result, _) => return (channel.id(), result),
            }
        }
    });
    let mut failures = Vec::new();
    for (channel, result) in futures_util::future::join_all(attempts).await {
        if let Some(reason) = result.failure() {
            failures.push(format!("{}: {reason}", channel.0));
        }
        if !matches!(result, Posted::Failed { .. }) {
            page.taken.insert(channel);
        }
    }
    failures
}
