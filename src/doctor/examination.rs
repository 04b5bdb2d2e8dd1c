//! What one process finds.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Examination {
    pub host: String,
    pub facts: Vec<Fact>,
    pub troubles: Vec<Trouble>,
    /// The identities of the GPUs that the process sees.
    pub gpus: Vec<String>,
    /// The major version of the newest CUDA that the driver runs.
    pub driver_cuda: Option<i32>,
    /// That which the chosen library was built for.
    pub library_cuda: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fact {
    pub name: String,
    /// Should be the same throughout a job.
    pub value: String,
    /// Rightly differs between ranks, as an address does.
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trouble {
    /// Whether it keeps the backend from running. If not, it may cost speed.
    pub is_fatal: bool,
    /// The cause and its fix.
    pub text: String,
}

impl Examination {
    pub fn of_failure(error: anyhow::Error) -> Self {
        let mut exam = Self::default();
        exam.problem(format!("{error:#}"));
        exam
    }

    pub fn fact(&mut self, name: impl ToString, value: impl ToString) {
        self.detailed(name, value, "");
    }

    pub fn detailed(&mut self, name: impl ToString, value: impl ToString, detail: impl ToString) {
        let (name, value, detail) = (name.to_string(), value.to_string(), detail.to_string());
        self.facts.push(Fact { name, value, detail });
    }

    pub fn problem(&mut self, text: impl ToString) {
        self.troubles.push(Trouble { is_fatal: true, text: text.to_string() });
    }

    pub fn warning(&mut self, text: impl ToString) {
        self.troubles.push(Trouble { is_fatal: false, text: text.to_string() });
    }

    pub fn append(&mut self, part: Self) {
        self.facts.extend(part.facts);
        self.troubles.extend(part.troubles);
        self.gpus.extend(part.gpus);
        self.driver_cuda = self.driver_cuda.or(part.driver_cuda);
        self.library_cuda = self.library_cuda.or(part.library_cuda);
    }

    pub fn table(&self) -> String {
        let width = self.facts.iter().map(|fact| fact.name.len()).max().unwrap_or(0).min(32);
        let line = |name: &str, text: &str| {
            let text = text.trim().replace('\n', &format!("\n{:width$}  ", ""));
            format!("{name:width$}  {text}\n")
        };
        let facts = self.facts.iter().map(|Fact { name, value, detail }| {
            let gap = if detail.starts_with('\n') { "" } else { " " };
            line(name, &format!("{value}{gap}{detail}"))
        });
        line("host", &self.host) + &facts.collect::<String>()
    }
}
