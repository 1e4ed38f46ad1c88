//! The convolutional trunk that turns pixels into 256 features.
//!
//! Moving activations through memory costs as much as convolving them. So whatever can be done to
//! the weights instead is done once, in [`Trunk::of`].

use tch::Tensor;
use towerctl_run::{checkpoint::Layer, settings::Network};
use towerctl_tower::Frame;

use super::Weights;

/// A network's weights in the form that is quickest to apply.
pub(super) struct Trunk(Vec<Stage>);

enum Stage {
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

struct Conv {
    weight: Tensor,
    bias: Tensor,
    stride: usize,
    padding: usize,
}

/// A 3×3 convolution of an image to which a bias was added. The zero padding lacks that bias, so
/// its effect differs at the edges, and is kept as a whole image.
struct ShiftedConv {
    weight: Tensor,
    /// [1, channels, side, side]
    offset: Tensor,
}

impl Trunk {
    pub fn of(weights: &Weights) -> Self {
        let (model, kind) = (weights.model(), weights.compute().kind());
        let filter = |weight: &Tensor| channels_last(&weight.to_kind(kind));
        let conv = |weight: &Tensor, bias: &Tensor, stride, padding| Conv {
            weight: filter(weight),
            bias: bias.to_kind(kind),
            stride,
            padding,
        };
        let (mut stages, mut side) = (Vec::new(), Frame::SIDE);
        for (index, layer) in model.layers().into_iter().enumerate() {
            side = layer.output_side(side);
            let tensor = |name: &str| weights.get(&format!("cnn.conv_layers.{index}.{name}"));
            let shifted = |before, weight: &Tensor, after| {
                let [before, after] = [before, after].map(|name| tensor(name).to_kind(kind));
                let before = before.expand([1, -1, side as i64, side as i64], false);
                let weight = filter(weight);
                ShiftedConv { offset: convolve(&before, &weight) + after, weight }
            };
            let stage = match layer {
                Layer::Conv { stride, padding, .. } if index == 0 => {
                    let (weight, bias) =
                        fold_pixel_scale(model.network, tensor("weight"), tensor("bias"));
                    Stage::Conv(conv(&weight, &bias, stride, padding))
                }
                Layer::Conv { stride, padding, .. } => {
                    Stage::Conv(conv(tensor("weight"), tensor("bias"), stride, padding))
                }
                Layer::MaxPool => match stages.pop() {
                    Some(Stage::Conv(Conv { weight, bias, stride: 1, padding: 1 })) => {
                        Stage::Pooled { weight, bias: bias.view([-1, 1, 1]) }
                    }
                    _ => unreachable!("every pool follows a 3×3 convolution"),
                },
                Layer::GlobalMax => Stage::GlobalMax,
                Layer::Relu => Stage::Relu,
                Layer::FixupBlock => {
                    let scaled = tensor("conv2.weight") * tensor("scale").unsqueeze(3);
                    Stage::Fixup([
                        shifted("bias1", tensor("conv1.weight"), "bias2"),
                        shifted("bias3", &scaled, "bias4"),
                    ])
                }
                Layer::ImpalaBlock => Stage::Impala([
                    conv(tensor("conv1.weight"), tensor("conv1.bias"), 1, 1),
                    conv(tensor("conv2.weight"), tensor("conv2.bias"), 1, 1),
                ]),
            };
            stages.push(stage);
        }
        Self(stages)
    }

    /// `pixels` has shape [images, 84, 84, channels], on the scale of bytes.
    pub fn features(&self, weights: &Weights, pixels: &Tensor) -> Tensor {
        // A view, so the memory stays channels-last, which is the layout that convolves fastest.
        let image = pixels.permute([0, 3, 1, 2]);
        let image = self.0.iter().fold(image, |image, stage| stage.apply(image));
        weights.linear("cnn.linear", &image.relu().flatten(1, -1)).relu()
    }
}

impl Stage {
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

fn channels_last(weight: &Tensor) -> Tensor {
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
