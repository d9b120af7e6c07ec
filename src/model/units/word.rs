//! Enums that people type and scripts read as fixed words.

/// The candidate that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|word| (strsim::jaro_winkler(typed, word), word));
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 > 0.8).then_some(best.1)
}

/// Which of `words` it is: in any letter case, and with `_` or a space for `-`.
pub fn place_among(words: &[&str], text: &str) -> Result<usize, String> {
    let place = |typed: &str| words.iter().position(|word| *word == typed);
    let found = place(text).or_else(|| place(&text.trim().to_lowercase().replace(['_', ' '], "-")));
    found.ok_or_else(|| format!("{text:?} is not one of: {}", words.join(", ")))
}

/// Declares an enum that prints, serialises and parses as its words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(into = "&'static str", try_from = "String")]
        pub enum $name {
            $($(#[$each])* #[strum(serialize = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[$name] = strum::VariantArray::VARIANTS;
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $crate::model::place_among(&[$($word),+], &text).map(|index| $name::ALL[index])
            }
        }
    };
}
pub(crate) use words;
