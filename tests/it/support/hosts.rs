//! Several hosts, each with a network, processes, a name and a home of its own, on one switch.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::isolate::repo;
use super::{Daemon, Lab, Ran, until};

pub fn unpacked(program: &str) -> PathBuf {
    repo().join("target/tools/debian/usr/sbin").join(program)
}

/// Returns `unshare`, which takes all in the namespaces with it, and their first process.
fn namespaces(kinds: &[&str]) -> (Daemon, u32) {
    let mut unshare = Command::new("unshare");
    unshare.args(kinds).args([
        "--fork",
        "--kill-child",
        "bash",
        "-c",
        "ip link set lo up; echo; sleep infinity; :",
    ]);
    let mut child = unshare.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let first = child_of(child.id()).unwrap();
    (Daemon(child), first)
}

fn child_of(pid: u32) -> Option<u32> {
    std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?.trim().parse().ok()
}

fn on_network_of(pid: u32, script: &str) {
    let ran = Ran::of(Command::new("nsenter").args([
        "-n",
        "-u",
        "-t",
        &pid.to_string(),
        "bash",
        "-ec",
        script,
    ]));
    assert_eq!(ran.code, 0, "{script}: {ran:?}");
}

pub struct Network {
    _holder: Daemon,
    switch: u32,
    count: RefCell<u8>,
}

pub struct Host {
    pub lab: Lab,
    pub address: String,
    holder: RefCell<Option<Daemon>>,
    daemon: RefCell<Option<Daemon>>,
}

impl std::ops::Deref for Host {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

impl Network {
    pub fn new() -> Network {
        let (_holder, switch) = namespaces(&["--net", "--uts"]);
        on_network_of(switch, "ip link add switch up type bridge");
        Network { _holder, switch, count: 0.into() }
    }

    /// Its policy starts as this, and it reaches these services on the test's loopback.
    pub fn host(&self, name: &str, policy: &str, services: &[&str]) -> Host {
        let number = self.count.replace_with(|it| *it + 1) + 1;
        let (holder, init) = namespaces(&["--net", "--uts", "--pid", "--mount-proc"]);
        let address = format!("10.7.0.{number}");
        on_network_of(
            self.switch,
            &format!("ip link add port{number} up master switch type veth peer eth0 netns {init}"),
        );
        on_network_of(
            init,
            &format!("hostname {name}; ip address add {address}/24 dev eth0; ip link set eth0 up"),
        );
        let mut lab = Lab::new();
        lab.with_nats();
        lab.policy(policy);
        lab.init = Some(init);
        services.iter().for_each(|url| forward(init, url));
        Host { lab, address, holder: Some(holder).into(), daemon: None.into() }
    }

    /// Each with its daemon running. The first runs the hub, and has `channels` to pass on.
    pub fn joined<const N: usize>(
        &self,
        names: [&str; N],
        policy: &str,
        channels: &str,
        services: &[&str],
    ) -> [Host; N] {
        let hosts = names.map(|name| self.host(name, policy, services));
        hosts[0].policy(&format!("{policy}\n{channels}"));
        hosts.iter().for_each(Host::boot);
        let line = hosts[0].ok(&["hub", "setup", "--listen", &hosts[0].address]);
        let words = Vec::from_iter(line.split_whitespace().skip(1));
        hosts[1..].iter().for_each(|host| drop(host.ok(&words)));
        hosts.iter().for_each(|host| host.until_online(N));
        hosts
    }
}

/// The port of `url` on that host's loopback leads to the same port on ours.
fn forward(init: u32, url: &str) {
    let address = url.split('/').nth(2).unwrap().to_owned();
    let bind = || {
        let network = File::open(format!("/proc/{init}/ns/net")).unwrap();
        nix::sched::setns(network, nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
        TcpListener::bind(&address).unwrap()
    };
    let listener = std::thread::scope(|scope| scope.spawn(bind).join().unwrap());
    let carry = |mut from: TcpStream, mut to: TcpStream| {
        std::thread::spawn(move || {
            drop((std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)))
        });
    };
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&address) else { continue };
            carry(near.try_clone().unwrap(), far.try_clone().unwrap());
            carry(far, near);
        }
    });
}

impl Lab {
    /// Puts `nats-server` on the binary's `PATH`.
    pub fn with_nats(&self) {
        self.shim("nats-server", &format!("exec {} \"$@\"", unpacked("nats-server").display()));
    }

    pub fn hosts(&self) -> Vec<Value> {
        self.json(&["status"])["hosts"].as_array().unwrap().clone()
    }

    /// This host counts as one.
    #[track_caller]
    pub fn until_online(&self, count: usize) {
        until(&format!("{count} hosts online"), || {
            self.hosts().iter().filter(|it| it["online"] == true).count() == count
        });
    }

    #[track_caller]
    pub fn until_problem(&self, words: &str) {
        until(words, || self.json(&["status"])["problems"].to_string().contains(words));
    }

    /// Publishes to the hub that this lab runs on loopback, as a program that is not ours might.
    pub fn publish(&self, subject: &str, payload: &[u8]) {
        let token =
            std::fs::read_to_string(self.home().join(".config/fleet-atc/secrets/hub")).unwrap();
        let mut stream = TcpStream::connect("127.0.0.1:4222").unwrap();
        let head = format!(
            "CONNECT {{\"verbose\":false,\"auth_token\":\"{token}\"}}\r\nPUB {subject} {}\r\n",
            payload.len()
        );
        stream.write_all(&[head.as_bytes(), payload, b"\r\nPING\r\n"].concat()).unwrap();
        assert!(BufReader::new(stream).lines().map_while(Result::ok).any(|it| it == "PONG"));
    }
}

impl Host {
    pub fn boot(&self) {
        self.daemon.replace(Some(self.start_as(self.atc().arg("run"))));
    }

    pub fn daemon_pid(&self) -> u32 {
        child_of(self.daemon.borrow().as_ref().unwrap().0.id()).unwrap()
    }

    pub fn end_daemon(&self, signal: Signal) {
        kill(Pid::from_raw(self.daemon_pid() as i32), signal).unwrap();
        self.daemon.take().unwrap().until_exit();
    }

    /// Whatever it sends or is sent is dropped, with no word to either side.
    pub fn cut_off(&self) {
        let chain = |hook, side| {
            format!("chain {hook} {{ type filter hook {hook} priority 0; {side} eth0 drop; }}")
        };
        let rules = format!(
            "table inet cut {{\n{}\n{}\n}}",
            chain("input", "iifname"),
            chain("output", "oifname")
        );
        on_network_of(self.init.unwrap(), &format!("nft -f - <<<'{rules}'"));
    }

    pub fn reconnect(&self) {
        on_network_of(self.init.unwrap(), "nft flush ruleset");
    }

    /// As when its power fails.
    pub fn kill(&self) {
        self.cut_off();
        self.holder.take();
    }

    pub fn kill_hub(&self) {
        let pid = std::fs::read_to_string(self.home().join(".local/state/fleet-atc/hub/nats.pid"))
            .unwrap();
        assert_eq!(Ran::of(self.command("bash").args(["-c", &format!("kill -9 {pid}")])).code, 0);
    }

    /// With all that it held gone.
    pub fn start_empty_hub(&self) {
        std::fs::remove_dir_all(self.home().join(".local/state/fleet-atc/hub/jetstream")).unwrap();
        let mut server = self.networked("setsid");
        server
            .arg("-f")
            .arg(unpacked("nats-server"))
            .arg("-c")
            .arg(self.home().join(".config/fleet-atc/hub/nats.conf"));
        assert!(server.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    }
}
