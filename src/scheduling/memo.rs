//! Answers that are kept for the next alike question, within a bound on their memory.

use std::cell::{Cell, RefCell};
use std::hash::Hash;

use foldhash::HashMap;

use crate::snapshot::NodeSet;

/// Past this a memo starts over. Few questions repeat when there are that many different ones.
const MOST_BYTES: usize = 4 << 20;
/// A guess at what a key or a small value has on the heap.
const USUAL_HEAP_BYTES: usize = 128;

pub struct Memo<K, V> {
    answers: RefCell<HashMap<K, V>>,
    bytes: Cell<usize>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self {
            answers: RefCell::default(),
            bytes: Cell::new(0),
        }
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// `work_out` may ask the same memo for other answers.
    pub fn get(&self, question: K, work_out: impl FnOnce() -> V) -> V {
        self.get_large(question, |_| 0, work_out)
    }

    /// The same for an answer whose size grows with the cluster.
    pub fn get_large(
        &self,
        question: K,
        heap_bytes: impl FnOnce(&V) -> usize,
        work_out: impl FnOnce() -> V,
    ) -> V {
        if let Some(known) = self.answers.borrow().get(&question) {
            return known.clone();
        }
        let answer = work_out();
        let mut answers = self.answers.borrow_mut();
        if self.bytes.get() > MOST_BYTES {
            answers.clear();
            self.bytes.set(0);
        }
        let added = size_of::<(K, V)>() + USUAL_HEAP_BYTES + heap_bytes(&answer);
        self.bytes.set(self.bytes.get() + added);
        answers.insert(question, answer.clone());
        answer
    }
}

impl<K: Eq + Hash> Memo<K, NodeSet> {
    pub fn nodes(&self, question: K, work_out: impl FnOnce() -> NodeSet) -> NodeSet {
        self.get_large(question, NodeSet::heap_bytes, work_out)
    }
}

#[test]
fn an_answer_is_kept_until_the_memo_is_full() {
    let memo = Memo::default();
    assert_eq!(
        (memo.get(1, || "first"), memo.get(1, || "second")),
        ("first", "first")
    );
    memo.get_large(2, |_| MOST_BYTES, || "large");
    memo.get(3, || "small");
    assert_eq!(memo.get(1, || "third"), "third");
}
