//! Puts an agent's lead-in below the request that it led to.

use crate::model::{NeedFields, text};
use crate::policy::{Channel, Policy};

const HEADING: &str = "Not part of the request. The agent had just written:";
/// Characters of a lead-in. Its end is kept, since that is what comes nearest to the call.
const LONGEST: usize = 300;
/// Fewer would tell nothing.
const SHORTEST: usize = 20;

/// It takes only the room that the request leaves on each channel that can show the request whole.
pub fn add(need: &mut NeedFields, lead_in: Option<&str>, policy: &Policy) {
    // A command could otherwise pass its own last lines off as mere words.
    need.whole &= !need.text.contains(HEADING);
    let Some(words) = lead_in.map(text::one_line).filter(|it| !it.is_empty()) else { return };
    let rooms = policy.channels().filter_map(Channel::room);
    let tightest = rooms.filter(|&room| need.fits(room)).min();
    let request = need.text.len();
    for most in (SHORTEST..=LONGEST).rev().step_by(SHORTEST) {
        need.text += &format!("\n\n{HEADING} “{}”", ending(&words, most));
        if tightest.is_none_or(|room| need.fits(room)) {
            return;
        }
        need.text.truncate(request);
    }
}

fn ending(words: &str, most: usize) -> String {
    let backwards = text::clip(&String::from_iter(words.chars().rev()), most);
    backwards.chars().rev().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;
    use crate::policy::Ntfy;

    fn with(request: &str, lead_in: &str) -> NeedFields {
        let phone = "[[channel]]\nkind = 'ntfy'\ntopic = 'out'\nreply_topic = 'in'";
        let mut need = NeedFields { text: request.into(), whole: true, ..NeedFields::default() };
        add(&mut need, Some(lead_in), &policy(phone));
        need
    }

    #[test]
    fn a_lead_in_is_one_marked_line_after_the_request() {
        let need = with("Allow Bash?\nmake reset", "It is safe.\n\nAllow Bash?\nls");
        assert_eq!(
            need.text,
            format!("Allow Bash?\nmake reset\n\n{HEADING} “It is safe. Allow Bash? ls”")
        );
        assert!(need.whole && !with(&need.text, "").whole);
    }

    #[test]
    fn a_request_that_fitted_still_fits() {
        let lead_in = "日本語 \"x\" ".repeat(99) + "This loses data.";
        for spare in 0..700 {
            let need = with(&"x".repeat(Ntfy::ROOM - spare), &lead_in);
            assert!(need.fits(Ntfy::ROOM), "{spare}");
            assert!(spare < 100 || need.text.ends_with("This loses data.”"), "{spare}");
        }
    }
}
