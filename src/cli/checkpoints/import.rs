//! `towerctl checkpoints import`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use towerctl_kinds::{ImportedWeights, Model, ModelRole};
use towerctl_run::{CheckpointRef, JobName};
use towerctl_supervisor::Client;

use crate::{options, output};

#[derive(Args)]
pub struct Arguments {
    /// A classifier's or a policy's state dict, from torch.save or as safetensors
    file: PathBuf,
    /// Tag it, as in classifier, prior, low or tail
    #[arg(long)]
    tag: Option<String>,
    /// The classifier that a policy was trained with
    #[arg(long, value_name = "CKPT", default_value = "classifier")]
    classifier: String,
    /// Name for the job that holds it [default: the file's]
    #[arg(long, value_name = "JOB")]
    name: Option<JobName>,
}

impl Arguments {
    pub fn run(self, client: &mut Client) -> Result<()> {
        let weights = ImportedWeights::read(&self.file)?;
        if !weights.passed_over.is_empty() {
            let types = output::joined(&weights.passed_over, ", ");
            output::note(&format!("passed over, and not run: {types}"));
        }
        let Model { role, network } = weights.model;
        let classifier = (role == ModelRole::Policy).then(|| self.classifier(client, &weights));
        let classifier = classifier.transpose()?;
        let tie = classifier.as_ref().map(|it| format!(", tied to {it}"));

        let stem = options::job_stem(&self.file);
        let imported = client
            .import(self.name, &stem, |run, settings| weights.commit(run, settings, classifier))?;
        let reference = imported.reference();
        let tie = tie.unwrap_or_default();
        say!("imported {reference}: {network} {role} weights{tie}")?;
        let Some(tag) = self.tag else { return Ok(()) };
        client.tag(imported.id.as_str(), &tag).context("it is imported, but not tagged")?;
        say!("{tag} is now {reference}")
    }

    fn classifier(&self, client: &mut Client, policy: &ImportedWeights) -> Result<CheckpointRef> {
        let found = client.find(&self.classifier).context(
            "a policy only works with the classifier that it was trained with. Import that first \
             with --tag classifier, or name it with --classifier",
        )?;
        let reference = found.reference.clone();
        let is_classifier = found.model.is_some_and(|model| model.role == ModelRole::Classifier);
        ensure!(is_classifier, "{reference} holds no classifier: name one with --classifier");
        if policy.knows_another(&found.open(client.home())?) {
            output::warn(&[format!(
                "this policy was trained with a classifier other than {reference}"
            )]);
        }
        Ok(reference)
    }
}
