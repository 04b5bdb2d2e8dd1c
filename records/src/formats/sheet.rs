//! A CSV file, as it was written or as a spreadsheet, pandas or R saved it. Benchmarks, scans and
//! the files of rccl-tests all come through here, and differ only in their [`Schema`].

use std::cell::Cell;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use fnv::FnvHashMap;
use itertools::Itertools;

use super::cells::read_text;
use super::field::{self, quoted};

/// The columns of one kind of file.
pub struct Schema {
    pub columns: &'static [&'static str],
    /// Any two of these make a line the header. No table in a log has two.
    pub telltale: &'static [&'static str],
    /// The header may lack these, and their cells then read as empty.
    pub optional: &'static [&'static str],
    /// These end the line and are mostly empty, so a spreadsheet may leave them off.
    pub trailing: &'static [&'static str],
}

impl Schema {
    fn column_named(&self, cell: &str) -> Option<&'static str> {
        self.columns.iter().copied().find(|column| is_spelling_of(column, cell))
    }

    fn is_header<'a>(&self, cells: impl Iterator<Item = &'a str>) -> bool {
        let is_telltale = |cell: &&str| self.telltale.iter().any(|it| is_spelling_of(it, cell));
        cells.filter(is_telltale).nth(1).is_some()
    }
}

/// People retype `time_us` as `Time us`.
fn is_spelling_of(column: &str, cell: &str) -> bool {
    let name = cell.trim_matches(|c: char| !c.is_alphanumeric());
    let plain = |byte: u8| if b" -".contains(&byte) { b'_' } else { byte.to_ascii_lowercase() };
    name.len() == column.len() && name.bytes().map(plain).eq(column.bytes())
}

pub struct Sheet<'a> {
    text: &'a str,
    schema: &'static Schema,
    /// Where the header starts.
    offset: usize,
    delimiter: u8,
    unnamed: Option<UnnamedColumn>,
}

/// A column that a program wrote in its rows and forgot in its header.
#[derive(Clone, Copy)]
struct UnnamedColumn {
    name: &'static str,
    before: &'static str,
}

pub enum SheetLine<'a> {
    /// The first, or that of a file that was joined on.
    Header,
    Row(SheetRow<'a>),
}

impl<'a> Sheet<'a> {
    /// Looks for the header past the few lines of a title.
    pub fn find(text: &'a str, schema: &'static Schema) -> Option<Self> {
        const SEARCHED_BYTES: usize = 8192;
        let mut offset = 0;
        for line in text[..text.floor_char_boundary(SEARCHED_BYTES)].split_inclusive(['\n', '\r']) {
            let splits = |&delimiter: &u8| schema.is_header(line.split(char::from(delimiter)));
            if let Some(delimiter) = b",;\t|".iter().copied().find(splits) {
                return Some(Self { text, schema, offset, delimiter, unnamed: None });
            }
            offset += line.len();
        }
        None
    }

    /// Where the header has `before` and lacks `name`, the rows have `name` in front of `before`.
    pub fn with_unnamed_column(self, name: &'static str, before: &'static str) -> Self {
        Self { unnamed: Some(UnnamedColumn { name, before }), ..self }
    }

    /// The text above the header.
    pub fn title(&self) -> &'a str {
        &self.text[..self.offset]
    }

    /// Visits every line that is not blank. An error gains its line number.
    pub fn read(&self, mut visit: impl FnMut(SheetLine) -> Result<()>) -> Result<()> {
        let mut rows = csv::ReaderBuilder::new()
            .delimiter(self.delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(&self.text.as_bytes()[self.offset..]);
        let mut header: Option<Header> = None;
        let mut cells = StringRecord::new();
        while rows.read_record(&mut cells)? {
            if is_blank(&cells) {
                continue;
            }
            let visited = match &header {
                Some(header) if !self.is_another_header(&cells) => {
                    header.row(&cells).and_then(|row| visit(SheetLine::Row(row)))
                }
                _ => Header::new(&cells, self.schema, self.unnamed).and_then(|new| {
                    header = Some(new);
                    visit(SheetLine::Header)
                }),
            };
            let start = self.offset + cells.position().map_or(0, |at| at.byte() as usize);
            visited.with_context(|| format!("line {}", line_at(self.text, start)))?;
        }
        Ok(())
    }

    fn is_another_header(&self, cells: &StringRecord) -> bool {
        let starts_with_name =
            cells.iter().take(4).any(|it| self.schema.column_named(it).is_some());
        starts_with_name && self.schema.is_header(cells.iter())
    }
}

/// The end of a Markdown code block counts as blank.
fn is_blank(cells: &StringRecord) -> bool {
    cells.iter().all(|cell| matches!(cell.trim(), "" | "```"))
}

/// The csv crate starts a row at the line ends before it.
fn line_at(text: &str, start: usize) -> usize {
    let before = &text[..text.len() - text[start..].trim_start_matches(['\r', '\n']).len()];
    1 + before.matches('\n').count().max(before.matches('\r').count())
}

struct Header {
    columns: FnvHashMap<&'static str, usize>,
    /// The optional columns that it lacks.
    absent: String,
    width: usize,
    /// A row with fewer cells has lost one that matters.
    least_width: usize,
    /// The first one in a number under this header.
    decimal_mark: Cell<Option<char>>,
}

