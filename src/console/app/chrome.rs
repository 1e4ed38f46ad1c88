//! Drawing what surrounds every screen: the tabs, the banner, notices and the footer.

use chrono::TimeDelta;
use ratatui::{
    layout::Constraint::{Fill, Length},
    prelude::*,
};
use strum::VariantArray;
use towerctl_run::Level;

use super::{App, control, home};
use crate::{
    format,
    keys::{self, Action, Screen},
    screens::Placement,
    theme,
    widgets::{hint, put, put_at_bottom, put_lines, width_of, wrap},
};

/// Fewer days of disk space than this are shown as a warning.
const FEW_DAYS: f64 = 3.0;

impl App {
    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let banner = self.banner(area.width);
        let [tabs, banner_area, body, footer] =
            Layout::vertical([Length(1), Length(banner.len() as u16), Fill(1), Length(1)])
                .areas(area);
        self.draw_tabs(tabs, buffer);
        put_lines(banner, banner_area, buffer);

        let panes = match self.screen {
            Screen::Jobs => home::layout(&self.store, body),
            alone => vec![(alone, body)],
        };
        for &(pane, area) in &panes {
            let place =
                Placement { area, focused: pane == self.focus, alone: self.screen != Screen::Jobs };
            self.panes.get(pane).draw(&self.store, place, buffer);
        }
        self.visible.replace(panes.into_iter().map(|(pane, _)| pane).collect());

        match &self.dialog {
            Some(dialog) => dialog.draw(&self.store, body, footer, buffer),
            None => put(self.footer(footer.width), footer, buffer),
        }
        if let Some(notice) = &self.notice {
            put_at_bottom(&Line::styled(&notice.text, notice.style), body, buffer);
        }
    }

    fn draw_tabs(&self, area: Rect, buffer: &mut Buffer) {
        // Brackets take the place of the spaces between tabs, so that no tab ever moves.
        let mut tabs = Line::from(" ");
        for (&screen, digit) in Screen::VARIANTS.iter().zip(1..) {
            if screen == self.screen {
                tabs.spans.pop();
                tabs.push_span(Span::styled(format!("[{digit} {screen}]"), theme::SELECTED.bold()));
            } else {
                let name = if area.width >= 60 { format!(" {screen}") } else { String::new() };
                tabs.extend([Span::styled(digit.to_string(), theme::KEY), name.into(), " ".into()]);
            }
        }
        let mut machine = Line::default().right_aligned();
        for part in self.machine_parts() {
            if tabs.width() + machine.width() + part.width() + 2 <= area.width.into() {
                machine.extend(["  ".into(), part]);
            }
        }
        put(machine, area, buffer);
        put(tabs, area, buffer);
    }

    /// The most important first, since only some may fit.
    fn machine_parts(&self) -> Vec<Span<'static>> {
        if !self.store.has_connected() {
            return Vec::new();
        }
        let overview = &self.store.overview;
        let gigabytes = |bytes: u64| (bytes as f64 / f64::from(1 << 30)).round();
        let mut gpus: Vec<_> = overview.machine.gpus.iter().collect();
        gpus.sort_by_key(|gpu| gpu.ours_bytes == 0);
        let mut parts: Vec<Span> = Vec::new();
        for gpu in gpus {
            let index = gpu.index;
            let (used, total) = (gigabytes(gpu.used_bytes), gigabytes(gpu.total_bytes));
            parts.extend(gpu.busy_percent.map(|busy| format!("GPU{index} {busy}% busy").into()));
            parts.push(format!("VRAM{index} {used}/{total}G used").into());
        }

        let disk = overview.machine.disk;
        let seconds = disk.days_left.map(|days| (days.min(9999.0) * 86_400.0) as i64);
        let full = seconds.map(|left| format::age(TimeDelta::seconds(left)));
        let free = format!("disk {} free", format::bytes(disk.free_bytes));
        match (disk.days_left, full) {
            (Some(..FEW_DAYS), Some(full)) => {
                parts.insert(0, Span::styled(format!("disk full in {full}"), theme::BAD));
                parts.push(free.into());
            }
            (_, Some(full)) => parts.push(format!("{free}, full in {full}").into()),
            (_, None) => parts.push(free.into()),
        }
        let usages = overview.jobs.iter().filter_map(|job| job.usage);
        let busy = usages.fold(0.0, |sum, usage| sum + usage.cpu_percent);
        parts.push(format!("CPU {:.1}/{} cores", busy / 100.0, overview.machine.cores).into());
        parts
    }

    fn banner(&self, width: u16) -> Vec<Line<'static>> {
        if let Some((since, cause)) = &self.store.lost {
            let age = self.store.age(*since);
            let text =
                format!("No supervisor for {age}, so these figures are old. Reconnecting: {cause}");
            return wrap(&Line::styled(text, theme::BAD), width, 0).into_iter().take(3).collect();
        }
        let (Some(recent), Screen::Jobs) = (&self.store.recent, self.screen) else {
            return Vec::new();
        };
        let alarming = recent.events.iter().any(|(_, event)| event.level() == Level::Alert);
        let text =
            format!("Away {}: {}", format::age(recent.until - recent.since), recent.summary());
        let style = if alarming { theme::BAD } else { theme::STRONG };
        let mut line = Line::from(Span::styled(text + "  ", style));
        line.extend(hint("e", "events"));
        wrap(&line, width, 0).into_iter().take(2).collect()
    }

    /// The keys that apply now, as many as fit, and always those for help and for leaving.
    fn footer(&self, width: u16) -> Line<'static> {
        let targets = self.targets();
        let suits = |action| targets.iter().any(|job| control::is_offered(action, job));
        let offered = |binding: &&keys::Binding| {
            let controls = keys::controls_job(binding.action);
            let suits_job = match (self.store.job(), self.focus) {
                (Some(_), Screen::Jobs) => suits(binding.action),
                (Some(_), _) => !controls || suits(binding.action),
                (None, Screen::Pipeline) => !controls,
                (None, _) => matches!(binding.action, Action::New | Action::Help | Action::Quit),
            };
            !binding.label.is_empty()
                && suits_job
                && self.panes.get(self.focus).offers(binding.action, &self.store)
        };
        let hints = |scope| {
            let bindings = keys::bindings(scope).iter().filter(offered);
            bindings.map(|binding| {
                let first_key = binding.keys.split(' ').next().unwrap_or_default();
                let label = self.panes.get(self.focus).label(binding.action, &self.store);
                Line::from_iter(hint(first_key, label.unwrap_or(binding.label)))
            })
        };
        let mut scopes = keys::scopes(self.focus);
        if self.focus == Screen::Jobs {
            scopes.swap(0, 1);
        }
        let mut hints: Vec<_> = scopes.into_iter().flat_map(hints).collect();
        while hints.len() > 2 && hints.iter().map(width_of).sum::<u16>() > width + 2 {
            hints.remove(hints.len() - 3);
        }
        let mut line: Line = hints.into_iter().flat_map(|hint| hint.spans).collect();
        if let Some(last) = line.spans.last_mut() {
            *last = last.content.trim_end().to_owned().into();
        }
        line
    }
}
