//! Who is near whom. The world is 65,536 units square and wraps around, as its coordinates do.

use super::wire::Body;

const SIDE: usize = 32;
const CELL: usize = (1 << 16) / SIDE;

/// Every body, sorted by cell. The game's thread rebuilds it each tick, and rayon's read it.
#[derive(Debug, Default)]
pub struct Grid {
    /// Where each cell begins in `bodies`, and where the last one ends.
    starts: Vec<usize>,
    /// Each with its index in the list that the grid was built from.
    bodies: Vec<(usize, Body)>,
}

impl Grid {
    pub fn rebuild(&mut self, bodies: impl ExactSizeIterator<Item = Body> + Clone) {
        self.starts.clear();
        self.starts.resize(SIDE * SIDE + 1, 0);
        self.bodies.resize(bodies.len(), Default::default());
        bodies.clone().for_each(|body| self.starts[cell(body, [0, 0])] += 1);
        for index in 1..self.starts.len() {
            self.starts[index] += self.starts[index - 1];
        }
        for (index, body) in bodies.enumerate() {
            let start = &mut self.starts[cell(body, [0, 0])];
            *start -= 1;
            self.bodies[*start] = (index, body);
        }
    }

    /// Every other body, however far.
    pub fn others(&self, index: usize) -> impl Iterator<Item = Body> {
        self.bodies.iter().filter(move |(other, _)| *other != index).map(|(_, body)| *body)
    }

    /// The others in a body's cell, then those in the eight cells around it.
    pub fn neighbours(&self, index: usize, body: Body) -> impl Iterator<Item = Body> {
        const BACK: usize = SIDE - 1;
        const STEPS: [[usize; 2]; 9] = [
            [0, 0],
            [0, 1],
            [1, 0],
            [0, BACK],
            [BACK, 0],
            [1, 1],
            [1, BACK],
            [BACK, 1],
            [BACK, BACK],
        ];
        let cells = STEPS.iter().map(move |step| cell(body, *step));
        let near = cells.flat_map(|cell| &self.bodies[self.starts[cell]..self.starts[cell + 1]]);
        near.filter(move |(other, _)| *other != index).map(|(_, body)| *body)
    }
}

fn cell(body: Body, step: [usize; 2]) -> usize {
    let [x, y] = [0, 1].map(|axis| (usize::from(body.position[axis]) / CELL + step[axis]) % SIDE);
    y * SIDE + x
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_those_nearby_even_across_the_edge() {
        let positions = [[10, 10], [20, 20], [65_530, 65_530], [30_000, 10], [10, 3000]];
        let bodies: Vec<_> =
            (0..).zip(positions).map(|(name, position)| Body { name, position }).collect();
        let mut grid = Grid::default();
        grid.rebuild(bodies.iter().copied());
        let names = |n| grid.neighbours(n, bodies[n]).map(|body| body.name).collect::<Vec<_>>();
        assert_eq!(names(0), [1, 4, 2]);
        assert!(names(3).is_empty());
        assert_eq!(grid.others(3).count(), 4);
    }
}
