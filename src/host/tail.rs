//! Reads the new lines of a file that another program appends to, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::file;
use crate::model::Stamp;

/// How much of what was last read must still be there for the offset to be trusted.
const WITNESS: u64 = 512;

/// A place in a file, fit to be stored.
#[derive(Clone, Debug, Default, Hash, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// Where the reading began.
    start: u64,
    offset: u64,
    /// The offset is inside a line whose rest is to be passed over.
    skipping: bool,
    witness: [u8; 8],
    /// The file as it was when it was last read to its end.
    stamp: Option<Stamp>,
}

pub enum Line<'a> {
    Whole(&'a [u8]),
    /// The start of one that is longer than the reader wants.
    Head(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    UpToDate,
    /// The budget ran out first.
    Behind,
    /// What was read before has been cut or replaced, so the cursor is void.
    Rewritten,
}

impl Cursor {
    /// At the first line that starts within `window` bytes of the end.
    pub fn near_end(path: &Path, window: u64) -> io::Result<Cursor> {
        let file = file::open(path)?;
        let offset = file.metadata()?.len().saturating_sub(window + 1);
        let witness = witness(&file, offset)?;
        Ok(Cursor { start: offset, offset, skipping: offset > 0, witness, stamp: None })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The version of its file of which it has read all.
    pub fn finished(&self) -> Option<Stamp> {
        self.stamp
    }

    /// Whether the reading began at the top of the file.
    pub fn has_seen_all(&self) -> bool {
        self.start == 0
    }

    /// Gives `each` the complete lines that are new. An unchanged file is not opened.
    pub fn read(
        &mut self,
        path: &Path,
        longest: usize,
        budget: &mut u64,
        each: impl FnMut(Line<'_>),
    ) -> io::Result<Progress> {
        self.skim(path, longest, budget, |_| true, each)
    }

    /// The same, but passes over whole runs of lines in which `is_wanted` finds nothing.
    pub fn skim(
        &mut self,
        path: &Path,
        longest: usize,
        budget: &mut u64,
        is_wanted: impl Fn(&[u8]) -> bool,
        mut each: impl FnMut(Line<'_>),
    ) -> io::Result<Progress> {
        let stamp = Stamp::of(&path.metadata()?);
        if self.stamp == Some(stamp) {
            return Ok(Progress::UpToDate);
        }
        let mut file = file::open(path)?;
        if file.metadata()?.len() < self.offset
            || (self.offset > 0 && witness(&file, self.offset)? != self.witness)
        {
            return Ok(Progress::Rewritten);
        }
        file.seek(SeekFrom::Start(self.offset))?;
        let mut reader = BufReader::with_capacity(64 << 10, &file);
        let (mut copy, mut sifted_to) = (Vec::new(), 0);
        let progress = loop {
            if *budget == 0 {
                break Progress::Behind;
            }
            if self.offset >= sifted_to && !self.skipping {
                let buffered = reader.fill_buf()?;
                let run = memchr::memrchr(b'\n', buffered).map_or(0, |end| end + 1);
                sifted_to = self.offset + run as u64;
                if run > 0 && !is_wanted(&buffered[..run]) {
                    reader.consume(run);
                    self.offset = sifted_to;
                }
            }
            // Only a line that reaches beyond the buffer is copied.
            let buffered = reader.fill_buf()?;
            let within =
                memchr::memchr(b'\n', buffered).map(|end| end + 1).filter(|&size| size <= longest);
            let line = match within {
                Some(size) => &reader.buffer()[..size],
                None => {
                    copy.clear();
                    reader.by_ref().take(longest as u64).read_until(b'\n', &mut copy)?;
                    &copy
                }
            };
            let (size, ended) = (line.len(), line.ends_with(b"\n"));
            // Half a line is left for the writer to finish.
            if !ended && size < longest {
                break Progress::UpToDate;
            }
            if !self.skipping {
                each(if ended { Line::Whole(line) } else { Line::Head(line) });
            }
            reader.consume(within.unwrap_or(0));
            self.skipping = !ended;
            self.offset += size as u64;
            *budget = budget.saturating_sub(size as u64);
        };
        self.witness = witness(&file, self.offset)?;
        self.stamp = (progress == Progress::UpToDate).then_some(stamp);
        Ok(progress)
    }
}

fn witness(file: &File, offset: u64) -> io::Result<[u8; 8]> {
    let mut bytes = vec![0; offset.min(WITNESS) as usize];
    file.read_exact_at(&mut bytes, offset.saturating_sub(WITNESS))?;
    let digest = Sha256::digest(bytes);
    Ok(std::array::from_fn(|index| digest[index]))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const LONGEST_LINE: usize = 1000;

    fn read(cursor: &mut Cursor, path: &Path, mut budget: u64) -> (Progress, Vec<String>) {
        let mut lines = Vec::new();
        let progress = cursor.read(path, LONGEST_LINE, &mut budget, |line| match line {
            Line::Whole(text) => lines.push(String::from_utf8_lossy(text).trim_end().to_owned()),
            Line::Head(text) => lines.push(format!("head of {}", text.len())),
        });
        (progress.unwrap(), lines)
    }

    #[test]
    fn gives_each_line_once_and_only_when_it_is_complete() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"one\ntw").unwrap();
        let mut cursor = Cursor::near_end(file.path(), 100).unwrap();
        assert_eq!(read(&mut cursor, file.path(), 100).1, ["one"]);
        assert!(read(&mut cursor, file.path(), 100).1.is_empty());
        file.write_all(b"o \xff\nthree\n").unwrap();
        assert_eq!(read(&mut cursor, file.path(), 100).1, ["two \u{fffd}", "three"]);
    }

    #[test]
    fn starts_at_a_line_within_the_window() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"one\ntwo\nsix\n").unwrap();
        for (window, lines) in [(7, &["six"][..]), (8, &["two", "six"])] {
            let mut cursor = Cursor::near_end(file.path(), window).unwrap();
            assert_eq!(read(&mut cursor, file.path(), 100).1, lines);
        }
    }

    #[test]
    fn passes_over_a_huge_line_within_its_budget() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut cursor = Cursor::near_end(file.path(), 0).unwrap();
        file.write_all(&vec![b'x'; 3 * LONGEST_LINE + 5]).unwrap();
        file.write_all(b"\nnext\n").unwrap();
        let head = vec![format!("head of {LONGEST_LINE}")];
        assert_eq!(read(&mut cursor, file.path(), 1), (Progress::Behind, head));
        assert_eq!(
            read(&mut cursor, file.path(), u64::MAX),
            (Progress::UpToDate, vec!["next".into()])
        );
    }

    #[test]
    fn notices_a_file_that_was_cut_even_if_it_grew_back() {
        for after in ["", "other\nand longer\n"] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(file.path(), "first\n").unwrap();
            let mut cursor = Cursor::near_end(file.path(), 100).unwrap();
            read(&mut cursor, file.path(), 100);
            std::fs::write(file.path(), after).unwrap();
            assert_eq!(read(&mut cursor, file.path(), 100).0, Progress::Rewritten);
        }
    }
}
