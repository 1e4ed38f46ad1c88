//! The values of a preset that are changed for Unity's game. Those that the user set stay.

use towerctl_run::{capacity::Capacity, settings::Assignment};

use crate::{EvalTask, Game, PpoTask, Protocol, Settings, Task};

/// Unity's own evaluation leaves the tower at its full height.
const OFFICIAL_FLOORS: u32 = 100;
/// Planned for each game. Users of v1 saw about a third of it, and later versions are unmeasured.
const GAME_BYTES: u64 = 1_000_000_000;
/// Left for the trainer.
const TRAINER_BYTES: u64 = 2_000_000_000;

/// `is_preset` tells whether a key still has its preset's value.
pub(crate) fn changes(settings: &Settings, is_preset: impl Fn(&str) -> bool) -> Vec<Assignment> {
    let env = match &settings.task {
        Task::Ppo(PpoTask { env, .. }) | Task::Eval(EvalTask { env, .. })
            if env.game == Game::Unity =>
        {
            env
        }
        _ => return Vec::new(),
    };
    let mut changes = Vec::new();
    if is_preset("env.workers") {
        let workers = env.workers.min(games(Capacity::of(settings.shared.slurm.as_ref())));
        changes.push(Assignment::new("env.workers", workers));
        // The preset's rate and batches are made for that many frames in an update.
        if let Task::Ppo(task) = &settings.task {
            changes.push(Assignment::new("steps", (task.steps * env.workers).div_ceil(workers)));
        }
    }
    if matches!(&settings.task, Task::Eval(task) if task.protocol == Protocol::Official) {
        changes.push(Assignment::new("env.total_floors", OFFICIAL_FLOORS));
    }
    changes.retain(|change| is_preset(&change.key));
    changes
}

/// How many games there is room for. Each keeps a core busy.
fn games(Capacity { cores, memory }: Capacity) -> usize {
    let in_memory = memory.map(|limit| limit.bytes.saturating_sub(TRAINER_BYTES) / GAME_BYTES);
    in_memory.map_or(cores, |games| cores.min(games as usize)).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, Layers};

    fn resolved(kind: Kind, changes: &str) -> Settings {
        let changes: Vec<_> = changes.split(' ').map(|change| change.parse().unwrap()).collect();
        Layers::preset("gpu").unwrap().with(&changes).job(kind).unwrap()
    }

    #[test]
    fn a_preset_gets_the_games_that_fit_and_keeps_its_frames_per_update() {
        for (changes, expected) in [
            ("env.kind=builtin", ["512", "64"]),
            ("slurm.cpus=16", ["16", "2048"]),
            ("slurm.cpus=16 slurm.memory=6GB", ["4", "8192"]),
            ("slurm.memory=1GB", ["1", "32768"]),
            ("steps=10", ["8", "10"]),
            ("env.workers=40", ["40", "64"]),
        ] {
            let settings = resolved(Kind::Ppo, &format!("env.path=game launcher=slurm {changes}"));
            assert_eq!(["env.workers", "steps"].map(|key| &settings.values()[key]), expected);
        }
    }

    #[test]
    fn a_job_keeps_its_games_once_it_is_stored() {
        let settings = resolved(Kind::Ppo, "env.path=game launcher=slurm");
        let moved = settings.with(&[Assignment::new("slurm.cpus", 1)]).unwrap();
        assert_eq!(moved.values()["env.workers"], "8");
    }

    #[test]
    fn the_official_protocol_plays_unitys_whole_tower_unless_told_otherwise() {
        for (changes, floors) in [
            ("protocol=official env.path=game", 100),
            ("protocol=official env.path=game env.total_floors=25", 25),
            ("protocol=seeds env.path=game", 25),
            ("protocol=official", 25),
        ] {
            assert_eq!(
                resolved(Kind::Eval, changes).task.needs().env.unwrap().total_floors,
                floors,
                "{changes}"
            );
        }
    }
}
