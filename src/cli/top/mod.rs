//! `top`. The main thread reads keys and draws; all that could wait runs beside it.

mod app;
mod draw;
mod feed;
mod keys;
mod rows;
mod task;

use std::io::{IsTerminal, stdin, stdout};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::{cursor, execute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Context;
use crate::host::tmux;
use crate::model::{Exit, PaneRef};
use app::{App, News};
use task::Task;

const TICK: Duration = Duration::from_millis(100);

/// Watch the sessions live, and answer, send, retry, pause or stop from there
///
/// Press ? in it for the keys.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc top")]
pub struct Top {
    #[command(flatten)]
    hosts: super::hosts::Hosts,
}

/// The terminal, which is given back when this is dropped.
struct Terminal(DefaultTerminal);

impl Terminal {
    /// With pastes marked, pasted text cannot act as keys.
    fn take() -> Result<Terminal> {
        let terminal = Terminal(ratatui::try_init()?);
        execute!(stdout(), EnableBracketedPaste)?;
        Ok(terminal)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

impl Top {
    pub fn run(self, context: &Context) -> Result<()> {
        if context.out.json || !stdin().is_terminal() || !stdout().is_terminal() {
            let advice = "top draws on a terminal, and has no JSON; a script can use `fleet-atc status --json`";
            return Err(Exit::Usage.because(advice).into());
        }
        let context = context.muted();
        leave_when_told()?;
        let (post, news) = mpsc::channel();
        let (hurry, watch) = (feed::board(&context, self.hosts, &post), feed::preview(&post));
        let (mut app, mut terminal, mut watched) = (App::default(), Terminal::take()?, None);
        loop {
            for each in news.try_iter() {
                if matches!(each, News::Outcome(_)) {
                    let _ = hurry.send(());
                }
                app.take(each);
            }
            if watched != app.pane() {
                watched = app.pane();
                let _ = watch.send(watched.clone());
            }
            terminal.0.draw(|frame| draw::draw(frame, &mut app))?;
            let event = event::poll(TICK)?.then(event::read).transpose()?;
            match event.and_then(|event| app.react(event)) {
                Some(keys::Reaction::Quit) => return Ok(()),
                Some(keys::Reaction::Jump(pane)) if !tmux::is_near(&pane) => {
                    terminal = visit(terminal, &pane, &mut app)?;
                }
                Some(keys::Reaction::Jump(pane)) => Task::Switch(pane).start(&context, &post),
                Some(keys::Reaction::Task(task)) => task.start(&context, &post),
                None => {}
            }
        }
    }
}

/// Exits at a signal, and when the terminal has gone: the reader of keys then spins and never returns.
fn leave_when_told() -> Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        while signals.pending().next().is_none() && stdout().is_terminal() {
            std::thread::sleep(TICK * 2);
        }
        let _nothing_more_is_drawn = stdout().lock();
        give_back();
        std::process::exit(0)
    });
    Ok(())
}

fn give_back() {
    let _ = execute!(stdout(), DisableBracketedPaste, cursor::Show);
    let _ = ratatui::try_restore();
}

fn visit(terminal: Terminal, pane: &PaneRef, app: &mut App) -> Result<Terminal> {
    drop(terminal);
    if let Err(error) = tmux::attach_to(pane) {
        app.take(News::Outcome(Err(error.to_string())));
    }
    Terminal::take()
}

/// Runs some work on a thread and a runtime of its own.
fn beside(
    post: &mpsc::Sender<News>,
    work: impl AsyncFnOnce(mpsc::Sender<News>) -> Option<()> + Send + 'static,
) {
    let post = post.clone();
    std::thread::spawn(move || {
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(work(post)),
            Err(error) => post.send(News::Outcome(Err(error.to_string()))).ok(),
        }
    });
}
