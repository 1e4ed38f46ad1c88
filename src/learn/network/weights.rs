//! A network's named tensors, as views of one flat buffer.
//!
//! Flat, so that the optimizer's step, a snapshot and the check for NaN are a few large
//! operations instead of hundreds of small ones.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tch::{Kind, Tensor};
use towerctl_run::{
    Checkpoint, CheckpointRef, Home,
    checkpoint::{Model, ModelRole, WEIGHTS_FILE},
    settings::Network,
};

use super::{trunk::Trunk, winograd::Detour};
use crate::{Compute, Generator, compute::download};

/// The names and shapes of a network's tensors.
#[derive(Clone)]
pub struct Layout {
    /// Which of the recipe's networks it is, if any.
    pub(crate) model: Option<Model>,
    shapes: Arc<BTreeMap<String, Vec<usize>>>,
    /// A key and a text for the file's header, by which a reader can build the network again.
    description: Option<(&'static str, Arc<str>)>,
}

impl Layout {
    pub fn new(shapes: BTreeMap<String, Vec<usize>>) -> Self {
        Self { model: None, shapes: shapes.into(), description: None }
    }

    pub(crate) fn described(self, key: &'static str, text: String) -> Self {
        Self { description: Some((key, text.into())), ..self }
    }
}

impl From<Model> for Layout {
    fn from(model: Model) -> Self {
        Self { model: Some(model), ..Self::new(model.tensor_shapes()) }
    }
}

pub struct Weights {
    layout: Layout,
    compute: Compute,
    /// Every tensor in fp32, in the order of their names.
    flat: Tensor,
    tensors: BTreeMap<String, Tensor>,
    /// With libtorch's count of the writes to `flat` at the time that it was made.
    frozen_trunk: RefCell<Option<(i64, Trunk)>>,
    /// Those of the forward passes since the last [`Self::gradient`].
    pub(super) detours: RefCell<Vec<Detour>>,
}

impl Weights {
    /// Takes over `flat`, which holds the tensors in the order of their names.
    pub fn from_flat(layout: Layout, flat: Tensor, compute: Compute) -> Self {
        let flat = flat.to(compute.device);
        let mut offset = 0;
        let view = |(name, shape): (&String, &Vec<usize>)| {
            let shape: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
            let length: i64 = shape.iter().product();
            let tensor =
                flat.narrow(0, offset, length).view(&*shape).detach().set_requires_grad(true);
            offset += length;
            (name.clone(), tensor)
        };
        let tensors = layout.shapes.iter().map(view).collect();
        Self {
            layout,
            compute,
            flat,
            tensors,
            frozen_trunk: RefCell::default(),
            detours: RefCell::default(),
        }
    }

    /// As PyTorch starts its linear, convolutional and recurrent layers.
    pub fn fresh(layout: Layout, generator: &mut Generator, compute: Compute) -> Self {
        let mut values = Vec::new();
        for (name, shape) in layout.shapes.iter() {
            let (layer, _) = name.rsplit_once('.').unwrap_or_default();
            let named = |part| layout.shapes.get(&format!("{layer}.{part}"));
            let weight = named("weight").or(named("weight_hh"));
            let fan_in: usize = weight.map_or(1, |weight| weight[1..].iter().product());
            let draw = |_| generator.random_range(-1.0..1.0) / (fan_in as f32).sqrt();
            values.extend((0..shape.iter().product::<usize>()).map(draw));
        }
        Self::from_flat(layout, Tensor::from_slice(&values), compute)
    }

    /// From the bytes of a safetensors file.
    pub fn read(file: &[u8], layout: Layout, compute: Compute) -> Result<Self> {
        let flat = read_flat(file, &layout, "")?;
        Ok(Self::from_flat(layout, flat, compute))
    }

    pub(crate) fn initial(model: Model, generator: &mut Generator, compute: Compute) -> Self {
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
        Self::from_flat(model.into(), Tensor::from_slice(&values), compute)
    }

