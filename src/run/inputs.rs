//! Which checkpoints a job reads, and the rule that a policy keeps its classifier.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{
    Checkpoint, CheckpointRef, Kind, Settings,
    checkpoint::ModelRole,
    settings::{Player, Regularizer, Task},
};

/// What one checkpoint is to a job, or to another checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// The same job's checkpoint before this one. Nothing needs it in order to load.
    Previous,
    /// The weights that the job starts from, or that it scores.
    From,
    Classifier,
    Prior,
    /// The policy that takes over on the higher floors.
    Tail,
}

pub type Inputs = BTreeMap<Role, CheckpointRef>;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("no {role} checkpoint: {cause}. {advice}")]
    Missing { role: Role, cause: String, advice: &'static str },
    #[error("{reference:?} holds no {expected}, so it cannot be this job's {role} checkpoint")]
    WrongModel { role: Role, reference: String, expected: ModelRole },
    #[error("{reference:?} is not from a {kind} job, so one cannot start from it")]
    WrongKind { reference: String, kind: Kind },
    #[error(
        "a policy only works with the classifier that it was trained with, and this job would \
         mix classifiers {0} and {1}. Pick checkpoints that share one, and leave classifier=auto"
    )]
    MixedClassifiers(CheckpointRef, CheckpointRef),
    #[error(
        "only {0} seeds lie outside those of training, env.seed.min to env.seed.max: lower episodes"
    )]
    TooFewSeeds(usize),
}

/// Turns the references in `settings` into checkpoints. `find` looks up a tag, id or `JOB:step`.
pub fn resolve_inputs(
    settings: &Settings,
    find: impl Fn(&str) -> anyhow::Result<Checkpoint>,
) -> Result<Inputs, InputError> {
    let find_as = |role: Role, reference: &str| {
        find(reference).map_err(|cause| InputError::Missing {
            role,
            cause: format!("{cause:#}"),
            advice: advice(role),
        })
    };
    let find_model = |role: Role, reference: &str, expected: ModelRole| {
        let checkpoint = find_as(role, reference)?;
        if checkpoint.manifest.model.is_some_and(|model| model.role == expected) {
            Ok(checkpoint)
        } else {
            Err(InputError::WrongModel { role, reference: reference.to_owned(), expected })
        }
    };

    // Outside the recipe, a job reads one checkpoint at most.
    if let Some((reference, kind)) = settings.shared.from.as_ref().zip(sole_input_kind(settings)) {
        let checkpoint = find_as(Role::From, reference)?;
        if checkpoint.manifest.kind == kind {
            return Ok([(Role::From, checkpoint.reference())].into());
        } else if kind == settings.kind() {
            return Err(InputError::WrongKind { reference: reference.clone(), kind });
        }
    }

    let mut inputs = Inputs::new();
    let Some((model, wanted)) = wanted_models(settings) else { return Ok(inputs) };
    if let Task::Eval(eval) = &settings.task
        && let Some(held_out) = eval.too_few_seeds()
    {
        return Err(InputError::TooFewSeeds(held_out));
    }
    let mut classifiers = Vec::new();
    for (role, reference) in wanted {
        let checkpoint = find_model(role, reference, model)?;
        classifiers.extend(checkpoint.manifest.parents.get(&Role::Classifier).cloned());
        inputs.insert(role, checkpoint.reference());
    }
    if model == ModelRole::Policy {
        let named = settings.shared.classifier.as_deref();
        if let Some(reference) = named.or(classifiers.is_empty().then_some("classifier")) {
            classifiers
                .push(find_model(Role::Classifier, reference, ModelRole::Classifier)?.reference());
        }
        classifiers.dedup_by(|left, right| left.id == right.id);
        if let [first, second, ..] = &classifiers[..] {
            return Err(InputError::MixedClassifiers(first.clone(), second.clone()));
        }
        inputs.extend(classifiers.pop().map(|classifier| (Role::Classifier, classifier)));
    }
    Ok(inputs)
}

fn sole_input_kind(settings: &Settings) -> Option<Kind> {
    match &settings.task {
        Task::Eval(eval) if eval.player == Player::Policy => Some(Kind::Dqn),
        _ => Some(settings.kind()).filter(|kind| kind.subject_key().is_some()),
    }
}

/// The sort of network that the job runs, and the references to networks of that sort.
fn wanted_models(settings: &Settings) -> Option<(ModelRole, Vec<(Role, &str)>)> {
    let from = settings.shared.from.as_deref();
    let prior = settings.shared.prior.as_deref().unwrap_or("prior");
    let (model, wanted) = match &settings.task {
        Task::Classifier(_) => (ModelRole::Classifier, vec![(Role::From, from)]),
        Task::Ppo(ppo) if matches!(ppo.regularizer, Regularizer::Prior { .. }) => {
            (ModelRole::Policy, vec![(Role::Prior, Some(prior)), (Role::From, from)])
        }
        Task::Clone(_) | Task::Ppo(_) => (ModelRole::Policy, vec![(Role::From, from)]),
        Task::Eval(eval) if eval.player == Player::Policy => {
            let tail = eval.tail_policy.as_deref().or(from.is_none().then_some("tail"));
            (ModelRole::Policy, vec![(Role::From, from.or(Some("low"))), (Role::Tail, tail)])
        }
        _ => return None,
    };
    Some((model, wanted.into_iter().filter_map(|(role, named)| Some((role, named?))).collect()))
}

fn advice(role: Role) -> &'static str {
    match role {
        Role::Classifier => {
            "Run `towerctl start classifier`, or name one with --set classifier=CKPT"
        }
        Role::Prior => "Run `towerctl start clone`, or name one with --set prior=CKPT",
        Role::Tail => "Run the tail phase, or score one policy alone with --from CKPT",
        Role::From | Role::Previous => "Name one of `towerctl checkpoints list` with --from CKPT",
    }
}
