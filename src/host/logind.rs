//! systemd-logind: whether this user's services outlive their last login, and idle inhibitors.

use anyhow::{Context, Result};
use nix::unistd::getuid;
use zbus::Connection;
use zbus::wire::{OwnedFd, OwnedObjectPath};

use super::bus::{self, Object};

async fn connect() -> Result<Connection> {
    bus::system().await.context("logind cannot be reached")
}

fn manager(bus: &Connection) -> Object<'_> {
    let (service, path) = ("org.freedesktop.login1", "/org/freedesktop/login1");
    Object { bus, service, path, interface: "org.freedesktop.login1.Manager" }
}

pub async fn is_lingering() -> Result<bool> {
    let bus = connect().await?;
    let path: OwnedObjectPath = manager(&bus).call("GetUser", &getuid().as_raw()).await?;
    let interface = "org.freedesktop.login1.User";
    Object { path: path.as_str(), interface, ..manager(&bus) }.get("Linger").await
}

pub async fn enable_lingering() -> Result<()> {
    let (user, enable, interactive) = (getuid().as_raw(), true, false);
    manager(&connect().await?).call("SetUserLinger", &(user, enable, interactive)).await
}

/// The inhibitor holds until the descriptor is closed. A caller with no local session may block
/// `idle`, though not `sleep`.
pub async fn inhibit_idle(why: &str) -> Result<OwnedFd> {
    manager(&connect().await?).call("Inhibit", &("idle", "fleet-atc", why, "block")).await
}
