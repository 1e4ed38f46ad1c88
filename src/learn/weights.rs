//! A network's named tensors, as views of one flat buffer.
//!
//! Flat, so that the optimizer's step, a snapshot and the check for NaN are a few large
//! operations instead of hundreds of small ones.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tch::{Kind, Tensor};
use towerctl_kinds::{Checkpoint, Model, ModelRole};
use towerctl_run::{CheckpointRef, Home, checkpoint::WEIGHTS_FILE};

use crate::{Compute, Generator, download, transfer::lend};

/// The names and shapes of a network's tensors.
#[derive(Clone)]
pub struct Layout {
    /// What a checkpoint's manifest calls this network, if it has a name for it.
    pub model: Option<Model>,
    shapes: Arc<BTreeMap<String, Vec<usize>>>,
    /// A key and a text for the file's header, by which a reader can build the network again.
    description: Option<(&'static str, Arc<str>)>,
}

impl Layout {
    pub fn new(shapes: BTreeMap<String, Vec<usize>>) -> Self {
        Self { model: None, shapes: shapes.into(), description: None }
    }

    /// Where a tensor begins in [`Weights::flat`].
    pub(crate) fn offset(&self, name: &str) -> usize {
        let before = self.shapes.iter().take_while(|(other, _)| *other != name);
        before.map(|(_, shape)| shape.iter().product::<usize>()).sum()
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
        Self { layout, compute, flat, tensors }
    }

    /// As PyTorch starts its linear, convolutional and recurrent layers.
    pub fn fresh(layout: Layout, rng: &mut Generator, compute: Compute) -> Self {
        Self::from_fn(layout, compute, |_, _, fan_in| rng.random_range(-1.0..1.0) / fan_in.sqrt())
    }

    /// `draw` gives each number in turn, from the two parts of its tensor's name (as in `actor`
    /// and `bias`) and the layer's fan-in.
    pub fn from_fn(
        layout: Layout,
        compute: Compute,
        mut draw: impl FnMut(&str, &str, f32) -> f32,
    ) -> Self {
        let mut values = Vec::new();
        for (name, shape) in layout.shapes.iter() {
            let (layer, part) = name.rsplit_once('.').unwrap_or_default();
            let named = |part| layout.shapes.get(&format!("{layer}.{part}"));
            let weight = named("weight").or(named("weight_hh"));
            let fan_in: usize = weight.map_or(1, |weight| weight[1..].iter().product());
            values.extend((0..shape.iter().product()).map(|_| draw(layer, part, fan_in as f32)));
        }
        Self::from_flat(layout, Tensor::from_slice(&values), compute)
    }

    /// From the bytes of a safetensors file.
    pub fn read(file: &[u8], layout: Layout, compute: Compute) -> Result<Self> {
        let flat = read_flat(file, &layout, "")?;
        Ok(Self::from_flat(layout, flat, compute))
    }

    /// The network in a checkpoint, which must have this `role`.
    pub fn load(
        home: &Home,
        reference: &CheckpointRef,
        role: ModelRole,
        compute: Compute,
    ) -> Result<Self> {
        let checkpoint = Checkpoint::open(home, reference)?;
        let model = checkpoint.manifest.contents.model.filter(|model| model.role == role);
        let model = model.with_context(|| format!("checkpoint {reference} holds no {role}"))?;
        Self::read(&checkpoint.read(home, WEIGHTS_FILE)?, model.into(), compute)
            .with_context(|| format!("checkpoint {reference} is not a {} {role}", model.network))
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn compute(&self) -> Compute {
        self.compute
    }

    /// Shares its memory with the named tensors.
    pub fn flat(&self) -> Tensor {
        self.flat.shallow_clone()
    }

    /// Lends the numbers of [`Self::flat`], which must be on the host. `read` must change no tensor.
    pub(crate) fn on_host<T>(&self, read: impl FnOnce(&[f32]) -> T) -> T {
        lend(&self.flat, read)
    }

    /// Turns their gradients off for good, so that a trace can take them as constants.
    pub fn freeze(&self) {
        for tensor in self.tensors.values() {
            let _ = tensor.set_requires_grad(false);
        }
    }

    pub fn get(&self, name: &str) -> &Tensor {
        &self.tensors[name]
    }

    /// In the order of their names.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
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
        let parts = Tensor::run_backward(&[loss], &tensors, false, false);
        let flatten = |(part, tensor): (Tensor, &Tensor)| {
            // A loss need not depend on every tensor.
            if part.defined() { part } else { tensor.zeros_like() }.flatten(0, -1)
        };
        Tensor::cat(&parts.into_iter().zip(tensors).map(flatten).collect::<Vec<_>>(), 0)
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
            let view = TensorView::new(Dtype::F32, shape.clone(), own)?;
            views.push((format!("{prefix}{name}"), view));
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
        let fits = tensor.dtype() == Dtype::F32 && tensor.shape() == shape;
        ensure!(fits, "{name} is not fp32 of shape {shape:?}");
        bytes.extend_from_slice(tensor.data());
    }
    Ok(Tensor::from_data_size(&bytes, &[(bytes.len() / size_of::<f32>()) as i64], Kind::Float))
}
