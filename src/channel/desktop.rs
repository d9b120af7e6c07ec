//! A notification on this machine's own screen.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use zbus::wire::Variant;

use super::{Attempt, escape_markup};
use crate::host::bus::{self, Object};
use crate::host::run;
use crate::model::{Alert, NeedId, Posted, Span, text};

const NOTIFICATIONS: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";

/// The desktop's ids for the needs on show. One that a restart forgets stays until it is dismissed.
static SHOWN: Mutex<BTreeMap<NeedId, u32>> = Mutex::new(BTreeMap::new());

/// If it is `optional`, nobody asked for it, so a machine with no desktop is no failure.
pub async fn post(alert: &Alert, optional: bool) -> Attempt {
    match if cfg!(target_os = "macos") { show_on_macos(alert).await } else { show(alert).await } {
        Ok(()) => Ok(Posted::Delivered),
        Err(_) if optional => Ok(Posted::Skipped),
        Err(error) => Err(format!("{error:#}")),
    }
}

/// A title and a body; nothing for a need that has closed.
fn words(alert: &Alert) -> Option<(String, String)> {
    let (title, body) = match alert {
        Alert::Opened(need) => (format!("{} {}", need.name, need.kind.headline()), &need.text),
        Alert::Notice(text) | Alert::Reply { text, .. } => ("fleet-atc".into(), text),
        Alert::Closed(_) => return None,
    };
    Some((text::one_line(&title), text::printable(&text::clip(body, 400))))
}

async fn show(alert: &Alert) -> Result<()> {
    let bus = bus::session().await.context("there is no session bus")?;
    let desktop =
        Object { bus: &bus, service: NOTIFICATIONS, path: PATH, interface: NOTIFICATIONS };
    let abilities: Vec<String> =
        desktop.call("GetCapabilities", &()).await.context("no desktop takes notifications")?;
    let need = alert.need().map(|need| need.id);
    let earlier = need.and_then(|need| SHOWN.lock().ok()?.remove(&need));
    let Some((title, mut body)) = words(alert) else {
        if let Some(id) = earlier {
            // This fails if the person has dismissed it.
            let _ = desktop.call::<()>("CloseNotification", &id).await;
        }
        return Ok(());
    };
    if abilities.iter().any(|ability| ability == "body-markup") {
        body = escape_markup(&body);
    }
    let (actions, hints) = (Vec::<&str>::new(), HashMap::<&str, Variant>::new());
    // A need stays until it is dealt with, and a notice for as long as the desktop likes.
    let expiry: i32 = if need.is_some() { 0 } else { -1 };
    let arguments = ("fleet-atc", earlier.unwrap_or(0), "", title, body, actions, hints, expiry);
    let id: u32 = desktop.call("Notify", &arguments).await?;
    if let (Some(need), Ok(mut shown)) = (need, SHOWN.lock()) {
        shown.insert(need, id);
    }
    Ok(())
}

/// The text goes in as arguments, so none of it is ever read as script.
async fn show_on_macos(alert: &Alert) -> Result<()> {
    let Some((title, body)) = words(alert) else { return Ok(()) };
    let display = "display notification (item 2 of argv) with title (item 1 of argv)";
    let mut command = run::command("/usr/bin/osascript");
    command.args(["-e", "on run argv", "-e", display, "-e", "end run", "--", &title, &body]);
    let output = run::output(&mut command, Span::secs(15)).await;
    let output = output.map_err(|error| anyhow!("osascript {error}"))?;
    ensure!(output.status.success(), "osascript failed: {}", output.err.trim());
    Ok(())
}
