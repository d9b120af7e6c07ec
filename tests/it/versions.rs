//! Older versions of Claude Code, run for real.
