//! What one machine brings to a universe, before any of it has started.

use std::sync::Arc;

use codelet_core::kernel::Image;
use codelet_objects::{Roster, SystemEntry};

use crate::array::Program;
use crate::remote::{Abroad, Profile};
use crate::{Error, Placement};

pub struct Parts {
    pub image: &'static Image,
    pub placement: Placement,
    /// Each array's.
    pub(super) programs: Vec<Program>,
}

impl Parts {
    /// Builds any firmware that is out of date.
    pub fn load(image: &'static Image, placement: Placement) -> Result<Self, Error> {
        let programs = placement.arrays.iter().map(|array| Program::load(array, image));
        Ok(Self { image, programs: programs.collect::<Result<_, _>>()?, placement })
    }

    fn systems(&self) -> Vec<SystemEntry> {
        let placement = &self.placement;
        let name = placement.machine.strip_suffix('/').unwrap_or("host").into();
        let planes = placement.thread_names().collect();
        let mut systems = vec![SystemEntry { name, planes, has_fixed_heaps: false }];
        for array in &placement.arrays {
            if array.is_one_system() {
                let (name, planes) = (array.name(), array.unit_names().collect());
                systems.push(SystemEntry { name, planes, has_fixed_heaps: true });
            } else {
                systems.extend(array.unit_names().map(|name| SystemEntry {
                    planes: vec![name.clone()],
                    name,
                    has_fixed_heaps: false,
                }));
            }
        }
        systems.extend(placement.serials.systems());
        systems
    }

    /// The universe's roster, and which of its systems this process is.
    pub(super) fn roster(&self, abroad: Option<&Abroad>) -> (Roster, u16) {
        let slots = self.placement.queue;
        let Some(Abroad { atlas, functions, mesh, .. }) = abroad else {
            let functions = self.image.functions.iter().map(|it| it.fingerprint).collect();
            return (Roster { systems: self.systems(), slots, functions }, 0);
        };
        let systems = atlas.machines.iter().flat_map(|machine| machine.systems.clone()).collect();
        let slots = atlas.machines.iter().map(|machine| machine.queue).fold(slots, u32::min);
        (Roster { systems, slots, functions: functions.clone() }, atlas.systems_of(mesh.own).start)
    }

    pub fn profile(&self, name: Arc<str>) -> Profile {
        let (placement, systems) = (&self.placement, self.systems());
        let planes: Vec<Arc<str>> =
            systems.iter().flat_map(|it| &it.planes).map(|it| it.as_str().into()).collect();
        let has_idle_first = placement.threads == 0;
        let units = planes.iter().skip(has_idle_first.into()).map(|it| it.to_string());
        let mut places = Vec::from_iter(units.chain(placement.arrays.iter().map(|it| it.name())));
        // A kind goes with its machine's name, and also without.
        let kinds = places.iter().filter_map(|place| Some(place.rsplit_once('/')?.0));
        let kinds = kinds.flat_map(|kind| [kind, &kind[placement.machine.len()..]]);
        places.extend(Vec::from_iter(kinds.chain([&*name]).map(String::from)));
        places.sort_unstable();
        places.dedup();
        Profile { name, systems, planes, has_idle_first, places, queue: placement.queue }
    }
}
