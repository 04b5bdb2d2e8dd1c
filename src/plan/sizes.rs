//! The sizes of a sweep.

use std::iter::successors;

use records::units::Bytes;

use super::options::Sweep;

impl Sweep {
    pub fn sizes(&self) -> impl Iterator<Item = usize> + use<> {
        let (factor, increment) = (self.factor as usize, self.increment.get());
        self.stepping(move |size| match factor {
            2.. => size.checked_mul(factor).map(|next| next.max(1)),
            _ => (increment > 0).then_some(size + increment),
        })
    }

    pub fn warm_up_sizes(&self) -> impl Iterator<Item = usize> + use<> {
        self.stepping(|size| Some((size * 2).max(1)))
    }

    fn stepping<F: Fn(usize) -> Option<usize>>(
        &self,
        next: F,
    ) -> impl Iterator<Item = usize> + use<F> {
        let max = self.max.get();
        successors(Some(self.min.get()), move |&size| next(size))
            .take_while(move |&size| size <= max)
    }

    pub fn size_count(&self) -> u64 {
        match (self.factor, self.increment.0) {
            (..2, increment @ 1..) => (self.max.0 - self.min.0) / increment + 1,
            _ => self.sizes().count() as u64,
        }
    }

    /// The sweep without its sizes above `room`, if any size is left.
    pub fn within(&self, room: Bytes) -> Option<Self> {
        let capped = Self { max: self.max.min(room), ..self.clone() };
        (self.min <= room).then_some(capped)
    }
}
