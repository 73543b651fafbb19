//! The real managers, release queues and stealing, on a simulated machine of up to 16,384 units.
//!
//! Nothing is timed. An *operation* is a load or a store of a shared word, a level of a ready queue,
//! or a use of a manager's other storage. So the figures are the same on every run and machine.

mod counted;
mod job;
mod machine;

use job::Load;
use machine::Machine;

#[derive(Clone, Copy, Debug)]
struct Setup {
    load: Load,
    subsystems: usize,
    /// In each subsystem.
    units: usize,
    rows: u32,
    /// The mean task's, in operations.
    length: u64,
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    tasks: usize,
    /// The sum of the tasks' lengths.
    work: u64,
    /// When the last task ended.
    span: u64,
    /// The operations of all turns, releases, thefts and wake-ups.
    managing: u64,
    /// Those of managers that had an idle unit and looked for work.
    searching: u64,
    steals: usize,
    /// Of the presences and release queues.
    bytes: usize,
}

impl Setup {
    fn run(&self) -> Outcome {
        Machine::new(self).run()
    }

    fn efficiency(&self, outcome: &Outcome) -> f64 {
        outcome.work as f64 / (outcome.span * (self.subsystems * self.units) as u64) as f64
    }

    /// The least power of two that, as the tasks' length, keeps the units half busy.
    fn shortest_length(self) -> u64 {
        let will_do = |length: &u64| {
            let setup = Self { length: *length, ..self };
            setup.efficiency(&setup.run()) >= 0.5
        };
        let lengths: [u64; 31] = std::array::from_fn(|power| 1 << power);
        1 << lengths.partition_point(|length| !will_do(length))
    }
}

impl Outcome {
    fn for_each_task(&self, operations: u64) -> f64 {
        operations as f64 / self.tasks as f64
    }
}

/// Prints a table, in Markdown.
pub fn report() -> crate::Result<()> {
    println!(
        "| Load | Subsystems × units | Managing | Searching | Stolen | Units busy | Shortest task | Queues, KiB |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for load in Load::ALL {
        for (subsystems, units) in [(4, 4), (4, 64), (32, 64), (256, 64)] {
            let setup = Setup { load, subsystems, units, rows: 8, length: 50_000 };
            let outcome = setup.run();
            println!(
                "| {load:?} | {subsystems} × {units} | {:.0} | {:.0} | {:.0}% | {:.0}% | {} | {} |",
                outcome.for_each_task(outcome.managing),
                outcome.for_each_task(outcome.searching),
                outcome.for_each_task(100 * outcome.steals as u64),
                100.0 * setup.efficiency(&outcome),
                setup.shortest_length(),
                outcome.bytes >> 10,
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setup(load: Load, subsystems: usize, units: usize) -> Setup {
        Setup { load, subsystems, units, rows: 2, length: 50_000 }
    }

    fn cost(outcome: &Outcome) -> f64 {
        outcome.for_each_task(outcome.managing)
    }

    #[test]
    fn a_task_costs_about_the_same_on_16384_units_as_on_128() {
        let (small, large) = (setup(Load::Random, 16, 8), setup(Load::Random, 256, 64));
        let (few, many) = (small.run(), large.run());
        assert!(cost(&many) < 1.25 * cost(&few), "{few:?} {many:?}");
        assert!(large.efficiency(&many) > 0.75, "{many:?}");
        assert_eq!(many.bytes / 256, few.bytes / 16);
    }

    #[test]
    fn a_task_costs_about_the_same_among_64_units_as_among_4() {
        for load in [Load::Stencil, Load::Pinned] {
            let [few, many] = [4, 64].map(|units| setup(load, 4, units).run());
            assert!(cost(&many) < 1.25 * cost(&few), "{load:?} {few:?} {many:?}");
        }
    }

    #[test]
    fn stealing_spreads_one_subsystems_work_and_every_run_is_the_same() {
        for load in [Load::Burst, Load::Trickle] {
            let setup = Setup { length: 1_000_000, ..setup(load, 32, 8) };
            let outcome = setup.run();
            assert!(setup.efficiency(&outcome) > 0.8, "{load:?} {outcome:?}");
            assert_eq!(setup.run(), outcome);
        }
    }
}
