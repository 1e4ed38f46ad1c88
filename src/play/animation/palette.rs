//! Reducing a frame to the few colours that it needs.
//!
//! The usual quantizers lower the mean error, and so with a small palette they paint over a key
//! of three pixels. This one limits each pixel's error instead.

use towerctl_tower::Frame;

/// How far apart in RGB two colours may be and still pass for one.
const TOLERANCE: u32 = 16;
/// All that a GIF's frame can have.
const MAX_COLOURS: usize = 256;

type Rgb = [u8; 3];

pub struct Indexed {
    pub palette: Vec<Rgb>,
    /// Into the palette, row by row.
    pub indices: Vec<u8>,
}

/// The pixels that are close to the first of them.
struct Cluster {
    first: Rgb,
    sums: [u32; 3],
    pixels: u32,
}

impl Indexed {
    pub fn of(frame: &Frame) -> Self {
        let mut clusters = Vec::new();
        let mut indices = Vec::with_capacity(Frame::SIDE * Frame::SIDE);
        let mut index = 0;
        for &colour in frame.bytes().as_chunks().0 {
            // The last pixel's colour is kept where it will do, since runs compress well.
            if !clusters.get(index).is_some_and(|last: &Cluster| last.admits(colour)) {
                index = cluster_for(colour, &mut clusters);
            }
            clusters[index].add(colour);
            indices.push(index as u8);
        }
        Self { palette: clusters.iter().map(Cluster::mean).collect(), indices }
    }
}

/// The index of the nearest cluster, or of a new one if that is too far and there is room.
fn cluster_for(colour: Rgb, clusters: &mut Vec<Cluster>) -> usize {
    let nearest = (0..clusters.len()).min_by_key(|&index| clusters[index].squared_distance(colour));
    let is_full = clusters.len() == MAX_COLOURS;
    nearest.filter(|&index| is_full || clusters[index].admits(colour)).unwrap_or_else(|| {
        clusters.push(Cluster { first: colour, sums: [0; 3], pixels: 0 });
        clusters.len() - 1
    })
}

impl Cluster {
    fn squared_distance(&self, colour: Rgb) -> u32 {
        let pairs = self.first.into_iter().zip(colour);
        pairs.map(|(own, other)| u32::from(own.abs_diff(other)).pow(2)).sum()
    }

    fn admits(&self, colour: Rgb) -> bool {
        self.squared_distance(colour) <= TOLERANCE.pow(2)
    }

    fn add(&mut self, colour: Rgb) {
        for (sum, channel) in self.sums.iter_mut().zip(colour) {
            *sum += u32::from(channel);
        }
        self.pixels += 1;
    }

    fn mean(&self) -> Rgb {
        self.sums.map(|sum| (sum / self.pixels) as u8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame_of(colour: impl Fn(usize) -> Rgb) -> Frame {
        Frame::from_bytes((0..Frame::SIDE * Frame::SIDE).flat_map(colour).collect()).unwrap()
    }

    #[test]
    fn a_gradient_takes_few_colours_and_one_odd_pixel_keeps_its_own() {
        const KEY: Rgb = [255, 220, 0];
        let frame = frame_of(|pixel| if pixel == 3000 { KEY } else { [(pixel / 28) as u8; 3] });

        let Indexed { palette, indices } = Indexed::of(&frame);

        assert!(palette.len() <= 32, "{palette:?}");
        assert_eq!(palette[usize::from(indices[3000])], KEY);
        let shown = indices.iter().flat_map(|&index| palette[usize::from(index)]);
        let errors = shown.zip(frame.bytes()).map(|(shown, &given)| shown.abs_diff(given));
        assert!(errors.max() <= Some(TOLERANCE as u8));
    }

    #[test]
    fn a_frame_of_too_many_colours_fills_the_palette() {
        let frame = frame_of(|pixel| [1, 8, 64].map(|unit| (pixel / unit % 8 * 36) as u8));
        assert_eq!(Indexed::of(&frame).palette.len(), MAX_COLOURS);
    }
}
