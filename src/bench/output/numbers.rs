//! Numbers as the table spells them: always plain decimals, which every parser takes.

/// With as many decimals, up to two, as fit in `width`. A longer whole number widens its column.
pub fn fitted(value: f64, width: usize) -> String {
    let with = |decimals: usize| format!("{value:width$.decimals$}");
    [2, 1].into_iter().map(with).find(|text| text.len() <= width).unwrap_or_else(|| with(0))
}

pub fn six_digits(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().expect("it was just formatted");
    rounded.to_string()
}

pub fn memory(bytes: i64) -> String {
    let power = (bytes.unsigned_abs().max(1).ilog2() / 10).min(3);
    let amount = bytes as f64 / f64::from(1 << (10 * power));
    let decimals = usize::from(amount.abs() < 100.0) + usize::from(amount.abs() < 10.0);
    format!("{amount:.decimals$} {}", ["B", "KB", "MB", "GB"][power as usize])
}

/// In local time.
pub fn timestamp(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_tiny_values_stay_plain() {
        assert_eq!(
            [0.004, 168.164, 1367.62, 16395.2, 6.1e6].map(|value| fitted(value, 6)),
            ["  0.00", "168.16", "1367.6", " 16395", "6100000"]
        );
        assert_eq!(
            [0.0, 17.22103, 0.00374764321, 1.5e-7, 1234567.0].map(six_digits),
            ["0", "17.221", "0.00374764", "0.00000015", "1234570"]
        );
        assert_eq!(
            [0, 10 << 20, 418 << 20, 3 << 29].map(memory),
            ["0.00 B", "10.0 MB", "418 MB", "1.50 GB"]
        );
    }
}
