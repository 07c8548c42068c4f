//! A cheap handle for a node, sets of nodes, and data that is kept for every node.

use std::ops::{Index, IndexMut};

use fixedbitset::FixedBitSet;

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

    pub fn set_of(&self, members: impl IntoIterator<Item = NodeIndex>) -> NodeSet {
        let mut bits = FixedBitSet::with_capacity(self.len());
        bits.extend(members.into_iter().map(|index| index.0));
        NodeSet(bits)
    }

    pub fn all(&self) -> NodeSet {
        let mut bits = FixedBitSet::with_capacity(self.len());
        bits.insert_range(..);
        NodeSet(bits)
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

#[derive(Clone)]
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

/// Some of one table's nodes. Two sets of 5,000 are combined in the time that judging one node
/// takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSet(FixedBitSet);

impl NodeSet {
    /// In the order of the table, which in a fleet is that of the nodes' names.
    pub fn iter(&self) -> impl Iterator<Item = NodeIndex> {
        self.0.ones().map(NodeIndex)
    }

    pub fn into_members(self) -> impl Iterator<Item = NodeIndex> {
        self.0.into_ones().map(NodeIndex)
    }

    pub fn first(&self) -> Option<NodeIndex> {
        self.0.minimum().map(NodeIndex)
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn contains(&self, index: NodeIndex) -> bool {
        self.0.contains(index.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn set(&mut self, index: NodeIndex, is_member: bool) {
        self.0.set(index.0, is_member);
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.0.intersect_with(&other.0);
        self
    }

    pub fn or(mut self, other: &Self) -> Self {
        self.0.union_with(&other.0);
        self
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.0.difference_with(&other.0);
        self
    }

    pub fn keeping(mut self, is_kept: impl Fn(NodeIndex) -> bool) -> Self {
        for index in self.clone().into_members().filter(|&index| !is_kept(index)) {
            self.set(index, false);
        }
        self
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.len() / 8
    }
}
