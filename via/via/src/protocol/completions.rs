//! The entries of a completion queue. Entries in a row for one work queue are kept as a count, so
//! that a batch is added in one step.

use std::collections::VecDeque;

use crate::Side;
use crate::slab::Key;

#[derive(Clone, Copy, Debug)]
struct Run {
    queue: (Key, Side),
    count: u32,
}

#[derive(Debug)]
pub(crate) struct Completions {
    /// The oldest. It is empty only if all are.
    first: Run,
    later: VecDeque<Run>,
    /// The entries in `later`.
    later_count: usize,
}

impl Default for Completions {
    fn default() -> Self {
        Self {
            first: Run { queue: (0, Side::Send), count: 0 },
            later: VecDeque::new(),
            later_count: 0,
        }
    }
}

impl Completions {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.first.count as usize + self.later_count
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first.count == 0
    }

    /// `push`, if that takes no more than an addition.
    #[inline(always)]
    pub fn try_push(&mut self, queue: (Key, Side), count: u32) -> bool {
        let joins = self.later_count == 0 && (self.first.queue == queue || self.is_empty());
        if joins {
            self.first = Run { queue, count: self.first.count + count };
        }
        joins
    }

    pub fn push(&mut self, queue: (Key, Side), count: u32) {
        if count == 0 || self.try_push(queue, count) {
            return;
        }
        self.later_count += count as usize;
        match self.later.back_mut() {
            Some(last) if last.queue == queue => last.count += count,
            _ => self.later.push_back(Run { queue, count }),
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<(Key, Side)> {
        let queue = self.first.queue;
        self.first.count = self.first.count.checked_sub(1)?;
        if self.first.count == 0
            && let Some(next) = self.later.pop_front()
        {
            self.later_count -= next.count as usize;
            self.first = next;
        }
        Some(queue)
    }

    pub fn remove_vi(&mut self, vi: Key) {
        let Self { first, later, .. } = std::mem::take(self);
        for run in [first].into_iter().chain(later).filter(|run| run.queue.0 != vi) {
            self.push(run.queue, run.count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_a_plain_queue_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut runs, mut plain) = (Completions::default(), VecDeque::new());
        for _ in 0..20_000 {
            let queue = (random.u32(1..3), if random.bool() { Side::Send } else { Side::Receive });
            match random.u8(..40) {
                0 => {
                    runs.remove_vi(queue.0);
                    plain.retain(|(vi, _)| *vi != queue.0);
                }
                1..16 => {
                    let count = random.u32(..4);
                    runs.push(queue, count);
                    plain.extend((0..count).map(|_| queue));
                }
                _ => assert_eq!(runs.pop(), plain.pop_front()),
            }
            assert_eq!((runs.len(), runs.is_empty()), (plain.len(), plain.is_empty()));
        }
    }
}
