//! A table that fits itself to any width by leaving out its least important columns.

use std::{cell::Cell, ops::Range};

use ratatui::prelude::*;

use super::{put, width_of};
use crate::theme;

const GAP: u16 = 2;
/// For the cursor and the mark.
const GUTTER: u16 = 2;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    alignment: Alignment,
    /// The highest goes first when room is short.
    rank: u8,
    /// Longer cells are cut to this when room is short.
    cut_to: u16,
}

impl Column {
    pub const fn text(title: &'static str, rank: u8) -> Self {
        Self { title, alignment: Alignment::Left, rank, cut_to: 20 }
    }

    pub const fn number(title: &'static str, rank: u8) -> Self {
        Self { alignment: Alignment::Right, ..Self::text(title, rank) }
    }

    /// For cells whose end matters as much as their start.
    pub const fn cut_to(self, cut_to: u16) -> Self {
        Self { cut_to, ..self }
    }

    pub fn title(self) -> &'static str {
        self.title
    }
}

/// Which part of a list is in view. Only drawing knows the height, so drawing updates it.
#[derive(Debug, Default)]
pub struct Scroll {
    first: Cell<usize>,
    height: Cell<usize>,
}

impl Scroll {
    /// Moves as little as it must to show `selected`.
    pub fn show(&self, selected: usize, length: usize, height: u16) -> Range<usize> {
        let height = usize::from(height);
        let first = self.first.get().max((selected + 1).saturating_sub(height)).min(selected);
        self.first.set(first.min(length.saturating_sub(height)));
        self.height.set(height);
        self.first.get()..(self.first.get() + height).min(length)
    }

    pub fn first(&self) -> usize {
        self.first.get()
    }

    pub fn page(&self) -> usize {
        self.height.get()
    }
}

pub struct Table<'a, const N: usize> {
    pub columns: [Column; N],
    /// Only the rows in view. A column whose cells are all empty is left out.
    pub rows: Vec<[Line<'a>; N]>,
    /// Indices into `rows`.
    pub selected: Option<usize>,
    pub marked: Vec<usize>,
    pub focused: bool,
}

impl<const N: usize> Table<'_, N> {
    /// Zero for a column that is left out.
    fn widths(&self, room: u16) -> [u16; N] {
        let wanted: [u16; N] = std::array::from_fn(|column| {
            match self.rows.iter().map(|row| width_of(&row[column])).max().unwrap_or(0) {
                0 => 0,
                widest => widest.max(self.columns[column].title.len() as u16).min(room),
            }
        });
        let mut widths: [u16; N] =
            std::array::from_fn(|column| wanted[column].min(self.columns[column].cut_to));
        let total = |widths: &[u16; N]| {
            let shown = widths.iter().filter(|&&width| width > 0);
            shown.map(|width| width + GAP).sum::<u16>().saturating_sub(GAP)
        };
        while total(&widths) > room
            && let Some(least) = (0..N)
                .filter(|&column| widths[column] > 0)
                .max_by_key(|&column| self.columns[column].rank)
        {
            widths[least] = 0;
        }
        for column in 0..N {
            if widths[column] > 0 {
                widths[column] = wanted[column].min(widths[column] + room - total(&widths));
            }
        }
        widths
    }
}

impl<const N: usize> Widget for Table<'_, N> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let widths = self.widths(area.width.saturating_sub(GUTTER));
        let titles = self.columns.map(|column| Line::styled(column.title, theme::DIM));
        for (index, (cells, row)) in
            [titles].into_iter().chain(self.rows).zip(area.rows()).enumerate()
        {
            let index = index.checked_sub(1);
            let selected = index.is_some() && index == self.selected;
            let marked = index.is_some_and(|index| self.marked.contains(&index));
            let gutter = [if selected { ">" } else { " " }, if marked { "*" } else { " " }];
            let gutter = Line::styled(gutter.concat(), theme::KEY);
            put(gutter, Rect { width: row.width.min(GUTTER), ..row }, buffer);

            let mut x = row.x + GUTTER;
            for ((cell, width), column) in cells.into_iter().zip(widths).zip(self.columns) {
                if width > 0 {
                    let cell = if cell.width() == 0 { Line::styled("-", theme::DIM) } else { cell };
                    put(cell.alignment(column.alignment), Rect { x, width, ..row }, buffer);
                    x += width + GAP;
                }
            }
            if selected && self.focused {
                buffer.set_style(row, Style::reset().patch(theme::SELECTED));
            }
        }
    }
}
