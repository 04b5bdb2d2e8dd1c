//! How much faster one set of times is than another, and how sure that is.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Repeats that agree to their last printed digit are not free of noise.
const LEAST_NOISE: f64 = 0.001;

/// The new speed over the old, less one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub estimate: f64,
    /// Missing without repeats.
    pub interval: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Significance {
    Slower,
    Faster,
    Noise,
    /// Nothing was repeated, so noise and change look alike.
    Unknown,
}

impl Change {
    /// From the logarithms of the gain and of the times. The interval misses the truth with
    /// probability `risk`.
    pub fn between(gain: f64, old: &[f64], new: &[f64], risk: f64) -> Self {
        let interval =
            margin(old, new, risk).map(|by| ((gain - by).exp_m1(), (gain + by).exp_m1()));
        Self { estimate: gain.exp_m1(), interval }
    }

    pub fn significance(self) -> Significance {
        match self.interval {
            None => Significance::Unknown,
            Some((_, high)) if high < 0.0 => Significance::Slower,
            Some((low, _)) if low > 0.0 => Significance::Faster,
            Some(_) => Significance::Noise,
        }
    }
}

/// The wider of Student's and Welch's. The first is too narrow when one side is noisier, the
/// second when one side has very few repeats.
fn margin(old: &[f64], new: &[f64], risk: f64) -> Option<f64> {
    let quantile =
        |freedom: f64| Some(-StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(risk / 2.0));
    let moments = |side: &[f64]| {
        let variance = if side.len() > 1 { side.variance() } else { 0.0 };
        (side.len() as f64, variance.max(LEAST_NOISE.powi(2)))
    };
    let ((m, old_variance), (n, new_variance)) = (moments(old), moments(new));
    let pooled = ((m - 1.0) * old_variance + (n - 1.0) * new_variance) / (m + n - 2.0);
    let student = quantile(m + n - 2.0)? * (pooled / m + pooled / n).sqrt();
    if old.len() == 1 || new.len() == 1 {
        return Some(student);
    }
    let (a, b) = (old_variance / m, new_variance / n);
    let freedom = (a + b).powi(2) / (a * a / (m - 1.0) + b * b / (n - 1.0));
    Some(student.max(quantile(freedom)? * (a + b).sqrt()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_is_that_of_the_tables() {
        // Variance 1 on each side, and t(0.975, 4) = 2.7764.
        let margin = margin(&[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0], 0.05).unwrap();
        assert!((margin - 2.7764 * (2.0f64 / 3.0).sqrt()).abs() < 1e-3, "{margin}");
    }

    #[test]
    fn one_run_is_held_against_the_noise_of_the_other_side() {
        // t(0.975, 2) = 4.3027.
        let margin = margin(&[1.0, 2.0, 3.0], &[9.0], 0.05).unwrap();
        assert!((margin - 4.3027 * (4.0f64 / 3.0).sqrt()).abs() < 1e-3, "{margin}");
    }

    #[test]
    fn a_last_digit_is_no_change() {
        let (old, new) = ([5.01f64.ln(); 3], [5.02f64.ln(); 3]);
        assert_eq!(
            Change::between(old[0] - new[0], &old, &new, 0.05).significance(),
            Significance::Noise
        );
    }
}
