//! Gauges, sparklines and the bars of clear rate per floor.

use ratatui::prelude::*;
use towerctl_curves::{FloorRecord, Interval};

use super::put;
use crate::theme;

const EIGHTHS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// A rate over fewer tries says little, so its bar is dim.
const FEW_TRIES: u32 = 10;

/// `share` runs from 0 to 1.
pub fn gauge(share: f64, width: u16, style: Style) -> [Span<'static>; 2] {
    let filled = (share.clamp(0.0, 1.0) * f64::from(width)).round() as usize;
    let empty = usize::from(width) - filled;
    [Span::styled("━".repeat(filled), style), Span::styled("─".repeat(empty), theme::DIM)]
}

pub fn sparkline(values: &[f64]) -> String {
    let range = Interval::spanning(Interval::around(values.iter().copied()));
    // The full block is left out, so that the sparklines of two rows do not touch.
    let bar = |value: f64| EIGHTHS[(range.share(value) * 6.0).round() as usize];
    values.iter().map(|&value| if value.is_finite() { bar(value) } else { "!" }).collect()
}

/// `cursor` is an index into `records`.
pub fn floor_bars(records: &[FloorRecord], cursor: Option<usize>, area: Rect, buffer: &mut Buffer) {
    const SCALE: u16 = 5;
    let Some(room @ 1..) = area.width.checked_sub(SCALE) else { return };
    let Some(below @ 1..) = area.height.checked_sub(1) else { return };
    let pitch = (room / records.len().clamp(1, 100) as u16).clamp(1, 9);
    let thickness = (pitch - 1).max(1);
    // With room for their figures, bars get two more rows.
    let rows = if pitch > 4 && below > 8 { below - 2 } else { below };
    let mut label = |text: String, style, x, y, width| {
        put(Line::styled(text, style), Rect { x, y, width, height: 1 }.intersection(area), buffer);
    };
    for row in 0..rows {
        let value = match row {
            0 => "100%",
            _ if row == rows - 1 => "0%",
            _ => "",
        };
        label(format!("{value:>4}│"), theme::DIM, area.x, area.y + row, SCALE);
    }

    // The highest floors are the ones still being learnt.
    let first =
        records.len().saturating_sub((room / pitch).into()).min(cursor.unwrap_or(usize::MAX));
    let mut at_cursor = None;
    for (record, index) in records[first..].iter().zip(0..room / pitch) {
        let is_chosen = cursor == Some(first + usize::from(index));
        let x = area.x + SCALE + index * pitch;
        let rate = f64::from(record.cleared) / f64::from(record.tried);
        let colour = if is_chosen { theme::WARNING } else { theme::ACCENT };
        let style = if record.tried < FEW_TRIES { colour.dim() } else { colour };
        at_cursor = at_cursor.or(is_chosen.then_some((record.floor, x)));
        let eighths = ((rate * f64::from(rows) * 8.0).round() as u16).max(1);
        for level in 0..eighths.div_ceil(8) {
            let block = EIGHTHS[usize::from((eighths - 8 * level).min(8) - 1)];
            label(block.repeat(thickness.into()), style, x, area.y + rows - 1 - level, thickness);
        }
        let centred = |text: String| format!("{text:^0$}", usize::from(thickness));
        if pitch > 2 || record.floor % 5 == 0 {
            label(centred(record.floor.to_string()), theme::PLAIN, x, area.y + rows, pitch.max(3));
        }
        if rows < below {
            label(centred(crate::format::percent(rate)), theme::DIM, x, area.y + rows + 1, pitch);
            label(centred(record.tried.to_string()), theme::DIM, x, area.y + rows + 2, pitch);
        }
    }
    if let Some((floor, x)) = at_cursor {
        let text = format!("{floor:^0$}", usize::from(thickness));
        let width = text.len() as u16;
        label(text, theme::SELECTED, x, area.y + rows, width);
    }
    for (name, row) in ["floor", "rate", "tries"].into_iter().zip(rows..=below) {
        label(name.to_owned(), theme::DIM, area.x, area.y + row, if pitch > 3 { SCALE } else { 0 });
    }
}
