//! The keys that act on the selected job, from whichever screen.

use towerctl_kinds::Kind;
use towerctl_supervisor::{JobAction, JobState, JobView};

use crate::{
    dialogs::{Confirm, Form},
    feeds::Operation,
    keys::Action,
    screens::Reaction,
    store::Store,
    theme,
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
        Action::Stop => !job.state.is_finished(),
        Action::Archive | Action::Delete => !job.state.is_live(),
        _ => true,
    }
}

pub fn act(action: Action, store: &mut Store) -> Reaction {
    let Some(job) = store.job() else { return Reaction::None };
    let name = &job.name;
    let operation = |action| Operation::Act(name.clone(), vec![action]);
    let confirm = |verb, loss, action| {
        Confirm::new(format!("{verb} {name}?"), loss, operation(action)).into()
    };
    match action {
        Action::Pause => operation(JobAction::Pause).into(),
        Action::Resume => operation(JobAction::Resume).into(),
        Action::Park => operation(JobAction::Park).into(),
        Action::Step => operation(JobAction::Step).into(),
        Action::Save => operation(JobAction::Save).into(),
        Action::Archive if job.archived => operation(JobAction::Unarchive).into(),
        Action::Archive => operation(JobAction::Archive).into(),
        Action::Adjust => Reaction::open(Form::adjust(job)),
        Action::Stop if job.kind == Kind::Exec => confirm(
            "Stop",
            "Its command is told to end. What it has not saved is lost.".into(),
            JobAction::Stop,
        ),
        Action::Stop => {
            let loss = format!(
                "It saves update {} and finishes. Only the update under way is lost.",
                job.step
            );
            confirm("Stop", loss, JobAction::Stop)
        }
        Action::Kill => {
            confirm("Kill", format!("It ends at once. {}", unsaved(job, store)), JobAction::Kill)
        }
        Action::Delete => {
            let loss = format!(
                "Its checkpoints, curves and logs, up to update {}, are gone for good.",
                job.step
            );
            confirm("Delete", loss, JobAction::Delete)
        }
        Action::Mark => toggle_mark(store),
        _ => Reaction::None,
    }
}

fn unsaved(job: &JobView, store: &Store) -> String {
    match job.saved_step.zip(job.saved_at) {
        Some((step, time)) => format!(
            "{} since its checkpoint of {} ago would be lost.",
            crate::format::counted(job.step.saturating_sub(step) as usize, "update"),
            store.age(time)
        ),
        None => "It has no checkpoint, so all its work would be lost.".to_owned(),
    }
}

fn toggle_mark(store: &mut Store) -> Reaction {
    let limit = theme::CURVES.len() - 1;
    match store.marked.iter().position(|job| Some(job) == store.selected.as_ref()) {
        Some(index) => drop(store.marked.remove(index)),
        None if store.marked.len() < limit => store.marked.extend(store.selected.clone()),
        None => {
            return Reaction::Error(format!(
                "{limit} jobs are marked. Unmark one with Space first."
            ));
        }
    }
    Reaction::None
}
