//! `-M`: the device memory that each stage of a run takes.

use anyhow::Result;

use crate::job::Session;

/// The bytes that the buffers, the communicator and then the operations took.
pub type MemoryUse = [i64; 3];

pub struct MemoryMeter<'a> {
    session: &'a Session,
    /// For each stage, each rank's free bytes before it.
    readings: Vec<Vec<i64>>,
}

impl<'a> MemoryMeter<'a> {
    pub fn start(session: &'a Session) -> Result<Self> {
        let mut meter = Self { session, readings: Vec::new() };
        meter.read().map(|()| meter)
    }

    fn free_bytes(&self) -> Result<Vec<i64>> {
        match self.session.config.output.memory {
            true => self.session.each_device(|_, device| Ok(device.free_bytes()? as i64)),
            false => Ok(Vec::new()),
        }
    }

    pub fn read(&mut self) -> Result<()> {
        self.free_bytes().map(|free| self.readings.push(free))
    }

    /// For each of this process's ranks; none without `-M`.
    pub fn so_far(&self) -> Result<Vec<MemoryUse>> {
        let now = self.free_bytes()?;
        let before = |stage: usize, rank: usize| self.readings.get(stage).unwrap_or(&now)[rank];
        Ok((0..now.len())
            .map(|rank| [0, 1, 2].map(|stage| before(stage, rank) - before(stage + 1, rank)))
            .collect())
    }
}
