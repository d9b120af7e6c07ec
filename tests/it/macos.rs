//! What differs on macOS, as far as Linux can show it.
