//! For services whose apps make a link of an address, even in plain text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::notification::Notification;

/// A bare name counts only with a path or a common ending, since `main.rs` could be a host too.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"(://|(?i-u:www)\.)[^\s./]*(\.[^\s./]+)*",
        r"(?i-u)([a-z0-9-]+\.)+([a-z]{2,}/|(com|net|org|io)\b)",
    ];
    Regex::new(&forms.join("|")).expect("it is valid")
});

/// The notification, with brackets in each address that an agent may have written.
pub fn broken(shown: Notification) -> Notification {
    Notification { title: bracketed(&shown.title), body: bracketed(&shown.body), ..shown }
}

fn bracketed(text: &str) -> String {
    let bracket = |found: &Captures| found[0].replace("://", "[:]//").replace('.', "[.]");
    ADDRESS.replace_all(text, bracket).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn breaks_addresses_and_leaves_file_names() {
        for (text, shown) in [
            ("see https://a.example/b.html.", "see https[:]//a[.]example/b.html."),
            ("http://пример.рф.", "http[:]//пример[.]рф."),
            ("WWW.a.example", "WWW[.]a[.]example"),
            ("bit.ly/x or me@mail.a.COM", "bit[.]ly/x or me@mail[.]a[.]COM"),
        ] {
            assert_eq!(bracketed(text), shown);
        }
        let plain = "cat src/main.rs conf.d/a.conf x.config v1.2/notes. Done.";
        assert_eq!(bracketed(plain), plain);
    }
}
