use crate::Problem;
use crate::operation::whole_vectors;

/// How much each rank sends each other rank in alltoallv.
#[derive(Clone, Debug, PartialEq)]
pub enum Traffic {
    /// From 0, the same to every rank, to 1, in proportion to the distance round the ring.
    Spread(f64),
    Matrix(Matrix),
}

impl Default for Traffic {
    fn default() -> Self {
        Self::Spread(1.0)
    }
}

impl Traffic {
    pub fn between(&self, problem: &Problem, sender: u32, receiver: u32) -> usize {
        match self {
            Self::Matrix(matrix) => {
                matrix.cells[sender as usize * matrix.width + receiver as usize]
            }
            Self::Spread(_) if problem.ranks == 1 => problem.all_blocks(),
            Self::Spread(spread) => {
                let (total, ranks) = (problem.all_blocks() as f64, f64::from(problem.ranks));
                let distance = f64::from((receiver + problem.ranks - sender) % problem.ranks);
                let weighted = distance * total / (ranks * (ranks - 1.0) / 2.0);
                whole_vectors(((1.0 - spread) * (total / ranks) + spread * weighted) as usize)
            }
        }
    }

    /// The bytes that `rank` sends and receives.
    pub fn totals(&self, problem: &Problem, rank: u32) -> (usize, usize) {
        (0..problem.ranks).fold((0, 0), |(sent, received), peer| {
            (sent + self.between(problem, rank, peer), received + self.between(problem, peer, rank))
        })
    }

    pub fn largest_total(&self, problem: &Problem) -> usize {
        let distinct_ranks = match self {
            Self::Spread(_) => 1,
            Self::Matrix(_) => problem.ranks,
        };
        let totals = (0..distinct_ranks).map(|rank| self.totals(problem, rank));
        totals.map(|(sent, received)| sent.max(received)).max().unwrap_or(0)
    }
}

/// Bytes from each row's rank to each column's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    width: usize,
    cells: Vec<usize>,
}

impl Matrix {
    /// Small enough that no row's sum overflows.
    const LARGEST_CELL: f64 = (1u64 << 40) as f64;

    /// Reads rows of numbers parted by white space. Empty lines and `#` comments are passed over.
    pub fn parse(text: &str, scale: f64) -> Result<Self, String> {
        let (mut width, mut cells) = (0, Vec::new());
        let lines = text.lines().flat_map(|line| line.split('\r'));
        for (line, row) in (1..).zip(lines) {
            let before = cells.len();
            for word in row.split_whitespace().take_while(|word| !word.starts_with('#')) {
                let cell = word.parse::<f64>().ok().filter(|&bytes| bytes >= 0.0);
                let cell =
                    cell.map(|bytes| bytes * scale).filter(|&bytes| bytes <= Self::LARGEST_CELL);
                let cell = cell.ok_or_else(|| {
                    format!(
                        "line {line}: `{word:.40}` is not a number of bytes from 0 to 2^40; \
                         write plain numbers with spaces between them"
                    )
                })?;
                cells.push(whole_vectors(cell as usize));
            }
            match cells.len() - before {
                0 => {}
                found if width == 0 => width = found,
                found if found == width => {}
                found => {
                    return Err(format!(
                        "line {line} has {found} numbers, but the first row has {width}"
                    ));
                }
            }
        }
        match cells.len().checked_div(width) {
            None => Err("it holds no numbers; write one row of bytes for each rank".into()),
            Some(rows) if rows == width => Ok(Self { width, cells }),
            Some(rows) => Err(format!("it has {rows} rows of {width} numbers, and must be square")),
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }
}