impl Header {
    fn new(cells: &StringRecord, schema: &Schema, unnamed: Option<UnnamedColumn>) -> Result<Self> {
        let mut names = cells.iter().map(|cell| schema.column_named(cell)).collect_vec();
        if let Some(UnnamedColumn { name, before }) = unnamed
            && !names.contains(&Some(name))
            && let Some(index) = names.iter().position(|it| *it == Some(before))
        {
            names.insert(index, Some(name));
        }
        let mut columns = FnvHashMap::default();
        for (index, name) in names.iter().enumerate() {
            if let Some(name) = *name {
                let is_new = columns.insert(name, index).is_none();
                ensure!(is_new, "the header has {name} twice; remove or rename one");
            }
        }
        let is_missing =
            |name: &&&str| !columns.contains_key(*name) && !schema.optional.contains(name);
        let missing = schema.columns.iter().filter(is_missing).join(", ");
        ensure!(missing.is_empty(), "the header lacks {missing}; keep all of the file's columns");
        let needed = columns.iter().filter(|(name, _)| !schema.trailing.contains(name));
        let least_width = needed.map(|(_, index)| index + 1).max().unwrap_or_default();
        let absent = schema.optional.iter().filter(|name| !columns.contains_key(*name)).join(", ");
        Ok(Self { columns, absent, width: names.len(), least_width, decimal_mark: Cell::new(None) })
    }

    /// Spreadsheets may drop an empty last cell, or add some.
    fn row<'a>(&'a self, cells: &'a StringRecord) -> Result<SheetRow<'a>> {
        let is_short = cells.len() < self.least_width;
        let is_long = cells.iter().skip(self.width).any(|cell| !cell.trim().is_empty());
        let shape = || format!("it has {} cells and the header has {}", cells.len(), self.width);
        ensure!(!is_short, "{}; the file was cut or edited here, so remove the line", shape());
        ensure!(!is_long, "{}; two lines were joined, or a cell lost its quotes", shape());
        Ok(SheetRow { cells, header: self })
    }
}

/// Errors name the column.
pub struct SheetRow<'a> {
    cells: &'a StringRecord,
    header: &'a Header,
}

impl SheetRow<'_> {
    /// R saves an empty cell as `NA`.
    pub fn cell(&self, column: &str) -> &str {
        let cell = self.header.columns.get(column).and_then(|&index| self.cells.get(index));
        match cell.unwrap_or_default().trim() {
            "NA" => "",
            cell => cell,
        }
    }

    pub fn require_optional_columns(&self) -> Result<()> {
        let absent = &self.header.absent;
        ensure!(absent.is_empty(), "the header lacks {absent}; keep all of the file's columns");
        Ok(())
    }

    pub fn parse<T>(
        &self,
        column: &'static str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        read(self.cell(column)).context(column)
    }

    pub fn optional<T>(
        &self,
        column: &'static str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.parse(column, |text| (!text.is_empty()).then(|| read(text)).transpose())
    }

    pub fn text(&self, column: &str) -> Option<String> {
        read_text(self.cell(column))
    }

    pub fn truth(&self, column: &'static str) -> Result<Option<bool>> {
        let name = |value| if value { "true" } else { "false" };
        self.optional(column, |text| named(text, [true, false], name))
    }

    /// One mark throughout is a decimal mark. With two, either could separate thousands.
    pub fn time_or_rate(&self, column: &'static str) -> Result<Option<f64>> {
        self.optional(column, |text| {
            let first_mark = &self.header.decimal_mark;
            let is_plain = match text.chars().filter(|c| matches!(c, '.' | ',')).at_most_one() {
                Ok(None) => true,
                Ok(Some(mark)) => first_mark.replace(Some(mark)).is_none_or(|first| first == mark),
                Err(_) => false,
            };
            ensure!(
                is_plain,
                "{} has a thousands separator, or another decimal mark than the numbers before \
                 it; save the numbers without separators",
                quoted(text)
            );
            field::time_or_rate(&text.replace(',', "."))
        })
    }

    pub fn required_time_or_rate(&self, column: &'static str) -> Result<f64> {
        self.time_or_rate(column)?.with_context(|| format!("{column} is empty"))
    }

    /// The format's version is on every line, so a line without it is not one of the file's own.
    pub fn version(&self, column: &'static str, newest: u32) -> Result<u32> {
        self.parse(column, |text| {
            ensure!(!text.is_empty(), "it is empty; if this line is a total or a note, remove it");
            let version = whole(text)?;
            ensure!(
                (1..=newest).contains(&version),
                "this busbw reads up to {newest}, not {version}; upgrade it"
            );
            Ok(version)
        })
    }
}

pub fn named<T: Copy, const N: usize>(
    text: &str,
    values: [T; N],
    name: fn(T) -> &'static str,
) -> Result<T> {
    let found = values.into_iter().find(|&value| name(value).eq_ignore_ascii_case(text));
    found.with_context(|| format!("{} is none of {}", quoted(text), values.map(name).join(", ")))
}

/// As in `8.0` or `8,00`. Three zeros could be thousands.
pub fn without_zero_fraction(text: &str) -> &str {
    match text.split_once(['.', ',']) {
        Some((integer, "0" | "00")) => integer,
        _ => text,
    }
}

pub fn whole<T: FromStr>(text: &str) -> Result<T> {
    without_zero_fraction(text).parse().or_else(|_| {
        let cause = if text.contains("E+") || text.contains("e+") {
            "was rounded by a spreadsheet"
        } else {
            "is not a plain whole number"
        };
        bail!("{} {cause}; use the original file, or format the column as 0", quoted(text))
    })
}
