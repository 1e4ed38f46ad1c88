//! Reading the tensors of files made elsewhere: `torch.save` in any format, and safetensors.
//!
//! A pickle is parsed as data. Nothing that it names is ever called.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use half::{bf16, f16};
use pytorch_reader::{DType, PickleError, PickleValue, PytorchError, PytorchReader};
use safetensors::{Dtype, tensor::Metadata};

use super::repack;

/// A file that must be rewritten to be read is held in memory twice.
const MAX_REPACKED_BYTES: u64 = 2_000_000_000;
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// Values that the reader leaves unread and that are no calls: tensors, and very wide integers.
const PLAIN_TYPES: [&str; 2] = ["torch.Tensor", "int"];
/// No training script saves a call to one of these.
const HARMFUL: [&str; 14] = [
    "os.",
    "posix.",
    "nt.",
    "subprocess.",
    "sys.",
    "socket.",
    "shutil.",
    "runpy.",
    "pty.",
    "importlib.",
    "builtins.e",
    "builtins.__import__",
    "builtins.open",
    "__builtin__.e",
];

/// Told by content, as users call these files `.pkl`, `.pt` or anything else.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Container {
    Safetensors,
    /// `torch.save` since PyTorch 1.6, among others.
    Zip,
    /// `torch.save` before that.
    Legacy,
    Pickle,
    Other,
}

impl Container {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut head = Vec::new();
        File::open(path)?.take(32).read_to_end(&mut head)?;
        Ok(Self::starting(&head))
    }

    pub fn starting(bytes: &[u8]) -> Self {
        const MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
        match bytes {
            // A 64-bit length, far below 2^32, and then JSON.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            [b'P', b'K', ..] => Self::Zip,
            [0x80, ..] if bytes.windows(MAGIC.len()).take(20).any(|it| it == MAGIC) => Self::Legacy,
            [0x80, 2..=5, ..] => Self::Pickle,
            _ => Self::Other,
        }
    }
}

pub struct ForeignFile {
    pub shapes: BTreeMap<String, Vec<usize>>,
    /// Only safetensors has any.
    pub metadata: HashMap<String, String>,
    /// The types of the objects beside the tensors, which are left unread.
    pub passed_over: BTreeSet<String>,
    contents: Contents,
}

enum Contents {
    /// With the offset at which the data starts.
    Safetensors(File, Metadata, u64),
    Torch(PytorchReader),
}

