//! Screens and key bindings as people set them up.
