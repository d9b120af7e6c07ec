//! Errors that are hidden, wrapped or dated in another zone.
