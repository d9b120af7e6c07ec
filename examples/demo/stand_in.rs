//! A stand-in for Claude Code, with no model behind it. It keeps a registry file and a transcript,
//! draws an input box, takes prompts and Escape, and acts out a script. The benchmarks use it too.
//!
//! Each step is `verb:argument`. A step that ends a turn waits for a prompt, and after the last
//! step every prompt gets "OK".
//!
//! | Step | It |
//! |---|---|
//! | `work:SECONDS:CENTS` | writes a reply of that price each second |
//! | `hang` | stays in its turn, and writes nothing |
//! | `say:WORDS` | ends its turn with these words |
//! | `error` | ends its turn with a 529 |
//! | `limit:SECONDS` | ends its turn with a usage limit that resets after that long |
//! | `crash` | exits, and leaves its registry file behind |

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fleet_atc::host::process;
use fleet_atc::model::text;
use jiff::Timestamp;
use ratatui::crossterm::event::{self, EnableBracketedPaste, Event, KeyCode};
use ratatui::crossterm::{execute, terminal};
use serde_json::{Value, json};

/// The first argument of a program that is to be a stand-in. Its name and its steps follow.
pub const ROLE: &str = "stand-in";
const TICK: Duration = Duration::from_secs(1);
const DOINGS: [&str; 5] = [
    "Reading the module and its tests",
    "Running the tests",
    "Two tests fail; looking at why",
    "Editing the handler",
    "Checking the callers",
];

struct StandIn {
    registry: Value,
    registry_path: PathBuf,
    transcript: File,
    steps: VecDeque<String>,
    /// When its next step is due, during a turn.
    due: Option<Instant>,
    replies: usize,
    shown: Vec<String>,
    draft: String,
}

/// Returns at once, with `None`, unless the program's arguments ask for a stand-in.
pub fn play() -> Option<Result<()>> {
    let mut args = std::env::args().skip(1);
    (args.next()? == ROLE).then_some(())?;
    Some(StandIn::new(&args.next()?, args.collect()).and_then(StandIn::run))
}

impl StandIn {
    fn new(name: &str, steps: VecDeque<String>) -> Result<StandIn> {
        let (pid, cwd) = (std::process::id(), std::env::current_dir()?);
        let config = std::env::home_dir().context("no home")?.join(".claude");
        let id = format!("{pid:08}-0000-4000-8000-000000000000");
        let slug = cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let (sessions, project) = (config.join("sessions"), config.join("projects").join(slug));
        [&sessions, &project].into_iter().try_for_each(fs::create_dir_all)?;
        let start = process::facts(pid as i32)?.context("no such process")?.id.start;
        Ok(StandIn {
            transcript: File::options()
                .create(true)
                .append(true)
                .open(project.join(format!("{id}.jsonl")))?,
            registry_path: sessions.join(format!("{pid}.json")),
            registry: json!({"pid": pid, "procStart": start.to_string(), "sessionId": id, "name": name,
                "version": "0.0.0-stand-in", "cwd": cwd, "kind": "interactive", "entrypoint": "cli"}),
            steps,
            due: None,
            replies: 0,
            shown: Vec::new(),
            draft: String::new(),
        })
    }

    fn run(mut self) -> Result<()> {
        terminal::enable_raw_mode()?;
        execute!(stdout(), EnableBracketedPaste)?;
        self.write(&[json!({"type": "api-request-route", "credential": "key"})])?;
        self.draw()?;
        if self.steps.is_empty() {
            self.status("idle")
        } else {
            self.begin("Work through the plan")
        }?;
        loop {
            self.draw()?;
            match self.due {
                Some(due) if !event::poll(due.saturating_duration_since(Instant::now()))? => {
                    self.step()?
                }
                _ => self.take(event::read()?)?,
            }
        }
    }

