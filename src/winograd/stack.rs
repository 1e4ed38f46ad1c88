//! Stages in a row, and a batch of images shared among threads.

use std::sync::Arc;

use fearless_simd::{Level, Simd, dispatch};

use crate::{
    convolution::{Convolution, Filter},
    images::{Images, add},
    stage::{Activations, Stage},
};

/// Images that go through all stages together, so that they stay in the cache on the way.
const GROUP: usize = 4;

pub struct Stack {
    level: Level,
    side: usize,
    channels: usize,
    stages: Vec<Stage<Convolution>>,
}

/// What a forward pass keeps for the backward one.
pub struct Trace {
    stack: Arc<Stack>,
    /// The groups of images, in one share for each thread that the caller allowed.
    shares: Vec<Vec<Group>>,
}

struct Group {
    output: Images,
    /// One for each stage, or none if no gradient is wanted.
    kept: Vec<Activations>,
}

impl Stack {
    /// For square images of this `side`.
    pub fn new(side: usize, stages: &[Stage<Filter>]) -> Self {
        Self::at_level(Level::new(), side, stages)
    }

    fn at_level(level: Level, side: usize, stages: &[Stage<Filter>]) -> Self {
        let prepare =
            |filter: &Filter| dispatch!(level, simd => Convolution::new(simd, filter.clone()));
        let channels = stages[0].parts()[0].inputs;
        let stages = stages.iter().map(|stage| stage.map(prepare)).collect();
        Self { level, side, channels, stages }
    }

    /// [side, side, channels]
    pub fn output_shape(&self) -> [usize; 3] {
        self.stages.iter().fold([self.side, self.side, self.channels], |shape, stage| match stage {
            Stage::Pooled(it) => [shape[0].div_ceil(2), shape[1].div_ceil(2), it.outputs],
            Stage::Residual(_) => shape,
        })
    }

    /// `images` and the result have the shape [images, side, side, channels].
    pub fn apply(&self, images: &[f32], threads: usize) -> Vec<f32> {
        outputs(&self.forward_all(images, threads, false))
    }

    /// [`Self::apply`], for a result whose gradient will be wanted.
    pub fn trace(self: &Arc<Self>, images: &[f32], threads: usize) -> (Vec<f32>, Trace) {
        let shares = self.forward_all(images, threads, true);
        (outputs(&shares), Trace { stack: Arc::clone(self), shares })
    }

    fn forward_all(&self, images: &[f32], threads: usize, keep: bool) -> Vec<Vec<Group>> {
        let size = self.side * self.side * self.channels;
        let shares = images.chunks((images.len() / size).div_ceil(threads).max(1) * size);
        let forward = |group: &[f32]| {
            let images = Images::padded(group, self.side, self.channels);
            dispatch!(self.level, simd => self.forward(simd, images, keep))
        };
        in_parallel(shares, |share| share.chunks(GROUP * size).map(forward).collect())
    }

    fn forward(&self, simd: impl Simd, mut images: Images, keep: bool) -> Group {
        let mut all_kept = Vec::new();
        for stage in &self.stages {
            let (output, kept) = stage.forward(simd, images);
            all_kept.extend(keep.then_some(kept));
            images = output;
        }
        Group { output: images, kept: all_kept }
    }

    /// Each group's `output` holds its gradient.
    fn backward(&self, simd: impl Simd, groups: Vec<Group>) -> Vec<Filter> {
        let zeros = self.stages.iter().map(|stage| stage.map(Convolution::zero_gradient));
        let mut totals: Vec<_> = zeros.collect();
        for Group { output: mut gradient, kept } in groups {
            for (index, kept) in kept.into_iter().enumerate().rev() {
                // The pixels need no gradient.
                let stage = &self.stages[index];
                stage.backward(simd, kept, &mut gradient, &mut totals[index], index > 0);
            }
        }
        let convolutions = self.stages.iter().flat_map(Stage::parts);
        let pairs = convolutions.zip(totals.iter().flat_map(Stage::parts));
        pairs.map(|(convolution, total)| convolution.finish(simd, total)).collect()
    }
}

impl Trace {
    /// The gradient of each filter in order, given that of the result. The shares are summed in a
    /// fixed order, so the result repeats exactly.
    pub fn gradients(self, mut output_gradient: &[f32]) -> Vec<Filter> {
        let Self { stack, mut shares } = self;
        // Each output is no longer needed, so its buffer takes its gradient.
        for Group { output, .. } in shares.iter_mut().flatten() {
            let own = output_gradient.split_off(..output.values.len());
            output.values.copy_from_slice(own.expect("a gradient for each output"));
        }
        let backward = |share| dispatch!(stack.level, simd => stack.backward(simd, share));
        let partial_sums = in_parallel(shares, backward);
        let merge = |mut totals: Vec<Filter>, parts: Vec<Filter>| {
            for (total, part) in totals.iter_mut().zip(parts) {
                add(&mut total.weight, &part.weight);
                add(&mut total.offset, &part.offset);
            }
            totals
        };
        partial_sums.into_iter().reduce(merge).unwrap_or_default()
    }
}

fn outputs(shares: &[Vec<Group>]) -> Vec<f32> {
    shares.iter().flatten().map(|group| group.output.values.as_slice()).collect::<Vec<_>>().concat()
}

/// The first task runs on this thread, which is awake and has the data in its cache.
fn in_parallel<T: Send, R: Send>(
    tasks: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let tasks: Vec<_> = tasks.into_iter().collect();
    let mut results: Vec<_> = tasks.iter().map(|_| None).collect();
    rayon::in_place_scope(|scope| {
        let work = &work;
        let mut pairs = tasks.into_iter().zip(&mut results);
        let first = pairs.next();
        pairs.for_each(|(task, result)| scope.spawn(move |_| *result = Some(work(task))));
        if let Some((task, result)) = first {
            *result = Some(work(task));
        }
    });
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// `towerctl-recipe` compares this processor's best level with libtorch.
    #[test]
    fn vector_width_and_threads_change_only_the_rounding() {
        let mut generator = ChaCha8Rng::seed_from_u64(0);
        let mut noise =
            |count: usize| Vec::from_iter((0..count).map(|_| generator.random_range(-0.1..0.1)));
        let mut filter = |inputs| Filter {
            inputs,
            outputs: 32,
            weight: noise(9 * inputs * 32),
            offset: noise(32),
        };
        let stages = [Stage::Pooled(filter(3)), Stage::Residual([filter(32), filter(32)])];
        let images = noise(11 * 9 * 9 * 3);

        let [best, plain] = [(Level::new(), 1), (Level::baseline(), 3)].map(|(level, threads)| {
            let (output, trace) =
                Arc::new(Stack::at_level(level, 9, &stages)).trace(&images, threads);
            let gradients =
                trace.gradients(&output).into_iter().flat_map(|it| [it.weight, it.offset]);
            gradients.chain([output]).collect::<Vec<_>>()
        });

        assert_eq!(best.len(), 7);
        for (best, plain) in best.iter().zip(&plain) {
            let largest = best.iter().copied().fold(0.0, f32::max);
            assert!(best.iter().zip(plain).all(|(a, b)| (a - b).abs() < 1e-4 * largest));
        }
    }
}
