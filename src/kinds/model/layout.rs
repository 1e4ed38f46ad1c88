//! The networks as data: their layers, and the names and shapes of their tensors.
//!
//! The trainer builds its networks from this, and imports are checked against it without libtorch.

use std::collections::BTreeMap;

use super::{Model, ModelRole, Network};

/// Width of every hidden linear layer.
const HIDDEN: usize = 256;
const FRAME_SIDE: usize = 84;
const LABELS: usize = 11;
const ACTIONS: usize = 12;
/// 50 rows of 25 numbers.
const MEMORY: usize = 1250;

/// A layer of the trunk. Its position in the list is part of its tensors' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Conv {
        width: usize,
        kernel: usize,
        stride: usize,
        padding: usize,
    },
    /// 3×3 with stride 2 and padding 1.
    MaxPool,
    /// The maximum of each channel over the whole image.
    GlobalMax,
    Relu,
    FixupBlock,
    ImpalaBlock,
}

impl Layer {
    /// The side of its output, for a square input of this `side`.
    pub fn output_side(self, side: usize) -> usize {
        match self {
            Self::Conv { kernel, stride, padding, .. } => {
                (side + 2 * padding - kernel) / stride + 1
            }
            Self::MaxPool => side.div_ceil(2),
            Self::GlobalMax => 1,
            Self::Relu | Self::FixupBlock | Self::ImpalaBlock => side,
        }
    }
}

impl Model {
    pub fn layers(self) -> Vec<Layer> {
        let conv = |width, kernel, stride, padding| Layer::Conv { width, kernel, stride, padding };
        let stages = |widths: [usize; 3], block| {
            widths
                .into_iter()
                .flat_map(move |width| [conv(width, 3, 1, 1), Layer::MaxPool, block, block])
        };
        match (self.network, self.role) {
            (Network::Fixup, _) => {
                stages([32, 64, 64], Layer::FixupBlock).chain([Layer::FixupBlock; 2]).collect()
            }
            (Network::Impala, _) => stages([16, 32, 32], Layer::ImpalaBlock).collect(),
            (Network::Small, ModelRole::Policy) => {
                vec![
                    conv(24, 4, 4, 0),
                    Layer::Relu,
                    conv(48, 3, 2, 1),
                    Layer::Relu,
                    conv(48, 3, 2, 1),
                ]
            }
            // A label says whether an object is in view, not where.
            (Network::Small, ModelRole::Classifier) => vec![
                conv(24, 3, 3, 0),
                Layer::Relu,
                conv(32, 3, 2, 1),
                Layer::Relu,
                conv(64, 3, 2, 1),
                Layer::GlobalMax,
            ],
        }
    }

    /// Every tensor's shape by name. Fixup and IMPALA keep the published recipe's names.
    pub fn tensor_shapes(self) -> BTreeMap<String, Vec<usize>> {
        self.measure().by_name
    }

    /// Floating-point operations in the convolutions and linear layers, for one input.
    pub fn forward_flops(self) -> u64 {
        2 * self.measure().multiplications as u64
    }

    fn measure(self) -> Shapes {
        let mut shapes = Shapes::default();
        let mut channels = if self.role == ModelRole::Policy { 6 } else { 3 };
        let mut side = FRAME_SIDE;
        for (index, layer) in self.layers().into_iter().enumerate() {
            let name = format!("cnn.conv_layers.{index}");
            let block_convs = ["conv1", "conv2"].map(|conv| format!("{name}.{conv}"));
            side = layer.output_side(side);
            match layer {
                Layer::Conv { width, kernel, .. } => {
                    shapes.add_with_bias(&name, &[width, channels, kernel, kernel], side);
                    channels = width;
                }
                Layer::MaxPool | Layer::GlobalMax | Layer::Relu => {}
                Layer::FixupBlock => {
                    for conv in block_convs {
                        shapes.add_weight(&conv, &[channels, channels, 3, 3], side);
                    }
                    for scalar in ["bias1", "bias2", "bias3", "bias4", "scale"] {
                        shapes.by_name.insert(format!("{name}.{scalar}"), vec![channels, 1, 1]);
                    }
                }
                Layer::ImpalaBlock => {
                    for conv in block_convs {
                        shapes.add_with_bias(&conv, &[channels, channels, 3, 3], side);
                    }
                }
            }
        }
        shapes.add_with_bias("cnn.linear", &[HIDDEN, channels * side * side], 1);
        let head: &[_] = match self.role {
            ModelRole::Classifier => &[("final_layer", [LABELS, HIDDEN])],
            ModelRole::Policy => &[
                ("state_mlp.0", [HIDDEN, MEMORY]),
                ("state_mlp.2", [HIDDEN, HIDDEN]),
                ("state_mixer.0", [HIDDEN, 2 * HIDDEN]),
                ("state_mixer.2", [HIDDEN, HIDDEN]),
                ("actor", [ACTIONS, HIDDEN]),
                ("critic", [1, HIDDEN]),
            ],
        };
        for (name, shape) in head {
            shapes.add_with_bias(name, shape, 1);
        }
        shapes
    }
}

#[derive(Default)]
struct Shapes {
    by_name: BTreeMap<String, Vec<usize>>,
    multiplications: usize,
}

impl Shapes {
    /// `side` is that of the layer's output, at each place of which the weight is used once.
    fn add_weight(&mut self, layer: &str, shape: &[usize], side: usize) {
        self.by_name.insert(format!("{layer}.weight"), shape.to_vec());
        self.multiplications += shape.iter().product::<usize>() * side * side;
    }

    fn add_with_bias(&mut self, layer: &str, weight: &[usize], side: usize) {
        self.add_weight(layer, weight, side);
        self.by_name.insert(format!("{layer}.bias"), weight[..1].to_vec());
    }
}
