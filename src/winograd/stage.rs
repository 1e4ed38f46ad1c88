//! One pool or residual block, forward and backward.

use fearless_simd::Simd;

use crate::{
    convolution::{Convolution, Gradient},
    images::Images,
};

/// `C` is what is held for each convolution.
pub enum Stage<C> {
    /// A convolution, a 3×3 max-pool with a stride of 2, and then the offset.
    Pooled(C),
    /// `skip + second(relu(first(skip)))`, where `skip` is the input after ReLU.
    Residual([C; 2]),
}

/// What a stage's backward pass needs of its forward one.
pub(crate) enum Activations {
    Pooled { input: Images, winners: Vec<u32> },
    Residual { skip: Images, hidden: Images },
}

impl<C> Stage<C> {
    pub fn parts(&self) -> &[C] {
        match self {
            Self::Pooled(only) => std::slice::from_ref(only),
            Self::Residual(both) => both,
        }
    }

    pub fn map<T>(&self, convert: impl Fn(&C) -> T) -> Stage<T> {
        match self {
            Self::Pooled(only) => Stage::Pooled(convert(only)),
            Self::Residual(both) => Stage::Residual(both.each_ref().map(convert)),
        }
    }
}

impl Stage<Convolution> {
    pub(crate) fn forward(&self, simd: impl Simd, mut input: Images) -> (Images, Activations) {
        let mut hidden = Images::zeros(input.count(), input.side, self.parts()[0].outputs);
        match self {
            Self::Pooled(convolution) => {
                convolution.apply(simd, &input, &mut hidden);
                let (mut output, winners) = hidden.max_pool(simd);
                output.add(&convolution.offset);
                (output, Activations::Pooled { input, winners })
            }
            Self::Residual([first, second]) => {
                input.rectify();
                first.apply(simd, &input, &mut hidden);
                hidden.add(&first.offset);
                hidden.rectify();
                let mut output = input.clone();
                second.apply(simd, &hidden, &mut output);
                output.add(&second.offset);
                (output, Activations::Residual { skip: input, hidden })
            }
        }
    }

    /// Adds to `totals`, and turns the output's `gradient` into the input's if that `is_wanted`.
    pub(crate) fn backward(
        &self,
        simd: impl Simd,
        kept: Activations,
        gradient: &mut Images,
        totals: &mut Stage<Gradient>,
        is_wanted: bool,
    ) {
        use Activations::{Pooled, Residual};
        match (self, kept, totals) {
            (Self::Pooled(convolution), Pooled { input, winners }, Stage::Pooled(total)) => {
                gradient.sum_into(&mut total.offset);
                let inner = gradient.unpool(&winners, input.side);
                *gradient = input.zeros_like();
                convolution.backward(simd, &input, &inner, total, is_wanted.then_some(gradient));
            }
            (Self::Residual(both), Residual { skip, hidden }, Stage::Residual(totals)) => {
                let mut inner = hidden.zeros_like();
                gradient.sum_into(&mut totals[1].offset);
                both[1].backward(simd, &hidden, gradient, &mut totals[1], Some(&mut inner));
                inner.mask(&hidden);
                inner.sum_into(&mut totals[0].offset);
                let wanted = is_wanted.then_some(&mut *gradient);
                both[0].backward(simd, &skip, &inner, &mut totals[0], wanted);
                gradient.mask(&skip);
            }
            _ => unreachable!("all three are of one stage"),
        }
    }
}
