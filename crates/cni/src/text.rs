//! Other people's text, made safe for a log, an event or a terminal.

use std::fmt::Write;

/// What is kept of the start and of the end of a long message. A program's last line often has the cause.
const HEAD: usize = 3072;
const TAIL: usize = 1024;
const GAP: &str = " ... ";

/// Turns line breaks and tabs into spaces, and writes each other character that could steer a
/// terminal, or reorder the text on it, as JSON would escape it.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' | '\n' | '\r' => safe.push(' '),
            _ if c.is_control() || steers(c) => {
                let _ = write!(safe, "\\u{:04x}", u32::from(c));
            }
            _ => safe.push(c),
        }
    }
    safe
}

/// Unicode's Bidi_Control characters, and its separators of lines and paragraphs.
fn steers(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// [Printable](printable), and without its middle if it is too long for a log or an event.
pub(crate) fn one_line(text: &str) -> String {
    let line = printable(text.trim());
    if line.len() <= HEAD + GAP.len() + TAIL {
        return line;
    }
    let (head, tail) = (line.floor_char_boundary(HEAD), line.ceil_char_boundary(line.len() - TAIL));
    [&line[..head], GAP, &line[tail..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_direction_marks_are_escaped_and_other_text_is_kept() {
        let text = "a\u{1b}[2J\u{9b}\u{202e}\u{2066}\u{7f}\nשלום é";
        assert_eq!(printable(text), r"a\u001b[2J\u009b\u202e\u2066\u007f שלום é");
    }

    #[test]
    fn a_long_message_keeps_both_ends_however_often_it_is_wrapped() {
        let mut line = format!("first {} last", "é".repeat(10_000));
        for _ in 0..3 {
            line = one_line(&format!("x: {line}"));
        }
        assert!(line.starts_with("x: x: x: first") && line.ends_with(" last") && line.len() < 4200);
    }
}
