//! What the user asked of a gate.

use std::path::{Path, PathBuf};

use super::quantity::Tolerance;
use super::rule::Rule;
use crate::formats::files_of;

#[derive(Clone, Debug, Default)]
pub struct GateSpec {
    pub rules: Vec<Rule>,
    pub rule_files: Vec<PathBuf>,
    pub baselines: Vec<PathBuf>,
    /// How much of the baseline's speed a case may lose.
    pub tolerance: Tolerance,
    pub junit: Option<PathBuf>,
    pub markdown: Option<PathBuf>,
}

impl GateSpec {
    pub fn inputs(&self) -> Vec<PathBuf> {
        let baselines = self.baselines.iter().flat_map(|path| files_of(path));
        baselines.chain(self.rule_files.iter().cloned()).collect()
    }

    pub fn outputs(&self) -> Vec<&Path> {
        self.junit.iter().chain(&self.markdown).map(PathBuf::as_path).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
            && self.baselines.is_empty()
            && self.rule_files.is_empty()
            && self.outputs().is_empty()
    }
}
