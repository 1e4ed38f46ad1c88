//! Decoded frames and their labels, kept up to a cap, on the GPU if they fit there.

use std::{collections::HashMap, hash::Hash};

use tch::{Device, Kind, Tensor};
use towerctl_learn::{send, training::Setup, upload};

use crate::sampler::Loaded;

/// How much a cache may hold, and where.
#[derive(Clone, Copy)]
pub(crate) struct CacheBudget {
    pub bytes: u64,
    /// That of the networks.
    pub device: Device,
    /// A larger cache stays on the host.
    pub device_bytes: u64,
}

impl CacheBudget {
    /// Half of the job's `gpu.memory` is left to the networks.
    pub fn of_job(setup: &Setup, bytes: u64) -> Self {
        let device_bytes = setup.settings.shared.gpu_memory_bytes / 2;
        Self { bytes, device: setup.compute.device, device_bytes }
    }

    pub fn on(device: Device, bytes: u64) -> Self {
        Self { bytes, device, device_bytes: bytes }
    }
}

/// Fills once and never evicts: under uniform draws, no other choice of entries hits more often.
pub(crate) struct Cache<K> {
    places: HashMap<K, i64>,
    /// [capacity, ..]
    entries: Tensor,
    device: Device,
}

impl<K: Copy + Hash + Eq> Cache<K> {
    /// For up to `keys` entries of one shape.
    pub fn new(budget: CacheBudget, keys: usize, shape: &[i64], kind: Kind) -> Self {
        let entry_bytes = shape.iter().product::<i64>() as u64 * kind.elt_size_in_bytes() as u64;
        let capacity = (budget.bytes / entry_bytes).min(keys as u64);
        let fits = capacity * entry_bytes <= budget.device_bytes;
        let place = if fits { budget.device } else { Device::Cpu };
        let entries = Tensor::empty([&[capacity as i64], shape].concat(), (kind, place));
        Self { places: HashMap::new(), entries, device: budget.device }
    }

    pub fn bytes(&self) -> u64 {
        (self.entries.numel() * self.entries.kind().elt_size_in_bytes()) as u64
    }

    /// A copy of each key's entry, on the networks' device. `make` gives those that are lacking,
    /// on the device that it is told, and each must depend on its key alone.
    pub fn gather(
        &mut self,
        keys: &[K],
        make: impl FnOnce(&[K], Device) -> Loaded<Tensor>,
    ) -> Loaded<Tensor> {
        let held = self.places.len() as i64;
        let mut lacking = Vec::new();
        let mut new_places = HashMap::new();
        let place_of = |key: &K| match self.places.get(key) {
            Some(&place) => place,
            None => *new_places.entry(*key).or_insert_with(|| {
                lacking.push(*key);
                held + lacking.len() as i64 - 1
            }),
        };
        let places: Vec<_> = keys.iter().map(place_of).collect();
        let home = self.entries.device();
        if lacking.is_empty() {
            return Ok(send(self.entries.index_select(0, &upload(&places, home)), self.device));
        }

        let made = make(&lacking, home).map_err(|error| {
            error.blame(|index| positions(&places, |place| place == held + index as i64))
        })?;
        let kept = (self.entries.size()[0] - held).min(lacking.len() as i64);
        self.entries.narrow(0, held, kept).copy_(&made.narrow(0, 0, kept));
        self.places.extend(lacking.into_iter().zip(held..held + kept));

        let in_made = Vec::from_iter(places.iter().map(|place| (place - held).max(0)));
        let mut all = made.index_select(0, &upload(&in_made, home));
        let (hits, hit_places): (Vec<i64>, Vec<i64>) =
            (0..).zip(places).filter(|&(_, place)| place < held).unzip();
        if !hits.is_empty() {
            let found = self.entries.index_select(0, &upload(&hit_places, home));
            let _ = all.index_copy_(0, &upload(&hits, home), &found);
        }
        Ok(send(all, self.device))
    }
}

fn positions(places: &[i64], is_wanted: impl Fn(i64) -> bool) -> Vec<usize> {
    (0..places.len()).filter(|&position| is_wanted(places[position])).collect()
}

#[cfg(test)]
mod tests {
    use towerctl_learn::download;
    use towerctl_tower::data::Skipped;

    use super::*;
    use crate::sampler::LoadError;

    fn cache(entries: u64) -> Cache<u8> {
        Cache::new(CacheBudget::on(Device::Cpu, entries), 100, &[], Kind::Uint8)
    }

    #[test]
    fn an_entry_is_made_once_while_there_is_room_and_every_time_after_that() {
        let mut cache = cache(3);
        let mut made = Vec::new();
        for keys in [&[7, 5, 7][..], &[5, 9, 8, 7, 8], &[9, 5], &[8, 9]] {
            let make = |lacking: &[u8], _| {
                made.extend_from_slice(lacking);
                Ok(Tensor::from_slice(lacking))
            };
            let entries = download(&cache.gather(keys, make).unwrap());
            assert!(entries.into_iter().eq(keys.iter().map(|&key| f32::from(key))));
        }
        assert_eq!(made, [7, 5, 9, 8, 8]);
    }

    #[test]
    fn a_fault_is_laid_on_every_use_of_its_key() {
        let skipped = Skipped::new("4.png", &anyhow::anyhow!("cut"));
        let error = cache(9)
            .gather(&[3, 3, 4, 5, 4], |_, _| Err(LoadError::Unreadable(vec![(1, skipped)])));
        let Err(LoadError::Unreadable(faults)) = error else { panic!("it was read") };
        assert_eq!(Vec::from_iter(faults.iter().map(|fault| fault.0)), [2, 4]);
    }
}
