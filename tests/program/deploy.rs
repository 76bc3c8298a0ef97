//! The files in `server-bin/deploy` agree with each other and with the program.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use drumfire::internals::settings::{Span, Syntax};
use yaml_rust2::{Yaml, YamlLoader};

use crate::harness::{drumfire, run, serve};
use crate::metrics::{endpoint_of, get};

fn file(name: &str) -> String {
    std::fs::read_to_string(format!("{}/deploy/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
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
        let ended = run(drumfire("config").envs(variables));
        assert_eq!(ended.code, Some(0), "{ended:#?}");
        for name in variables.keys() {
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
    let sidecars_ports = [8080, 9357, 9358];
    assert!(!sidecars_ports.contains(&settings.port("metrics")));
}

#[test]
fn the_thundernetes_build_exposes_the_port_that_the_program_takes() {
    let manifest = Manifest::read("thundernetes.yaml", "serve");
    manifest.assert_hosts_a_game();
    let build = &manifest.objects[0]["spec"];
    manifest.assert_leads_to(&Yaml::from_str("game"), "serve", "UDP");
    let exposed: Vec<_> = list(&build["portsToExpose"]).iter().map(number).collect();
    assert_eq!(exposed, [manifest.settings.port("serve")]);
    assert!(number(&build["standingBy"]) <= number(&build["max"]));
}

#[test]
fn the_image_and_the_unit_run_the_program_as_it_is() {
    let settings = Effective::of(&image_variables());
    let [game, beacon, metrics] = ["serve", "beacon", "metrics"].map(|it| settings.port(it));
    assert_eq!(
        directive("Dockerfile", "EXPOSE "),
        format!("{game}/udp {beacon}/udp {metrics}/tcp")
    );
    assert!(directive("Dockerfile", "USER ").split(':').all(|id| id.parse::<u32>().unwrap() > 0));
    assert!(
        directive("Dockerfile", "RUN ").ends_with(concat!("--package ", env!("CARGO_PKG_NAME")))
    );
    let copy = directive("Dockerfile", "COPY --from=build /src/target/release/drumfire ");
    assert_eq!(directive("Dockerfile", "ENTRYPOINT "), format!("[{copy:?}]"));

    serve(&directive("drumfire.service", &format!("ExecStart={copy} serve")));
    let patience: u64 = directive("drumfire.service", "TimeoutStopSec=").parse().unwrap();
    assert!(patience > settings.seconds_to_stop());
}
