//! Two agents on the same towers. What a tower's difficulty adds to both cancels out.

use std::{cmp::Ordering, collections::BTreeMap, io};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use towerctl_kinds::{Env, Kind, Protocol, RunFile, Task};
use towerctl_run::{Episode, Home, JobName, jsonl::Follower, mean_and_margin};
use towerctl_supervisor::Client;

use super::agents::with_interval;
use crate::output::{self, escape_formula};

/// The seeds on which the two differ most, as many as are worth replaying.
const LISTED_SEEDS: usize = 5;

#[derive(Serialize)]
pub struct Pairing {
    jobs: [JobName; 2],
    mean_floors: [Mean; 2],
    /// The second's floor less the first's.
    difference: Mean,
    seeds: Vec<Pair>,
}

#[derive(Clone, Copy, Serialize)]
struct Mean {
    mean: f64,
    /// Half the width of its 95% interval.
    margin: Option<f64>,
}

#[derive(Serialize)]
struct Pair {
    seed: u32,
    start_floor: u32,
    floors: [u32; 2],
    ends: [String; 2],
}

impl Pairing {
    pub fn of(client: &mut Client, agents: [&String; 2]) -> Result<Self> {
        let jobs = [eval_job(client, agents[0])?, eval_job(client, agents[1])?];
        ensure!(
            jobs[0] != jobs[1],
            "both were evaluated by {}. Evaluate each alone with `towerctl checkpoints evaluate`",
            jobs[0]
        );
        check_comparable(client, &jobs)?;
        let mut second = episodes_by_start(client.home(), &jobs[1])?;
        let pair = |((seed, start_floor), first): (_, Episode)| {
            let second = second.remove(&(seed, start_floor))?;
            let floors = [first.floor, second.floor];
            Some(Pair { seed, start_floor, floors, ends: [first.end, second.end] })
        };
        let seeds = Vec::from_iter(
            episodes_by_start(client.home(), &jobs[0])?.into_iter().filter_map(pair),
        );
        ensure!(
            !seeds.is_empty(),
            "{} and {} played no seed from the same floor",
            jobs[0],
            jobs[1]
        );
        let mean = |of: &dyn Fn(&Pair) -> f64| {
            let (mean, margin) = mean_and_margin(&Vec::from_iter(seeds.iter().map(of)));
            Mean { mean, margin }
        };
        Ok(Self {
            jobs,
            mean_floors: [0, 1].map(|agent| mean(&|pair| pair.floors[agent].into())),
            difference: mean(&Pair::difference),
            seeds,
        })
    }

    pub fn print(&self) -> Result<()> {
        let [first, second] = &self.jobs;
        let row = |name: String, it: Mean| [name, with_interval(it.mean, it.margin)];
        let rows = [
            row(first.to_string(), self.mean_floors[0]),
            row(second.to_string(), self.mean_floors[1]),
            row("difference".to_owned(), self.difference),
        ];
        output::headed(["JOB", "MEAN FLOOR [95% INTERVAL]"], rows)?;

        let count =
            |order| self.seeds.iter().filter(|it| it.floors[1].cmp(&it.floors[0]) == order).count();
        let [higher, level, lower] =
            [Ordering::Greater, Ordering::Equal, Ordering::Less].map(count);
        say!(
            "\nOf {} shared starts, {second} gets higher on {higher}, as high on {level} and less high on {lower}.",
            self.seeds.len()
        )?;
        match self.difference {
            Mean { mean, margin: Some(margin) } if mean.abs() > margin => {
                say!(
                    "{} is better, beyond the luck of these episodes.",
                    if mean > 0.0 { second } else { first }
                )?;
            }
            _ => say!("That is within the luck of these episodes.")?,
        }

        let mut widest = Vec::from_iter(self.seeds.iter().filter(|pair| pair.difference() != 0.0));
        widest.sort_by(|left, right| right.difference().abs().total_cmp(&left.difference().abs()));
        if widest.is_empty() {
            return Ok(());
        }
        let row = |pair: &&Pair| {
            let outcome = |agent: usize| format!("{} {}", pair.floors[agent], pair.ends[agent]);
            [pair.seed.to_string(), outcome(0), outcome(1)]
        };
        say!("\nThey differ most here. `towerctl replay --job JOB --seed SEED` shows each.")?;
        output::headed(
            ["SEED", first.as_str(), second.as_str()],
            widest.iter().take(LISTED_SEEDS).map(row),
        )
    }

