//! Some towers that are stepped and drawn together, without the GIL.

use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray4};
use pyo3::{
    exceptions::{PyIndexError, PyRuntimeError, PyValueError},
    prelude::*,
};
use towerctl_tower::{Action, Frame, Tower, TowerOptions};

use crate::pool::Pool;

#[pyclass(module = "towerctl._native")]
pub struct Towers {
    /// `None` before a tower's first episode.
    towers: Vec<Option<Tower>>,
    pool: Pool,
}

/// What a step leaves to say of one tower, apart from its frame.
#[derive(Clone, Default)]
struct Reading {
    reward: f32,
    floor: u32,
    keys: u8,
    time_left: i32,
    end: Option<String>,
}

/// The readings of all the towers.
#[derive(IntoPyObject)]
pub struct Readings<'py> {
    reward: Bound<'py, PyArray1<f64>>,
    terminated: Bound<'py, PyArray1<bool>>,
    floor: Bound<'py, PyArray1<i64>>,
    keys: Bound<'py, PyArray1<i64>>,
    time_left: Bound<'py, PyArray1<i64>>,
    end: Vec<Option<String>>,
}

#[pymethods]
impl Towers {
    #[new]
    fn new(count: usize, threads: usize) -> Self {
        Self { towers: vec![None; count], pool: Pool::new(threads.min(count)) }
    }

    fn begin(
        &mut self,
        index: usize,
        seed: u32,
        floor: u32,
        total_floors: u32,
        dense_reward: bool,
    ) -> PyResult<()> {
        let place = self.towers.get_mut(index).ok_or_else(|| PyIndexError::new_err(index))?;
        let options = TowerOptions { total_floors, dense_reward, ..TowerOptions::default() };
        *place = Some(Tower::new(seed, floor, options));
        Ok(())
    }

    /// Plays the game's numbers of `actions`, and draws into `frames`. A tower whose action is
    /// negative is only drawn.
    fn step<'py>(
        &mut self,
        python: Python<'py>,
        actions: PyReadonlyArray1<i8>,
        mut frames: PyReadwriteArray4<u8>,
    ) -> PyResult<Readings<'py>> {
        let action = |&number| u8::try_from(number).ok().map(Action::try_from).transpose();
        let actions: Result<Vec<_>, _> = actions.as_array().iter().map(action).collect();
        let actions = actions.map_err(|error| PyValueError::new_err(error.to_string()))?;
        let frames = frames.as_slice_mut()?;
        let count = self.towers.len();
        if actions.len() != count || frames.len() != count * Frame::BYTES {
            return Err(PyValueError::new_err("each tower needs one action and one frame"));
        }

        let mut readings = vec![Reading::default(); count];
        let outputs = frames.chunks_exact_mut(Frame::BYTES).zip(&mut readings);
        let tasks = self.towers.iter_mut().zip(actions).zip(outputs);
        let pool = &mut self.pool;
        let stepped = python.detach(|| {
            pool.for_each(tasks, |((tower, action), (frame, reading))| {
                if let Some(tower) = tower {
                    *reading = play(tower, action, frame);
                }
            })
        });
        stepped
            .map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?;
        Ok(Readings::of(readings, python))
    }

    fn __getnewargs__(&self) -> (usize, usize) {
        (self.towers.len(), self.pool.threads())
    }

    fn __getstate__(&self) -> PyResult<String> {
        serde_json::to_string(&self.towers)
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }

    fn __setstate__(&mut self, state: &str) -> PyResult<()> {
        let towers = serde_json::from_str(state);
        self.towers = towers.map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(())
    }
}

fn play(tower: &mut Tower, action: Option<Action>, frame: &mut [u8]) -> Reading {
    let reward = action.map_or(0.0, |action| tower.advance(action));
    let seen = tower.observe();
    frame.copy_from_slice(seen.frame.bytes());
    let end = tower.end().map(|end| end.to_string());
    Reading { reward, floor: seen.floor, keys: seen.keys, time_left: seen.time_left, end }
}

impl<'py> Readings<'py> {
    fn of(readings: Vec<Reading>, python: Python<'py>) -> Self {
        let whole =
            |get: fn(&Reading) -> i64| PyArray1::from_iter(python, readings.iter().map(get));
        Self {
            reward: PyArray1::from_iter(python, readings.iter().map(|it| it.reward.into())),
            terminated: PyArray1::from_iter(python, readings.iter().map(|it| it.end.is_some())),
            floor: whole(|it| it.floor.into()),
            keys: whole(|it| it.keys.into()),
            time_left: whole(|it| it.time_left.into()),
            end: readings.into_iter().map(|it| it.end).collect(),
        }
    }
}
