//! One thread for the work that reads all of the workloads.
//!
//! The C library keeps freed memory for the thread that had it. In a pool, each thread would come to
//! hold as much as the largest job takes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use anyhow::Context;
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

/// Its thread ends once every clone is dropped.
#[derive(Clone)]
pub struct Worker(mpsc::Sender<Job>);

impl Worker {
    pub fn start() -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        std::thread::Builder::new()
            .name("worker".to_owned())
            .spawn(|| {
                for job in queue {
                    // The panic is logged, and its job's caller gets an error.
                    _ = catch_unwind(AssertUnwindSafe(job));
                }
            })?;
        Ok(Self(jobs))
    }

    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> anyhow::Result<T> {
        let (answer, answered) = oneshot::channel();
        _ = self.0.send(Box::new(move || _ = answer.send(job())));
        answered.await.context("it panicked")
    }
}

#[cfg(test)]
#[tokio::test]
async fn a_job_that_panics_fails_alone() {
    let worker = Worker::start().unwrap();
    assert!(worker.run::<()>(|| panic!("on purpose")).await.is_err());
    assert_eq!(worker.run(|| 1 + 1).await.unwrap(), 2);
}
