//! The convolutional trunk that turns pixels into 256 features.
//!
//! Moving activations through memory costs as much as convolving them. So whatever can be done to
//! the weights instead is done once, in [`Trunk::of`].

use std::cell::RefCell;

use tch::Tensor;
use towerctl_kinds::{Layer, Network};
use towerctl_learn::{Compute, Weights};
use towerctl_tower::Frame;

use super::{
    fused::Fused,
    model_of,
    winograd::{Parameters, Winograd},
};

/// A network's weights in the form that is quickest to apply.
pub(crate) enum Trunk {
    Direct(Vec<Block>),
    Winograd(Winograd),
    Fused(Fused),
}

/// A trunk for inference, with libtorch's count of the writes to the weights when it was made.
#[derive(Default)]
pub(super) struct TrunkCache(RefCell<Option<(i64, Trunk)>>);

pub(crate) enum Block {
    Conv(Conv),
    /// A 3×3 convolution and a max-pool. The bias comes after the pool, where the image is smaller.
    Pooled {
        weight: Tensor,
        bias: Tensor,
    },
    GlobalMax,
    Relu,
    Fixup([ShiftedConv; 2]),
    Impala([Conv; 2]),
}

pub(crate) struct Conv {
    weight: Tensor,
    bias: Tensor,
    stride: usize,
    padding: usize,
}

/// A 3×3 convolution of an image to which a bias was added. The zero padding lacks that bias, so
/// its effect differs at the edges, and is kept as a whole image.
pub(crate) struct ShiftedConv {
    weight: Tensor,
    /// [1, channels, side, side]
    offset: Tensor,
}

impl Trunk {
    pub fn of(weights: &Weights) -> Self {
        let blocks = Block::all_of(weights);
        match blocks.iter().map(Block::as_stage).collect::<Option<Vec<_>>>() {
            Some(all) if weights.compute() == Compute::CPU => Self::Winograd(Winograd::new(&all)),
            Some(all) if Fused::suits(weights.compute()) => Self::Fused(Fused::new(&all)),
            _ => Self::Direct(blocks),
        }
    }

    /// Those that a GPU reads.
    fn tensors(&self) -> Vec<&Tensor> {
        match self {
            Self::Direct(blocks) => blocks.iter().flat_map(Block::tensors).collect(),
            Self::Winograd(_) => Vec::new(),
            Self::Fused(fused) => fused.parameters().collect(),
        }
    }

    /// `pixels` has shape [images, 84, 84, channels], on the scale of bytes.
    pub fn features(&self, weights: &Weights, pixels: &Tensor) -> Tensor {
        // A view, so the memory stays channels-last, which is the layout that convolves fastest.
        let channels_first = |image: &Tensor| image.permute([0, 3, 1, 2]);
        let image = match self {
            Self::Direct(blocks) => {
                blocks.iter().fold(channels_first(pixels), |image, block| block.apply(image))
            }
            Self::Winograd(winograd) => channels_first(&winograd.apply(pixels)),
            Self::Fused(fused) => channels_first(&fused.apply(pixels)),
        };
        weights.linear("cnn.linear", &image.relu().flatten(1, -1)).relu()
    }
}

impl TrunkCache {
    /// Freezes the weights, and holds the one trunk that consists of libtorch's operations.
    pub fn for_tracing(weights: &Weights) -> Self {
        weights.freeze();
        let trunk = Trunk::Direct(Block::all_of(weights));
        Self(RefCell::new(Some((weights.flat().internal_version(), trunk))))
    }

    /// Runs `apply` without gradients, on a trunk that is kept until the weights change.
    pub fn infer<T>(&self, weights: &Weights, apply: impl FnOnce(&Trunk) -> T) -> T {
        self.refresh(weights);
        let cached = self.0.borrow();
        tch::no_grad(|| apply(&cached.as_ref().expect("it was just refreshed").1))
    }

    pub fn refresh(&self, weights: &Weights) {
        let version = weights.flat().internal_version();
        let fold = || tch::no_grad(|| Trunk::of(weights));
        match &mut *self.0.borrow_mut() {
            Some((made_at, _)) if *made_at == version => {}
            // In place, where CUDA graphs will look for it.
            Some((made_at, trunk)) if weights.compute().device.is_cuda() => {
                for (old, new) in trunk.tensors().into_iter().zip(fold().tensors()) {
                    old.data().copy_(&new.data());
                }
                *made_at = version;
            }
            cached => *cached = Some((version, fold())),
        }
    }
}

