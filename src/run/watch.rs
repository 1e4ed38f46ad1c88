//! Early notice that a folder changed.

use std::path::{Path, PathBuf};

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

/// Only ever a shortcut: NFS sends no events and a shared box can run out of inotify watches, so
/// every user of this also polls, and failing to watch is not an error.
pub struct FolderWatch(Option<RecommendedWatcher>);

impl FolderWatch {
    /// Calls `changed`, on another thread, with each path that changes in a watched folder.
    pub fn new(mut changed: impl FnMut(PathBuf) + Send + 'static) -> Self {
        if std::env::var_os("TOWERCTL_POLL_ONLY").is_some() {
            return Self(None);
        }
        let handler = move |event: notify::Result<notify::Event>| {
            event.into_iter().flat_map(|event| event.paths).for_each(&mut changed);
        };
        // The default mask includes opens, so our own reads would wake us.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        Self(RecommendedWatcher::new(handler, config).ok())
    }

    pub fn add(&mut self, folder: &Path) {
        if let Some(watcher) = &mut self.0 {
            watcher.watch(folder, RecursiveMode::NonRecursive).ok();
        }
    }

    pub fn remove(&mut self, folder: &Path) {
        if let Some(watcher) = &mut self.0 {
            watcher.unwatch(folder).ok();
        }
    }
}
