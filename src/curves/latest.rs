//! The step and the latest values in the status of a program that writes no status itself.

use std::{io, path::Path};

use towerctl_run::{MetricLine, Number, Status};

use crate::{live_lines, printed::MAX_NAMES, reader::abandons_from};

const FEATURED_METRICS: usize = 2;
/// Of obs-tower2's metrics, these say most about learning. Others follow as they first appeared.
const PREFERRED: [&str; 4] = ["gained", "floor", "test", "loss"];

/// Takes in the next line, and tells whether it was a roll-back. After one, a metric that is not
/// reported again keeps an abandoned value until [`rebuild_status`].
pub fn update_status(status: &mut Status, line: &MetricLine) -> bool {
    let is_roll_back = abandons_from(line, status.step).is_some();
    status.step = line.step;
    for (name, value) in &line.values {
        if let Some(known) = status.metrics.get_mut(&**name) {
            *known = Number(*value);
        } else if status.metrics.len() < MAX_NAMES {
            status.metrics.insert(name.to_string(), Number(*value));
            status.featured.push(name.to_string());
            let rank = |name: &String| PREFERRED.iter().position(|preferred| preferred == name);
            status.featured.sort_by_key(|name| rank(name).unwrap_or(usize::MAX));
            status.featured.truncate(FEATURED_METRICS);
        }
    }
    is_roll_back
}

/// `status` with the last live value of each metric in the file, all of which is read.
pub fn rebuild_status(status: &Status, path: &Path) -> io::Result<Status> {
    let mut rebuilt = Status { metrics: [].into(), featured: Vec::new(), ..status.clone() };
    live_lines(path, |line| {
        update_status(&mut rebuilt, &line);
        io::Result::Ok(())
    })?;
    Ok(rebuilt)
}