    fn take(&mut self, event: Event) -> Result<()> {
        if let Event::Paste(text) = &event {
            self.draft += &text.replace(['\r', '\n'], " ");
        }
        match event.as_key_press_event().map(|key| key.code) {
            Some(KeyCode::Char(c)) => self.draft.push(c),
            Some(KeyCode::Backspace) => drop(self.draft.pop()),
            Some(KeyCode::Esc) if self.due.is_some() => {
                self.write(&[user("[Request interrupted by user]".into())])?;
                self.end_turn("  ⎿  Interrupted")?;
            }
            Some(KeyCode::Enter) if !self.draft.is_empty() => {
                let prompt = std::mem::take(&mut self.draft);
                match self.due {
                    Some(_) => self.write(&[json!({"type": "queue-operation", "operation": "enqueue", "content": prompt})])?,
                    None => self.begin(&prompt)?,
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, prompt: &str) -> Result<()> {
        self.shown.push(format!("> {prompt}"));
        self.due = Some(Instant::now() + TICK.mul_f64(0.1 + 0.4 * fastrand::f64()));
        self.status("busy")?;
        self.write(&[user(prompt.into())])
    }

    fn step(&mut self) -> Result<()> {
        let step = self.steps.pop_front().unwrap_or("say:OK".into());
        self.due = Some(Instant::now() + TICK);
        match step.split_once(':').unwrap_or((&step, "")) {
            ("work", terms) => {
                let (seconds, cents) =
                    terms.split_once(':').context("work needs a time and a price")?;
                let (seconds, price): (u32, f64) = (seconds.parse()?, cents.parse()?);
                if seconds > 1 {
                    self.steps.push_front(format!("work:{}:{cents}", seconds - 1));
                }
                self.replies += 1;
                let doing = DOINGS[self.replies % DOINGS.len()];
                self.shown.push(format!("● {doing}"));
                let result = json!([{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]);
                // The same call each time would be a loop.
                let command = format!("make part{}", fastrand::u16(..));
                let mut call = reply(doing, price);
                let blocks = call["message"]["content"].as_array_mut().context("no content")?;
                blocks.push(json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": command}}));
                self.write(&[call, user(result)])
            }
            ("hang", _) => {
                self.due = Some(Instant::now() + TICK * 86_400);
                Ok(())
            }
            ("say", words) => {
                self.write(&[
                    reply(words, 1.0),
                    json!({"type": "system", "subtype": "turn_duration"}),
                ])?;
                self.end_turn(&format!("● {words}"))
            }
            ("error", _) => self.fail("API Error: 529 Overloaded", Value::Null),
            ("limit", seconds) => {
                let reset = Timestamp::now().as_second() + seconds.parse::<i64>()?;
                self.fail(
                    "You've hit your session limit",
                    json!({"resetsAt": reset, "rateLimitType": "five_hour"}),
                )
            }
            ("crash", _) => std::process::exit(137),
            _ => bail!("{step:?} is no step"),
        }
    }

    fn fail(&mut self, text: &str, quota: Value) -> Result<()> {
        let message = json!({"role": "assistant", "model": "<synthetic>", "content": text});
        self.write(&[json!({"type": "assistant", "message": message, "isApiErrorMessage": true, "quotaLimits": quota})])?;
        self.end_turn(&format!("  ⎿  {text}"))
    }

    fn end_turn(&mut self, line: &str) -> Result<()> {
        self.shown.push(line.into());
        self.due = None;
        self.draw()?;
        self.status("idle")
    }

    fn status(&mut self, status: &str) -> Result<()> {
        self.registry["status"] = status.into();
        self.registry["statusUpdatedAt"] = Timestamp::now().as_millisecond().into();
        let draft = self.registry_path.with_extension("new");
        fs::write(&draft, self.registry.to_string())?;
        Ok(fs::rename(draft, &self.registry_path)?)
    }

    fn write(&mut self, lines: &[Value]) -> Result<()> {
        let stamp = |line: &Value| {
            let mut line = line.clone();
            (line["timestamp"], line["uuid"]) = (json!(Timestamp::now()), json!(fastrand::u64(..)));
            line["cwd"] = self.registry["cwd"].clone();
            format!("{line}\n")
        };
        Ok(self.transcript.write_all(lines.iter().map(stamp).collect::<String>().as_bytes())?)
    }

    /// The box stays in one place, as it does once a real screen has filled.
    fn draw(&mut self) -> Result<()> {
        const ROWS: usize = 8;
        self.shown.drain(..self.shown.len().saturating_sub(ROWS));
        let rule = "─".repeat(terminal::size()?.0.into());
        let rows = self.shown.iter().map(|row| text::clip(row, 78));
        let past = rows.collect::<Vec<_>>().join("\r\n");
        let draft = if self.draft.len() > 70 { "[Pasted text #1]" } else { &self.draft };
        let foot = "  A stand-in: no agent runs here, and nothing is spent.";
        print!(
            "\x1b[H\x1b[J{past}\x1b[{}H{rule}\r\n❯\u{a0}{draft}\x1b7\r\n{rule}\r\n{foot}\x1b8",
            ROWS + 2
        );
        Ok(stdout().flush()?)
    }
}

fn user(content: Value) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content}})
}

/// At $15 for a million tokens of output.
pub fn reply(text: &str, cents: f64) -> Value {
    let message = json!({"id": format!("msg_{:x}", fastrand::u64(..)), "role": "assistant", "model": "claude-sonnet-4-5",
        "content": [{"type": "text", "text": text}], "usage": {"output_tokens": (cents * 10_000.0 / 15.0).ceil() as u64}});
    json!({"type": "assistant", "timestamp": Timestamp::now(), "message": message})
}
