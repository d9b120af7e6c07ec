//! A report as text: for a terminal, and in short for a phone.

use itertools::Itertools;

use super::Report;
use super::sections::{Item, QUOTA, Section, fold};
use crate::model::text;

/// Those that a count names.
const NAMED: usize = 5;
/// Rows of a quote, and the characters that make a row where nothing wraps.
const QUOTED: [usize; 2] = [3, 160];

fn names(section: &Section, items: &[Item]) -> String {
    let name = |it: &Item| match it.name.as_str() {
        "" => it.what.clone(),
        name if section.title == QUOTA => {
            format!("{name} {}", it.what.split(',').next().unwrap_or_default())
        }
        name => text::clip(name, 24),
    };
    let mut names = Vec::from_iter(items.iter().map(name).unique().take(NAMED + 1));
    names.get_mut(NAMED).into_iter().for_each(|name| *name = "…".into());
    text::clip(&names.join(", "), 200)
}

impl Report {
    /// An agent's lines are marked, so that they cannot pass for ours. Unless it is to be `whole`,
    /// long lists and long quotes are cut short.
    pub fn text(&self, width: Option<usize>, whole: bool) -> String {
        let wrap = |line: &str, first: &str, later: &str| {
            let options = textwrap::Options::new(width.unwrap_or(usize::MAX / 2).max(20))
                .break_words(false)
                .word_splitter(textwrap::WordSplitter::NoHyphenation)
                .word_separator(textwrap::WordSeparator::AsciiSpace);
            textwrap::fill(line, options.initial_indent(first).subsequent_indent(later))
        };
        let quoted = |line: &str| {
            let line = text::clip(line, if whole { usize::MAX } else { QUOTED[0] * QUOTED[1] });
            wrap(&line, "    | ", "    | ")
        };
        let (mut lines, mut is_cut) = (vec![self.period(), wrap(&self.headline(), "", "")], false);
        for section in &self.sections() {
            let command = section.command.map(|it| format!(" (run: {it})"));
            lines.push(format!("\n{}{}", section.title, command.unwrap_or_default()));
            let (shown, folded) =
                if whole { (&section.items[..], &[][..]) } else { section.folded() };
            for Item { name, title, what, place, commits, quote, command } in shown {
                let title = title.as_ref().map(|it| format!(" “{it}”")).unwrap_or_default();
                lines.push(wrap(format!("{name}{title} {what}").trim_start(), "  ", "    "));
                lines.extend(place.iter().map(|it| wrap(it, "    ", "    ")));
                lines.extend(
                    commits.iter().filter(|_| whole).map(|it| wrap(it, "    | * ", "    |   ")),
                );
                let quote = quote
                    .iter()
                    .flat_map(|it| it.lines())
                    .filter(|it| whole || !it.trim().is_empty());
                let quote = quote.map(quoted).join("\n");
                let rows = Vec::from_iter(quote.lines().map(String::from));
                let (rows, more) = fold(&rows, if whole { rows.len() } else { QUOTED[0] });
                lines.extend(rows.iter().cloned());
                lines
                    .last_mut()
                    .filter(|_| !more.is_empty())
                    .into_iter()
                    .for_each(|it| *it += " …");
                lines.extend(
                    command.iter().map(|it| format!("    $ {}", it.replace('\n', "\n      "))),
                );
                is_cut |= !more.is_empty();
            }
            if !folded.is_empty() {
                lines.push(wrap(
                    &format!("and {} more: {}", folded.len(), names(section, folded)),
                    "  ",
                    "    ",
                ));
                is_cut = true;
            }
        }
        lines.push(format!("\nCost\n{}", wrap(&self.bill(), "  ", "  ")));
        lines.extend(self.dearest().iter().map(|(name, amount)| format!("  {amount:>10}  {name}")));
        lines.extend(is_cut.then(|| "\nFor all of it, run: fleet-atc report --all".into()));
        lines.join("\n")
    }

    /// For a phone: counts and names, and none of the agents' words.
    pub fn short(&self) -> String {
        let line =
            |it: &Section| format!("\n{} ({}): {}", it.title, it.items.len(), names(it, &it.items));
        let lines: String = self.sections().iter().map(line).collect();
        format!("Since {}: {}{lines}", self.clock(self.since), self.headline())
    }
}
