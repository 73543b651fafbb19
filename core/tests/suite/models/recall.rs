//! A unit and the host agree on whether a job has been taken back.

use std::rc::Rc;

use codelet_core::job::{Job, Stage};
use codelet_core::memory::LINE;
use loom::thread;

use crate::support::{AtomicU32, zeroed};

const JOB: Job = Job { at: 0 };

/// Checks `agree` with the last stage that the unit was let into, and the host's answer.
fn race(host: fn(&[AtomicU32]) -> bool, agree: impl Fn(Stage, bool) + Send + Sync + 'static) {
    loom::model(move || {
        let memory: Rc<[AtomicU32]> = zeroed(2 * LINE).into();
        JOB.open(&*memory);
        let unit = thread::spawn({
            let memory = memory.clone();
            move || {
                let stages = [Stage::Started, Stage::Committed].into_iter();
                stages.take_while(|&stage| JOB.advance(&*memory, stage)).last()
            }
        });
        let is_recalled = host(&memory);
        agree(unit.join().unwrap().unwrap_or(Stage::Waiting), is_recalled);
        assert_eq!(JOB.is_wanted(&*memory), !is_recalled);
    });
}

#[test]
fn a_job_is_recalled_before_it_starts_or_else_runs_to_its_end() {
    race(
        |memory| JOB.recall(memory, Stage::Waiting),
        |reached, is_recalled| {
            assert_eq!(reached, if is_recalled { Stage::Waiting } else { Stage::Committed });
        },
    );
}

#[test]
fn a_job_commits_or_is_recalled_and_never_both() {
    race(
        |memory| JOB.recall(memory, Stage::Started),
        |reached, is_recalled| assert_eq!(reached == Stage::Committed, !is_recalled),
    );
}

#[test]
fn a_recall_that_came_too_late_does_not_spoil_the_next() {
    race(
        |memory| JOB.recall(memory, Stage::Waiting) || JOB.recall(memory, Stage::Started),
        |reached, is_recalled| assert_eq!(reached == Stage::Committed, !is_recalled),
    );
}
