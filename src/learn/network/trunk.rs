//! The convolutional trunk that turns pixels into 256 features.

use tch::Tensor;
use towerctl_run::{checkpoint::Layer, settings::Network};

use super::Weights;

/// `pixels` has shape [images, 84, 84, channels], on the scale of bytes.
pub(super) fn features(weights: &Weights, pixels: &Tensor) -> Tensor {
    // A view, so the memory stays channels-last, which is the layout that convolves fastest.
    let mut image = pixels.permute([0, 3, 1, 2]);
    let kind = image.kind();
    for (index, layer) in weights.model().layers().into_iter().enumerate() {
        let tensor = |name: &str| weights.get(&format!("cnn.conv_layers.{index}.{name}"));
        let convolve = |input: &Tensor, weight: &Tensor, bias: &Tensor, stride, padding| {
            let (weight, bias) = (weight.to_kind(kind), bias.to_kind(kind).flatten(0, -1));
            input.conv2d(&weight, Some(bias), stride as i64, padding as i64, 1, 1)
        };
        image = match layer {
            Layer::Conv { stride, padding, .. } if index == 0 => {
                let (weight, bias) =
                    fold_pixel_scale(weights.model().network, tensor("weight"), tensor("bias"));
                convolve(&image, &weight, &bias, stride, padding)
            }
            Layer::Conv { stride, padding, .. } => {
                convolve(&image, tensor("weight"), tensor("bias"), stride, padding)
            }
            Layer::MaxPool => image.max_pool2d(3, 2, 1, 1, false),
            Layer::GlobalMax => image.adaptive_max_pool2d([1, 1]).0,
            Layer::Relu => image.relu_(),
            Layer::FixupBlock => {
                let skip = image.relu();
                // bias1 and bias3 cannot move into the convolutions: the zero padding lacks them.
                let inner = &skip + tensor("bias1").to_kind(kind);
                let inner = convolve(&inner, tensor("conv1.weight"), tensor("bias2"), 1, 1).relu_();
                let inner = inner + tensor("bias3").to_kind(kind);
                let scaled = tensor("conv2.weight") * tensor("scale").unsqueeze(3);
                let mut output = convolve(&inner, &scaled, tensor("bias4"), 1, 1);
                output += skip;
                output
            }
            Layer::ImpalaBlock => {
                let inner =
                    convolve(&image.relu(), tensor("conv1.weight"), tensor("conv1.bias"), 1, 1)
                        .relu_();
                convolve(&inner, tensor("conv2.weight"), tensor("conv2.bias"), 1, 1) + image
            }
        };
    }
    weights.linear("cnn.linear", &image.relu().flatten(1, -1)).relu()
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
