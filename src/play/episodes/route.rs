//! The agent's path on a plan of its floor.

use ratatui::{
    prelude::*,
    widgets::{
        Paragraph, Wrap,
        canvas::{Canvas, Context, Line as Segment},
    },
};
use towerctl_tower::{FloorPlan, Landmark, Point};

use super::Playback;

/// With fewer rows, nothing could be made out.
const MIN_ROWS: u16 = 6;
const LEGEND_ROWS: u16 = 2;
/// In columns for each unit of length.
const LEAST_SCALE: f64 = 0.3;
const MOST_SCALE: f64 = 1.5;
/// Counterclockwise from east.
const ARROWS: [&str; 8] = ["→", "↗", "↑", "↖", "←", "↙", "↓", "↘"];

pub(crate) struct Route {
    plan: FloorPlan,
    /// Since the agent arrived on the floor.
    path: Vec<Point>,
    facing: Point,
}

impl Route {
    /// `None` for Unity's game, which tells no positions.
    pub(super) fn at(playback: &Playback, step: usize) -> Option<Self> {
        let tower = playback.tower(step)?;
        let arrived = playback.floor_starts().take_while(|&start| start <= step).last();
        let steps = arrived.unwrap_or(0)..=step;
        let path = steps.filter_map(|step| Some(playback.tower(step)?.position())).collect();
        Some(Self { plan: tower.floor_plan(), path, facing: tower.facing() })
    }

    fn paint(&self, canvas: &mut Context) {
        let segment = |[[x1, y1], [x2, y2]]: [Point; 2], color| {
            Segment::new(x1.into(), y1.into(), x2.into(), y2.into(), color)
        };
        self.plan.walls.iter().for_each(|&wall| canvas.draw(&segment(wall, Color::Reset)));
        self.plan.pit_edges.iter().for_each(|&edge| canvas.draw(&segment(edge, Color::Red)));
        self.path.array_windows().for_each(|&step| canvas.draw(&segment(step, Color::Cyan)));
        for &(landmark, [x, y]) in &self.plan.landmarks {
            canvas.print(x.into(), y.into(), sign(landmark).0);
        }
        if let Some(&[x, y]) = self.path.last() {
            let [east, north] = self.facing;
            let eighths = (north.atan2(east) / std::f32::consts::FRAC_PI_4).round().rem_euclid(8.0);
            canvas.print(x.into(), y.into(), ARROWS[eighths as usize].bold().reversed());
        }
    }

    fn legend(&self) -> Line<'static> {
        let mut shown = Vec::new();
        for &(landmark, _) in &self.plan.landmarks {
            shown.extend(Some(landmark).filter(|new| !shown.contains(new)));
        }
        // The space within an entry does not break.
        let entry = |(letter, name): (_, &str)| [letter, format!("\u{a0}{name} ").dim()];
        let pit = (!self.plan.pit_edges.is_empty()).then(|| ("⣏⣹".red(), "pit"));
        shown.into_iter().map(sign).chain(pit).flat_map(entry).collect()
    }
}

impl Widget for &Route {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let Some(rows @ MIN_ROWS..) = area.height.checked_sub(LEGEND_ROWS) else { return };
        let [least, most] = self.plan.bounds().map(|corner| corner.map(f64::from));
        let here = self.path.last().copied().unwrap_or_default().map(f64::from);
        // In columns' widths. A cell is twice as high as it is wide.
        let room = [f64::from(area.width), 2.0 * f64::from(rows)];
        let fitting = [0, 1].map(|axis| room[axis] / (most[axis] - least[axis]));
        let scale = fitting[0].min(fitting[1]).clamp(LEAST_SCALE, MOST_SCALE);
        // Of a floor that does not fit, the part around the agent.
        let [across, up] = [0, 1].map(|axis| {
            let length = (room[axis] / scale).min(most[axis] - least[axis]);
            let low = (here[axis] - length / 2.0).min(most[axis] - length).max(least[axis]);
            [low, low + length]
        });
        let width = (scale * (across[1] - across[0])).round() as u16;
        let height = (scale * (up[1] - up[0]) / 2.0).round() as u16;
        Canvas::default()
            .x_bounds(across)
            .y_bounds(up)
            .paint(|canvas| self.paint(canvas))
            .render(Rect { width, height, ..area }, buffer);
        let below = Rect { y: area.y + height, height: area.height - height, ..area };
        Paragraph::new(self.legend()).wrap(Wrap { trim: true }).render(below, buffer);
    }
}

fn sign(landmark: Landmark) -> (Span<'static>, &'static str) {
    match landmark {
        Landmark::Entrance => ("S".bold(), "start"),
        Landmark::Exit => ("E".green().bold(), "exit"),
        Landmark::Lock => ("L".yellow(), "lock"),
        Landmark::Key => ("k".yellow(), "key"),
        Landmark::Orb => ("o".blue(), "orb"),
        Landmark::Box => ("B".magenta(), "box"),
        Landmark::Target => ("T".magenta(), "target"),
        Landmark::Platform => ("P".green(), "platform"),
        Landmark::Robot => ("R".red().bold(), "robot"),
        Landmark::Hazard => ("*".red().bold(), "hazard"),
    }
}
