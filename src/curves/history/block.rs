//! A stretch of a metrics file, parsed on several threads. Parsing is most of the cost of a curve.

use std::{
    io,
    ops::{ControlFlow, Range, RangeInclusive},
    path::Path,
    sync::LazyLock,
    thread,
};

use towerctl_run::{MetricLine, jsonl::Follower};

/// Blocks grow with the file, so that a short curve costs little memory and no thread.
const BLOCK_BYTES: RangeInclusive<u64> = 1 << 16..=1 << 20;
const BLOCK_LINES: usize = 3000;
/// Fewer are not worth a thread.
const LINES_PER_THREAD: usize = 500;
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(4)));

pub struct Block {
    text: Vec<u8>,
    /// Each line's place in `text`, and the offset in the file at which it ends.
    lines: Vec<(Range<usize>, u64)>,
    /// Where the next block starts.
    pub end: u64,
    /// Whether more may follow.
    pub is_full: bool,
}

impl Block {
    /// Whole lines from `offset`, up to the first that ends at `limit` or beyond.
    pub fn read(path: &Path, offset: u64, limit: u64) -> io::Result<Self> {
        let mut text = Vec::new();
        let mut lines = Vec::new();
        let limit =
            limit.min(offset + (offset / 32).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end()));
        let mut follower = Follower::from_offset(path.to_owned(), offset);
        follower.read_lines_to(|line, end| {
            lines.push((text.len()..text.len() + line.len(), end));
            text.extend_from_slice(line);
            let has_room = end < limit && lines.len() < BLOCK_LINES;
            if has_room { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let end = follower.offset();
        Ok(Self { is_full: end >= limit || lines.len() >= BLOCK_LINES, text, lines, end })
    }

    /// The lines that can be read, in order, each with its place in the file.
    pub fn parse(&self) -> impl Iterator<Item = (MetricLine<'_>, Range<u64>)> {
        let parse_share = |share: &[(Range<usize>, u64)]| -> Vec<_> {
            let parse = |(place, end): &(Range<usize>, u64)| {
                let start = end - place.len() as u64 - 1;
                Some((MetricLine::parse(&self.text[place.clone()]).ok()?, start..*end))
            };
            share.iter().filter_map(parse).collect()
        };
        let mut shares =
            self.lines.chunks(self.lines.len().div_ceil(*THREADS).max(LINES_PER_THREAD));
        let own = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let others: Vec<_> =
                shares.map(|share| scope.spawn(move || parse_share(share))).collect();
            let mut parsed = vec![parse_share(own)];
            parsed.extend(others.into_iter().flat_map(|other| other.join()));
            parsed.into_iter().flatten()
        })
    }
}
