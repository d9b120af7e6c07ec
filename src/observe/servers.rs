//! Keeps a picture of this user's tmux servers. Each is asked beside the loop, so that a hung one
//! holds up nothing, and only when there is a reason to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{Notify, oneshot};

use crate::engine::{PassInput, Reading};
use crate::host::process;
use crate::host::screen::Screen;
use crate::host::tmux::{self, Error, Listed, Survey};
use crate::model::{Ability, PaneId, PaneRef, ProcessId, Seen};
use crate::policy::Policy;

/// With nothing happening, a server is asked this often, to learn of its clients and its health.
const AT_REST: Duration = Duration::from_secs(15);
/// However much happens, no more often than this, unless its panes have changed.
const AT_MOST: Duration = Duration::from_secs(1);

/// Its panes are listed when they change, and this often for each hundred, in case of a new name.
const LIST_EVERY: Duration = Duration::from_secs(60);
/// A server with no more than this lists them in every call.
const FEW_PANES: usize = 32;

/// A pane, as its server last listed it.
pub struct Pane<'a> {
    pub socket: &'a Path,
    pub listed: &'a Listed,
}

impl Pane<'_> {
    pub fn reference(&self) -> PaneRef {
        PaneRef { socket: self.socket.into(), id: self.listed.id }
    }
}

#[derive(Default)]
pub struct Servers {
    servers: BTreeMap<PathBuf, Server>,
    panes: HashMap<i32, PaneRef>,
    /// Those that came with the last `settle`.
    pub screens: Vec<(ProcessId, Screen)>,
    has_changed: bool,
    installed: bool,
    /// Sessions have been seen to get by without tmux, and none says that it runs under it.
    is_needless: bool,
    wake: Arc<Notify>,
}

#[derive(Default)]
struct Server {
    /// The last answer, which stands while later calls fail.
    survey: Survey,
    error: Option<Error>,
    asked_at: Option<Instant>,
    listed_at: Option<Instant>,
    /// Its children when it was last asked: each pane is one, so a change shows without a call.
    children: Option<Vec<i32>>,
    call: Option<Call>,
}

type Wanted = Vec<(ProcessId, PaneId)>;

struct Call {
    answer: oneshot::Receiver<Result<Survey, Error>>,
    screens: Wanted,
    with_panes: bool,
    /// Used up when a pass stops waiting, so that the answer brings on another pass.
    late: Option<oneshot::Sender<()>>,
}

impl Servers {
    pub fn new(wake: Arc<Notify>) -> Servers {
        Servers { wake, ..Servers::default() }
    }

    /// Starts a call to each server that is due one. `stirred` says that some session has written,
    /// so that it may soon matter whether a person is present.
    pub fn refresh(&mut self, policy: &Policy, reading: &mut Reading, stirred: bool) {
        let (named, screens) = (&reading.sockets, std::mem::take(&mut reading.screens));
        if reading.expectant && !screens.is_empty() {
            self.hurry();
        }
        self.installed = self.installed || tmux::is_installed();
        let listed = policy.settings.scan.tmux_sockets.iter().map(|socket| policy.path(&socket.0));
        let all = tmux::sockets_in(&tmux::socket_dir()).chain(listed).chain(named.iter().cloned());
        let mut sockets = BTreeSet::from_iter(all.filter_map(|socket| socket.canonicalize().ok()));
        sockets.retain(|socket| self.installed && socket.to_str().is_some());
        let before = self.servers.len();
        self.servers.retain(|socket, _| sockets.contains(socket));
        if self.servers.len() < before {
            self.index_panes();
        }

        for socket in sockets {
            let server = self.servers.entry(socket.clone()).or_default();
            let wanted = screens.iter().filter(|(_, pane)| pane.socket == socket);
            let wanted: Vec<_> = wanted.map(|(process, pane)| (*process, pane.id)).collect();
            let children = server.survey.server_pid.and_then(process::children);
            let rest = match &children {
                Some(_) if children != server.children => Duration::ZERO,
                Some(_) if wanted.is_empty() && !stirred && server.error.is_none() => AT_REST,
                _ => AT_MOST,
            };
            if server.call.is_none() && server.asked_at.is_none_or(|at| at.elapsed() >= rest) {
                let with_panes = server.needs_listing(&children);
                (server.asked_at, server.children) = (Some(Instant::now()), children);
                server.call = Some(Call::start(socket, with_panes, wanted, self.wake.clone()));
            }
        }
    }

    pub fn note_need(&mut self, reading: &Reading, sightings: &[Seen]) {
        let is_reached = || sightings.iter().any(|it| it.routes.can(Ability::Send));
        self.is_needless = !self.installed
            && reading.sockets.is_empty()
            && (self.is_needless || reading.has_plugin || is_reached());
    }

    /// Whether a pane has come or gone since its server was last asked.
    pub fn have_changed(&self) -> bool {
        let mut idle = self.servers.values().filter(|it| it.call.is_none());
        idle.any(|it| it.survey.server_pid.and_then(process::children) != it.children)
    }

