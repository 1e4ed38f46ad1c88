//! Keeping a history true to its file, starting from the cache where there is one.

use std::{io, sync::Arc};

use super::{History, cache, stamp::Stamp};

/// Fewer bytes than this are parsed in a few hundredths of a second, so they are not cached.
pub(super) const CACHED_BYTES: u64 = 8 << 20;
/// While much is left to read the cache is written less often, so that it costs little time.
const CACHED_BYTES_WHILE_LOADING: u64 = 512 << 20;

/// What a call of [`History::follow`] came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Followed {
    /// What had been read before no longer holds.
    pub has_started_over: bool,
    pub has_grown: bool,
    /// The share of the file that is read, until all is.
    pub loading: Option<f64>,
}

impl History {
    /// Reads about `budget` more bytes. It starts over if the file has done anything but grow.
    pub fn follow(&mut self, budget: u64) -> io::Result<Followed> {
        let before = self.offset;
        // Without its stamp, a history that an error leaves half updated is not used again.
        let renewed = self.take_renewed_stamp()?;
        let stamp = match renewed {
            Some(stamp) => Some(stamp),
            None => self.start_over()?,
        };
        // The stamp comes before the reading, so that any rewrite of what is read will void it.
        let length = stamp.map_or(0, |stamp| stamp.length);
        let unread = length.saturating_sub(self.offset);
        let start = self.offset;
        self.read_more(unread.min(budget))?;
        self.stamp = stamp;

        let is_loading = self.offset - start >= budget && self.offset < length;
        if start == 0 && !is_loading {
            self.release_spare_room();
        }
        let due = if is_loading { CACHED_BYTES_WHILE_LOADING } else { CACHED_BYTES };
        if self.offset - self.cached_offset >= due && !self.is_zoomed {
            // Also if it fails, as on a read-only disk, or it would be tried at every call.
            self.cached_offset = self.offset;
            cache::save(self).ok();
        }
        Ok(Followed {
            has_started_over: renewed.is_none() && before > 0,
            has_grown: self.offset > before,
            loading: is_loading.then(|| self.offset as f64 / length as f64),
        })
    }

    /// Coarsening leaves up to half of a curve's room unused, and most jobs never grow again.
    fn release_spare_room(&mut self) {
        for series in &mut Arc::make_mut(&mut self.curves).items {
            series.live.shrink_to_fit();
        }
    }

    fn take_renewed_stamp(&mut self) -> io::Result<Option<Stamp>> {
        let Some(stamp) = self.stamp.take() else { return Ok(None) };
        Ok(stamp.renewed(&self.file.path)?.filter(|present| present.length >= self.offset))
    }

    /// Becomes the cached history if that holds, or else an empty one. Returns the file's stamp.
    fn start_over(&mut self) -> io::Result<Option<Stamp>> {
        *self = Self::new(self.file.path.clone());
        if let Some(mut cached) = cache::load(&self.file.path)
            && let Some(stamp) = cached.take_renewed_stamp()?
        {
            *self = cached;
            return Ok(Some(stamp));
        }
        Stamp::of(&self.file.path)
    }
}
