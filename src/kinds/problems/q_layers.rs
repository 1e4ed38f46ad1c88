//! A Q-network as settings describe it, and the tensors that follow from that.

use std::{collections::BTreeMap, str::FromStr};

use serde::{Deserialize, Serialize};
use strum::EnumString;

const MAX_LAYERS: usize = 32;
const MAX_WIDTH: usize = 65_536;
const MAX_WEIGHTS: u128 = 500_000_000;

/// What an environment shows, and how many actions it offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spaces {
    /// The shape of one observation. An image is rows × columns × channels.
    pub observation: Vec<usize>,
    pub actions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Activation {
    Identity,
    Relu,
    Tanh,
    Sigmoid,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QLayer {
    Flatten,
    /// Stands for the layers that turn the problem's observation into a vector.
    Encoder,
    /// Appends the agent's last action, one-hot. It is all zeros at an episode's start.
    LastAction,
    /// (input - `centre`) / `spread`, which learns much sooner than inputs far from zero.
    Normalize {
        centre: f64,
        spread: f64,
    },
    /// Without a width, it has one output for each action.
    Dense {
        width: Option<usize>,
        activation: Activation,
    },
    Conv {
        width: usize,
        kernel: usize,
        stride: usize,
        activation: Activation,
    },
    Lstm {
        width: usize,
    },
    Gru {
        width: usize,
    },
}

/// Written as in `conv:16:4:2:relu flatten lstm:32 dense:actions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QLayers(pub Vec<QLayer>);

/// All that it takes to build a Q-network. Saved weights carry it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QShape {
    pub layers: QLayers,
    pub spaces: Spaces,
    /// How many of the latest observations are joined along their last axis.
    pub history: usize,
    pub dueling: bool,
}

/// The layers by name, in the order that they are applied.
#[derive(Clone, Debug, Default)]
pub struct QPlan {
    pub trunk: Vec<(String, QLayer)>,
    /// The two heads of a dueling network. Otherwise both are empty.
    pub advantage: Vec<(String, QLayer)>,
    pub value: Vec<(String, QLayer)>,
    pub shapes: BTreeMap<String, Vec<usize>>,
}

impl QLayers {
    pub(crate) fn widest(&self) -> usize {
        let width = |layer: &QLayer| match *layer {
            QLayer::Flatten | QLayer::Encoder | QLayer::LastAction | QLayer::Normalize { .. } => {
                None
            }
            QLayer::Dense { width, .. } => width,
            QLayer::Conv { width, .. } | QLayer::Lstm { width } | QLayer::Gru { width } => {
                Some(width)
            }
        };
        self.0.iter().filter_map(width).max().unwrap_or(1)
    }

    /// With [`QLayer::Encoder`] spelt out, so that saved weights do not depend on its meaning.
    pub(crate) fn fitted_to(&self, observation: &[usize]) -> Self {
        let conv = |width, kernel, stride| QLayer::Conv {
            width,
            kernel,
            stride,
            activation: Activation::Relu,
        };
        let encoder = match *observation {
            // Those of Mnih et al. (2015), which leave nothing of a smaller image.
            [rows, columns, _] if rows.min(columns) >= 36 => {
                vec![conv(32, 8, 4), conv(64, 4, 2), conv(64, 3, 1), QLayer::Flatten]
            }
            // That of MinAtar (Young and Tian, 2019).
            [rows, columns, _] if rows.min(columns) >= 8 => vec![conv(16, 3, 1), QLayer::Flatten],
            [_] => Vec::new(),
            _ => vec![QLayer::Flatten],
        };
        let spell = |&layer| if layer == QLayer::Encoder { encoder.clone() } else { vec![layer] };
        Self(self.0.iter().flat_map(spell).collect())
    }

    /// The last action joins the input of the first layer that takes a vector.
    #[must_use]
    pub fn with_last_action(mut self) -> Self {
        use QLayer::{Dense, Gru, Lstm};
        let first =
            self.0.iter().position(|it| matches!(it, Dense { .. } | Lstm { .. } | Gru { .. }));
        if let Some(first) = first {
            self.0.insert(first, QLayer::LastAction);
        }
        self
    }

    pub fn takes_last_action(&self) -> bool {
        self.0.contains(&QLayer::LastAction)
    }

