//! Lays out one frame.

use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{self, Block, Borders, Cell, Table, TableState};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::app::{App, Mode, Scroll};
use super::keys;
use super::rows::{Board, Row, SPARKS, fit};
use crate::cli::{answer, status};
use crate::host;
use crate::model::{State, text};
use crate::view::need;

pub fn draw(frame: &mut Frame, app: &mut App) {
    let (area, blank) = (frame.area(), Board::default());
    let board = app.board.as_ref().unwrap_or(&blank);
    let mut head = vec![Line::from(vec!["fleet-atc  ".bold(), board.summary.clone().into()])];
    let warnings =
        board.warnings.iter().flat_map(|warning| wrap(&text::one_line(warning), area.width));
    head.extend(warnings.take(3).map(|line| line.yellow()));
    let quota = board.quota.iter().take(usize::from(area.height) / 8);
    head.extend(quota.map(|line| Line::from(fit(line, area.width.into())).dim()));
    let outcome = app.outcome.iter().flat_map(|(outcome, _)| {
        let (Ok(words) | Err(words)) = outcome;
        let colour = if outcome.is_ok() { Color::Green } else { Color::Red };
        let lines = wrap(&text::one_line(words), area.width);
        lines.into_iter().take(4).map(move |line| line.fg(colour))
    });
    let foot: Vec<Line> = outcome.chain([prompt(app, area.width)]).collect();
    let heights = [Length(head.len() as u16), Fill(1), Length(foot.len() as u16)];
    let [top, body, bottom] = Layout::vertical(heights).areas(area);
    if let (Mode::Send { .. } | Mode::Answer { .. }, Some(line)) = (&app.mode, foot.last()) {
        frame.set_cursor_position((line.width() as u16, bottom.bottom().saturating_sub(1)));
    }
    frame.render_widget(Text::from(head), top);
    frame.render_widget(Text::from(foot), bottom);
    match &app.mode {
        Mode::Page(words) => page(frame, body, words, &mut app.scroll),
        Mode::Answer { need, .. } => {
            let words = text::printable(&need::describe(need, host::now()));
            page(frame, body, &words, &mut app.scroll);
        }
        Mode::List | Mode::Send { .. } | Mode::Confirm { .. } => list(frame, body, app),
    }
}

fn prompt(app: &App, width: u16) -> Line<'static> {
    let (label, line) = match &app.mode {
        Mode::List => return keys::hints(app.row()).dim().into(),
        Mode::Page(_) => return "Up Down scroll  Esc back".dim().into(),
        Mode::Confirm { question, .. } => return format!("{question} y/N").bold().red().into(),
        Mode::Send { name, line, .. } => (format!("To {}", fit(name, 20)), line),
        Mode::Answer { need, words, line } => (fit(&answer::prompt(need, words.len()), 32), line),
    };
    let label = format!("{label} (Esc cancels): ");
    let mut room = usize::from(width).saturating_sub(label.width() + 1);
    let end =
        line.chars().rev().map(|c| if c == '\n' { '↵' } else { c }).take_while(|c| {
            room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some()
        });
    let end: String = end.collect::<Vec<_>>().into_iter().rev().collect();
    Line::from(vec![label.bold(), end.into()])
}

fn page(frame: &mut Frame, area: Rect, words: &str, scroll: &mut Scroll) {
    let lines = wrap(words, area.width);
    scroll.height = usize::from(area.height).saturating_sub(1);
    let last = lines.len().saturating_sub(scroll.height);
    scroll.top = scroll.top.min(last);
    scroll.has_shown_the_end |= scroll.top == last && scroll.height > 0;
    let more = (scroll.top < last).then(|| {
        format!("{} below: PageDown ", text::counted(last - scroll.top, "more line", "more lines"))
    });
    let shown = Text::from_iter(lines.into_iter().skip(scroll.top));
    under(frame, area, rule(more.unwrap_or_default()), shown);
}

/// Draws a text below its rule.
fn under(frame: &mut Frame, area: Rect, rule: Block, text: Text) {
    frame.render_widget(text, rule.inner(area));
    frame.render_widget(rule, area);
}

