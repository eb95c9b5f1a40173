//! Cuts source text into the tokens and logical lines that a preprocessor sees.

/// The languages differ in their comments and quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// GLSL, OpenCL C and CUDA.
    C,
    /// Block comments nest, and a backslash does not extend a line comment.
    Wgsl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    Number,
    /// Spaces or a comment.
    Blank,
    /// A backslash and the line break after it.
    Continuation,
    LineBreak,
    /// A quoted text, or any single character.
    Other,
}

/// A line, with those that continuations and block comments join to it.
pub(super) struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    /// As written, without the last line break.
    pub text: &'a str,
    dialect: Dialect,
}

/// A line that starts with `#`.
pub(super) struct Directive {
    pub name: String,
    /// Trimmed, with comments and continuations taken out.
    pub rest: String,
}

pub(super) fn lines(text: &str, dialect: Dialect) -> impl Iterator<Item = Line<'_>> {
    let (mut rest, mut next) = (text, 1);
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let on_line = tokens(rest, dialect).take_while(|(kind, _)| *kind != Kind::LineBreak);
        let (text, after) = rest.split_at(on_line.map(|(_, token)| token.len()).sum());
        let line = Line { number: next, text, dialect };
        next += 1 + text.matches('\n').count();
        rest = after.strip_prefix('\n').unwrap_or(after);
        Some(line)
    })
}

pub(super) fn tokens(text: &str, dialect: Dialect) -> impl Iterator<Item = (Kind, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let (kind, len) = first_token(rest, dialect)?;
        let (token, after) = rest.split_at(len);
        rest = after;
        Some((kind, token))
    })
}

/// The name that `text` starts with, which may be empty, and what follows it.
pub(super) fn split_name(text: &str) -> (&str, &str) {
    match first_token(text, Dialect::C) {
        Some((Kind::Name, len)) => text.split_at(len),
        _ => ("", text),
    }
}

pub(super) fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Line<'_> {
    pub fn directive(&self) -> Option<Directive> {
        let mut tokens = self.tokens().skip_while(|(kind, _)| *kind == Kind::Blank);
        if tokens.next()?.1 != "#" {
            return None;
        }
        let code: String =
            tokens.map(|(kind, token)| if kind == Kind::Blank { " " } else { token }).collect();
        let (name, rest) = split_name(code.trim());
        Some(Directive { name: name.to_owned(), rest: rest.trim().to_owned() })
    }

    pub fn is_blank(&self) -> bool {
        self.tokens().all(|(kind, _)| kind == Kind::Blank)
    }

    fn tokens(&self) -> impl Iterator<Item = (Kind, &str)> {
        tokens(self.text, self.dialect).filter(|(kind, _)| *kind != Kind::Continuation)
    }
}

fn first_token(text: &str, dialect: Dialect) -> Option<(Kind, usize)> {
    let run = |within: fn(char) -> bool| text.find(|c| !within(c)).unwrap_or(text.len());
    let is_space = |c: char| c.is_whitespace() && c != '\n';
    Some(match text.chars().next()? {
        '\n' => (Kind::LineBreak, 1),
        '\\' if text.starts_with("\\\n") => (Kind::Continuation, 2),
        '/' if text.starts_with("//") => (Kind::Blank, line_comment(text, dialect)),
        '/' if text.starts_with("/*") => (Kind::Blank, block_comment(text, dialect)),
        '"' | '\'' => (Kind::Other, quoted(text)),
        '0'..='9' => (Kind::Number, run(|c| is_word(c) || c == '.')),
        c if is_word(c) => (Kind::Name, run(is_word)),
        c if is_space(c) => (Kind::Blank, run(is_space)),
        c => (Kind::Other, c.len_utf8()),
    })
}

fn line_comment(text: &str, dialect: Dialect) -> usize {
    let ends = |at: &usize| dialect == Dialect::Wgsl || !text[..*at].ends_with('\\');
    text.match_indices('\n').map(|(at, _)| at).find(ends).unwrap_or(text.len())
}

fn block_comment(text: &str, dialect: Dialect) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.as_bytes()[at..] {
            [] => break,
            [b'*', b'/', ..] => (at, depth) = (at + 2, depth - 1),
            [b'/', b'*', ..] if dialect == Dialect::Wgsl => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }
    at
}

/// A quote that is not closed, as in prose under `#if 0`, runs to the end of its line.
fn quoted(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    loop {
        match bytes[at..] {
            [] | [b'\n', ..] => return at,
            [b'\\', _, ..] => at += 2,
            [byte, ..] if byte == bytes[0] => return at + 1,
            _ => at += 1,
        }
    }
}