    pub(crate) fn load(
        home: &Home,
        reference: &CheckpointRef,
        role: ModelRole,
        compute: Compute,
    ) -> Result<Self> {
        let checkpoint = Checkpoint::open(home, reference)?;
        let model = checkpoint.manifest.model.filter(|model| model.role == role);
        let model = model.with_context(|| format!("checkpoint {reference} holds no {role}"))?;
        Self::read(&checkpoint.read(home, WEIGHTS_FILE)?, model.into(), compute)
            .with_context(|| format!("checkpoint {reference} is not a {} {role}", model.network))
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn model(&self) -> Model {
        self.layout.model.expect("only the recipe asks, and only of its own networks")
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

    /// In the order of their names.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// Takes the convolutional trunk's values from a network of the same layout.
    pub(crate) fn copy_trunk(&self, source: &Self) {
        for (name, tensor) in self.tensors.iter().filter(|(name, _)| name.starts_with("cnn.")) {
            tch::no_grad(|| tensor.shallow_clone().copy_(source.get(name)));
        }
    }

    /// Runs `apply` without gradients, on a trunk that is kept until the weights change.
    pub(super) fn with_frozen_trunk<T>(&self, apply: impl FnOnce(&Trunk) -> T) -> T {
        let (mut frozen, writes) = (self.frozen_trunk.borrow_mut(), self.flat.internal_version());
        frozen.take_if(|(made_after, _)| *made_after != writes);
        tch::no_grad(|| apply(&frozen.get_or_insert_with(|| (writes, Trunk::of(self))).1))
    }

    /// Computed in the type of `input`.
    pub fn linear(&self, layer: &str, input: &Tensor) -> Tensor {
        let [weight, bias] = [".weight", ".bias"].map(|part| self.get(&[layer, part].concat()));
        match input.kind() {
            Kind::Float => input.linear(weight, Some(bias)),
            kind => input.linear(&weight.to_kind(kind), Some(bias.to_kind(kind))),
        }
    }

    /// The gradient of `loss`, laid out like [`Self::flat`].
    pub fn gradient(&self, loss: &Tensor) -> Tensor {
        let tensors: Vec<_> = self.tensors.values().collect();
        let stand_ins = self.detours.take().into_iter().filter_map(|detour| detour.stand_in(loss));
        let whole = stand_ins.fold(loss.shallow_clone(), |sum, stand_in| sum + stand_in);
        let parts = Tensor::run_backward(&[whole], &tensors, false, false);
        let flatten = |(part, tensor): (Tensor, &Tensor)| {
            // Cloning never reaches the critic.
            if part.defined() { part } else { tensor.zeros_like() }.flatten(0, -1)
        };
        Tensor::cat(&parts.into_iter().zip(tensors).map(flatten).collect::<Vec<_>>(), 0)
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

/// Safetensors bytes with each flat buffer cut into the layout's tensors, under its name prefix.
pub(crate) fn write_flat(layout: &Layout, buffers: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let to_bytes =
        |flat| download(flat).into_iter().flat_map(f32::to_le_bytes).collect::<Vec<u8>>();
    let contents: Vec<_> = buffers.iter().map(|&(prefix, flat)| (prefix, to_bytes(flat))).collect();
    let mut views = Vec::new();
    for (prefix, bytes) in &contents {
        let mut rest = bytes.as_slice();
        for (name, shape) in layout.shapes.iter() {
            let own;
            (own, rest) = rest.split_at(size_of::<f32>() * shape.iter().product::<usize>());
            views.push((
                format!("{prefix}{name}"),
                TensorView::new(Dtype::F32, shape.clone(), own)?,
            ));
        }
    }
    let header = layout.description.iter().map(|(key, text)| (key.to_string(), text.to_string()));
    Ok(safetensors::serialize(views, layout.description.is_some().then(|| header.collect()))?)
}

/// The reverse of [`write_flat`], for one prefix.
pub(crate) fn read_flat(file: &[u8], layout: &Layout, prefix: &str) -> Result<Tensor> {
    let file = SafeTensors::deserialize(file)?;
    let mut bytes = Vec::new();
    for (name, shape) in layout.shapes.iter() {
        let tensor = file.tensor(&format!("{prefix}{name}"))?;
        ensure!(
            tensor.dtype() == Dtype::F32 && tensor.shape() == shape,
            "{name} is not fp32 of shape {shape:?}"
        );
        bytes.extend_from_slice(tensor.data());
    }
    Ok(Tensor::from_data_size(&bytes, &[(bytes.len() / size_of::<f32>()) as i64], Kind::Float))
}
