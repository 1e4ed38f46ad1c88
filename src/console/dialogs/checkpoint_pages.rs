//! What the pages about one checkpoint, and about two, say.

use ratatui::text::{Line, Span};
use towerctl_kinds::Checkpoint;
use towerctl_run::{
    CheckpointRef, Inputs, Number, Role,
    checkpoint::{Diff, TensorStatistics},
};
use towerctl_supervisor::CheckpointView;

use super::Pager;
use crate::{
    format::{self, joined, number},
    store::Store,
    theme,
    widgets::{fact, gauge, heading},
};

/// Forks of forks go no deeper on the page.
const MAX_DEPTH: usize = 8;

impl Pager {
    pub fn checkpoint(
        checkpoint: &Checkpoint,
        tensors: Result<Vec<TensorStatistics>, String>,
        store: &Store,
    ) -> Self {
        let manifest = &checkpoint.manifest;
        let reference = checkpoint.reference();
        let listed = find(&reference, store);
        let model =
            manifest.contents.model.map(|model| format!("{} ({})", model.role, model.network));
        let resumes = if manifest.can_resume() { "can resume" } else { "weights only" };
        let model = model.unwrap_or("no network".into());
        let age = store.age(manifest.created);
        let mut lines = vec![
            fact("holds", format!("{model}, {}, {resumes}", format::bytes(manifest.bytes()))),
            fact(
                "made",
                format!(
                    "{age} ago by a {} job, game {}",
                    manifest.contents.kind, manifest.contents.game
                ),
            ),
            fact("folder", checkpoint.path(&store.home).display().to_string()),
        ];
        if let Some(external) = &manifest.external {
            lines = vec![
                fact("file", external.path.display().to_string()),
                fact(
                    "saved",
                    format!("{age} ago by the program, {}", format::bytes(external.bytes)),
                ),
            ];
        }
        lines.extend(manifest.score.as_ref().map(|score| fact("score", score.to_string())));
        let evaluations = listed.into_iter().flat_map(|view| &view.evaluations);
        lines.extend(evaluations.map(|evaluation| fact("evaluation", evaluation.to_string())));
        let dependants =
            listed.map(|view| joined(&view.dependants, ", ")).filter(|jobs| !jobs.is_empty());
        lines.extend(dependants.map(|jobs| fact("needed by", jobs)));

        lines.extend([Line::default(), heading("Lineage"), node(&reference, listed)]);
        let parents = listed.map_or(&manifest.parents, |view| &view.parents);
        add_ancestors(parents, "", store, &mut lines);
        match tensors {
            Ok(tensors) if tensors.is_empty() => {}
            Ok(tensors) => lines.extend(tensor_table(&tensors)),
            Err(problem) => lines.extend([Line::default(), Line::styled(problem, theme::BAD)]),
        }
        lines.extend([Line::default(), heading("Settings")]);
        let width = manifest.settings.keys().map(String::len).max().unwrap_or(0);
        for (key, value) in &manifest.settings {
            lines.push(fact(&format!("{key:width$} "), value.clone()));
        }
        Self::text(format!("Checkpoint {reference}"), lines)
    }

    pub fn diff(first: &CheckpointRef, second: &CheckpointRef, diff: &Diff) -> Self {
        let mut lines = vec![heading("Settings")];
        let shared: Vec<_> = (diff.settings.iter())
            .filter_map(|change| {
                Some((&change.key, change.first.as_ref()?, change.second.as_ref()?))
            })
            .collect();
        let width = shared.iter().map(|(key, ..)| key.len()).max().unwrap_or(0);
        lines.extend(shared.iter().map(|(key, first, second)| {
            fact(&format!("{key:width$} "), format!("{first} → {second}"))
        }));
        if let others @ 1.. = diff.settings.len() - shared.len() {
            let text =
                format!("Only one of the two has {}.", format::counted(others, "other setting"));
            lines.push(Line::styled(text, theme::DIM));
        }
        lines.extend(diff.settings.is_empty().then(|| "The same.".into()));

        let width = diff.tensors.iter().map(|change| change.name.len()).fold(7, usize::max);
        let relative = diff.tensors.iter().filter_map(|change| Some(change.relative?.0));
        let largest = relative.fold(f64::MIN_POSITIVE, f64::max);
        let columns = format!("{:>9} {:>9}", "DISTANCE", "RELATIVE");
        lines.extend([Line::default(), titles("Tensors", width, columns)]);
        for change in &diff.tensors {
            let mut line = Line::from(format!("{:width$} ", change.name));
            match change.distance.zip(change.relative) {
                Some((Number(distance), Number(relative))) => {
                    line.push_span(format!("{:>9} {:>9} ", number(distance), number(relative)));
                    line.extend(gauge(relative / largest, 12, theme::ACCENT));
                }
                None => {
                    line.extend(change.mismatch().map(|text| Span::styled(text, theme::WARNING)));
                }
            }
            lines.push(line);
        }
        Self::text(format!("{first} → {second}"), lines)
    }
}

