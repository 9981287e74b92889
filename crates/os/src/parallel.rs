use std::{
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
        mpsc::{RecvTimeoutError, channel},
    },
    time::Duration,
};

/// Applies `work` to each item on at most `width` threads, and keeps the order.
pub fn map<T: Sync, R: Send>(items: &[T], width: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            results.lock().expect("pushing does not panic").push((index, result));
        }
    };
    std::thread::scope(|scope| {
        // At a limit on threads, those that there are do all the work.
        let start = |_: &usize| std::thread::Builder::new().spawn_scoped(scope, worker).is_ok();
        if (0..width.max(1).min(items.len())).take_while(start).count() == 0 {
            worker();
        }
    });
    let mut results = results.into_inner().expect("pushing does not panic");
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// As [`map`]. Every item is tried, and the error is that of the first in order to fail.
pub fn try_map<T: Sync, R: Send, E: Send>(
    items: &[T],
    width: usize,
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    map(items, width, work).into_iter().collect()
}

/// Does `work` on another thread, and meanwhile gives `tick` the number of each period that passes.
pub fn with_ticks<R: Send>(
    period: Duration,
    tick: impl Fn(u32),
    work: impl FnOnce() -> R + Send,
) -> R {
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _until_done = running;
            work()
        });
        (1..)
            .take_while(|_| ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout))
            .for_each(tick);
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_counted_until_the_work_ends() {
        let (sender, ticks) = channel();
        let tick = |number| _ = sender.send(number);
        let seen = with_ticks(Duration::from_millis(1), tick, move || {
            Vec::from_iter(ticks.iter().take(3))
        });
        assert_eq!(seen, [1, 2, 3]);
        assert_eq!(with_ticks(Duration::from_hours(1), |_| panic!(), || 7), 7);
    }
}
