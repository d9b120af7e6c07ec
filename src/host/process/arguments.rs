//! Reads a process's arguments as the kernel gives them. The crates for this drop an empty argument,
//! so that `--tools "" --model opus` would give `--tools` the wrong value.

#[cfg(any(target_os = "macos", test))]
use super::Environment;

/// Each word ends in a NUL.
#[cfg(target_os = "linux")]
pub fn of_cmdline(bytes: &[u8]) -> Vec<String> {
    command(words(bytes.strip_suffix(b"\0").unwrap_or(bytes)))
}

/// `kern.procargs2` holds the number of arguments, the program's path, some NULs, the arguments and
/// then the environment.
#[cfg(any(target_os = "macos", test))]
pub fn of_procargs(bytes: &[u8]) -> Option<(Vec<String>, Environment)> {
    let (count, rest) = bytes.split_first_chunk()?;
    let mut words = words(rest).skip(1).skip_while(String::is_empty);
    let command = command(words.by_ref().take(u32::from_ne_bytes(*count) as usize));
    let entries = words.skip_while(String::is_empty).take_while(|it| !it.is_empty());
    let pair = |entry: String| entry.split_once('=').map(|(name, it)| (name.into(), it.into()));
    Some((command, entries.filter_map(pair).collect()))
}

fn words(bytes: &[u8]) -> impl Iterator<Item = String> {
    bytes.split(|&byte| byte == 0).map(|word| String::from_utf8_lossy(word).into_owned())
}

/// A program that gives itself a title fills the rest of its arguments' room with NULs.
fn command(words: impl Iterator<Item = String>) -> Vec<String> {
    let mut words = Vec::from_iter(words);
    if words.iter().skip(1).all(String::is_empty) {
        words.retain(|word| !word.is_empty());
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_an_empty_argument_nor_a_title_takes_in_the_environment() {
        for (count, arguments, wanted) in [
            (4u32, "agent\0--tools\0\0-c\0", &["agent", "--tools", "", "-c"][..]),
            (3, "agent\0--tools\0\0", &["agent", "--tools", ""]),
            (3, "agent\0\0\0\0\0\0\0\0", &["agent"]),
        ] {
            let text = format!("/bin/agent\0\0\0{arguments}KEY=a=b\0TMUX=/s,1,0\0\0\0own=1\0");
            let bytes = [&count.to_ne_bytes(), text.as_bytes()].concat();
            let (command, environment) = of_procargs(&bytes).unwrap();
            assert_eq!(command, wanted);
            assert_eq!((environment.len(), environment["KEY"].as_str()), (2, "a=b"));
        }
        assert_eq!(of_procargs(b"\0"), None);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_title_is_one_word_and_a_kernel_thread_has_none() {
        assert_eq!(of_cmdline(b"tmux: server\0\0\0\0"), ["tmux: server"]);
        assert_eq!(of_cmdline(b"no end"), ["no end"]);
        assert!(of_cmdline(b"").is_empty());
    }
}
