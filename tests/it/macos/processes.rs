//! What each system says of a process. On a Mac these are the tests of its own code for that.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use fleet_atc::host::process;

use crate::support::{Daemon, Lab, skip, until, until_some};

#[test]
fn an_empty_argument_keeps_its_place() {
    let words = ["/bin/bash", "-c", "read -r", "", "--tools", "", "--name", "a b", ""];
    let mut command = Command::new(words[0]);
    let child = Daemon(command.args(&words[1..]).stdin(Stdio::piped()).spawn().unwrap());
    let is_started = |it: &Vec<String>| it.first().is_some_and(|program| program == words[0]);
    let read = || Some(process::command(child.0.id() as i32)).filter(is_started);
    assert_eq!(until_some("the shell", read), words);
    assert_eq!(
        process::environment(std::process::id() as i32)["PATH"],
        std::env::var("PATH").unwrap()
    );
}

#[test]
fn a_lock_is_held_by_the_process_that_took_it_and_not_by_one_that_has_it_open() {
    let lab = Lab::new();
    let paths = ["held", "free"].map(|name| lab.write(name, "").canonicalize().unwrap());
    let _readers = paths.each_ref().map(|path| {
        Daemon(Command::new("sleep").arg("600").stdin(File::open(path).unwrap()).spawn().unwrap())
    });
    let script = "import fcntl, sys, time; fcntl.flock(file := open(sys.argv[1]), fcntl.LOCK_EX); time.sleep(600)";
    let holder =
        Daemon(Command::new("python3").args(["-c", script]).arg(&paths[0]).spawn().unwrap());
    let wanted = [Some(holder.0.id() as i32), None];
    until("the holder", || process::lock_holders(&paths).is_ok_and(|found| found == wanted));
}

#[test]
fn a_panes_program_has_its_terminal_its_keyboard_and_its_parent() {
    if which::which("tmux").is_err() {
        return skip("a_panes_program_has_its_terminal", "tmux is not installed");
    }
    let lab = Lab::new();
    let format = "#{pid} #{pane_pid} #{pane_tty}";
    let said = lab.tmux(&["new-session", "-dPF", format, "sleep", "60"]);
    let [server, pid, terminal] = said.split(' ').collect::<Vec<_>>().try_into().unwrap();
    let [server, pid] = [server, pid].map(|it| it.parse().unwrap());
    until("the program", || process::command(pid) == ["sleep", "60"]);
    assert!(process::is_in_foreground(pid).unwrap() && process::has_terminal(pid).unwrap());
    assert_eq!(process::terminal(pid).unwrap().canonicalize().unwrap(), Path::new(terminal));
    assert!(!process::is_in_foreground(server).unwrap() && !process::has_terminal(server).unwrap());
    assert_eq!(process::children(server), Some(vec![pid]));
    assert!(!process::is_redirected(pid, 0));
    lab.tmux(&["kill-server"]);
}
