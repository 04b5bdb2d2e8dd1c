//! How a value is written as a CSV cell, for benchmarks and scans alike.

use std::borrow::Cow;

use itertools::Itertools;

/// Cells, each followed by its comma. The last cell of a line is left to whoever ends it.
#[derive(Default)]
pub struct Cells(pub String);

impl Cells {
    /// Text of our own, which needs no quotes.
    pub fn word(&mut self, word: &str) -> &mut Self {
        self.0.push_str(word);
        self.0.push(',');
        self
    }

    /// Text from outside. A leading apostrophe keeps a spreadsheet from running it as a formula.
    pub fn text<'a>(&mut self, text: impl Into<Option<&'a str>>) -> &mut Self {
        let mut text = Cow::from(text.into().unwrap_or_default());
        if text.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']) {
            text = format!("'{text}").into();
        }
        if text.bytes().any(|byte| matches!(byte, b',' | b';' | b'\t' | b'"' | b'\r' | b'\n')) {
            text = format!("\"{}\"", text.replace('"', "\"\"")).into();
        }
        self.word(&text)
    }

    pub fn integer(&mut self, value: Option<impl itoa::Integer>) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        self.word(value.map_or("", |value| digits.format(value)))
    }

    /// The shortest digits that read back the same, without an exponent.
    pub fn decimal(&mut self, value: Option<f64>) -> &mut Self {
        let Some(value) = value else { return self.word("") };
        match zmij::Buffer::new().format(value) {
            digits if digits.contains('e') => self.word(&value.to_string()),
            digits => self.word(digits.strip_suffix(".0").unwrap_or(digits)),
        }
    }

    pub fn times(&mut self, times: &[f64]) -> &mut Self {
        self.word(&format!("{:.3}", times.iter().format(" ")))
    }

    pub fn truth(&mut self, value: Option<bool>) -> &mut Self {
        self.word(value.map_or("", |value| if value { "true" } else { "false" }))
    }

    pub fn empty(&mut self, count: usize) -> &mut Self {
        self.0.extend(std::iter::repeat_n(',', count));
        self
    }
}

/// Undoes the apostrophe of [`Cells::text`].
pub fn read_text(cell: &str) -> Option<String> {
    (!cell.is_empty()).then(|| cell.strip_prefix('\'').unwrap_or(cell).into())
}
