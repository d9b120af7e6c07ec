//! `hub setup`, `invite`, `join` and `leave`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Daemon, Lab, Network, Ran, Telegram, in_lab, in_systemd, unpacked, until};

fn policy(lab: &Lab) -> String {
    std::fs::read_to_string(lab.home().join(".config/fleet-atc/policy.toml")).unwrap()
}

#[test]
fn a_hub_on_loopback_is_reached_through_ssh_and_opens_no_port() {
    in_lab(|_| {
        let (network, bot) = (Network::new(), Telegram::start());
        let dev = network.host("dev", &bot.channel(), &[&bot.url]);
        let own = "\u{feff}# mine\r\n[Recover]\r\nmax_retries = 5\r\n";
        let lap = network.host("lap", own, &[&bot.url]);
        [&dev, &lap].iter().for_each(|host| host.boot());
        let setup = dev.run(&["hub", "setup", "--address", &dev.address]);
        assert!(
            setup.err.contains("listens on 127.0.0.1:4222") && setup.err.contains("Keep it secret"),
            "{setup:?}"
        );
        let direct = lap.run(&["hub", "join", &format!("nats://{}", dev.address)]);
        assert!(direct.code == 3 && direct.err.contains("refused"), "{direct:?}");

        // A server that is not root needs no account of its own.
        let keys = lap.root().display().to_string();
        for name in ["host", "user"] {
            assert_eq!(
                Ran::of(lap.command("ssh-keygen").args([
                    "-qt",
                    "ed25519",
                    "-N",
                    "",
                    "-f",
                    &format!("{keys}/{name}")
                ]))
                .code,
                0
            );
        }
        let config = dev.write("sshd_config", format!("Port 2222\nHostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\nStrictModes no\nPidFile none\n"));
        let mut sshd = dev.networked("unshare");
        let _sshd = Daemon(
            sshd.args(["--map-user=65534", "--map-group=65534"])
                .arg(unpacked("sshd"))
                .arg("-Df")
                .arg(config)
                .spawn()
                .unwrap(),
        );
        let ssh = |key: &str| {
            let options = format!(
                "-F /dev/null -p 2222 -l nobody -o IdentityAgent=none -o IdentitiesOnly=yes -i {keys}/{key} -o UserKnownHostsFile={keys}/known -o StrictHostKeyChecking=accept-new"
            );
            lap.shim(
                "ssh",
                &format!("exec {} {options} \"$@\"", which::which("ssh").unwrap().display()),
            );
        };
        ssh("host");
        until("sshd", || Ran::of(dev.networked("ss").args(["-Hltn"])).out.contains(":2222"));
        let denied = lap.run_with(&["hub", "join"], &setup.out);
        assert!(denied.code == 3 && denied.err.contains("Permission denied"), "{denied:?}");
        assert_eq!(policy(&lap), own);

        ssh("user");
        let joined = lap.run_with(&["hub", "join"], &setup.out);
        assert!(
            joined.out.contains("as lap") && joined.out.contains("The daemon is connected"),
            "{joined:?}"
        );
        dev.until_online(2);
        let text = policy(&lap);
        assert!(
            text.contains("# mine\r\n[Recover]\r\nmax_retries = 5\r\n")
                && !text.replace("\r\n", "").contains('\n'),
            "{text}"
        );
        assert!(text.contains("kind = \"telegram\"") && !text.contains("T0KEN"), "{text}");
        let secret = lap.home().join(".config/fleet-atc/secrets/hub");
        assert_eq!(secret.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        lap.ok(&["phone", "test"]);
        assert_eq!(
            Ran::of(lap.networked("ss").args([
                "-Hltn",
                "not",
                "sport",
                bot.url.rsplit(':').next().unwrap()
            ]))
            .out,
            ""
        );
        lap.run_with(&["hub", "join"], &setup.out);
        assert_eq!(policy(&lap).matches("[[channel]]").count(), 1);

        let stored = walkdir::WalkDir::new(dev.home().join(".local/state/fleet-atc/hub"))
            .into_iter()
            .flatten();
        let stored: Vec<u8> =
            stored.filter_map(|it| std::fs::read(it.path()).ok()).flatten().collect();
        let stored = String::from_utf8_lossy(&stored);
        assert!(stored.contains("state.lap") && !stored.contains("T0KEN"));

        lap.ok(&["hub", "leave"]);
        until("it to be forgotten", || dev.hosts().len() == 1 && lap.hosts().len() == 1);
        assert!(!secret.exists() && lap.run(&["hub", "status"]).code == 3);
        assert!(dev.ok(&["hub", "leave"]).contains("taken down"));
        assert_eq!(Ran::of(dev.networked("ss").args(["-Hltn", "sport", "4222"])).out, "");
    });
}

#[test]
fn the_hub_is_a_user_service_and_keeps_its_token_and_its_hosts_when_set_up_again() {
    in_systemd(4242, |lab| {
        lab.with_nats();
        let _taken = std::net::TcpListener::bind("127.0.0.1:4222").unwrap();
        lab.ok(&["service", "install"]);
        let first = lab.run(&["hub", "setup", "--name", "dev"]);
        assert!(
            first.err.contains("127.0.0.1:4223, as a user service")
                && first.err.contains("is connected"),
            "{first:?}"
        );
        assert_eq!(lab.systemctl(&["is-enabled", "fleet-atc-hub"]), "enabled");
        assert_eq!(lab.ok(&["hub", "setup"]), first.out);
        lab.systemctl(&["kill", "-s", "KILL", "fleet-atc-hub"]);
        until("the hub to be back", || {
            lab.journal(&["fleet-atc"])
                .iter()
                .filter(|it| it["MESSAGE"].to_string().contains("connected to the hub"))
                .count()
                >= 3
        });

        let exposed =
            lab.json(&["hub", "setup", "--listen", "0.0.0.0", "--address", "dev.example"]);
        assert_eq!(exposed["url"], "tls://dev.example:4223");
        assert_eq!(lab.json(&["hub", "status"])["connected"], true);
        lab.ok(&["hub", "leave"]);
        assert_eq!(lab.systemctl(&["list-units", "--all", "--no-legend", "fleet-atc-hub*"]), "");
    });
}

#[test]
fn a_cluster_of_ones_own_is_joined_by_its_addresses() {
    in_lab(|dev| {
        let start = |number: u16| {
            let routes =
                Vec::from_iter((1..=3).map(|it| format!("nats://127.0.0.1:{}", 6000 + it)))
                    .join(",");
            let mut server = dev.command(unpacked("nats-server"));
            server.args([
                "-a",
                "127.0.0.1",
                "-p",
                &(5000 + number).to_string(),
                "--user",
                "atc",
                "--pass",
                "made-up",
                "-js",
            ]);
            server.args([
                "-n",
                &format!("n{number}"),
                "--cluster_name",
                "own",
                "--routes",
                &routes,
                "--cluster",
            ]);
            server
                .arg(format!("nats://127.0.0.1:{}", 6000 + number))
                .arg("-sd")
                .arg(dev.root().join(number.to_string()));
            Daemon(server.stderr(std::process::Stdio::null()).spawn().unwrap())
        };
        let _servers = [1, 2, 3].map(start);
        let lap = Lab::new();
        let password = dev.write("password", "made-up\r\n").display().to_string();
        let join = [
            "hub",
            "join",
            "nats://127.0.0.1:5009,nats://127.0.0.1:5001",
            "--user",
            "atc",
            "--token-file",
            &password,
            "--name",
            "dev",
        ];
        until("the cluster", || dev.run(&join).code == 0);
        let invite = dev.json(&["hub", "invite", "--url", "nats://127.0.0.1:5002"]);
        lap.ok(&["hub", "join", invite["invite"].as_str().unwrap(), "--name", "lap"]);
        let _daemons = [dev, &lap].map(|it| it.start_as(it.atc().arg("run")));
        dev.until_online(2);
        dev.ok(&["limit", "--budget", "3 USD"]);
        until("the limit", || lap.json(&["limit"])["limits"][0]["budget"] == json!({"usd": 3.0}));
    });
}
