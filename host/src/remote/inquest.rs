//! Whether a lost machine's tasks may have made calls. If not, nothing that they did has outlived it,
//! and they can run again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Machine;
use super::letter::Letter;
use super::mesh::{Haste, Link};

/// What one machine knows, or all do.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The lost machine has called another, or one that may have stolen from it has made a call.
    pub has_called: bool,
    /// One that is left has made a call.
    pub have_others_called: bool,
}

struct Inquest {
    lost: Arc<Link>,
    /// The machines that have yet to say.
    witnesses: Vec<Arc<Link>>,
    findings: Findings,
}

/// The host's.
#[derive(Default)]
pub struct Inquests(Vec<Inquest>);

impl Inquests {
    /// Has every machine take one for lost, and say what it knows.
    pub fn open(&mut self, lost: &Arc<Link>, links: &[Arc<Link>]) {
        links.iter().for_each(|link| Letter::Summons(lost.notice()).post(link, Haste::Soon));
        self.0.push(Inquest {
            lost: lost.clone(),
            witnesses: links.to_vec(),
            findings: Findings::default(),
        });
    }

    pub fn hear(&mut self, from: &Arc<Link>, about: (Machine, u32), findings: Findings) {
        for inquest in self.0.iter_mut().filter(|it| (it.lost.peer, it.lost.epoch()) == about) {
            inquest.witnesses.retain(|witness| !Arc::ptr_eq(witness, from));
            inquest.findings.has_called |= findings.has_called;
            inquest.findings.have_others_called |= findings.have_others_called;
        }
    }

    /// Tells every machine of each that has ended, and returns whether every loss has had its own.
    /// A witness that is lost has taken with it whatever was done to it.
    pub fn conclude(&mut self, links: &[Arc<Link>]) -> bool {
        let has_ended =
            |it: &mut Inquest| it.witnesses.iter().all(|witness| witness.loss().is_some());
        for Inquest { lost, findings, .. } in self.0.extract_if(.., has_ended) {
            lost.verdict.get_or_init(|| findings);
            let verdict = Letter::Verdict((lost.peer, lost.epoch()), findings);
            links.iter().for_each(|link| verdict.post(link, Haste::Soon));
        }
        self.0.is_empty() && !links.iter().any(|link| link.awaits_verdict())
    }
}

/// That a link has been cut, and why.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub machine: Machine,
    pub epoch: u32,
    pub cause: String,
}

impl Link {
    pub fn notice(&self) -> Notice {
        Notice {
            machine: self.peer,
            epoch: self.epoch(),
            cause: self.loss().unwrap_or_default().into(),
        }
    }

    pub fn awaits_verdict(&self) -> bool {
        self.loss().is_some() && self.verdict.get().is_none()
    }
}