impl Block {
    fn all_of(weights: &Weights) -> Vec<Self> {
        let model = model_of(weights);
        let kind = weights.compute().kind();
        let filter = |weight: &Tensor| channels_last(&weight.to_kind(kind));
        let conv = |weight: &Tensor, bias: &Tensor, stride, padding| Conv {
            weight: filter(weight),
            bias: bias.to_kind(kind),
            stride,
            padding,
        };
        let mut blocks = Vec::new();
        let mut side = Frame::SIDE;
        for (index, layer) in model.layers().into_iter().enumerate() {
            side = layer.output_side(side);
            let tensor = |name: &str| weights.get(&format!("cnn.conv_layers.{index}.{name}"));
            let shifted = |before, weight: &Tensor, after| {
                let [before, after] = [before, after].map(|name| tensor(name).to_kind(kind));
                let before = before.expand([1, -1, side as i64, side as i64], false);
                let weight = filter(weight);
                ShiftedConv { offset: convolve(&before, &weight) + after, weight }
            };
            let block = match layer {
                Layer::Conv { stride, padding, .. } if index == 0 => {
                    let (weight, bias) =
                        fold_pixel_scale(model.network, tensor("weight"), tensor("bias"));
                    Self::Conv(conv(&weight, &bias, stride, padding))
                }
                Layer::Conv { stride, padding, .. } => {
                    Self::Conv(conv(tensor("weight"), tensor("bias"), stride, padding))
                }
                Layer::MaxPool => match blocks.pop() {
                    Some(Self::Conv(Conv { weight, bias, stride: 1, padding: 1 })) => {
                        Self::Pooled { weight, bias: bias.view([-1, 1, 1]) }
                    }
                    _ => unreachable!("every pool follows a 3×3 convolution"),
                },
                Layer::GlobalMax => Self::GlobalMax,
                Layer::Relu => Self::Relu,
                Layer::FixupBlock => {
                    let scaled = tensor("conv2.weight") * tensor("scale").unsqueeze(3);
                    Self::Fixup([
                        shifted("bias1", tensor("conv1.weight"), "bias2"),
                        shifted("bias3", &scaled, "bias4"),
                    ])
                }
                Layer::ImpalaBlock => Self::Impala([
                    conv(tensor("conv1.weight"), tensor("conv1.bias"), 1, 1),
                    conv(tensor("conv2.weight"), tensor("conv2.bias"), 1, 1),
                ]),
            };
            blocks.push(block);
        }
        blocks
    }

    /// Only the Fixup network consists wholly of such stages.
    fn as_stage(&self) -> Option<towerctl_winograd::Stage<Parameters<'_>>> {
        use towerctl_winograd::Stage::{Pooled, Residual};
        match self {
            Self::Pooled { weight, bias } => Some(Pooled([weight, bias])),
            Self::Fixup(both) => Some(Residual(both.each_ref().map(|it| [&it.weight, &it.offset]))),
            _ => None,
        }
    }

    fn tensors(&self) -> Vec<&Tensor> {
        match self {
            Self::Conv(Conv { weight, bias, .. }) | Self::Pooled { weight, bias } => {
                vec![weight, bias]
            }
            Self::GlobalMax | Self::Relu => Vec::new(),
            Self::Fixup(both) => both.iter().flat_map(|it| [&it.weight, &it.offset]).collect(),
            Self::Impala(both) => both.iter().flat_map(|it| [&it.weight, &it.bias]).collect(),
        }
    }

    fn apply(&self, mut image: Tensor) -> Tensor {
        match self {
            Self::Conv(conv) => conv.apply(&image),
            Self::Pooled { weight, bias } => {
                convolve(&image, weight).max_pool2d(3, 2, 1, 1, false) + bias
            }
            Self::GlobalMax => image.adaptive_max_pool2d([1, 1]).0,
            Self::Relu => image.relu_(),
            Self::Fixup([first, second]) => {
                let skip = image.relu_();
                let mut output = second.apply(&first.apply(&skip).relu_());
                output += skip;
                output
            }
            Self::Impala([first, second]) => {
                second.apply(&first.apply(&image.relu()).relu_()) + image
            }
        }
    }
}

