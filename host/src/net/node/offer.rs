//! The units that a node offers, and which of them its runtimes hold.

use crate::Placement;

/// One entry of the operator's placement.
struct Pool {
    /// What a host calls it.
    kind: String,
    /// What a placement calls it.
    written: String,
    /// `=IMAGE`, or nothing.
    image: String,
    units: usize,
    free: usize,
    /// A board goes to one runtime at a time, however few of its cores that uses.
    is_shared: bool,
}

pub struct Offer(Vec<Pool>);

/// Units that were taken from an offer.
pub struct Grant {
    pub placement: String,
    /// How many each pool has given up.
    held: Vec<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Shortage {
    /// Other runtimes have the units.
    ForNow(String),
    Always(String),
}

/// Reads `KIND:COUNT,…`. This is a host's text, so no file is opened for it, and it can name none.
pub fn parse_request(text: &str) -> Result<Vec<(&str, usize)>, String> {
    let entries = text.split(',').map(|entry| {
        if entry.contains('=') {
            return Err("only a node's operator chooses its images, with `--offer`".into());
        }
        let parts = entry.split_once(':').map(|(kind, count)| (kind.trim(), count.trim().parse()));
        match parts {
            Some((kind, Ok(count @ 1..))) if !kind.is_empty() => Ok((kind, count)),
            _ => Err(format!("expected KIND:COUNT, such as `threads:2`, not {entry:?}")),
        }
    });
    entries.collect()
}

impl Offer {
    pub fn new(placement: &Placement) -> Self {
        let pool = |kind: &str, written: &str, image, units, is_shared| Pool {
            kind: kind.into(),
            written: written.into(),
            image,
            units,
            free: units,
            is_shared,
        };
        let threads = pool("threads", "threads", String::new(), placement.threads, true);
        let arrays = placement.arrays.iter().map(|array| {
            let image = array.image.iter().map(|path| format!("={}", path.display())).collect();
            pool(&array.kind.name, &array.kind.written, image, array.units, array.kind.is_process())
        });
        Self([threads].into_iter().chain(arrays).filter(|pool| pool.units > 0).collect())
    }

    /// Takes what `request` asks for, or else everything.
    pub fn take(&mut self, request: Option<&str>) -> Result<Grant, Shortage> {
        let all = self.describe(|pool| pool.units);
        let wanted = parse_request(request.unwrap_or(&all)).map_err(Shortage::Always)?;
        if self.fit(&wanted, |pool| pool.units).is_none() {
            let request = request.unwrap_or_default();
            return Err(Shortage::Always(format!(
                "it offers only {all}, and was asked for {request}"
            )));
        }
        let grant = self.fit(&wanted, |pool| pool.free).ok_or_else(|| {
            let held = self.describe(|pool| pool.units - pool.free);
            Shortage::ForNow(format!("other programs have {held} of its {all}"))
        })?;
        self.0.iter_mut().zip(&grant.held).for_each(|(pool, held)| pool.free -= held);
        Ok(grant)
    }

    pub fn give_back(&mut self, grant: &Grant) {
        self.0.iter_mut().zip(&grant.held).for_each(|(pool, held)| pool.free += held);
    }

    /// Gives each entry the smallest pool that has room for it, the largest entry first.
    fn fit(&self, wanted: &[(&str, usize)], room: fn(&Pool) -> usize) -> Option<Grant> {
        let (mut held, mut entries) = (vec![0; self.0.len()], vec![String::new(); wanted.len()]);
        let mut order = Vec::from_iter(wanted.iter().zip(&mut entries));
        order.sort_by_key(|((_, count), _)| std::cmp::Reverse(count));
        for (&(kind, count), entry) in order {
            let pools = self.0.iter().zip(&mut held);
            let (pool, held) = pools
                .filter(|(pool, held)| pool.kind == kind && room(pool) - **held >= count)
                .min_by_key(|(pool, held)| room(pool) - **held)?;
            *held += if pool.is_shared { count } else { pool.units };
            *entry = format!("{}:{count}{}", pool.written, pool.image);
        }
        Some(Grant { placement: entries.join(","), held })
    }

    fn describe(&self, count: fn(&Pool) -> usize) -> String {
        let pools = self.0.iter().filter(|pool| count(pool) > 0);
        pools.map(|pool| format!("{}:{}", pool.kind, count(pool))).collect::<Vec<_>>().join(",")
    }
}
