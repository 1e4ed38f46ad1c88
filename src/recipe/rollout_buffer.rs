//! The steps that were played, on the device. Each frame and each row of memory is stored once.

use tch::{Kind, Tensor};
use towerctl_kinds::Footprint;
use towerctl_learn::Compute;
use towerctl_tower::Frame;

use crate::{
    Memory,
    network::{PolicyInput, as_frames},
};

const ROWS: i64 = Memory::ROWS as i64;
const ROW: i64 = Memory::ROW as i64;

// A job is refused or admitted by this figure, in a crate that knows nothing of the policy.
const _: () =
    assert!(Footprint::ROLLOUT_STEP_BYTES == Frame::BYTES + 4 * Memory::ROW + 8 * Memory::ROWS);

/// Its entries are the steps from 0, the spare entry, the blank one, and each worker's opening.
/// The rows go on past them, with the older part of the openings' memories.
pub(crate) struct RolloutBuffer {
    /// As words, which copy several times faster than bytes.
    frames: Tensor,
    /// [entries and more, 25]
    rows: Tensor,
    /// [entries, 50]: the rows in each entry's memory. The last is its own.
    windows: Tensor,
    capacity: usize,
}

impl RolloutBuffer {
    pub fn new(capacity: usize, workers: usize, compute: Compute) -> Self {
        let entries = (capacity + 2 + workers) as i64;
        let device = compute.device;
        let buffer = Self {
            frames: Tensor::empty([entries, Frame::BYTES as i64 / 8], (Kind::Int64, device)),
            rows: Tensor::zeros(
                [entries + workers as i64 * (ROWS - 1), ROW],
                (Kind::Float, device),
            ),
            windows: Tensor::empty([entries, ROWS], (Kind::Int64, device)),
            capacity,
        };
        let _ = buffer.windows.shallow_clone().fill_(buffer.blank());
        buffer
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Takes the steps that only pad a batch.
    pub fn spare(&self) -> i64 {
        self.capacity as i64
    }

    /// What comes before an episode's first step.
    pub fn blank(&self) -> i64 {
        self.spare() + 1
    }

    /// The last step of the worker's episode that was played before the buffer's first.
    pub fn opening(&self, worker: usize) -> i64 {
        self.blank() + 1 + worker as i64
    }

    /// Sets the workers' openings from their frames and their whole memories, as [workers, 1250].
    pub fn set_openings(&self, workers: &Tensor, frames: &Tensor, memories: &Tensor) {
        let entries = workers + self.opening(0);
        let older = Tensor::arange(ROWS - 1, (Kind::Int64, workers.device()))
            + (workers * (ROWS - 1) + self.windows.size()[0]).unsqueeze(1);
        let windows = Tensor::cat(&[older, entries.unsqueeze(1)], 1);
        write(&self.rows, &windows.view(-1), &memories.view([-1, ROW]));
        write(&self.windows, &entries, &windows);
        write(&self.frames, &entries, &words(frames));
    }

    /// Stores the frames of new steps, each following its entry in `parents`.
    pub fn append_frames(&self, entries: &Tensor, parents: &Tensor, frames: &Tensor) {
        let earlier = self.windows.index_select(0, parents).narrow(1, 1, ROWS - 1);
        write(&self.windows, entries, &Tensor::cat(&[earlier, entries.unsqueeze(1)], 1));
        write(&self.frames, entries, &words(frames));
    }

    /// Completes those steps with their own rows.
    pub fn append_rows(&self, entries: &Tensor, rows: &Tensor) {
        write(&self.rows, entries, rows);
    }

    /// What the policy is shown at each of these steps.
    pub fn input(&self, entries: &Tensor) -> PolicyInput {
        PolicyInput { frames: self.pairs(entries), memories: self.memories(entries) }
    }

    /// [`PolicyInput::frames`]
    pub fn pairs(&self, entries: &Tensor) -> Tensor {
        let parents = self.windows.select(1, ROWS - 2).index_select(0, entries);
        let previous = entries.where_self(&parents.eq(self.blank()), &parents);
        let frames =
            |entries| as_frames(&self.frames.index_select(0, entries).view_dtype(Kind::Uint8));
        Tensor::cat(&[&previous, entries].map(frames), 3)
    }

    /// [`PolicyInput::memories`]
    pub fn memories(&self, entries: &Tensor) -> Tensor {
        let windows = self.windows.index_select(0, entries);
        self.rows.index_select(0, &windows.view(-1)).view([-1, ROWS * ROW])
    }
}

fn words(frames: &Tensor) -> Tensor {
    frames.flatten(1, -1).view_dtype(Kind::Int64)
}

fn write(table: &Tensor, places: &Tensor, values: &Tensor) {
    let _ = table.shallow_clone().index_copy_(0, places, values);
}