impl Conv {
    fn apply(&self, image: &Tensor) -> Tensor {
        image.conv2d(&self.weight, Some(&self.bias), self.stride as i64, self.padding as i64, 1, 1)
    }
}

impl ShiftedConv {
    fn apply(&self, image: &Tensor) -> Tensor {
        let mut output = convolve(image, &self.weight);
        output += &self.offset;
        output
    }
}

/// 3×3, keeping the image's size.
fn convolve(image: &Tensor, weight: &Tensor) -> Tensor {
    image.conv2d(weight, None::<Tensor>, 1, 1, 1, 1)
}

pub(super) fn channels_last(weight: &Tensor) -> Tensor {
    weight.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2])
}

/// Rescales the first convolution instead of every pixel.
fn fold_pixel_scale(network: Network, weight: &Tensor, bias: &Tensor) -> (Tensor, Tensor) {
    match network {
        Network::Fixup | Network::Impala => (weight / 255.0, bias.shallow_clone()),
        // (pixel - 128) / 64, which learns much sooner. Exact, as this convolution has no padding.
        Network::Small => {
            (weight / 64.0, bias - weight.sum_dim_intlist([1, 2, 3].as_slice(), false, None) * 2.0)
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use towerctl_kinds::{Model, ModelRole};
    use towerctl_learn::{scalar, stream};

    use super::*;
    use crate::network::initial_weights;

    #[test]
    fn winograd_and_fusing_give_the_features_and_gradients_of_direct_convolution() {
        for (role, channels) in [(ModelRole::Classifier, 3), (ModelRole::Policy, 6)] {
            let mut rng = stream(0, 0);
            let model = Model { role, network: Network::Fixup };
            let weights = initial_weights(model, 0, Compute::CPU);
            let mut noise = |count, scale: f32| {
                let draw = |_| scale * rng.random_range(-1.0..1.0);
                Tensor::from_slice(&(0..count).map(draw).collect::<Vec<_>>())
            };
            // Fixup starts with many zeros, which would hide mistakes.
            let _ = weights.flat().g_add_(&noise(weights.flat().size()[0], 0.03));
            let pixels = noise(11 * 84 * 84 * channels, 255.0).view([11, 84, 84, channels]);
            let targets = noise(11 * 256, 1.0).view([11, 256]);
            let trunk = Trunk::of(&weights);
            assert!(matches!(trunk, Trunk::Winograd(_)));

            let blocks = Block::all_of(&weights);
            let fused = Fused::new(&Vec::from_iter(blocks.iter().flat_map(Block::as_stage)));
            let trunks = [trunk, Trunk::Fused(fused), Trunk::Direct(Block::all_of(&weights))];
            let [winograd, fused, direct] = trunks.map(|trunk| {
                // In two passes, as a discriminator takes them, and one that the loss ignores.
                let parts = pixels.split_with_sizes([9, 2], 0);
                let parts: Vec<_> =
                    parts.iter().map(|part| trunk.features(&weights, part)).collect();
                let _ = trunk.features(&weights, &pixels.narrow(0, 0, 1));
                let features = Tensor::cat(&parts, 0);
                let gradient = weights.gradient(&(&features - &targets).square().sum(None));
                (features, Weights::from_flat(model.into(), gradient, Compute::CPU))
            });

            let error =
                |ours: &Tensor, direct: &Tensor| scalar(&((ours - direct).norm() / direct.norm()));
            for ours in [winograd, fused] {
                assert!(error(&ours.0, &direct.0) < 1e-5);
                for (name, gradient) in
                    direct.1.tensors().filter(|(name, _)| name.starts_with("cnn."))
                {
                    let error = error(ours.1.get(name), gradient);
                    // Rounding puts a few activations on the other side of a ReLU.
                    assert!(error < 1e-2, "{name} is off by {error}");
                }
            }
        }
    }

    #[test]
    fn a_pass_without_gradients_keeps_no_activations() {
        let model = Model { role: ModelRole::Classifier, network: Network::Fixup };
        let weights = initial_weights(model, 0, Compute::CPU);
        let pixels = Tensor::ones([1, 84, 84, 3], tch::kind::FLOAT_CPU);

        let Trunk::Winograd(trunk) = Trunk::of(&weights) else { panic!("it convolves directly") };

        assert!(trunk.apply(&pixels).requires_grad());
        assert!(!tch::no_grad(|| trunk.apply(&pixels)).requires_grad());
    }
}
