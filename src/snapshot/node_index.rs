//! A cheap handle for a node, and data that is kept for every node.

use std::ops::{Index, IndexMut};

use super::{Node, Object, Table};

/// A node's row in one snapshot's table. It means nothing in another snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeIndex(usize);

impl Table<Node> {
    pub fn indexes(&self) -> impl Iterator<Item = NodeIndex> + use<> {
        (0..self.len()).map(NodeIndex)
    }

    pub fn indexed(&self) -> impl Iterator<Item = (NodeIndex, &Object<Node>)> {
        self.indexes().zip(self.iter())
    }

    pub fn index_of(&self, name: &str) -> Option<NodeIndex> {
        self.row_of("", name).map(NodeIndex)
    }

    /// Works out one value for every node.
    pub fn map<T>(&self, value: impl Fn(NodeIndex) -> T) -> ByNode<T> {
        ByNode(self.indexes().map(value).collect())
    }
}

impl Index<NodeIndex> for Table<Node> {
    type Output = Object<Node>;

    fn index(&self, index: NodeIndex) -> &Object<Node> {
        self.row(index.0)
    }
}

pub struct ByNode<T>(Vec<T>);

impl<T> Index<NodeIndex> for ByNode<T> {
    type Output = T;

    fn index(&self, index: NodeIndex) -> &T {
        &self.0[index.0]
    }
}

impl<T> IndexMut<NodeIndex> for ByNode<T> {
    fn index_mut(&mut self, index: NodeIndex) -> &mut T {
        &mut self.0[index.0]
    }
}
