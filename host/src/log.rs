//! Where `codelet::info!` and its kin end up, from host code and from firmware alike.

use std::fmt::Display;
use std::io::Write;
use std::sync::{LazyLock, OnceLock};

/// How much a message matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

impl Level {
    /// The level with this name, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::Trace, Self::Debug, Self::Info, Self::Warn, Self::Error];
        all.into_iter().find(|level| level.name().eq_ignore_ascii_case(name))
    }

    pub(crate) fn name(self) -> &'static str {
        ["trace", "debug", "info", "warn", "error"][self as usize]
    }

    /// The least level that is printed.
    pub(crate) fn least() -> Self {
        static LEAST: LazyLock<Level> = LazyLock::new(|| {
            let chosen = std::env::var("CODELET_LOG").ok();
            chosen.as_deref().and_then(Level::named).unwrap_or(Level::Info)
        });
        *LEAST
    }
}

static PROCESS: OnceLock<String> = OnceLock::new();

/// Makes this process, which is a unit, the source of its messages.
pub fn speak_as(name: String) {
    PROCESS.get_or_init(|| name);
}

pub fn warn(message: &str) {
    log(Level::Warn, None, message);
}

/// Prints a message on stderr, if its level is wanted. Its source is this thread unless named.
pub fn log(level: Level, source: Option<&str>, message: impl Display) {
    if level >= Level::least() {
        let thread = std::thread::current();
        let source =
            source.or(PROCESS.get().map(String::as_str)).or(thread.name()).unwrap_or("host");
        let line = format!("[{source}] {}: {message}\n", level.name());
        // A closed stderr is no reason to fail the work.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
