//! A report as one page that loads nothing and runs nothing.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Report;
use super::sections::Section;
use crate::model::{Span, Spend, State, float, text};

const STYLE: &str = include_str!("report.css");

impl Report {
    pub fn html(&self) -> String {
        let sections = self.sections();
        let (pressing, rest) = sections.split_at(usize::from(!self.needs.is_empty()));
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
                    @for each in pressing { (section(each, true)) }
                    @if !self.history.timelines.is_empty() { (self.timelines()) }
                    @for each in rest { (section(each, false)) }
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
        html! {
            section {
                h2 { "Timeline" }
                ul.legend {
                    @for state in State::ALL.iter().filter(occurs) { li { i class=(state) {} (state) } }
                    @if !history.gaps.is_empty() { li { i.gap {} "not watched" } }
                }
                .lanes {
                    @for line in &history.timelines {
                        @let name = text::one_line(&line.who.name);
                        bdi title=(name) { (name) }
                        .lane {
                            @for it in &line.stretches {
                                @let title = format!("{} from {}, for {}", it.state, self.clock(it.from), Span::between(it.from, it.to).rough());
                                i class=(it.state) style=(self.extent(it.from, it.to)) title=(title) {}
                            }
                            @for gap in history.gaps.iter().filter(|it| it.host == line.who.key.host) {
                                i.gap style=(self.extent(gap.from, gap.to)) title=(self.gap(gap)) {}
                            }
                        }
                    }
                    span {}
                    (self.axis())
                }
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

fn section(section: &Section, is_pressing: bool) -> Markup {
    html! {
        section.pressing[is_pressing] {
            h2 { (section.title) }
            @for item in &section.items {
                article {
                    p { b { bdi { (item.name) } } " " (item.what) }
                    @if let Some(quote) = &item.quote { blockquote dir="auto" { (quote) } }
                    @if let Some(command) = &item.command { code { (command) } }
                }
            }
        }
    }
}
