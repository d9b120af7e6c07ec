//! A report as one page that loads nothing and runs nothing.

use itertools::Itertools;
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Report;
use super::history::Timeline;
use super::sections::{Item, Section, fold};
use crate::model::{Span, Spend, State, float, text};

/// Before the rest are folded.
const LANES: usize = 12;
const QUOTED_LINES: usize = 4;
const STYLE: &str = include_str!("report.css");

impl Report {
    pub fn html(&self) -> String {
        let sections = self.sections();

        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "fleet-atc: " (self.period()) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header {
                        p.period { "fleet-atc · " (self.period()) }
                        h1 { (self.headline()) }
                    }
                    @for each in &sections { (section(each)) }
                    @if !self.history.timelines.is_empty() { (self.timelines()) }
                    (self.spend())
                }
            }
        };
        page.into_string()
    }

    /// How far through the report's time, in percent.
    fn place(&self, at: Timestamp) -> f64 {
        let seconds = |at| Span::between(self.since, at).std().as_secs_f64();
        100.0 * seconds(at) / seconds(self.until).max(1.0)
    }

    fn extent(&self, from: Timestamp, to: Timestamp) -> String {
        format!("left:{:.2}%;width:{:.2}%", self.place(from), self.place(to) - self.place(from))
    }

    fn axis(&self) -> Markup {
        let at = |part: u8| {
            self.since + Span::between(self.since, self.until).times(f64::from(part) / 2.0)
        };
        html! { .axis { @for part in 0..=2 { span { (self.clock(at(part))) } } } }
    }

    fn timelines(&self) -> Markup {
        let history = &self.history;
        let occurs = |state: &&State| {
            history.timelines.iter().flat_map(|it| &it.stretches).any(|it| it.state == **state)
        };
        // Sessions that had one name in turn share a lane.
        let lanes = history.timelines.iter().into_group_map_by(|it| (&it.who.name, &it.who.cwd));
        let lanes = Vec::from_iter(lanes.into_values().sorted_by_key(|it| it[0].who.key));
        let (shown, folded) = fold(&lanes, LANES);
        html! {
            section {
                h2 { "Timeline" }
                ul.legend {
                    @for state in State::ALL.iter().filter(occurs) { li { i class=(state) {} (state) } }
                    @if !history.gaps.is_empty() { li { i.gap {} "not watched" } }
                }
                                (self.lanes(shown))
                @if !folded.is_empty() { details { summary { (folded.len()) " more" } (self.lanes(folded)) } }
            }
        }
    }

    fn lanes(&self, lanes: &[Vec<&Timeline>]) -> Markup {
        html! {
            .lanes {
                @for lines in lanes {
                    @let who = &lines[0].who;
                    @let name = text::one_line(&who.name);
                    bdi title=(name) { (name) }
                    .lane {
                        @for it in lines.iter().flat_map(|it| &it.stretches) {
                            @let title = format!("{} from {}, for {}", it.state, self.clock(it.from), Span::between(it.from, it.to).rough());
                            i class=(it.state) style=(self.extent(it.from, it.to)) title=(title) {}
                        }
                        @for gap in self.history.gaps.iter().filter(|it| it.host == who.key.host) {
                            i.gap style=(self.extent(gap.from, gap.to)) title=(self.gap(gap)) {}
                        }
                    }
                }
                span {}
                (self.axis())
            }
        }
    }

    fn spend(&self) -> Markup {
        let (curve, total) = (&self.cost.curve, float(self.cost.total.usd));
        let point = |(step, spend): (usize, &Spend)| {
            format!(" {},{:.1}", step + 1, 100.0 - 98.0 * float(spend.usd) / total)
        };
        html! {
            section {
                h2 { "Cost" }
                p { (self.bill()) }
                @if total > 0.0 {
                    @let line = format!("0,100{}", curve.iter().enumerate().map(point).collect::<String>());
                    p.peak { (self.cost.total) }
                    svg viewBox={ "0 0 " (curve.len()) " 100" } preserveAspectRatio="none" role="img" aria-label="Spend over time" {
                        polygon points={ (line) " " (curve.len()) ",100" } {}
                        polyline points=(line) {}
                    }
                    (self.axis())
                }
                table { @for (name, amount) in self.dearest() { tr { td { bdi { (name) } } td { (amount) } } } }
            }
        }
    }
}

fn section(section: &Section) -> Markup {
    let (shown, folded) = section.folded();
    html! {
        section.pressing[section.command.is_some()] {
            h2 { (section.title) }
            @for each in shown { (item(each)) }
            @if !folded.is_empty() {
                details { summary { (folded.len()) " more" } @for each in folded { (item(each)) } }
            }
            @if let Some(command) = section.command { code.command { (command) } }
        }
    }
}

fn item(item: &Item) -> Markup {
    html! {
        article {
            p {
                b { bdi { (item.name) } } " "
                @if let Some(title) = &item.title { q { bdi { (title) } } " " }
                (with_code(&item.what))
            }
            @match (&item.place, &item.commits[..]) {
                (Some(place), []) => p.place { (place) },
                (Some(place), commits) => details.place {
                    summary { (place) }
                    ul { @for subject in commits { li dir="auto" { (with_code(subject)) } } }
                },
                (None, _) => {},
            }
            @if let Some(words) = &item.quote { (quote(words)) }
            @if let Some(command) = &item.command { code.command { (command) } }
        }
    }
}

/// A long one is folded at the end of a line that is not in the middle of code.
fn quote(words: &str) -> Markup {
    let mut ends = words.match_indices('\n').map(|it| it.0).skip(QUOTED_LINES - 1);
    let end = ends.find(|&at| pieces(&words[..at]).count() % 2 == 1);
    let (start, rest) = words.split_at(end.unwrap_or(words.len()));
    html! {
        blockquote dir="auto" {
            (with_code(start))
            @if !rest.is_empty() { details { summary { "more" } (with_code(rest.trim_start())) } }
        }
    }
}

/// What lies between runs of backticks. Every second piece is code.
fn pieces(words: &str) -> impl Iterator<Item = &str> {
    let last = words.matches('`').count();
    let pieces = words.split('`').enumerate();
    pieces.filter(move |&(index, it)| !it.is_empty() || index == 0 || index == last).map(|it| it.1)
}

fn with_code(words: &str) -> Markup {
    html! {
        @for (index, piece) in pieces(words).enumerate() {
            @if index % 2 == 0 { (piece) } @else {
                // A fenced block begins with the name of its language.
                @let block = piece.split_once('\n').filter(|(first, _)| first.chars().all(char::is_alphanumeric));
                code.command[block.is_some()] { (block.map_or(piece, |it| it.1).trim()) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backticks_become_code_that_holds_only_the_command() {
        let page = with_code("`a <b>` or\n```sh\ncargo test\n```\nand `cut").into_string();
        let expected = "<code>a &lt;b&gt;</code> or\n<code class=\"command\">cargo test</code>\nand <code>cut</code>";
        assert_eq!(page.replace(" class=\"\"", ""), expected);
    }
}
