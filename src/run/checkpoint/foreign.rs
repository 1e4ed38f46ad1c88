//! Reading the tensors of files made elsewhere: `torch.save` in any format, and safetensors.
//!
//! A pickle is parsed as data. Nothing that it names is ever called.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use half::{bf16, f16};
use pytorch_reader::{DType, PickleError, PickleValue, PytorchError, PytorchReader};
use safetensors::{Dtype, SafeTensors};

/// The largest network takes 12 MB, so this leaves room for doubles and an optimizer beside it.
const MAX_FILE_BYTES: u64 = 256_000_000;
/// Values that the reader leaves unread and that are no calls: tensors, and very wide integers.
const PLAIN_TYPES: [&str; 2] = ["torch.Tensor", "int"];

pub struct ForeignFile {
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// Only safetensors has any.
    pub metadata: HashMap<String, String>,
    contents: Contents,
}

enum Contents {
    Safetensors(Vec<u8>),
    Torch(PytorchReader),
}

impl ForeignFile {
    /// Tells the format by content, as users call these files `.pkl`, `.pt` or anything else.
    pub fn open(path: &Path) -> Result<Self> {
        let about = fs::metadata(path)?;
        ensure!(about.is_file(), "it is not a file");
        ensure!(about.len() <= MAX_FILE_BYTES, "it is over {} MB", MAX_FILE_BYTES / 1_000_000);
        let bytes = fs::read(path)?;
        // Safetensors opens with a 64-bit length, far below 2^32, and then JSON.
        if bytes.get(4..9) == Some(b"\0\0\0\0{") {
            Self::from_safetensors(bytes)
        } else {
            Self::from_torch(path)
        }
    }

    /// Read only when asked for, since a pickle can claim any shape.
    pub fn values(&self, name: &str) -> Result<Vec<f32>> {
        let not_float =
            |kind: String| anyhow!("{name} holds {kind} values, and weights are floats");
        match &self.contents {
            Contents::Safetensors(bytes) => {
                let tensor = SafeTensors::deserialize(bytes)?.tensor(name)?;
                floats(tensor.dtype(), tensor.data()).ok_or(not_float(tensor.dtype().to_string()))
            }
            Contents::Torch(reader) => {
                let tensor = reader.get(name).with_context(|| format!("it has no {name}"))?;
                let kind = match tensor.dtype() {
                    DType::F64 => Dtype::F64,
                    DType::F32 => Dtype::F32,
                    DType::F16 => Dtype::F16,
                    DType::BF16 => Dtype::BF16,
                    other => bail!(not_float(format!("{other:?}"))),
                };
                floats(kind, &tensor.read().map_err(damaged)?).ok_or(not_float(kind.to_string()))
            }
        }
    }

    fn from_safetensors(bytes: Vec<u8>) -> Result<Self> {
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(damaged)?;
        let shapes = header.tensors().into_iter().map(|(name, about)| (name, about.shape.clone()));
        let metadata = header.metadata().clone().unwrap_or_default();
        Ok(Self { shapes: shapes.collect(), metadata, contents: Contents::Safetensors(bytes) })
    }

    fn from_torch(path: &Path) -> Result<Self> {
        let refusal = |error| match error {
            PytorchError::Pickle(PickleError::UnsupportedType(name)) => calls(&name),
            other => damaged(other),
        };
        if let Some(name) =
            first_call(&PytorchReader::read_pickle_data(path, None).map_err(refusal)?)
        {
            return Err(calls(name));
        }
        let reader = PytorchReader::new(path).map_err(refusal)?;
        let shapes = reader.tensors().iter().map(|(name, it)| (name.clone(), it.shape().to_vec()));
        let metadata = HashMap::new();
        Ok(Self { shapes: shapes.collect(), metadata, contents: Contents::Torch(reader) })
    }
}

/// The reader bounds the depth of nesting.
fn first_call(value: &PickleValue) -> Option<&str> {
    match value {
        PickleValue::Unsupported(name) if !PLAIN_TYPES.contains(&name.as_str()) => Some(name),
        PickleValue::List(items) => items.iter().find_map(first_call),
        PickleValue::Dict(items) => items.values().filter_map(first_call).min(),
        _ => None,
    }
}

fn calls(name: &str) -> anyhow::Error {
    anyhow!(
        "its pickle calls {name:?}, and towerctl runs no code from a file. If you trust the file, \
         load it in Python and save the model's state_dict() alone"
    )
}

fn damaged(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is cut short or damaged, or neither a torch.save nor a safetensors file ({cause})")
}

fn floats(kind: Dtype, bytes: &[u8]) -> Option<Vec<f32>> {
    fn each<const SIZE: usize>(bytes: &[u8], read: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(read).collect()
    }
    Some(match kind {
        Dtype::F64 => each(bytes, |value| f64::from_le_bytes(value) as f32),
        Dtype::F32 => each(bytes, f32::from_le_bytes),
        Dtype::F16 => each(bytes, |value| f16::from_le_bytes(value).to_f32()),
        Dtype::BF16 => each(bytes, |value| bf16::from_le_bytes(value).to_f32()),
        _ => return None,
    })
}
