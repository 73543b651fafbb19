//! codelet, through its public API, with default settings and no hints.

use codelet::Universe;

use super::ours_cholesky::Factorisation;
use super::{Graph, Scheduler, Session};
use crate::Result;
use crate::workload::{Workload, run_task};

pub fn start(threads: usize, session: Session) -> Result<()> {
    session(&Universe::start(&cholesky::IMAGE, format!("threads:{threads}").parse()?)?);
    Ok(())
}

impl Scheduler for Universe {
    fn build<'a>(&'a self, workload: &'a Workload) -> Box<dyn Graph + 'a> {
        if let Some(cholesky) = workload.cholesky() {
            return Box::new(Factorisation::new(self, cholesky));
        }
        let shape = &workload.shape;
        let mut graph = self.graph();
        let mut ids = Vec::with_capacity(shape.tasks().len());
        for task in shape.tasks() {
            let id = graph.add(move || run_task(workload, task));
            ids.push(id);
            for &before in shape.predecessors(task) {
                graph.edge(ids[before as usize], id);
            }
        }
        Box::new(move || {
            graph.run()?;
            Ok(())
        })
    }
}