impl ForeignFile {
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(fs::metadata(path)?.is_file(), "it is not a file");
        match Container::of(path)? {
            Container::Safetensors => Self::from_safetensors(File::open(path)?).map_err(damaged),
            Container::Pickle => Self::repacked(path, repack::as_archive),
            Container::Zip if repack::holds_policy(path) => Self::repacked(path, repack::policy_in),
            container => Self::from_torch(path, container),
        }
    }

    pub fn holds_floats(&self, name: &str) -> bool {
        self.float_type(name).is_some()
    }

    /// Read only when asked for, since a pickle can claim any shape.
    pub fn values(&self, name: &str) -> Result<Vec<f32>> {
        let kind = self.float_type(name);
        let kind = kind.with_context(|| format!("{name} holds no floats, as weights do"))?;
        let bytes = match &self.contents {
            Contents::Safetensors(file, header, data) => {
                let (start, end) = header.info(name).context("it has no such tensor")?.data_offsets;
                let mut bytes = vec![0; end - start];
                file.read_exact_at(&mut bytes, data + start as u64)?;
                bytes
            }
            Contents::Torch(reader) => {
                reader.get(name).context("it has no such tensor")?.read().map_err(damaged)?
            }
        };
        Ok(floats(kind, &bytes))
    }

    fn float_type(&self, name: &str) -> Option<Dtype> {
        let kind = match &self.contents {
            Contents::Safetensors(_, header, _) => header.info(name)?.dtype,
            Contents::Torch(reader) => match reader.get(name)?.dtype() {
                DType::F64 => Dtype::F64,
                DType::F32 => Dtype::F32,
                DType::F16 => Dtype::F16,
                DType::BF16 => Dtype::BF16,
                _ => return None,
            },
        };
        [Dtype::F64, Dtype::F32, Dtype::F16, Dtype::BF16].contains(&kind).then_some(kind)
    }

    fn from_safetensors(mut file: File) -> Result<Self> {
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length).min(MAX_HEADER_BYTES);
        let header: Metadata = serde_json::from_reader(io::BufReader::new((&file).take(length)))?;
        let data = 8 + length;
        let expected = data.saturating_add(header.data_len() as u64);
        ensure!(file.metadata()?.len() == expected, "it should have {expected} bytes");
        let shapes = header.tensors().into_iter().map(|(name, about)| (name, about.shape.clone()));
        Ok(Self {
            shapes: shapes.collect(),
            metadata: header.metadata().clone().unwrap_or_default(),
            passed_over: BTreeSet::new(),
            contents: Contents::Safetensors(file, header, data),
        })
    }

    fn from_torch(path: &Path, container: Container) -> Result<Self> {
        let refusal = |error| match error {
            PytorchError::Pickle(PickleError::UnsupportedType(name)) => calls(&name),
            other => damaged(other),
        };
        let top = PytorchReader::read_pickle_data(path, None).map_err(refusal)?;
        let mut passed_over = BTreeSet::new();
        collect_calls(&top, &mut passed_over);
        if let Some(name) =
            passed_over.iter().find(|name| HARMFUL.iter().any(|it| name.starts_with(it)))
        {
            bail!(calls(name));
        } else if matches!(top, PickleValue::List(_)) {
            return Self::repacked(path, |file| repack::with_dict_at_top(file, container));
        }
        ensure!(matches!(top, PickleValue::Dict(_)), "it holds no dict of tensors");
        let reader = PytorchReader::new(path).map_err(refusal)?;
        let shapes = reader.tensors().iter().map(|(name, it)| (name.clone(), it.shape().to_vec()));
        Ok(Self {
            shapes: shapes.collect(),
            metadata: HashMap::new(),
            passed_over,
            contents: Contents::Torch(reader),
        })
    }

    fn repacked(path: &Path, repack: impl Fn(&[u8]) -> Result<Vec<u8>>) -> Result<Self> {
        ensure!(
            fs::metadata(path)?.len() <= MAX_REPACKED_BYTES,
            "over 2 GB, only a dict from torch.save can be read"
        );
        // The reader holds the copy open, so it can go at once.
        let mut copy = tempfile::NamedTempFile::new()?;
        copy.write_all(&repack(&fs::read(path)?).map_err(damaged)?)?;
        Self::from_torch(copy.path(), Container::of(copy.path())?)
    }
}

/// The reader bounds the depth of nesting.
fn collect_calls(value: &PickleValue, names: &mut BTreeSet<String>) {
    match value {
        PickleValue::Unsupported(name) if !PLAIN_TYPES.contains(&name.as_str()) => {
            names.insert(name.clone());
        }
        PickleValue::List(items) => items.iter().for_each(|item| collect_calls(item, names)),
        PickleValue::Dict(items) => items.values().for_each(|item| collect_calls(item, names)),
        _ => {}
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

fn floats(kind: Dtype, bytes: &[u8]) -> Vec<f32> {
    fn each<const SIZE: usize>(bytes: &[u8], read: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(read).collect()
    }
    match kind {
        Dtype::F64 => each(bytes, |value| f64::from_le_bytes(value) as f32),
        Dtype::F16 => each(bytes, |value| f16::from_le_bytes(value).to_f32()),
        Dtype::BF16 => each(bytes, |value| bf16::from_le_bytes(value).to_f32()),
        _ => each(bytes, f32::from_le_bytes),
    }
}
