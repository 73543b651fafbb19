//! Loom models of the shipped code. Each ordering and fence in it is needed by one of them.

mod cursor;
mod recall;
mod ring;
mod sleep;
