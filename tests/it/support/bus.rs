//! A real D-Bus daemon, with stand-ins for logind and for a desktop's notifications on it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use zbus::wire::{OwnedFd, OwnedObjectPath, OwnedVariant};
use zbus::{fdo, interface};

use super::{Daemon, Lab};

#[derive(Default)]
pub struct Seen {
    pub refuses: bool,
    pub lingering: bool,
    /// What, who and mode, with the end of a socket that closes when the inhibitor is let go.
    inhibitors: Vec<([String; 3], UnixStream)>,
    /// Title and body. A notification's id is its place here, from one.
    pub notifications: Vec<(String, String)>,
    pub closed: Vec<u32>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Seen>>);

impl Shared {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap()
    }

    fn permit(&self) -> fdo::Result<MutexGuard<'_, Seen>> {
        Some(self.seen())
            .filter(|seen| !seen.refuses)
            .ok_or(fdo::Error::AccessDenied("not allowed here".into()))
    }
}

struct Logind(Shared);
struct User(Shared);
struct Notifications(Shared);

const USER: &str = "/org/freedesktop/login1/user/self";

#[interface(name = "org.freedesktop.login1.Manager")]
impl Logind {
    fn inhibit(
        &self,
        what: String,
        who: String,
        _why: String,
        mode: String,
    ) -> fdo::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        self.0.permit()?.inhibitors.push(([what, who, mode], ours));
        Ok(std::os::fd::OwnedFd::from(theirs).into())
    }

    fn get_user(&self, _uid: u32) -> OwnedObjectPath {
        USER.try_into().unwrap()
    }

    fn set_user_linger(&self, _uid: u32, enable: bool, _interactive: bool) -> fdo::Result<()> {
        self.0.permit()?.lingering = enable;
        Ok(())
    }
}

#[interface(name = "org.freedesktop.login1.User")]
impl User {
    #[zbus(property)]
    fn linger(&self) -> bool {
        self.0.seen().lingering
    }
}

#[interface(name = "org.freedesktop.Notifications")]
impl Notifications {
    fn get_capabilities(&self) -> Vec<String> {
        vec!["body".into(), "body-markup".into()]
    }

    #[allow(clippy::too_many_arguments, reason = "the specification fixes them")]
    fn notify(
        &self,
        _app: String,
        _replaces: u32,
        _icon: String,
        title: String,
        body: String,
        _actions: Vec<String>,
        _hints: HashMap<String, OwnedVariant>,
        _expiry: i32,
    ) -> u32 {
        let mut seen = self.0.seen();
        seen.notifications.push((title, body));
        seen.notifications.len() as u32
    }

    fn close_notification(&self, id: u32) {
        self.0.seen().closed.push(id);
    }
}

pub struct Bus {
    shared: Shared,
    _daemon: Daemon,
}

impl Lab {
    /// Starts the bus that this lab's programs take for the system's, and for their session's too
    /// unless systemd is there.
    pub fn bus(&self) -> Bus {
        let address = self.bus_address();
        let mut command = self.command("dbus-daemon");
        command.args(["--session", "--nofork", "--print-address", "--address", &address]);
        let mut daemon = Daemon(command.stdout(Stdio::piped()).spawn().unwrap());
        BufReader::new(daemon.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        let (shared, (ready, is_ready)) = (Shared::default(), mpsc::channel());
        let state = shared.clone();
        let serve = async move {
            let builder = (zbus::connection::Builder::address(address.as_str()))
                .serve_at("/org/freedesktop/login1", Logind(state.clone()))
                .serve_at(USER, User(state.clone()))
                .serve_at("/org/freedesktop/Notifications", Notifications(state));
            let _connection = builder
                .name("org.freedesktop.login1")
                .name("org.freedesktop.Notifications")
                .build()
                .await
                .unwrap();
            ready.send(()).unwrap();
            std::future::pending::<()>().await;
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(serve)
        });
        is_ready.recv().unwrap();
        Bus { shared, _daemon: daemon }
    }
}

impl Bus {
    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.shared.seen()
    }

    /// Those that are held now.
    pub fn inhibitors(&self) -> Vec<[String; 3]> {
        let mut seen = self.seen();
        seen.inhibitors.retain_mut(|(_, socket)| socket.read(&mut [0]).is_err());
        seen.inhibitors.iter().map(|(terms, _)| terms.clone()).collect()
    }
}
