//! Lines of text: cut to fit, wrapped, and as the titles of panes.

use ratatui::{prelude::*, widgets::Clear};

use crate::theme;

pub fn width_of(line: &Line<'_>) -> u16 {
    line.width().try_into().unwrap_or(u16::MAX)
}

/// Draws `line` in the first row of `area`, with an ellipsis if it does not fit.
pub fn put<'a>(line: impl Into<Line<'a>>, area: Rect, buffer: &mut Buffer) {
    let line = line.into();
    let area = area.intersection(buffer.area);
    if area.is_empty() {
        return;
    }
    if width_of(&line) <= area.width {
        return line.render(area, buffer);
    }
    let (end, _) = buffer.set_line(area.x, area.y, &line, area.width - 1);
    buffer.set_string(end, area.y, "…", theme::DIM);
}

/// Draws a line in each row of `area`, as many as fit.
pub fn put_lines<'a>(lines: impl IntoIterator<Item = Line<'a>>, area: Rect, buffer: &mut Buffer) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        put(line, row, buffer);
    }
}

/// Draws `line`, wrapped, over the last rows of `area`.
pub fn put_at_bottom(line: &Line<'_>, area: Rect, buffer: &mut Buffer) {
    let lines = wrap(line, area.width, 0);
    let above = usize::from(area.height).saturating_sub(lines.len());
    for (line, row) in lines.into_iter().zip(area.rows().skip(above)) {
        Clear.render(row, buffer);
        put(line, row, buffer);
    }
}

/// Draws a pane's title rule, with `note` at its right if there is room. Returns what is below.
pub fn rule<'a>(title: Line<'a>, note: Line<'a>, area: Rect, buffer: &mut Buffer) -> Rect {
    let rest = usize::from(area.width).saturating_sub(title.width() + 3);
    let mut line = Line::from(vec![Span::styled("─", theme::DIM), " ".into()]);
    let inherit = |span: Span<'a>| Span::styled(span.content, title.style.patch(span.style));
    line.extend(title.spans.into_iter().map(inherit));
    if rest > 0 {
        line.push_span(" ");
    }
    match rest.checked_sub(note.width() + 3).filter(|_| note.width() > 0) {
        Some(gap) => {
            line.push_span(Span::styled("─".repeat(gap) + " ", theme::DIM));
            line.extend(note.spans);
            line.push_span(Span::styled(" ─", theme::DIM));
        }
        None => line.push_span(Span::styled("─".repeat(rest), theme::DIM)),
    }
    put(line, area, buffer);
    Rect { y: area.y + area.height.min(1), height: area.height.saturating_sub(1), ..area }
}

/// What an empty pane says, in its middle.
pub fn placeholder(text: &str, area: Rect, buffer: &mut Buffer) {
    let lines = wrap(&Line::styled(text, theme::DIM), area.width.saturating_sub(2).min(72), 0);
    let above = usize::from(area.height).saturating_sub(lines.len()) / 2;
    for (line, row) in lines.into_iter().zip(area.rows().skip(above)) {
        put(line.centered(), row, buffer);
    }
}

/// A key and what it does.
pub fn hint(key: &str, label: &str) -> [Span<'static>; 2] {
    [Span::styled(key.to_owned(), theme::KEY), format!(" {label}  ").into()]
}

pub fn heading(text: impl Into<String>) -> Line<'static> {
    Line::styled(text.into(), theme::KEY)
}

/// A row of a list of names and values.
pub fn fact(name: &str, value: impl Into<Span<'static>>) -> Line<'static> {
    Line::from(vec![Span::styled(format!("{name:<11} "), theme::DIM), value.into()])
}

/// Breaks `line` at spaces where it can, and indents every row but the first.
pub fn wrap(line: &Line<'_>, width: u16, indent: usize) -> Vec<Line<'static>> {
    let width = usize::from(width.max(2));
    let indent = if indent * 2 < width { indent } else { 0 };
    let mut rows = vec![Line::default()];
    let mut used = 0;
    let mut place = |piece: Span<'_>, style: Style| {
        if used + visible_width(&piece) > width {
            rows.push(Line::from(" ".repeat(indent)));
            used = indent;
        }
        // The space that ends a row may have no room.
        let fits = used + piece.width() <= width;
        let text = if fits { &piece.content } else { piece.content.trim_end() };
        used += piece.width();
        if let Some(row) = rows.last_mut() {
            row.push_span(Span::styled(text.to_owned(), style));
        }
    };
    for span in &line.spans {
        let style = line.style.patch(span.style);
        for word in span.content.replace('\n', " ").split_inclusive(' ').map(Span::raw) {
            if visible_width(&word) <= width - indent {
                place(word, style);
            } else {
                word.styled_graphemes(style).for_each(|letter| place(letter.symbol.into(), style));
            }
        }
    }
    rows
}

fn visible_width(word: &Span<'_>) -> usize {
    Span::raw(word.content.trim_end()).width()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_loses_nothing_and_never_overflows() {
        let rows = wrap(&"a few words 塔塔塔塔塔塔塔 /a/very/long/path".into(), 11, 2);
        assert_eq!(rows[0].to_string(), "a few words");
        assert!(rows.iter().all(|row| row.width() <= 11), "{rows:?}");
        let letters: String = rows.iter().map(|row| row.to_string().replace(' ', "")).collect();
        assert_eq!(letters, "afewwords塔塔塔塔塔塔塔/a/very/long/path");
    }
}
