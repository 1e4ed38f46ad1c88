//! The keys that act on the selected job, from whichever screen.

use towerctl_kinds::Kind;
use towerctl_supervisor::{JobAction, JobState, JobView};

use crate::{
    dialogs::{Confirm, Form},
    feeds::Operation,
    format,
    keys::Action,
    rows::names,
    screens::Reaction,
    store::Store,
};

/// Whether the footer offers a key. The others still work, if the supervisor accepts them.
pub fn is_offered(action: Action, job: &JobView) -> bool {
    let trains = job.kind != Kind::Exec;
    match action {
        Action::Pause => job.state == JobState::Running,
        Action::Resume => {
            matches!(
                job.state,
                JobState::Paused | JobState::Parked | JobState::Stopped | JobState::Failed
            )
        }
        Action::Park => job.state.is_live(),
        Action::Save => trains && job.state.is_live(),
        Action::Step => trains && job.state == JobState::Paused,
        Action::Adjust => job.state.is_live() && !job.adjustable.is_empty(),
        Action::Finish => {
            job.phase.is_some() && job.kind != Kind::Eval && job.state != JobState::Done
        }
        Action::Extend => job.state == JobState::Done && !job.kind.extendable().is_empty(),
        Action::Stop => !job.state.is_finished(),
        Action::Archive | Action::Delete => !job.state.is_live(),
        _ => true,
    }
}

/// `jobs` are those that the key means. Several are only acted on after asking.
pub fn act(action: Action, jobs: &[&JobView], store: &Store) -> Reaction {
    let Some(&job) = jobs.first() else { return Reaction::None };
    let (verb, order) = match action {
        Action::Adjust => return Reaction::open(Form::adjust(jobs)),
        Action::Extend => return Reaction::open(Form::extend(jobs)),
        Action::Pause => ("Pause", JobAction::Pause),
        Action::Resume => ("Resume", JobAction::Resume),
        Action::Park => ("Park", JobAction::Park),
        Action::Step => ("Step", JobAction::Step),
        Action::Save => ("Save", JobAction::Save),
        Action::Archive if jobs.iter().all(|job| job.archived) => {
            ("Bring back", JobAction::Unarchive)
        }
        Action::Archive => ("Archive", JobAction::Archive),
        Action::Finish => ("Finish", JobAction::Finish),
        Action::Stop => ("Stop", JobAction::Stop),
        Action::Kill => ("Kill", JobAction::Kill),
        Action::Delete => ("Delete", JobAction::Delete),
        _ => return Reaction::None,
    };
    let (whom, consequence) = match jobs {
        [_] => (job.name.to_string(), consequence(&order, job, store)),
        _ => (format!("{} jobs", jobs.len()), Some(consequence_for_several(&order, jobs))),
    };
    let operation = Operation::Act(names(jobs), order);
    match consequence {
        Some(text) => Confirm::new(format!("{verb} {whom}?"), text, operation).into(),
        None => operation.into(),
    }
}

/// `None` for what can be undone, and so needs no question.
fn consequence(order: &JobAction, job: &JobView, store: &Store) -> Option<String> {
    let step = job.step;
    Some(match order {
        JobAction::Stop if job.kind == Kind::Exec => {
            "Its command is told to end. What it has not saved is lost.".into()
        }
        JobAction::Stop => {
            format!("It saves update {step} and ends. Only the update under way is lost.")
        }
        JobAction::Finish => format!(
            "It ends at update {step} and counts as done. Its best checkpoint is its result, and \
             whatever waits for it goes on."
        ),
        JobAction::Kill => format!("It ends at once. {}", unsaved(job, store)),
        JobAction::Delete => {
            format!("Its checkpoints, curves and logs, up to update {step}, are gone for good.")
        }
        _ => return None,
    })
}

fn consequence_for_several(order: &JobAction, jobs: &[&JobView]) -> String {
    let loss = match order {
        JobAction::Finish => " They count as done, and whatever waits for them goes on.",
        JobAction::Kill => " What they have not saved is lost.",
        JobAction::Delete => " Their checkpoints, curves and logs are gone for good.",
        _ => "",
    };
    format!("{}.{loss}", format::some_of(&names(jobs)))
}

fn unsaved(job: &JobView, store: &Store) -> String {
    match job.saved_step.zip(job.saved_at) {
        Some((step, time)) => format!(
            "{} since its checkpoint of {} ago would be lost.",
            format::counted(job.step.saturating_sub(step) as usize, "update"),
            store.age(time)
        ),
        None => "It has no checkpoint, so all its work would be lost.".to_owned(),
    }
}
