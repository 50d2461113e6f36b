//! Links rows to the spans of events at which they are at risk, in space linear in both.

use std::ops::Range;

/// Events are taken in blocks of this many. A row within one block has a link to each of its
/// events, and any other has at most four.
const BLOCK: usize = 16;

/// The nodes are the rows, then the events, then the partial sums between the two. All links into a
/// node come before those out of it.
pub struct Graph {
    pub nodes: usize,
    pub links: Vec<[u32; 2]>,
}

impl Graph {
    fn link(&mut self, from: usize, to: usize) {
        self.links.push([from as u32, to as u32]);
    }

    /// Cuts `targets` into runs of `size`, and makes two nodes for each target: one that reaches
    /// it and the rest of its run, and one that reaches its run up to it. Returns the first of each.
    fn runs(&mut self, targets: &[usize], size: usize) -> (usize, usize) {
        let (count, onward, backward) = (targets.len(), self.nodes, self.nodes + targets.len());
        self.nodes += 2 * count;
        for (k, &target) in targets.iter().enumerate() {
            self.link(onward + k, target);
            self.link(backward + k, target);
        }
        // Neighbouring links belong to different runs, so that none waits for the one before.
        for place in 1..size.min(count) {
            (size - place..count).step_by(size).for_each(|k| self.link(onward + k - 1, onward + k));
            (place..count).step_by(size).for_each(|k| self.link(backward + k, backward + k - 1));
        }
        (onward, backward)
    }

    /// Lets each row reach its span of the events: the end of a block, whole blocks, and the start of
    /// a block. Any whole blocks are the end of a run of 2ᵏ blocks and the start of the next.
    pub fn new(rows: usize, events: usize, spans: &[Range<u32>]) -> Self {
        // Links are made from the events back to the rows, and then reversed.
        let mut graph = Self { nodes: rows + events, links: Vec::new() };
        let (onward, backward) = graph.runs(&(rows..rows + events).collect::<Vec<_>>(), BLOCK);
        let blocks: Vec<usize> = (onward..onward + events).step_by(BLOCK).collect();
        let sizes = (0..).map(|k| 1 << k).take_while(|&size| size < blocks.len());
        let tables: Vec<_> = sizes.map(|size| graph.runs(&blocks, size)).collect();
        for (row, span) in spans.iter().enumerate().filter(|(_, span)| !span.is_empty()) {
            let (first, last) = (span.start as usize, span.end as usize - 1);
            if first / BLOCK == last / BLOCK {
                (first..=last).for_each(|event| graph.link(row, rows + event));
                continue;
            }
            graph.link(row, onward + first);
            graph.link(row, backward + last);
            let (low, high) = (first / BLOCK + 1, last / BLOCK - 1);
            if low == high {
                graph.link(row, blocks[low]);
            } else if low < high {
                let (onward, backward) = tables[(low ^ high).ilog2() as usize];
                graph.link(row, onward + low);
                graph.link(row, backward + high);
            }
        }
        graph.links.reverse();
        graph
    }
}