    /// Lets the next refresh call every server again.
    pub fn hurry(&mut self) {
        self.servers.values_mut().for_each(|server| server.asked_at = None);
    }

    /// Takes the answers that come within `patience`. Returns whether it waited or took any.
    pub async fn settle(&mut self, patience: Duration) -> bool {
        let deadline = tokio::time::Instant::now() + patience;
        let (mut eventful, mut relisted) = (false, false);
        self.screens.clear();
        for server in self.servers.values_mut() {
            let Some(call) = &mut server.call else { continue };
            let broken = || Err(Error::Failed("the call broke off".into()));
            // A server that has failed before is not waited for again.
            let answer = if call.late.is_none() || server.error == Some(Error::Hung) {
                match call.answer.try_recv() {
                    Err(oneshot::error::TryRecvError::Closed) => Some(broken()),
                    answer => answer.ok(),
                }
            } else {
                eventful = true;
                let answer = tokio::time::timeout_at(deadline, &mut call.answer).await;
                answer.ok().map(|answer| answer.unwrap_or_else(|_| broken()))
            };
            match answer {
                None => drop(call.late.take().map(|late| late.send(()))),
                Some(Ok(mut survey)) => {
                    for (pane, screen) in survey.screens.drain(..) {
                        let asker = call.screens.iter().find(|(_, wanted)| *wanted == pane);
                        self.screens.extend(asker.map(|(process, _)| (*process, screen)));
                    }
                    if call.with_panes {
                        (server.listed_at, relisted) = (Some(Instant::now()), true);
                    } else {
                        survey.panes = std::mem::take(&mut server.survey.panes);
                    }
                    (server.survey, server.error, server.call, eventful) =
                        (survey, None, None, true);
                }
                Some(Err(Error::NoServer)) => {
                    *server = Server { asked_at: server.asked_at, ..Server::default() };
                    (eventful, relisted) = (true, true);
                }
                Some(Err(error)) => (server.error, server.call) = (Some(error), None),
            }
        }
        if relisted {
            self.index_panes();
        }
        eventful
    }

    fn index_panes(&mut self) {
        let panes = self.listed().map(|pane| (pane.listed.pid, pane.reference())).collect();
        self.has_changed |= std::mem::replace(&mut self.panes, panes) != self.panes;
    }

    /// Whether the panes are others than when this was last asked.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub fn listed(&self) -> impl Iterator<Item = Pane<'_>> {
        self.servers.iter().flat_map(|(socket, server)| {
            server.survey.panes.iter().map(|listed| Pane { socket, listed })
        })
    }

    /// Every server has answered its latest call.
    pub fn is_current(&self) -> bool {
        self.installed && self.servers.values().all(|it| it.call.is_none() && it.error.is_none())
    }

    pub fn pass_input<'a>(&'a self, policy: &'a Policy) -> PassInput<'a> {
        let is_blind = self.installed && !self.is_current();
        PassInput { policy, now: Timestamp::now(), panes: &self.panes, is_blind }
    }

    pub fn client_used_at(&self) -> Option<Timestamp> {
        self.servers.values().filter_map(|server| server.survey.client_used_at).max()
    }

    pub fn pane_inputs(&self) -> impl Iterator<Item = (PaneRef, Timestamp)> {
        self.servers.iter().flat_map(|(socket, server)| {
            let inputs = server.survey.inputs.iter();
            inputs.map(|&(id, at)| (PaneRef { socket: socket.clone(), id }, at))
        })
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let absent = (!self.installed && !self.is_needless)
            .then(|| format!("{}, so no pane can be seen or typed into", Error::NotInstalled));
        let failing = self.servers.iter().filter_map(|(socket, server)| {
            Some(format!("{} (server {})", server.error.as_ref()?, socket.display()))
        });
        absent.into_iter().chain(failing)
    }
}

impl Server {
    fn needs_listing(&self, children: &Option<Vec<i32>>) -> bool {
        let count = self.survey.panes.len();
        let is_recent = |at: Instant| at.elapsed() < LIST_EVERY * count.div_ceil(100) as u32;
        let is_known = children.is_some() && *children == self.children && self.error.is_none();
        count <= FEW_PANES || !is_known || !self.listed_at.is_some_and(is_recent)
    }
}

impl Call {
    fn start(socket: PathBuf, with_panes: bool, screens: Wanted, wake: Arc<Notify>) -> Call {
        let panes: Vec<PaneId> = screens.iter().map(|(_, pane)| *pane).collect();
        let ((reply, answer), (late, is_late)) = (oneshot::channel(), oneshot::channel());
        tokio::spawn(async move {
            let survey = tmux::survey(&socket, with_panes, &panes).await;
            if reply.send(survey).is_ok() && is_late.await.is_ok() {
                wake.notify_one();
            }
        });
        Call { answer, screens, with_panes, late: Some(late) }
    }
}
