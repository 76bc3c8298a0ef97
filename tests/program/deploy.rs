//! The files in `server-bin/deploy` agree with each other and with the program.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use drumfire::{Client, Config};
use drumfire_proto::config::syntax::{Size, Span, Syntax};
use yaml_rust2::{Yaml, YamlLoader};

use crate::harness::{Running, drumfire, listening, run, serve, wait_for};
use crate::keys::Folder;
use crate::metrics::{endpoint_of, get};
use crate::player::join;

fn file(name: &str) -> String {
    fs::read_to_string(format!("{}/deploy/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The rest of the last line that begins so.
fn directive(name: &str, start: &str) -> String {
    let text = file(name);
    text.lines().rev().find_map(|line| line.strip_prefix(start)).expect(start).into()
}

fn list(yaml: &Yaml) -> &[Yaml] {
    yaml.as_vec().map_or(&[], Vec::as_slice)
}

fn text(yaml: &Yaml) -> &str {
    yaml.as_str().unwrap_or_else(|| panic!("{yaml:?} is not a string"))
}

fn number(yaml: &Yaml) -> u64 {
    yaml.as_i64().unwrap() as u64
}

fn selects(selector: &Yaml, object: &Yaml) -> bool {
    let (wanted, labels) = (selector.as_hash().unwrap(), object["metadata"]["labels"].as_hash());
    !wanted.is_empty()
        && wanted.iter().all(|(key, value)| labels.is_some_and(|it| it.get(key) == Some(value)))
}

fn named<'a>(ports: &'a Yaml, name: &Yaml) -> &'a Yaml {
    list(ports).iter().find(|port| port["name"] == *name).expect("no port has that name")
}

/// The settings that the program arrives at, by its own account.
struct Effective(String);

impl Effective {
    fn of(variables: &BTreeMap<String, String>) -> Effective {
        let ended = run(drumfire("config").envs(variables)).success();
        for name in variables.keys().filter(|name| *name != "CREDENTIALS_DIRECTORY") {
            assert!(
                ended.stdout.contains(&format!("from the variable {name}")),
                "{name} is unread"
            );
        }
        Effective(ended.stdout)
    }

    fn get(&self, section: &str, key: &str) -> &str {
        let section = self.0.split_once(&format!("\n[{section}]\n")).expect(section).1;
        let value = section.split_once(&format!("\n{key} = ")).expect(key).1;
        value.split_whitespace().next().unwrap().trim_matches('"')
    }

    /// The port of an address that can be reached from outside the pod.
    fn port(&self, section: &str) -> u64 {
        let address: SocketAddr = self.get(section, "listen").parse().unwrap();
        assert!(address.ip().is_unspecified());
        address.port().into()
    }

    fn seconds_to_stop(&self) -> u64 {
        let times = [self.get("serve", "drain_deadline"), self.get("connection", "close_deadline")];
        let times = times.map(|time| Span(0, u64::MAX).parse(time).unwrap());
        times.iter().sum::<Duration>().as_secs()
    }
}

fn image_variables() -> BTreeMap<String, String> {
    let pair = |pair: &str| pair.split_once('=').map(|(name, value)| (name.into(), value.into()));
    directive("Dockerfile", "ENV ").split(' ').map(|it| pair(it).unwrap()).collect()
}

/// A manifest, with the one container of its first object.
struct Manifest {
    objects: Vec<Yaml>,
    pod: Yaml,
    container: Yaml,
    settings: Effective,
}

impl Manifest {
    /// Checks all that the three manifests have in common.
    fn read(name: &str, command: &str) -> Manifest {
        let objects = YamlLoader::load_from_str(&file(name)).unwrap();
        let mut pod = objects[0]["spec"]["template"].clone();
        if objects[0]["kind"].as_str() == Some("Fleet") {
            pod = pod["spec"]["template"].clone();
        }
        let [container] = list(&pod["spec"]["containers"]) else { panic!("not one container") };
        let container = container.clone();
        assert_eq!(text(&container["image"]), concat!("drumfire:", env!("CARGO_PKG_VERSION")));
        assert_eq!(container["securityContext"]["runAsNonRoot"].as_bool(), Some(true));
        assert_eq!(list(&container["args"]).iter().map(text).collect::<Vec<_>>(), [command]);
        assert_eq!(run(drumfire(command).arg("--help")).code, Some(0));

        let mut variables = image_variables();
        let own = list(&container["env"]).iter();
        variables.extend(own.map(|it| (text(&it["name"]).into(), text(&it["value"]).into())));
        Manifest { settings: Effective::of(&variables), objects, pod, container }
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Yaml> {
        self.objects.iter().filter(move |object| text(&object["kind"]) == kind)
    }

    /// Asserts that a named container port is where the program listens for `section`.
    fn assert_leads_to(&self, name: &Yaml, section: &str, protocol: &str) {
        let port = named(&self.container["ports"], name);
        assert_eq!(number(&port["containerPort"]), self.settings.port(section));
        assert_eq!(text(&port["protocol"]), protocol);
    }

    fn assert_hosts_a_game(&self) {
        let monitor = &self.all("PodMonitor").next().unwrap()["spec"];
        assert!(selects(&monitor["selector"]["matchLabels"], &self.pod));
        let endpoint = &monitor["podMetricsEndpoints"][0];
        self.assert_leads_to(&endpoint["port"], "metrics", "TCP");
        assert_served(&endpoint["path"]);
        let grace = number(&self.pod["spec"]["terminationGracePeriodSeconds"]);
        assert!(grace > self.settings.seconds_to_stop());
    }
}

fn assert_served(path: &Yaml) {
    let (program, _) = crate::beacon::beacon("127.0.0.1:0");
    assert_eq!(get(endpoint_of(&program), text(path)).0, 200);
}

#[test]
fn the_beacons_services_monitor_and_probes_reach_it() {
    let manifest = Manifest::read("beacon.yaml", "beacon");
    assert!(selects(&manifest.objects[0]["spec"]["selector"]["matchLabels"], &manifest.pod));
    assert!(manifest.all("Service").all(|it| selects(&it["spec"]["selector"], &manifest.pod)));

    let public = manifest.all("Service").find(|it| text(&it["spec"]["type"]) == "LoadBalancer");
    let [port] = list(&public.unwrap()["spec"]["ports"]) else { panic!("only pings are public") };
    assert_eq!(number(&port["port"]), u64::from(drumfire::beacon::DEFAULT_PORT));
    assert_eq!(text(&port["protocol"]), "UDP");
    manifest.assert_leads_to(&port["targetPort"], "beacon", "UDP");

    let monitor = &manifest.all("ServiceMonitor").next().unwrap()["spec"];
    let selected = |service: &&Yaml| selects(&monitor["selector"]["matchLabels"], service);
    let [service] = manifest.all("Service").filter(selected).collect::<Vec<_>>()[..] else {
        panic!("the monitor must select one Service");
    };
    let port = named(&service["spec"]["ports"], &monitor["endpoints"][0]["port"]);
    manifest.assert_leads_to(&port["targetPort"], "metrics", text(&port["protocol"]));
    assert_served(&monitor["endpoints"][0]["path"]);

    for probe in ["livenessProbe", "readinessProbe"].map(|it| &manifest.container[it]["httpGet"]) {
        manifest.assert_leads_to(&probe["port"], "metrics", "TCP");
        assert_served(&probe["path"]);
    }
}

#[test]
fn the_agones_fleet_fits_the_program_and_the_sidecar() {
    let manifest = Manifest::read("agones.yaml", "serve");
    manifest.assert_hosts_a_game();
    let (server, settings) = (&manifest.objects[0]["spec"]["template"]["spec"], &manifest.settings);
    assert_eq!(number(&server["ports"][0]["containerPort"]), settings.port("serve"));
    assert_eq!(text(&server["ports"][0]["protocol"]), "UDP");
    assert_eq!(
        number(&server["counters"]["players"]["capacity"]).to_string(),
        settings.get("limits", "max_players")
    );
    assert_eq!(number(&server["ports"][1]["containerPort"]), settings.port("web"));
    assert_eq!(text(&server["ports"][1]["protocol"]), "TCPUDP");
    let sidecars_ports = [8080, 9357, 9358];
    assert!(["metrics", "web"].iter().all(|it| !sidecars_ports.contains(&settings.port(it))));
}

#[test]
fn the_thundernetes_build_exposes_the_port_that_the_program_takes() {
    let manifest = Manifest::read("thundernetes.yaml", "serve");
    manifest.assert_hosts_a_game();
    let build = &manifest.objects[0]["spec"];
    manifest.assert_leads_to(&Yaml::from_str("game"), "serve", "UDP");
    let exposed: Vec<_> = list(&build["portsToExpose"]).iter().map(number).collect();
    assert_eq!(exposed, ["serve", "web"].map(|it| manifest.settings.port(it)));
    manifest.assert_leads_to(&Yaml::from_str("web"), "web", "TCP");
    assert_eq!(manifest.settings.get("web", "webtransport_port"), "off");
    assert!(number(&build["standingBy"]) <= number(&build["max"]));
}

#[test]
fn the_image_and_the_unit_run_the_program_as_it_is() {
    let settings = Effective::of(&image_variables());
    let [game, beacon, web, metrics] =
        ["serve", "beacon", "web", "metrics"].map(|it| settings.port(it));
    assert_ne!(web, metrics);
    assert!(file("Dockerfile").contains("RUN cargo web-client\n"));
    assert_eq!(
        directive("Dockerfile", "EXPOSE "),
        format!("{game}/udp {beacon}/udp {web}/tcp {web}/udp {metrics}/tcp")
    );
    assert!(directive("Dockerfile", "USER ").split(':').all(|id| id.parse::<u32>().unwrap() > 0));
    assert!(
        directive("Dockerfile", "RUN ").ends_with(concat!("--package ", env!("CARGO_PKG_NAME")))
    );
    let copy = directive("Dockerfile", "COPY --from=build /src/target/release/drumfire ");
    assert_eq!(directive("Dockerfile", "ENTRYPOINT "), format!("[{copy:?}]"));

    serve(&directive("drumfire.service", &format!("ExecStart={copy} serve")));
    for start in ["AmbientCapabilities=", "CapabilityBoundingSet="] {
        assert_eq!(directive("drumfire.service", start), "CAP_NET_BIND_SERVICE");
    }
    let stop_timeout: u64 = directive("drumfire.service", "TimeoutStopSec=").parse().unwrap();
    assert!(stop_timeout > settings.seconds_to_stop());
}

/// A server key, a ticket key and a certificate, and the first's public key.
fn secrets() -> (Folder, String) {
    let (folder, public) = Folder::with_keys();
    let issued = rcgen::generate_simple_self_signed(["game.test".to_owned()]).unwrap();
    for (name, label, der) in [
        ("tls.crt", "CERTIFICATE", issued.cert.der().to_vec()),
        ("tls.key", "PRIVATE KEY", issued.signing_key.serialize_der()),
    ] {
        let text = data_encoding::BASE64.encode(&der);
        let pem = format!("-----BEGIN {label}-----\n{text}\n-----END {label}-----\n");
        folder.write(name, pem);
    }
    (folder, public)
}

/// Starts a server with these credentials, each a name and its contents, and has it prove that it
/// holds all of the folder's keys.
fn assert_serves_with(credentials: &[(String, String)], keys: &Folder, public: &str) {
    let (server, address) = serve_with(credentials, "--web 127.0.0.1:0");
    server.address_after("web on https://");
    let ticket = keys.output("ticket --key ticket.key --account 1");
    Client::connect(address, Config::default().with_pass(ticket.parse().unwrap())).unwrap();
    // A pass proves the server by itself, so only a player without one can try its own key.
    let (_server, address) = serve_with(credentials, "--set tickets.required=false");
    Client::connect(address, Config::default().with_pinned_key(public.parse().unwrap())).unwrap();
}

fn serve_with(credentials: &[(String, String)], flags: &str) -> (Running, SocketAddr) {
    let folder = tempfile::tempdir().unwrap();
    credentials.iter().for_each(|(name, key)| fs::write(folder.path().join(name), key).unwrap());
    let mut command = drumfire(&format!("serve --game echo --listen 127.0.0.1:0 {flags}"));
    let (server, address) = listening(command.env("CREDENTIALS_DIRECTORY", folder.path()));
    if flags.contains("--web") {
        wait_for("the certificate to be read", || server.stdout().contains("web on"));
    }
    (server, address)
}

#[test]
fn the_unit_hands_the_program_its_keys_and_starts_without_them() {
    let (unit, (keys, public)) = (file("drumfire.service"), secrets());
    let pairs = |start| unit.lines().filter_map(move |it| it.strip_prefix(start)?.split_once(':'));
    let key_at = |path| keys.read(Path::new(path).file_name().unwrap().to_str().unwrap());
    let loaded = pairs("LoadCredential=").map(|(name, path)| (name.into(), key_at(path)));
    assert_serves_with(&loaded.collect::<Vec<_>>(), &keys, &public);

    // Without a fallback, systemd does not start a unit whose file is missing.
    assert!(pairs("SetCredential=").map(|it| it.0).eq(pairs("LoadCredential=").map(|it| it.0)));
    let fallbacks = pairs("SetCredential=").map(|(name, value)| (name.into(), value.into()));
    let (_server, address) = serve_with(&fallbacks.collect::<Vec<_>>(), "");
    join(address);
}

#[test]
fn pods_get_keys_that_their_user_can_read_and_others_cannot() {
    let (keys, public) = secrets();
    for name in ["agones.yaml", "thundernetes.yaml"] {
        let Manifest { pod, container, .. } = Manifest::read(name, "serve");
        let [mount] = list(&container["volumeMounts"]) else { panic!("{name} mounts no keys") };
        let variable = named(&container["env"], &Yaml::from_str("CREDENTIALS_DIRECTORY"));
        assert_eq!(variable["value"], mount["mountPath"]);
        // A Secret's files belong to root, and to the pod's fsGroup.
        let secret = &named(&pod["spec"]["volumes"], &mount["name"])["secret"];
        assert_eq!(number(&secret["defaultMode"]), 0o440);
        assert!(number(&pod["spec"]["securityContext"]["fsGroup"]) > 0);
        let items = list(&secret["items"]).iter();
        let files = items.map(|it| (text(&it["path"]).into(), keys.read(text(&it["key"]))));
        assert_serves_with(&files.collect::<Vec<_>>(), &keys, &public);
    }
}

#[test]
fn pods_are_given_twice_the_memory_that_their_queues_may_hold() {
    for name in ["agones.yaml", "thundernetes.yaml"] {
        let Manifest { container, settings, .. } = Manifest::read(name, "serve");
        let bytes = |text: &str| Size(0, u64::MAX).parse(text).unwrap();
        let resources = &container["resources"];
        let given = bytes(&format!("{}B", text(&resources["requests"]["memory"])));
        assert!(given >= 2 * bytes(settings.get("limits", "memory")), "{name}");
        assert_eq!(resources["limits"]["memory"], resources["requests"]["memory"]);
    }
}