    pub fn is_recurrent(&self) -> bool {
        self.0.iter().any(|layer| matches!(layer, QLayer::Lstm { .. } | QLayer::Gru { .. }))
    }
}

/// The error says what was expected.
impl FromStr for QLayers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |word| {
            QLayer::parse(word).ok_or_else(|| {
                format!(
                    "flatten, encoder, normalize:CENTRE:SPREAD, dense:WIDTH, \
                     conv:WIDTH:KERNEL:STRIDE, lstm:WIDTH or gru:WIDTH in place of {word:?}. A \
                     dense or conv layer may end in :relu, :tanh or :sigmoid"
                )
            })
        };
        let layers: Vec<_> = text.split_whitespace().map(parse).collect::<Result<_, _>>()?;
        let fits = (1..=MAX_LAYERS).contains(&layers.len());
        fits.then_some(Self(layers)).ok_or_else(|| format!("1 to {MAX_LAYERS} layers"))
    }
}

impl QLayer {
    fn parse(word: &str) -> Option<Self> {
        let size = |text: &str| text.parse().ok().filter(|size| (1..=MAX_WIDTH).contains(size));
        let activation = |rest: &[&str]| match rest {
            [] => Some(Activation::Identity),
            [name] => name.parse().ok(),
            _ => None,
        };
        Some(match word.split(':').collect::<Vec<_>>()[..] {
            ["flatten"] => Self::Flatten,
            ["encoder"] => Self::Encoder,
            ["normalize", centre, spread] => Self::Normalize {
                centre: centre.parse().ok().filter(|centre: &f64| centre.is_finite())?,
                spread: spread.parse().ok().filter(|spread: &f64| spread.is_normal())?,
            },
            ["dense", width, ref rest @ ..] => Self::Dense {
                width: if width == "actions" { None } else { Some(size(width)?) },
                activation: activation(rest)?,
            },
            ["conv", width, kernel, stride, ref rest @ ..] => Self::Conv {
                width: size(width)?,
                kernel: size(kernel)?,
                stride: size(stride)?,
                activation: activation(rest)?,
            },
            ["lstm", width] => Self::Lstm { width: size(width)? },
            ["gru", width] => Self::Gru { width: size(width)? },
            _ => return None,
        })
    }
}

impl QShape {
    /// The shape of the network's input.
    pub fn input(&self) -> Vec<usize> {
        let mut shape = self.spaces.observation.clone();
        if let Some(last) = shape.last_mut() {
            *last *= self.history;
        }
        shape
    }

    /// The error says why the layers do not fit the problem, or each other.
    pub fn plan(&self) -> Result<QPlan, String> {
        let layers = &self.layers.0;
        let is_dense = |layer: &&QLayer| matches!(layer, QLayer::Dense { .. });
        let head = if self.dueling { layers.iter().rev().take_while(is_dense).count() } else { 0 };
        if self.dueling && head == 0 {
            return Err("dueling needs a dense layer at the end".to_owned());
        }
        let (trunk, head) = layers.split_at(layers.len() - head);
        let mut value = head.to_vec();
        if let Some(last) = value.last_mut() {
            *last = QLayer::Dense { width: Some(1), activation: Activation::Identity };
        }

        let mut shapes = BTreeMap::new();
        let mut chain = |part: &str, layers: &[QLayer], mut shape: Vec<usize>| {
            let mut named = Vec::new();
            for (index, &layer) in layers.iter().enumerate() {
                let name = format!("{part}.{index}");
                shape = self.pass(layer, &shape, |tensor, shape| {
                    shapes.insert(format!("{name}.{tensor}"), shape);
                })?;
                named.push((name, layer));
            }
            Ok::<_, String>((named, shape))
        };
        let (trunk, features) = chain("trunk", trunk, self.input())?;
        let (value, _) = chain("value", &value, features.clone())?;
        let (advantage, output) = chain("advantage", head, features)?;

        let actions = self.spaces.actions;
        let count = |shape: &Vec<usize>| shape.iter().map(|&size| size as u128).product::<u128>();
        if output != [actions] {
            Err(format!("it ends in {} values, and there are {actions} actions", by(&output)))
        } else if !(1..=MAX_WEIGHTS).contains(&shapes.values().map(count).sum()) {
            Err(format!("it must have from 1 to {MAX_WEIGHTS} weights"))
        } else {
            Ok(QPlan { trunk, advantage, value, shapes })
        }
    }

