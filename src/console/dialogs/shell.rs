//! Finding the line breaks of a pasted command that may not mean what the user thinks.
//!
//! The shell gets the text unchanged, and reports its own syntax errors. This reads only enough of
//! the grammar to tell a line break within a command from one between two.

/// Fails if a bare line break separates two commands, as one does where a terminal has wrapped a
/// long line or a backslash is missing, or if the line after a backslash is missing.
pub fn check_line_breaks(command: &str) -> Result<(), String> {
    let mut scanner = Scanner { rest: command, ..Scanner::default() };
    while !scanner.rest.is_empty() {
        if scanner.ended && scanner.is_at_token() {
            let line = command[..command.len() - scanner.rest.len()].matches('\n').count() + 1;
            return Err(format!(
                "Line {line} starts another command. End the line before it (at ^J) with a space \
                 and \\ to continue it, or with && or ; to run both."
            ));
        }
        if matches!(scanner.rest, "\\" | "\\\n") && !scanner.is_in('\'') {
            return Err("The command ends with a backslash, so its next line is missing.".into());
        }
        scanner.advance();
    }
    Ok(())
}

/// Stands for `if`, `case`, `{` or a loop among the open constructs.
const COMPOUND: char = '{';

#[derive(Default)]
struct Scanner<'a> {
    rest: &'a str,
    /// The quotes, parentheses and compound commands that are open, the innermost last.
    open: Vec<char>,
    word: String,
    /// Whether the present command has begun, so that a line break would end it.
    in_command: bool,
    /// Whether a line break has ended a command outside every construct.
    ended: bool,
    /// The delimiters of the here-documents that start on the next line.
    here_documents: Vec<String>,
}

impl Scanner<'_> {
    fn is_in(&self, construct: char) -> bool {
        self.open.last() == Some(&construct)
    }

    fn is_at_token(&self) -> bool {
        !self.rest.starts_with([' ', '\t', '\n', '#'])
    }

    fn take(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn take_prefix(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn advance(&mut self) {
        let Some(character) = self.take() else { return };
        match character {
            '\'' | '"' | '`' if self.is_in(character) => {
                self.open.pop();
            }
            _ if self.is_in('\'') => {}
            '\\' => {
                if self.take() != Some('\n') {
                    self.word.push(character);
                }
            }
            _ if self.is_in('`') => {}
            '$' if self.take_prefix("(") => {
                self.word.clear();
                self.in_command = false;
                self.open.push('(');
            }
            _ if self.is_in('"') => {}
            '\'' | '"' | '`' => {
                self.word.push(character);
                self.open.push(character);
            }
            '#' if self.word.is_empty() => {
                self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
            }
            ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>' => {
                self.end_word();
                self.operator(character);
            }
            _ => self.word.push(character),
        }
    }

    fn end_word(&mut self) {
        // A reserved word is one only where a command would start.
        match std::mem::take(&mut self.word).as_str() {
            "" => {}
            _ if self.in_command => {}
            "if" | "while" | "until" | "for" | "case" | "{" => self.open.push(COMPOUND),
            "then" | "elif" | "else" | "do" | "!" => {}
            "fi" | "done" | "esac" | "}" => {
                self.open.pop_if(|construct| *construct == COMPOUND);
                self.in_command = true;
            }
            _ => self.in_command = true,
        }
    }

    fn operator(&mut self, character: char) {
        match character {
            '\n' => {
                self.ended |= self.in_command && self.open.is_empty();
                self.in_command = false;
                self.skip_here_documents();
            }
            ';' | '&' | '|' => self.in_command = false,
            // The `()` of a function, whose body follows.
            '(' if self.take_prefix(")") => self.in_command = false,
            '(' => self.open.push('('),
            // One that closes nothing ends a pattern of `case`.
            ')' => self.in_command = self.open.pop_if(|construct| *construct == '(').is_some(),
            '<' if self.take_prefix("<") => self.note_here_document(),
            _ => {}
        }
    }

    fn note_here_document(&mut self) {
        let start = self.rest.trim_start_matches(['-', ' ', '\t']);
        let word = start.split(|character| " \t\n;&|()<>".contains(character)).next();
        self.here_documents.extend(word.map(|word| word.replace(['\'', '"', '\\'], "")));
    }

    fn skip_here_documents(&mut self) {
        for delimiter in std::mem::take(&mut self.here_documents) {
            for line in self.rest.split_inclusive('\n') {
                self.rest = &self.rest[line.len()..];
                if line.trim() == delimiter {
                    break;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_breaks_within_a_command_pass() {
        for command in [
            "train \\\n  --lr 3 \\\n  --seed 1\n",
            "python -c 'import os\nprint(\"\\\\\")'",
            "echo \"a \\\" '\nb $(echo \"c\nd\")\" `a\nb`",
            "# it's a comment\n\ntrain # another\n# and a third",
            "cd there &&\n  train |\n  tee log;\nreport",
            "for seed in 1 2\ndo\n  echo done\n  train $seed\ndone",
            "if a; then\nb\nelse\ncase $c in\nd) e\nf;;\nesac\ng\nfi",
            "(\na\nb\n) && {\nc\nd\n}",
            "run() {\na\nb\n}; run",
            "python - <<'END' | tee log\nprint('\nprint(2)\nEND\n",
            "echo a\\\\",
        ] {
            assert_eq!(check_line_breaks(command), Ok(()), "{command}");
        }
    }

    #[test]
    fn a_bare_line_break_between_commands_is_named() {
        for (command, expected) in [
            ("train\n--lr 3", "Line 2 "),
            ("train \\ \n--lr 3", "Line 2 "),
            ("train \\\n\n--lr 3", "Line 3 "),
            ("train # no \\\n--lr 3", "Line 2 "),
            ("echo a\\\\\nb", "Line 2 "),
            ("echo if '\n' a#b 2>&1\nb", "Line 3 "),
            ("echo \"$(date)\" $(date)\nb", "Line 2 "),
            ("while a; do\nb\ndone\nc", "Line 4 "),
            ("cat <<END\na\nEND\nb", "Line 4 "),
            ("train \\\n", "ends with a backslash"),
        ] {
            let problem = check_line_breaks(command).expect_err(command);
            assert!(problem.contains(expected), "{command}: {problem}");
        }
    }
}
