//! Threads that share a list of tasks with the one that calls them.

use std::{
    process,
    sync::{Mutex, PoisonError},
};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

pub struct Pool {
    threads: usize,
    /// All but the caller, and the process in which they run. Started when they are first needed.
    helpers: Option<(ThreadPool, u32)>,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Self { threads, helpers: None }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The caller starts at once, since a batch can be over in little more time than a sleeping
    /// thread takes to wake.
    pub fn for_each<T>(
        &mut self,
        tasks: impl Iterator<Item = T> + Send,
        work: impl Fn(T) + Sync,
    ) -> Result<(), ThreadPoolBuildError> {
        let tasks = Mutex::new(tasks);
        let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = || std::iter::from_fn(next).for_each(&work);
        match self.helpers()? {
            None => drain(),
            Some(helpers) => helpers.in_place_scope(|scope| {
                scope.spawn_broadcast(|_, _| drain());
                drain();
            }),
        }
        Ok(())
    }

    fn helpers(&mut self) -> Result<Option<&ThreadPool>, ThreadPoolBuildError> {
        if self.threads <= 1 {
            return Ok(None);
        }
        self.forget_inherited_helpers();
        if self.helpers.is_none() {
            let helpers = ThreadPoolBuilder::new().num_threads(self.threads - 1).build()?;
            self.helpers = Some((helpers, process::id()));
        }
        Ok(self.helpers.as_ref().map(|(helpers, _)| helpers))
    }

    /// A fork copies the pool without its threads, and perhaps with a lock that one of them held.
    fn forget_inherited_helpers(&mut self) {
        std::mem::forget(self.helpers.take_if(|(_, owner)| *owner != process::id()));
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.forget_inherited_helpers();
    }
}