    /// Declares the layer's tensors, and returns the shape of its output.
    fn pass(
        &self,
        layer: QLayer,
        input: &[usize],
        mut declare: impl FnMut(&str, Vec<usize>),
    ) -> Result<Vec<usize>, String> {
        match (layer, input) {
            (QLayer::Normalize { .. }, _) => Ok(input.to_vec()),
            (QLayer::Flatten | QLayer::Encoder, _) => Ok(vec![input.iter().product()]),
            (QLayer::LastAction, &[inputs]) => Ok(vec![inputs + self.spaces.actions]),
            (QLayer::Dense { width, .. }, &[inputs]) => {
                let width = width.unwrap_or(self.spaces.actions);
                declare("weight", vec![width, inputs]);
                declare("bias", vec![width]);
                Ok(vec![width])
            }
            (QLayer::Lstm { width } | QLayer::Gru { width }, &[inputs]) => {
                let gates = width * if matches!(layer, QLayer::Lstm { .. }) { 4 } else { 3 };
                declare("weight_ih", vec![gates, inputs]);
                declare("weight_hh", vec![gates, width]);
                declare("bias_ih", vec![gates]);
                declare("bias_hh", vec![gates]);
                Ok(vec![width])
            }
            (QLayer::Conv { width, kernel, stride, .. }, &[rows, columns, channels])
                if kernel <= rows.min(columns) =>
            {
                declare("weight", vec![width, channels, kernel, kernel]);
                declare("bias", vec![width]);
                Ok(vec![(rows - kernel) / stride + 1, (columns - kernel) / stride + 1, width])
            }
            (QLayer::Conv { kernel, .. }, _) => Err(format!(
                "a conv layer needs an image of at least {kernel}x{kernel}, and its input is {}",
                by(input)
            )),
            _ => Err(format!("put flatten before the layer whose input is {}", by(input))),
        }
    }
}

/// As in `84x84x3`.
pub(crate) fn by(shape: &[usize]) -> String {
    shape.iter().map(ToString::to_string).collect::<Vec<_>>().join("x")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(layers: &str, observation: &[usize]) -> Result<QPlan, String> {
        let spaces = Spaces { observation: observation.to_vec(), actions: 4 };
        QShape { layers: layers.parse()?, spaces, history: 2, dueling: true }.plan()
    }

    #[test]
    fn dueling_doubles_the_dense_layers_at_the_end() {
        let shapes = plan("conv:8:3:2 flatten dense:16:relu dense:4", &[5, 5, 3]).unwrap().shapes;
        let weights: Vec<_> = (shapes.iter().filter(|(name, _)| name.ends_with("weight")))
            .map(|(name, shape)| format!("{name} {}", by(shape)))
            .collect();
        let expected = [
            "advantage.0.weight 16x32",
            "advantage.1.weight 4x16",
            "trunk.0.weight 8x6x3x3",
            "value.0.weight 16x32",
            "value.1.weight 1x16",
        ];
        assert_eq!(weights, expected);
    }

    #[test]
    fn the_encoder_makes_a_vector_of_any_observation() {
        let layers: QLayers = "encoder dense:actions".parse().unwrap();
        for (observation, features) in
            [(&[4][..], 4), (&[5, 5, 2], 50), (&[10, 10, 4], 1024), (&[36, 84, 3], 7 * 64)]
        {
            let spaces = Spaces { observation: observation.to_vec(), actions: 2 };
            let layers = layers.fitted_to(observation);
            let plan = QShape { layers, spaces, history: 1, dueling: true }.plan().unwrap();
            assert_eq!(plan.shapes["advantage.0.weight"], [2, features]);
        }
    }

    #[test]
    fn layers_that_do_not_fit_say_why() {
        for (layers, expected) in [
            ("flatten lstm:4", "dueling needs a dense layer"),
            ("dense:actions", "put flatten before the layer whose input is 5x5x6"),
            ("conv:8:7:1 flatten dense:4", "at least 7x7"),
            ("flatten dense:5", "ends in 5 values, and there are 4 actions"),
            ("flatten dense:65536 dense:65536 dense:4", "weights"),
            ("flatten dense:4:gelu", r#"in place of "dense:4:gelu""#),
        ] {
            let error = plan(layers, &[5, 5, 3]).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
