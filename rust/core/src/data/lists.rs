//! Positions sorted into lists by a key, ascending within each list.

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Lists {
    starts: Vec<u32>,
    items: Vec<u32>,
}

impl Lists {
    /// The positions in `keys`, which are all below `count`.
    pub fn of(keys: &[u32], count: usize) -> Self {
        let mut starts = vec![0; count + 2];
        keys.iter().for_each(|&key| starts[key as usize + 2] += 1);
        (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut items = vec![0; keys.len()];
        for (item, &key) in (0..).zip(keys) {
            let next = &mut starts[key as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        }
        starts.pop();
        Self { starts, items }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn get(&self, key: usize) -> &[u32] {
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}