fn list(frame: &mut Frame, area: Rect, app: &mut App) {
    let index = app.index();
    let Some(board) = &app.board else { return };
    let Some(chosen) = board.rows.get(index) else {
        return frame.render_widget(Text::from(wrap(status::NO_SESSIONS, area.width)), area);
    };
    let rows = (board.rows.len() + 1).min(usize::from(area.height) * 11 / 20) as u16;
    let actions = board.actions.len().min(usize::from(area.height) / 7);
    let heights = [Length(rows), Fill(1), Length(actions as u16 + u16::from(actions > 0))];
    let [upper, middle, lower] = Layout::vertical(heights).areas(area);

    // It scrolls as far as shows the chosen row, and back if the list has grown shorter.
    let room = usize::from(upper.height).saturating_sub(1).clamp(1, board.rows.len());
    app.first_row = app.first_row.clamp((index + 1).saturating_sub(room), index);
    app.first_row = app.first_row.min(board.rows.len() - room);
    let shown = &board.rows[app.first_row..][..room];
    let mut state = TableState::new().with_selected(index - app.first_row);
    frame.render_stateful_widget(table(board, shown, area.width), upper, &mut state);

    let pane = app.preview.as_ref().filter(|(pane, _)| Some(pane) == chosen.pane.as_ref());
    let block = rule(format!("{} ", chosen.title))
        .title(Line::from(format!(" {}/{}", index + 1, board.rows.len())).right_aligned());
    let words = detail(chosen, pane.map(|(_, lines)| &lines[..]), block.inner(middle));
    under(frame, middle, block, words);

    let latest = board.actions[board.actions.len() - actions..].iter().map(|action| {
        let time = TimeZone::system().to_datetime(action.at).strftime("%T ").to_string();
        let what = fit(&action.to_string(), usize::from(area.width).saturating_sub(9));
        Line::from(vec![time.dim(), what.into()])
    });
    under(frame, lower, rule("latest ".into()), Text::from_iter(latest));
}

fn table(board: &Board, shown: &[Row], width: u16) -> Table<'static> {
    let longest = board.rows.iter().map(|row| row.name.width()).max().unwrap_or(0);
    let name = longest.min(usize::from(width) / 6).max(4);
    let widths = [1, name, 7, 6, 8, 5, SPARKS];
    let note = usize::from(width).saturating_sub(widths.iter().sum::<usize>() + widths.len());
    let right = |words: &str| Cell::from(Line::from(words.to_owned()).right_aligned());
    let row = |row: &Row| {
        let state = row.state.map(|state| state.to_string().fg(colour(state)));
        widgets::Row::new([
            Cell::from(if row.need.is_some() { "!" } else { "" }).yellow().bold(),
            fit(&row.name, name).into(),
            state.unwrap_or_default().into(),
            right(&row.age),
            right(&row.spend),
            right(&row.ceiling).fg(if row.is_near_ceiling { Color::Red } else { Color::Reset }),
            Cell::from(row.spark.clone()).cyan(),
            fit(&row.note, note).into(),
        ])
    };
    let figures = ["FOR", "SPEND", "CAP", &board.window.to_string()].map(right);
    let header = ["", "NAME", "STATE"].map(Cell::from).into_iter().chain(figures);
    let widths = widths.into_iter().map(|width| Length(width as u16)).chain([Fill(1)]);
    Table::new(shown.iter().map(row), widths)
        .header(widgets::Row::new(header.chain(["NOTE".into()])).dim())
        .row_highlight_style(Style::new().reversed())
}

/// What it needs, and below that the end of its pane.
fn detail(row: &Row, pane: Option<&[String]>, area: Rect) -> Text<'static> {
    let height = usize::from(area.height);
    let (words, colour) = match &row.need {
        Some(need) => (text::printable(&need.text), Color::Yellow),
        None if row.pane.is_none() => (row.last_words.clone(), Color::Reset),
        None => (String::new(), Color::Reset),
    };
    let room = if row.pane.is_some() { height / 2 } else { height };
    let lines = wrap(&words, area.width).into_iter().filter(|line| line.width() > 0);
    let mut lines: Vec<Line> = lines.take(room).map(|line| line.fg(colour)).collect();
    let pane = pane.unwrap_or_default();
    let end = &pane[pane.len().saturating_sub(height - lines.len())..];
    lines.extend(end.iter().map(|line| Line::from(line.clone()).dim()));
    lines.into()
}

fn rule(title: String) -> Block<'static> {
    let line = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
    line.title(title.not_dim().bold())
}

fn wrap(words: &str, width: u16) -> Vec<Line<'static>> {
    let lines = words.lines().flat_map(|line| {
        // An agent's line stays indented where it wraps.
        let indent = &line[..(line.len() - line.trim_start_matches(' ').len()).min(4)];
        let options = textwrap::Options::new(usize::from(width).max(8));
        textwrap::wrap(line, options.subsequent_indent(indent))
    });
    lines.map(|line| line.into_owned().into()).collect()
}

fn colour(state: State) -> Color {
    match state {
        State::Working => Color::Green,
        State::Asking | State::Limited | State::Unknown => Color::Yellow,
        State::Error | State::Stalled | State::Looping | State::Lost => Color::Red,
        State::Idle | State::Ended => Color::Reset,
    }
}
