//! Which checkpoints a job reads, and the rule that a policy keeps its classifier.

use towerctl_run::{CheckpointRef, Inputs, Role};

use crate::{Checkpoint, EvalTask, Kind, ModelRole, Settings};

/// The checkpoints that a job reads. `from` names the first of them.
#[derive(Clone, Copy)]
pub(crate) enum Reads<'a> {
    Nothing,
    /// One that a job of the same kind has saved.
    OwnKind,
    Classifier,
    Policy {
        classifier: Option<&'a str>,
        prior: Option<&'a str>,
    },
    /// A policy, a pair of them, or a Q-network.
    Agent(&'a EvalTask),
}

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
        if checkpoint.manifest.contents.model.is_some_and(|model| model.role == expected) {
            Ok(checkpoint)
        } else {
            Err(InputError::WrongModel { role, reference: reference.to_owned(), expected })
        }
    };

    let from = settings.shared.from.as_deref();
    let only = |checkpoint: Checkpoint| Inputs::from([(Role::From, checkpoint.reference())]);
    let (named_classifier, policies) = match (settings.task.needs().checkpoints, from) {
        (Reads::Nothing, _) | (Reads::OwnKind | Reads::Classifier, None) => {
            return Ok(Inputs::new());
        }
        (Reads::Classifier, Some(from)) => {
            return find_model(Role::From, from, ModelRole::Classifier).map(only);
        }
        (Reads::OwnKind, Some(from)) => {
            let kind = settings.kind();
            let found =
                Some(find_as(Role::From, from)?).filter(|it| it.manifest.contents.kind == kind);
            return found
                .map(only)
                .ok_or(InputError::WrongKind { reference: from.to_owned(), kind });
        }
        (Reads::Policy { classifier, prior }, _) => {
            (classifier, [(Role::Prior, prior), (Role::From, from)])
        }
        (Reads::Agent(eval), _) => {
            let scored = from.map(|from| find_as(Role::From, from)).transpose()?;
            if let Some(q_network) = scored.filter(|it| it.manifest.contents.kind == Kind::Dqn) {
                return Ok(only(q_network));
            } else if let Some(held_out) = eval.too_few_seeds() {
                return Err(InputError::TooFewSeeds(held_out));
            }
            let tail = eval.tail_policy.as_deref().or(from.is_none().then_some("tail"));
            (
                eval.policy.classifier.as_deref(),
                [(Role::From, from.or(Some("low"))), (Role::Tail, tail)],
            )
        }
    };

    let mut inputs = Inputs::new();
    let mut classifiers = Vec::new();
    for (role, reference) in policies {
        let Some(reference) = reference else { continue };
        let checkpoint = find_model(role, reference, ModelRole::Policy)?;
        classifiers.extend(checkpoint.manifest.parents.get(&Role::Classifier).cloned());
        inputs.insert(role, checkpoint.reference());
    }
    if let Some(reference) = named_classifier.or(classifiers.is_empty().then_some("classifier")) {
        classifiers
            .push(find_model(Role::Classifier, reference, ModelRole::Classifier)?.reference());
    }
    classifiers.dedup_by(|left, right| left.id == right.id);
    if let [first, second, ..] = &classifiers[..] {
        return Err(InputError::MixedClassifiers(first.clone(), second.clone()));
    }
    inputs.extend(classifiers.pop().map(|classifier| (Role::Classifier, classifier)));
    Ok(inputs)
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
