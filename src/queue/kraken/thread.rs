//! Finds the open question among the comments on a task's issue.

use serde::Deserialize;
use serde_json::Value;

/// How the line begins that says that a worker wrote a comment.
const DISCLAIMER: &str = "> 🐙";

#[derive(Deserialize)]
pub struct Thread {
    comments: Vec<Comment>,
}

#[derive(Deserialize)]
struct Comment {
    body: String,
}

fn marker(line: &str) -> Option<Value> {
    let inside = line.trim().strip_prefix("<!--")?.strip_suffix("-->")?;
    serde_json::from_str(inside.trim_start().strip_prefix("kraken")?).ok()
}

impl Comment {
    /// kraken's own marker comes last, after any that the prose quotes.
    fn is_marked(&self, types: [&str; 2]) -> bool {
        let marker = self.body.lines().rev().find_map(marker);
        marker.is_some_and(|marker| types.iter().any(|it| marker["type"] == *it))
    }

    /// A worker's question, or kraken's own about a task whose workers keep dying.
    fn asks(&self) -> bool {
        self.is_marked(["needs-decision", "stale-claim"])
    }

    fn prose(&self) -> String {
        let lines = self.body.trim_start().lines().skip_while(|line| line.starts_with(DISCLAIMER));
        Vec::from_iter(lines.filter(|line| marker(line).is_none())).join("\n").trim().to_owned()
    }
}

impl Thread {
    /// Its place in the thread, which tells it from any other, and its words. A task that was held
    /// by hand has no marked question, and its last comment stands for one.
    pub fn question(&self) -> Option<(usize, String)> {
        let is_aside = |it: &Comment| it.is_marked(["note", "validation"]);
        let Some(index) = self.comments.iter().rposition(|it| !is_aside(it)) else {
            return Some((0, String::new()));
        };
        let last = &self.comments[index];
        (last.asks() || !self.comments.iter().any(Comment::asks)).then(|| (index + 1, last.prose()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(kind: &str, prose: &str) -> String {
        format!(
            "> 🐙 **Kraken worker `w`**\r\n\r\n{prose}\r\n\r\n<!-- kraken {{\"type\":\"{kind}\"}} -->"
        )
    }

    fn question(bodies: &[&str]) -> Option<(usize, String)> {
        Thread { comments: bodies.iter().map(|&it| Comment { body: it.into() }).collect() }
            .question()
    }

    #[test]
    fn only_a_question_that_nothing_has_answered_is_open() {
        let (asked, note) = (marked("needs-decision", "> Which?"), marked("note", "By the way"));
        assert_eq!(question(&[&asked, &note]), Some((1, "> Which?".into())));
        assert_eq!(question(&[&asked, "That one", &note]), None);
        let reaped = marked("stale-claim", "It died");
        assert_eq!(question(&[&asked, "That one", &reaped]), Some((3, "It died".into())));
    }

    #[test]
    fn a_marker_is_told_by_its_type_and_not_by_words_in_it() {
        let released = r#"<!-- kraken {"type":"released","reason":"needs-decision"} -->"#;
        assert_eq!(question(&[released, "Held by hand"]), Some((2, "Held by hand".into())));
        assert_eq!(question(&[]), Some((0, String::new())));
    }
}
