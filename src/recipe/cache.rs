//! Decoded frames and their labels, kept up to a cap.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{PoisonError, RwLock},
};

/// Fills once and never evicts: under uniform draws, no other choice of entries hits more often.
pub(crate) struct Cache<K, V> {
    entries: RwLock<HashMap<K, V>>,
    capacity: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(cap_bytes: u64, entry_bytes: usize) -> Self {
        Self { entries: RwLock::default(), capacity: cap_bytes as usize / entry_bytes }
    }

    /// Threads race for the last places, so `make` must depend on the key alone.
    pub fn get_or<E>(&self, key: K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let entries = self.entries.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = entries.get(&key) {
            return Ok(value.clone());
        }
        let is_full = entries.len() >= self.capacity;
        drop(entries);
        let value = make()?;
        if !is_full {
            let copy = value.clone();
            let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
            if entries.len() < self.capacity {
                entries.insert(key, copy);
            }
        }
        Ok(value)
    }
}
