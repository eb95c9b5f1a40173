//! TOML values that know their key and place, and say what was expected when they do not fit.

use std::ops::{Range, RangeInclusive};
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::formula::{Formula, FormulaError};
use crate::input_error::{InputError, Place, Placed, advice};

const MAX_TEXT_BYTES: usize = 4096;

/// What `qconform init` writes where it has no guess.
pub(super) const BLANK: &str = "?";

/// A value. The items of a list have the list's key.
#[derive(Clone)]
pub(super) struct Node<'a> {
    pub key: String,
    key_span: Range<usize>,
    file: &'a Path,
    value: &'a Spanned<DeValue<'a>>,
}

/// A table's entries, in the order of the file.
#[derive(Clone)]
pub(super) struct Table<'a> {
    pub entries: Vec<Node<'a>>,
    pub place: Place,
}

impl<'a> Table<'a> {
    /// The whole manifest. Its place is its first key.
    pub fn top(file: &'a Path, table: &'a DeTable<'a>) -> Self {
        let mut top = Self::new(file, table, 0..0);
        top.place = top.entries.first().map_or(top.place, Node::key_place);
        top
    }

    fn new(file: &'a Path, table: &'a DeTable<'a>, span: Range<usize>) -> Self {
        let node = |(key, value): (&Spanned<toml::de::DeString<'_>>, _)| Node {
            key: key.get_ref().to_string(),
            key_span: key.span(),
            file,
            value,
        };
        let mut entries: Vec<_> = table.iter().map(node).collect();
        entries.sort_by_key(|entry| entry.key_span.start);
        Self { entries, place: Place { file: file.to_owned(), span } }
    }

    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub fn allow_only<'k>(
        &self,
        keys: impl Iterator<Item = &'k str> + Clone,
    ) -> Result<(), InputError> {
        match self.entries.iter().find(|entry| keys.clone().all(|key| key != entry.key)) {
            Some(entry) => Err(entry.unknown_key("key", keys)),
            None => Ok(()),
        }
    }
}

impl<'a> Node<'a> {
    pub fn value(&self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub fn place(&self) -> Place {
        Place { file: self.file.to_owned(), span: self.value.span() }
    }

    pub fn key_place(&self) -> Place {
        Place { file: self.file.to_owned(), span: self.key_span.clone() }
    }

    pub fn placed<T>(&self, value: T) -> Placed<T> {
        Placed { value, place: Some(self.place()) }
    }

    /// What paths in the manifest are relative to.
    pub fn folder(&self) -> &'a Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    pub fn error(&self, message: impl Into<String>) -> InputError {
        InputError::new(message, Some(&self.place()))
    }

    pub fn key_error(&self, message: impl Into<String>) -> InputError {
        InputError::new(message, Some(&self.key_place()))
    }

    /// The error for a key that `what` would not heed.
    pub fn does_not_apply(&self, what: &str) -> InputError {
        self.key_error(format!("`{}` does not apply to {what}", self.key))
    }

