//! Soccer and hunters, after Chasnov's masuite. Cells count by rows.

use super::markov::{MarkovGame, Transition, tuples};

/// Up, down, left and right. Any further action stays.
const MOVES: usize = 4;

struct Grid {
    rows: usize,
    columns: usize,
}

impl Grid {
    /// A wall blocks the move.
    fn step(&self, cell: usize, action: usize) -> usize {
        let (row, column) = (cell / self.columns, cell % self.columns);
        match action {
            0 if row > 0 => cell - self.columns,
            1 if row + 1 < self.rows => cell + self.columns,
            2 if column > 0 => cell - 1,
            3 if column + 1 < self.columns => cell + 1,
            _ => cell,
        }
    }

    fn distance(&self, from: usize, to: usize) -> f64 {
        let rows = (from / self.columns).abs_diff(to / self.columns);
        (rows as f64).hypot((from % self.columns).abs_diff(to % self.columns) as f64)
    }
}

/// The first player scores when the ball is carried into the left column, and the second in the
/// right one. A state is both players' cells, and who has the ball.
pub fn soccer() -> MarkovGame {
    const PITCH: Grid = Grid { rows: 2, columns: 4 };
    let prize = |cell: usize| [100.0, 0.0, 0.0, -100.0][cell % PITCH.columns];
    let placings = tuples(PITCH.rows * PITCH.columns, 2).filter(|cells| cells[0] != cells[1]);
    let states = placings.flat_map(|cells| [0, 1].map(|carrier| ([cells[0], cells[1]], carrier)));
    let states: Vec<_> = states.filter(|&(cells, carrier)| prize(cells[carrier]) == 0.0).collect();

    let play = |&state: &([usize; 2], usize), actions: &[usize]| {
        let in_order = |movers: [usize; 2]| {
            let (mut cells, mut carrier) = state;
            for mover in movers {
                let target = PITCH.step(cells[mover], actions[mover]);
                if target != cells[1 - mover] {
                    cells[mover] = target;
                } else if carrier == mover {
                    carrier = 1 - mover;
                }
                if prize(cells[carrier]) != 0.0 {
                    break;
                }
            }
            let prize = prize(cells[carrier]);
            Transition {
                probability: 0.5,
                next: (prize == 0.0).then_some((cells, carrier)),
                rewards: vec![prize, -prize],
            }
        };
        [[0, 1], [1, 0]].map(in_order).into()
    };
    let in_midfield = |(cells, _): &([usize; 2], usize)| cells.map(prize) == [0.0; 2];
    MarkovGame::new(&states, in_midfield, (2, MOVES + 1), 0.9, play)
}

/// The hunters move, and then the prey takes the step that leaves it furthest from the nearest.
/// A state is the hunters' cells and the prey's.
pub fn hunters(count: usize, side: usize) -> MarkovGame {
    let grid = Grid { rows: side, columns: side };
    let diagonal = side as f64 * 2_f64.sqrt();
    let placings = tuples(side * side, count + 1).map(|cells| (cells[1..].to_vec(), cells[0]));
    let states: Vec<_> = placings.filter(|(hunters, prey)| !hunters.contains(prey)).collect();

    let play = |(hunters, prey): &(Vec<usize>, usize), actions: &[usize]| {
        let hunters: Vec<_> =
            hunters.iter().zip(actions).map(|(&cell, &action)| grid.step(cell, action)).collect();
        if hunters.contains(prey) {
            return vec![Transition {
                probability: 1.0,
                next: None,
                rewards: vec![diagonal; count],
            }];
        }
        let safety = |cell| {
            hunters.iter().map(|&hunter| grid.distance(hunter, cell)).fold(f64::MAX, f64::min)
        };
        let escapes = (0..MOVES).map(|action| grid.step(*prey, action));
        let prey =
            escapes.fold(*prey, |best, cell| if safety(cell) > safety(best) { cell } else { best });
        let rewards =
            hunters.iter().map(|&cell| 0.01 * (diagonal - grid.distance(cell, prey))).collect();
        vec![Transition { probability: 1.0, next: Some((hunters, prey)), rewards }]
    };
    MarkovGame::new(&states, |_| true, (count, MOVES), 0.95, play)
}
