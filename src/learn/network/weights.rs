//! A network's named tensors, as views of one flat buffer.
//!
//! Flat, so that the optimizer's step, a snapshot and the check for NaN are a few large
//! operations instead of hundreds of small ones.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tch::{Kind, Tensor};
use towerctl_run::{
    Checkpoint, CheckpointRef, Home,
    checkpoint::{Model, ModelRole, WEIGHTS_FILE},
    settings::Network,
};

use crate::{Compute, Generator, compute::download};

pub(crate) struct Weights {
    model: Model,
    compute: Compute,
    /// Every tensor in fp32, in the order of their names.
    flat: Tensor,
    tensors: BTreeMap<String, Tensor>,
}

impl Weights {
    /// Takes over `flat`, which holds the tensors in the order of their names.
    pub fn from_flat(model: Model, flat: Tensor, compute: Compute) -> Self {
        let flat = flat.to(compute.device);
        let mut offset = 0;
        let view = |(name, shape): (String, Vec<usize>)| {
            let shape: Vec<i64> = shape.into_iter().map(|size| size as i64).collect();
            let length: i64 = shape.iter().product();
            let tensor =
                flat.narrow(0, offset, length).view(&*shape).detach().set_requires_grad(true);
            offset += length;
            (name, tensor)
        };
        let tensors = model.tensor_shapes().into_iter().map(view).collect();
        Self { model, compute, flat, tensors }
    }

    pub fn initial(model: Model, generator: &mut Generator, compute: Compute) -> Self {
        let shapes = model.tensor_shapes();
        let mut values = Vec::new();
        for (name, shape) in &shapes {
            let (layer, part) = name.rsplit_once('.').unwrap_or_default();
            let fan_in = shapes
                .get(&format!("{layer}.weight"))
                .map_or(1, |weight| weight[1..].iter().product());
            let bound = initial_gain(model.network, layer, part) / (fan_in as f32).sqrt();
            let centre = if part == "scale" { 1.0 } else { 0.0 };
            let draw = |_| centre + bound * generator.random_range(-1.0..1.0);
            values.extend((0..shape.iter().product::<usize>()).map(draw));
        }
        Self::from_flat(model, Tensor::from_slice(&values), compute)
    }

    pub fn load(
        home: &Home,
        reference: &CheckpointRef,
        role: ModelRole,
        compute: Compute,
    ) -> Result<Self> {
        let checkpoint = Checkpoint::open(home, reference)?;
        let model = checkpoint.manifest.model.filter(|model| model.role == role);
        let model = model.with_context(|| format!("checkpoint {reference} holds no {role}"))?;
        let flat = read_flat(&checkpoint.read(home, WEIGHTS_FILE)?, model, "")
            .with_context(|| format!("checkpoint {reference} is not a {} {role}", model.network))?;
        Ok(Self::from_flat(model, flat, compute))
    }

    pub fn model(&self) -> Model {
        self.model
    }

    pub fn compute(&self) -> Compute {
        self.compute
    }

    /// Shares its memory with the named tensors.
    pub fn flat(&self) -> Tensor {
        self.flat.shallow_clone()
    }

    pub fn get(&self, name: &str) -> &Tensor {
        &self.tensors[name]
    }

    /// Takes the convolutional trunk's values from a network of the same layout.
    pub fn copy_trunk(&self, source: &Self) {
        for (name, tensor) in self.tensors.iter().filter(|(name, _)| name.starts_with("cnn.")) {
            tch::no_grad(|| tensor.shallow_clone().copy_(source.get(name)));
        }
    }

    /// Computed in the type of `input`.
    pub fn linear(&self, layer: &str, input: &Tensor) -> Tensor {
        let part = |part| self.get(&format!("{layer}.{part}")).to_kind(input.kind());
        input.linear(&part("weight"), Some(part("bias")))
    }

    /// The gradient of `loss`, laid out like [`Self::flat`].
    pub fn gradient(&self, loss: &Tensor) -> Tensor {
        for tensor in self.tensors.values() {
            tensor.shallow_clone().zero_grad();
        }
        loss.backward();
        let gradient_of = |tensor: &Tensor| {
            // Cloning never reaches the critic.
            Some(tensor.grad())
                .filter(Tensor::defined)
                .unwrap_or_else(|| tensor.zeros_like())
                .flatten(0, -1)
        };
        Tensor::cat(&self.tensors.values().map(gradient_of).collect::<Vec<_>>(), 0)
    }
}

/// A tensor starts uniform within ± this over the square root of its layer's fan-in.
fn initial_gain(network: Network, layer: &str, part: &str) -> f32 {
    const FIXUP_BLOCKS: f32 = 8.0;
    match (network, layer.rsplit('.').next().unwrap_or_default(), part) {
        (_, "actor" | "critic", _) | (Network::Fixup, "conv2", _) => 0.0,
        (Network::Fixup, "conv1", _) => FIXUP_BLOCKS.sqrt().recip(),
        // PyTorch's default, as in the published networks.
        (Network::Fixup | Network::Impala, _, "weight" | "bias") => 1.0,
        // Between that and He's √6, which keeps the scale of activations through ReLU.
        (Network::Small, _, "weight") => 3f32.sqrt(),
        _ => 0.0,
    }
}

/// Safetensors bytes with each flat buffer cut into the model's tensors, under its name prefix.
pub(crate) fn write_flat(model: Model, buffers: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let to_bytes =
        |flat| download(flat).into_iter().flat_map(f32::to_le_bytes).collect::<Vec<u8>>();
    let contents: Vec<_> = buffers.iter().map(|&(prefix, flat)| (prefix, to_bytes(flat))).collect();
    let mut views = Vec::new();
    for (prefix, bytes) in &contents {
        let mut rest = bytes.as_slice();
        for (name, shape) in model.tensor_shapes() {
            let own;
            (own, rest) = rest.split_at(size_of::<f32>() * shape.iter().product::<usize>());
            views.push((format!("{prefix}{name}"), TensorView::new(Dtype::F32, shape, own)?));
        }
    }
    Ok(safetensors::serialize(views, None)?)
}

/// The reverse of [`write_flat`], for one prefix.
pub(crate) fn read_flat(file: &[u8], model: Model, prefix: &str) -> Result<Tensor> {
    let file = SafeTensors::deserialize(file)?;
    let mut bytes = Vec::new();
    for (name, shape) in model.tensor_shapes() {
        let tensor = file.tensor(&format!("{prefix}{name}"))?;
        ensure!(
            tensor.dtype() == Dtype::F32 && tensor.shape() == shape,
            "{name} is not fp32 of shape {shape:?}"
        );
        bytes.extend_from_slice(tensor.data());
    }
    Ok(Tensor::from_data_size(&bytes, &[(bytes.len() / size_of::<f32>()) as i64], Kind::Float))
}
