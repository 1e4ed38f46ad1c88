//! The keys that act on the selected job, from whichever screen.

use towerctl_run::Kind;
use towerctl_supervisor::{JobAction, JobState, JobView};

use crate::{
    dialogs::{Confirm, Form},
    feeds::Order,
    keys::Action,
    screens::Reaction,
    theme,
    world::World,
};

/// Whether the footer offers a key. The supervisor has the last word on the others.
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

pub fn act(action: Action, world: &mut World) -> Reaction {
    let Some(job) = world.job() else { return Reaction::None };
    let name = &job.name;
    let order = |action| Order::Act(name.clone(), vec![action]);
    let confirm =
        |verb, loss, action| Confirm::new(format!("{verb} {name}?"), loss, order(action)).into();
    match action {
        Action::Pause => order(JobAction::Pause).into(),
        Action::Resume => order(JobAction::Resume).into(),
        Action::Park => order(JobAction::Park).into(),
        Action::Step => order(JobAction::Step).into(),
        Action::Save => order(JobAction::Save).into(),
        Action::Archive if job.archived => order(JobAction::Unarchive).into(),
        Action::Archive => order(JobAction::Archive).into(),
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
            confirm("Kill", format!("It ends at once. {}", unsaved(job, world)), JobAction::Kill)
        }
        Action::Delete => {
            let loss = format!(
                "Its checkpoints, curves and logs, up to update {}, are gone for good.",
                job.step
            );
            confirm("Delete", loss, JobAction::Delete)
        }
        Action::Mark => toggle_mark(world),
        _ => Reaction::None,
    }
}

fn unsaved(job: &JobView, world: &World) -> String {
    match job.saved_step.zip(job.saved_at) {
        Some((step, time)) => format!(
            "{} since its checkpoint of {} ago would be lost.",
            crate::format::counted(job.step.saturating_sub(step) as usize, "update"),
            world.age(time)
        ),
        None => "It has no checkpoint, so all its work would be lost.".to_owned(),
    }
}

fn toggle_mark(world: &mut World) -> Reaction {
    let limit = theme::CURVES.len() - 1;
    match world.marked.iter().position(|job| Some(job) == world.selected.as_ref()) {
        Some(index) => drop(world.marked.remove(index)),
        None if world.marked.len() < limit => world.marked.extend(world.selected.clone()),
        None => {
            return Reaction::Complain(format!(
                "{limit} jobs are marked. Unmark one with Space first."
            ));
        }
    }
    Reaction::None
}