    pub fn print_csv(&self) -> Result<()> {
        let mut csv = csv::Writer::from_writer(io::stdout().lock());
        csv.write_record([
            "seed",
            "start_floor",
            "first_floor",
            "second_floor",
            "first_end",
            "second_end",
        ])?;
        for Pair { seed, start_floor, floors, ends } in &self.seeds {
            let numbers = [seed, start_floor, &floors[0], &floors[1]].map(u32::to_string);
            csv.write_record(
                numbers.into_iter().chain(ends.iter().map(|end| escape_formula(end))),
            )?;
        }
        Ok(csv.flush()?)
    }
}

impl Pair {
    fn difference(&self) -> f64 {
        f64::from(self.floors[1]) - f64::from(self.floors[0])
    }
}

/// The `eval` job that `agent` names, or else the latest of that checkpoint or of that job's.
fn eval_job(client: &mut Client, agent: &str) -> Result<JobName> {
    let jobs = client.overview()?;
    let named = agent.parse().ok().and_then(|name| jobs.job(&name));
    if let Some(job) = named.filter(|job| job.kind == Kind::Eval) {
        return Ok(job.name.clone());
    }
    // A phase's job and its tag share their name. The tag comes first.
    let mut checkpoints =
        named.map_or(Ok(Vec::new()), |job| client.checkpoints(Some(&job.name)))?;
    match client.find(agent) {
        Ok(found) => checkpoints.push(found),
        Err(refusal) if named.is_none() => return Err(refusal.into()),
        Err(_) => {}
    }
    let is_eval = |name: &JobName| jobs.job(name).is_some_and(|job| job.kind == Kind::Eval);
    let evaluations = checkpoints.into_iter().flat_map(|view| view.evaluations);
    evaluations.map(|evaluation| evaluation.job).rfind(is_eval).with_context(|| {
        format!("no eval job has scored {agent}. `towerctl checkpoints evaluate` starts one")
    })
}

/// Refuses evaluations whose episodes on one seed are not the same task.
fn check_comparable(client: &mut Client, jobs: &[JobName; 2]) -> Result<()> {
    let mut read = |job: &JobName| {
        let Task::Eval(task) = RunFile::read(&client.home().run(job))?.settings.task else {
            bail!("{job} is no evaluation");
        };
        // Until then the short episodes, which end first, would stand for all.
        ensure!(
            task.has_played_all(&client.job(job)?.status),
            "{job} has not played all its episodes"
        );
        let Env { game, total_floors, unity, .. } = task.env;
        let mut rules = vec![
            ("env.kind", game.to_string()),
            ("env.total_floors", total_floors.to_string()),
            ("protocol=floors", (task.protocol == Protocol::Floors).to_string()),
        ];
        rules.extend(unity.parameters.iter().map(|it| (it.name, it.value.to_string())));
        Ok(rules)
    };
    let [first, second] = jobs;
    match read(first)?.into_iter().zip(read(second)?).find(|(ours, theirs)| ours != theirs) {
        Some(((rule, one), (_, other))) => {
            bail!(
                "they played different games: {rule} is {one} in {first}, and {other} in {second}"
            )
        }
        None => Ok(()),
    }
}

fn episodes_by_start(home: &Home, job: &JobName) -> Result<BTreeMap<(u32, u32), Episode>> {
    let mut episodes = BTreeMap::new();
    Follower::new(home.run(job).episodes_path()).read_records(|episode: Episode| {
        if episode.is_finished() {
            episodes.insert((episode.seed, episode.start_floor), episode);
        }
    })?;
    Ok(episodes)
}
