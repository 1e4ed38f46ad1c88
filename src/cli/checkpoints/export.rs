//! `towerctl checkpoints export`.

use std::{cell::RefCell, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use towerctl_kinds::{Checkpoint, Kind, Layers, ModelRole, Task, resolve_inputs};
use towerctl_run::{
    Inputs, Role,
    files::{self, Durability},
    settings::Assignment,
};
use towerctl_supervisor::{Client, trainer_command};

use super::CheckpointArg;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    one: CheckpointArg,
    /// FILE.pt gets a whole agent for torch.jit.load, and FILE.safetensors the weights alone
    file: PathBuf,
    /// A second policy for FILE.pt, which takes over on the higher floors
    #[arg(long, value_name = "CKPT")]
    tail: Option<String>,
    /// The floor from which it acts [default: the lowest that it trained from]
    #[arg(long, value_name = "FLOOR", requires = "tail")]
    tail_floor: Option<u32>,
    /// Replace the file if it exists
    #[arg(long, short)]
    force: bool,
}

#[derive(PartialEq)]
enum Format {
    Agent,
    Weights,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let file = self.file.display();
        let format = self.format()?;
        ensure!(format == Format::Agent || self.tail.is_none(), "only a .pt file can hold --tail");
        if let Ok(existing) = self.file.metadata() {
            ensure!(existing.is_file(), "{file} is not a plain file");
            ensure!(self.force || existing.len() == 0, "{file} exists: pass --force to replace it");
        }
        let checkpoint = client.find(&self.one.checkpoint)?.open(client.home())?;
        match format {
            Format::Agent => self.write_agent(&checkpoint, client),
            Format::Weights => self.write_weights(&checkpoint, client),
        }
    }

    fn format(&self) -> Result<Format> {
        let extension = self.file.extension().and_then(|extension| extension.to_str());
        let names_a_format = |text: &&str| text.starts_with(char::is_alphabetic);
        match extension.filter(names_a_format).map(str::to_ascii_lowercase).as_deref() {
            Some("pt") => Ok(Format::Agent),
            Some("safetensors") | None => Ok(Format::Weights),
            Some(_) => bail!(
                "an export is in the safetensors format or in TorchScript, so call it {} for the \
                 weights alone, or {} for a whole agent",
                self.file.with_extension("safetensors").display(),
                self.file.with_extension("pt").display()
            ),
        }
    }

    fn write_weights(&self, checkpoint: &Checkpoint, client: &Client) -> Result<()> {
        let weights = towerctl_kinds::export(checkpoint, client.home())?;
        files::replace(&self.file, &weights, Durability::Synced)?;
        say!("wrote {} to {}", checkpoint.reference(), self.file.display())?;
        match checkpoint.manifest.parents.get(&Role::Classifier) {
            Some(classifier) => say!("it needs the classifier {classifier}, so export that too"),
            None => Ok(()),
        }
    }

    fn write_agent(&self, checkpoint: &Checkpoint, client: &mut Client) -> Result<()> {
        let (inputs, tail_floor) = self.networks(checkpoint, client)?;
        let trainer = trainer_command()?
            .args(["export", "--home"])
            .arg(client.home().path())
            .args(tail_floor.map(|floor| format!("--tail-floor={floor}")))
            .arg(serde_json::to_string(&inputs)?)
            .arg(std::path::absolute(&self.file)?)
            .output()
            .context("cannot start towerctl-train")?;
        let said = String::from_utf8_lossy(&trainer.stderr);
        let cause = said.rsplit_once("error: ").map(|(_, cause)| cause.trim().to_owned());
        ensure!(
            trainer.status.success(),
            cause.unwrap_or_else(|| format!("towerctl-train ended ({})", trainer.status))
        );

        say!("wrote {} to {}", checkpoint.reference(), self.file.display())?;
        if let Some((tail, floor)) = inputs.get(&Role::Tail).zip(tail_floor) {
            say!("{tail} takes over from floor {floor}")?;
        }
        match inputs.get(&Role::Classifier).filter(|_| inputs.contains_key(&Role::From)) {
            Some(classifier) => say!("it holds the classifier {classifier} too"),
            None => Ok(()),
        }
    }

    /// Those that an evaluation would play, and the floor from which the tail policy acts.
    fn networks(
        &self,
        checkpoint: &Checkpoint,
        client: &mut Client,
    ) -> Result<(Inputs, Option<u32>)> {
        let reference = checkpoint.reference();
        let contents = &checkpoint.manifest.contents;
        let alone = match contents.model.map(|model| model.role) {
            Some(ModelRole::Policy) => None,
            Some(ModelRole::Classifier) => Some(Role::Classifier),
            None if contents.kind == Kind::Dqn => Some(Role::From),
            None => bail!("checkpoint {reference} holds no policy, classifier or Q-network"),
        };
        if let Some(role) = alone {
            ensure!(self.tail.is_none(), "--tail goes with a policy, and {reference} holds none");
            return Ok((Inputs::from([(role, reference)]), None));
        }

        let mut policies = vec![Assignment::new("from", &checkpoint.id)];
        if let Some(tail) = &self.tail {
            // Here, as an evaluation's advice on a missing one names options that this lacks.
            client.find(tail)?;
            policies.push(Assignment::new("tail_policy", tail));
        }
        policies.extend(self.tail_floor.map(|floor| Assignment::new("tail_floor", floor)));
        let settings = Layers::preset("full")?.with(&policies).job(Kind::Eval)?;
        let Task::Eval(eval) = &settings.task else {
            unreachable!("the settings are those of an evaluation")
        };
        let home = client.home().clone();
        let client = RefCell::new(client);
        let inputs = resolve_inputs(&settings, |it| client.borrow_mut().find(it)?.open(&home))?;
        let tail = inputs.get(&Role::Tail).map(|tail| Checkpoint::open(&home, tail)).transpose()?;
        Ok((inputs, tail.map(|tail| eval.tail_floor(&tail.manifest))))
    }
}