    pub fn expected(&self, what: &str) -> InputError {
        let found = match self.value() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) => "an integer",
            DeValue::Float(_) => "a float",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(list) if list.is_empty() => "an empty list",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.error(format!("`{}` takes {what}, not {found}", self.key))
    }

    /// `word`, in this value, is none of the `known` words for a `what`.
    pub fn unknown<'k>(
        &self,
        what: &str,
        word: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> InputError {
        self.error(format!("unknown {what} `{word}`")).help(advice(word, known))
    }

    pub fn unknown_key<'k>(
        &self,
        what: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> InputError {
        InputError { place: Some(self.key_place()), ..self.unknown(what, &self.key, known) }
    }

    pub fn text(&self) -> Result<&'a str, InputError> {
        let text = self.value().as_str().ok_or_else(|| self.expected("a string"))?;
        if text.len() > MAX_TEXT_BYTES {
            return Err(self.error(format!("a string may have at most {MAX_TEXT_BYTES} bytes")));
        }
        if text == BLANK {
            return Err(self.error(format!("a value of `{}` is still to be filled in", self.key)));
        }
        Ok(text)
    }

    pub fn boolean(&self) -> Result<bool, InputError> {
        self.value().as_bool().ok_or_else(|| self.expected("`true` or `false`"))
    }

    pub fn integer(&self, range: RangeInclusive<i64>) -> Result<i64, InputError> {
        let digits = self.value().as_integer().ok_or_else(|| self.expected("an integer"))?;
        let value = i64::from_str_radix(digits.as_str(), digits.radix());
        self.within(value.map_err(|_| self.error("this integer overflows 64 bits"))?, range)
    }

    pub fn within(&self, value: i64, range: RangeInclusive<i64>) -> Result<i64, InputError> {
        if range.contains(&value) {
            return Ok(value);
        }
        let (least, most) = range.into_inner();
        let most = if most == i64::MAX { "up".to_owned() } else { format!("to {most}") };
        Err(self.error(format!("`{}` is {value}; expected a number from {least} {most}", self.key)))
    }

    /// The one of `choices` that this string names, in any letter case.
    pub fn choice<T: Copy>(
        &self,
        what: &str,
        choices: &[T],
        name: impl Fn(T) -> &'static str,
    ) -> Result<T, InputError> {
        let word = self.text()?;
        let found = choices.iter().copied().find(|&choice| name(choice).eq_ignore_ascii_case(word));
        found.ok_or_else(|| self.unknown(what, word, choices.iter().map(|&choice| name(choice))))
    }

    pub fn formula(&self) -> Result<Formula, InputError> {
        match self.value() {
            DeValue::Integer(_) => self.integer(i64::MIN..=i64::MAX).map(Formula::number),
            DeValue::String(_) => {
                Formula::parse(self.text()?).map_err(|error| self.formula_error(error, Some(0)))
            }
            _ => Err(self.expected("a formula in quotes or an integer")),
        }
    }

    /// `start` is where the formula begins in this string, if that is known.
    pub fn formula_error(&self, error: FormulaError, start: Option<usize>) -> InputError {
        let mut place = self.place();
        // Only in a string without escapes do its bytes lie in the file as they are.
        let is_verbatim = self.value().as_str().is_some_and(|s| s.len() + 2 == place.span.len());
        if let Some(start) = start.filter(|_| is_verbatim) {
            let start = place.span.start + 1 + start;
            place.span = start + error.span.start..start + error.span.end;
        }
        InputError { message: error.message, place: Some(place), help: error.help }
    }

    /// The items of a list. Any other value stands for a list of one.
    pub fn items(&self) -> Vec<Self> {
        match self.value() {
            DeValue::Array(list) => {
                list.iter().map(|value| Self { value, ..self.clone() }).collect()
            }
            _ => vec![self.clone()],
        }
    }

    pub fn table(&self) -> Result<Table<'a>, InputError> {
        let table = self.value().as_table().ok_or_else(|| self.expected("a table"))?;
        Ok(Table::new(self.file, table, self.value.span()))
    }

    /// The tables of `[[key]]`.
    pub fn tables(&self) -> Result<Vec<Table<'a>>, InputError> {
        match self.value().as_array() {
            Some(list) if !list.is_empty() => self.items().iter().map(Self::table).collect(),
            _ => Err(self
                .expected("a list of tables")
                .help(format!("start each with `[[{}]]`, in double brackets", self.key))),
        }
    }

    /// A table's entries. To TOML, `dst.offset` without quotes is a table inside a table; here it
    /// is one key.
    pub fn entries(&self) -> Result<Vec<Self>, InputError> {
        let mut entries = Vec::new();
        for entry in self.table()?.entries {
            if entry.key.len() > MAX_TEXT_BYTES {
                return Err(
                    entry.key_error(format!("a key may have at most {MAX_TEXT_BYTES} bytes"))
                );
            }
            if !entry.value().is_table() {
                entries.push(entry);
                continue;
            }
            let joined =
                |inner: Self| Self { key: format!("{}.{}", entry.key, inner.key), ..inner };
            entries.extend(entry.entries()?.into_iter().map(joined));
        }
        Ok(entries)
    }
}