fn find<'a>(reference: &CheckpointRef, store: &'a Store) -> Option<&'a CheckpointView> {
    store.checkpoints.iter().find(|view| view.reference.id == reference.id)
}

fn node(reference: &CheckpointRef, listed: Option<&CheckpointView>) -> Line<'static> {
    let note = match listed {
        Some(view) => Span::styled(view.tags.join(" "), theme::KEY),
        None => Span::styled("removed", theme::DIM),
    };
    Line::from(vec![format!("{reference} ").into(), note])
}

fn add_ancestors(parents: &Inputs, stem: &str, store: &Store, lines: &mut Vec<Line<'static>>) {
    for (index, (role, parent)) in parents.iter().enumerate() {
        let (branch, below) =
            if index + 1 == parents.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let listed = find(parent, store);
        let mut line = node(parent, listed);
        line.spans.insert(0, Span::styled(format!("{stem}{branch} {role} "), theme::DIM));
        lines.push(line);
        // The job's earlier checkpoints have the same inputs, so they would only repeat the tree.
        if let Some(view) =
            listed.filter(|_| *role != Role::Previous && stem.chars().count() < 3 * MAX_DEPTH)
        {
            let mut inputs = view.parents.clone();
            inputs
                .retain(|role, input| *role != Role::Previous && parents.get(role) != Some(input));
            add_ancestors(&inputs, &format!("{stem}{below}"), store, lines);
        }
    }
}

fn titles(name: &str, width: usize, columns: String) -> Line<'static> {
    Line::from(vec![
        Span::styled(format!("{name:width$} "), theme::KEY),
        Span::styled(columns, theme::DIM),
    ])
}

fn tensor_table(tensors: &[TensorStatistics]) -> Vec<Line<'static>> {
    let shape = |tensor: &TensorStatistics| joined(&tensor.shape, "×");
    let width = tensors.iter().map(|tensor| tensor.name.len()).fold(7, usize::max);
    let shape_width =
        tensors.iter().map(|tensor| shape(tensor).chars().count()).fold(5, usize::max);
    let columns = |shape: &str, norm: &str, largest: &str, broken: &str| {
        format!("{shape:>shape_width$} {norm:>7} {largest:>7} {broken:>7}")
    };
    let row = |tensor: &TensorStatistics| {
        let [norm, largest] = [tensor.norm, tensor.largest].map(number);
        let values = columns(&shape(tensor), &norm, &largest, &tensor.non_finite.to_string());
        let style = if tensor.non_finite > 0 { theme::BAD } else { theme::PLAIN };
        Line::styled(format!("{:width$} {values}", tensor.name), style)
    };
    let values: usize = tensors.iter().map(|tensor| tensor.shape.iter().product::<usize>()).sum();
    let broken: usize = tensors.iter().map(|tensor| tensor.non_finite).sum();
    let count = format::counted(tensors.len(), "tensor");
    let total = format!("{} values in {count}, {broken} non-finite", number(values as f64));
    let total = Line::styled(total, if broken > 0 { theme::BAD } else { theme::DIM });
    let titles = titles("Tensors", width, columns("SHAPE", "NORM", "LARGEST", "NAN/INF"));
    [Line::default(), titles, total].into_iter().chain(tensors.iter().map(row)).collect()
}
