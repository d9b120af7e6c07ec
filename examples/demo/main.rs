//! A night in one minute: `cargo run --example demo`. The daemon is the real one; the agents are
//! stand-ins, on a tmux server and in a home of their own.

mod phone;
mod stage;
mod stand_in;

use std::io::{IsTerminal, stdin, stdout};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use fleet_atc::host::process;
use fleet_atc::model::Span;
use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ratatui::crossterm::terminal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use stage::Stage;

const NIGHT: Duration = Duration::from_secs(60);
const INTRODUCTION: &str = "\
A night in one minute. The daemon is the real one, with its waits cut short.
The agents are stand-ins: they need no key, spend nothing, and run on a tmux
server of their own.

api      meets two 529s, and is continued
  docs     hits a usage limit, which is waited out
  schema   asks a question, which goes to the phone (press a to answer it)
  crawler  runs away, and is stopped at its budget
  deploy   crashes, which is noticed
  tests    just works
";
const POLICY: &str = r#"
scan.interval = "1s"
sleep.inhibit = false
notify = { hold = "2s", desktop = false }
recover = { backoff = ["5s", "8s"], human_grace = "0s" }
usage_limit = { grace = "2s", stagger = "1s" }
budget.session = "10 USD"
"#;
const CAST: [(&str, &[&str]); 6] = [
    (
        "api",
        &[
            "work:7:11",
            "error",
            "error",
            "work:16:14",
            "say:Pagination is in, behind a flag. All 214 tests pass.",
        ],
    ),
    (
        "docs",
        &[
            "work:10:6",
            "limit:22",
            "work:10:8",
            "say:The guide is rewritten, and every example in it runs.",
        ],
    ),
    (
        "schema",
        &[
            "work:14:7",
            "say:Should the orders go in Postgres or SQLite?",
            "work:6:9",
            "say:The migration is written.",
        ],
    ),
    ("crawler", &["work:10:8", "work:10:22", "work:600:45"]),
    ("deploy", &["work:24:5", "crash"]),
    ("tests", &["work:48:4", "say:The flaky test was a race in the fixture, and is fixed."]),
];

/// Watch fleet-atc get six stand-in agents through a one-minute night
#[derive(Parser)]
struct Demo {
    /// Keep the report in this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    if std::env::args_os().next().is_some_and(|name| name == stage::ATC) {
        return Ok(fleet_atc::cli::main());
    }
    stand_in::play().unwrap_or_else(|| Demo::parse().run()).map(|()| ExitCode::SUCCESS)
}

impl Demo {
    fn run(self) -> Result<()> {
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, signalled.clone())?;
        }
        // False if a signal came first.
        let wait = |is_over: &mut dyn FnMut() -> bool| {
            while !signalled.load(Ordering::Relaxed) && !is_over() {
                std::thread::sleep(Duration::from_millis(50));
            }
            !signalled.load(Ordering::Relaxed)
        };
        let is_watched = stdin().is_terminal() && stdout().is_terminal();
        let enter = |prompt: &str| {
            println!("{prompt}");
            let reader = std::thread::spawn(|| stdin().lines().next());
            wait(&mut || reader.is_finished())
        };

        let (url, alerts) = phone::listen()?;
        let stage = Stage::new(&format!("{POLICY}[[channel]]\nkind = 'webhook'\nurl = '{url}'\n"))?;
        println!("{INTRODUCTION}");
        if is_watched && !enter("Press Enter to start. q ends the night early.") {
            return Ok(());
        }
        let (dusk, started) = (Timestamp::now().to_string(), Instant::now());
        CAST.iter().try_for_each(|(name, steps)| stage.cast(name, steps))?;
        // Nobody has to type in a pane for a question to count as unanswered.
        stage.atc(&["away"]).output()?;

        let mut view =
            stage.atc(if is_watched { &["top"] } else { &["log", "--follow"] }).spawn()?;
        // Nobody is thrown out in the middle of trying the keys.
        let pid = view.id() as i32;
        let is_in_use = || {
            is_watched
                && process::input_at(pid).is_some_and(|at| Timestamp::now() < at + Span::secs(25))
        };
        let is_morning = wait(&mut || {
            (started.elapsed() > NIGHT && !is_in_use()) || !matches!(view.try_wait(), Ok(None))
        });
        if view.try_wait()?.is_none() {
            kill(Pid::from_raw(view.id() as i32), Signal::SIGTERM)?;
            view.wait()?;
        }
        if !is_morning {
            return Ok(());
        }

        let (columns, rows) =
            terminal::size().ok().filter(|_| is_watched).unwrap_or((100, u16::MAX));
        let report =
            run(stage.atc(&["report", "--since", &dusk]).env("COLUMNS", columns.to_string()))?;
        let indented =
            textwrap::Options::new(columns.into()).initial_indent("  ").subsequent_indent("    ");
        let rung = Vec::from_iter(alerts.try_iter().map(|alert| textwrap::fill(&alert, &indented)));
        let rung = if rung.is_empty() { "  nothing yet".into() } else { rung.join("\n") };
        let morning = format!(
            "\nThe phone would have shown:\n{rung}\n\nAnd in the morning, `fleet-atc report`:\n\n{report}"
        );
        let lines = Vec::from_iter(morning.lines());
        for (index, screenful) in lines.chunks(usize::from(rows).max(10) - 6).enumerate() {
            if index > 0 && !enter("(Enter shows more)") {
                return Ok(());
            }
            println!("{}", screenful.join("\n"));
        }
        let page =
            std::path::absolute(self.html.clone().unwrap_or(stage.home().join("report.html")))?;
        if is_watched || self.html.is_some() {
            run(stage.atc(&["report", "--since", &dusk, "--html"]).arg(&page))?;
            println!("\nThe same with a timeline, for your browser:\nfile://{}", page.display());
        }
        if is_watched && self.html.is_none() {
            enter("At Enter the demo removes all that it made; --html FILE would keep that page.");
        }
        Ok(())
    }
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}
