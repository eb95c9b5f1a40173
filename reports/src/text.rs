//! Small pieces of text that every view needs.

use std::borrow::Cow;

/// Shows as escapes the characters that would steer a terminal or reorder the text around them.
///
/// Tabs and line feeds are kept, and a Windows line end becomes a line feed.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    // CI runners obey `##[command]` anywhere in a line.
    for c in text.replace("\r\n", "\n").replace("##[", "##\\[").chars() {
        let steers = c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            // XML has no way to write these two.
            || matches!(c, '\u{fffe}' | '\u{ffff}');
        if steers { cleaned.extend(c.escape_default()) } else { cleaned.push(c) }
    }
    cleaned
}

/// Like [`clean`], for a name that must stay on its line.
pub(crate) fn inline(text: &str) -> String {
    clean(text).replace('\n', "\\n")
}

/// `8012331` as `8,012,331`.
pub fn grouped(number: impl Into<u128>) -> String {
    let digits = number.into().to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 job`, `1,200 jobs`.
pub fn counted(number: impl TryInto<u128>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u128::MAX);
    format!("{} {}", grouped(number), plural(number, noun))
}

/// The noun in the form that follows this number.
pub fn plural(number: impl TryInto<u128>, noun: &str) -> String {
    match noun {
        _ if matches!(number.try_into(), Ok(1)) => noun.to_owned(),
        _ if noun.ends_with("ch") => format!("{noun}es"),
        _ if let Some(stem) = noun.strip_suffix("ry") => format!("{stem}ries"),
        _ => format!("{noun}s"),
    }
}

/// A share that reads 0% or 100% only when it is exactly that.
pub(crate) fn percent(part: u64, whole: u64) -> String {
    if part == 0 {
        return "0%".to_owned();
    }
    if part >= whole {
        return "100%".to_owned();
    }
    match u128::from(part) * 1000 / u128::from(whole) {
        0 => "<0.1%".to_owned(),
        tenths => format!("{}.{}%", tenths / 10, tenths % 10),
    }
}

/// One word of a POSIX shell's command line.
pub(crate) fn quoted(word: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_alphanumeric() || "_-./:,+@=".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// The start of `text`, and how much was cut.
pub(crate) fn head(text: &str, max_lines: usize, max_bytes: usize) -> Cow<'_, str> {
    let text = text.trim_end();
    let lines: usize = text.split_inclusive('\n').take(max_lines).map(str::len).sum();
    let (kept, rest) = text.split_at(text.floor_char_boundary(lines.min(max_bytes)));
    if rest.is_empty() {
        return text.into();
    }
    let rest = counted(rest.lines().count(), "more line");
    format!("{}\n... {rest} in results.json", kept.trim_end()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_in_threes() {
        let shown = [0u64, 999, 1000, 8_012_331].map(grouped);
        assert_eq!(shown, ["0", "999", "1,000", "8,012,331"]);
    }

    #[test]
    fn a_share_never_rounds_to_all_or_nothing() {
        let shown = [0, 1, 50_000, 99_999, 100_000].map(|part| percent(part, 100_000));
        assert_eq!(shown, ["0%", "<0.1%", "50.0%", "99.9%", "100%"]);
    }

    #[test]
    fn escapes_and_bidi_overrides_are_shown_not_obeyed() {
        assert_eq!(clean("é\x1b[2J\r\n\u{202e}\u{9b}\r"), "é\\u{1b}[2J\n\\u{202e}\\u{9b}\\r");
    }

    #[test]
    fn a_word_is_quoted_only_where_a_shell_would_change_it() {
        let shown = ["out/é-1", "my out", "it's $(x)", ""].map(quoted);
        assert_eq!(shown, ["out/é-1", "'my out'", r"'it'\''s $(x)'", "''"]);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(head("a\nb\n", 2, 99), "a\nb");
        assert_eq!(head("a\nb\nc\nd", 2, 99), "a\nb\n... 2 more lines in results.json");
        assert_eq!(head("ééé", 2, 3), "é\n... 1 more line in results.json");
    }
}
