//! Strategies and the planner, on small clusters in memory.

mod aftermath;
mod availability;
mod checks;
mod consolidate;
mod cycle;
mod groups;
mod guard;
mod harm;
mod landing;
mod make_room;
mod pace;
mod placement_rules;
mod protections;
mod restarts;
mod search;
mod start;
mod surges;
mod utilization;

use evictwise_config::Source;
use evictwise_model::{Cluster, Decoder, Kind, Name, Timestamp};
use evictwise_placement::{FitScoring, SchedulerConfig};
use evictwise_rules::{GuardConfig, GuardPresence, learning::Memory, marks};
use evictwise_simulation::Setup;
use evictwise_testbed::*;

use super::*;
use crate::policy::{BUILT_IN, ExtensionPoint};
use crate::{Plugins, policy, usage::Usage};

const TAINTS: &str = "RemovePodsViolatingNodeTaints";
const NODE_AFFINITY: &str = "RemovePodsViolatingNodeAffinity";
const ANTI_AFFINITY: &str = "RemovePodsViolatingInterPodAntiAffinity";
const POD_PREFERENCE: &str = "RemovePodsViolatingPreferredPodAffinity";
const LIFETIME: &str = "PodLifeTime";
const DUPLICATES: &str = "RemoveDuplicates";
const SPREAD: &str = "RemovePodsViolatingTopologySpreadConstraint";
const LOW: &str = "LowNodeUtilization";
const HIGH: &str = "HighNodeUtilization";
const CONSOLIDATE: &str = "Consolidate";
const MAKE_ROOM: &str = "MakeRoom";

const PREFERRED: &str = "nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]";
const REQUIRED: &str = "nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]";
const LOW_20_50: &str = "thresholds: {cpu: 20}, targetThresholds: {cpu: 50}";
const GUARDED: GuardPresence = GuardPresence::Present { surges: true };
const NOTHING: [&str; 0] = [];

/// Two days after the objects were made.
fn now() -> Timestamp {
    "2025-01-03T00:00:00Z".parse().unwrap()
}

fn in_minutes(minutes: i64) -> Timestamp {
    Timestamp::from_second(now().as_second() + 60 * minutes).unwrap()
}

/// A cluster and a policy that are being put together. Arguments are YAML without the braces.
#[derive(Clone)]
struct World {
    objects: Vec<Value>,
    strategies: Vec<(&'static str, String)>,
    evictor: String,
    top_level: String,
    guard: GuardConfig,
    scheduler: SchedulerConfig,
    usage: Usage,
    plugins: Plugins,
    unreadable: Vec<Kind>,
    presence: GuardPresence,
    memory: Memory,
    steers: bool,
    starts_slowly: bool,
    handover: Handover,
    now: Timestamp,
}

/// Unless a test sets the evictor's arguments, a lone replica may move.
fn world(nodes: impl IntoIterator<Item = Object>) -> World {
    World {
        objects: nodes.into_iter().chain([namespace("default")]).map(Object::json).collect(),
        strategies: Vec::new(),
        evictor: "minReplicas: 1".to_owned(),
        top_level: String::new(),
        guard: GuardConfig::default(),
        scheduler: SchedulerConfig::default(),
        usage: Usage::default(),
        plugins: Plugins::default(),
        unreadable: Vec::new(),
        presence: GuardPresence::Absent,
        memory: Memory::default(),
        steers: false,
        starts_slowly: false,
        handover: Handover::default(),
        now: now(),
    }
}

fn nodes(names: &str) -> Vec<Object> {
    names.split(' ').map(node).collect()
}

/// The tainted node `a`, the empty node `b`, and the strategy that clears `a`.
fn tainted() -> World {
    world([node("a").taint("broken:NoSchedule"), node("b")]).strategy(TAINTS, "")
}

fn app(name: &str) -> Object {
    deployment(name, 1).cpu("100m")
}

impl World {
    /// Adds a workload with a pod `NAME-INDEX` on each of the nodes.
    fn run(mut self, workload: Object, on: &str) -> Self {
        let on: Vec<&str> = on.split(' ').collect();
        let size = if workload.clone().json()["kind"] == "Job" {
            "/spec/parallelism"
        } else {
            "/spec/replicas"
        };
        self.objects.extend(workload.set(size, on.len()).running_on(&on));
        self
    }

    /// Adds a pod that cannot be evicted.
    fn fill(self, node: &str, cpu: &str) -> Self {
        self.with(pod(&format!("filler-{node}")).cpu(cpu).on(node).stored().running(true))
    }

    fn with(mut self, object: impl Into<Value>) -> Self {
        self.objects.push(object.into());
        self
    }

    /// Changes every object of the kind whose name starts so.
    fn edit(mut self, kind: &str, name: &str, edit: impl Fn(Object) -> Object) -> Self {
        let chosen = self
            .objects
            .iter_mut()
            .filter(|each| each["kind"] == kind && each.name().starts_with(name));
        let edited = chosen.map(|each| *each = edit(each.take().into()).json()).count();
        assert_ne!(edited, 0, "no {kind} {name}");
        self
    }

    fn strategy(mut self, name: &'static str, args: &str) -> Self {
        self.strategies.retain(|(other, _)| *other != name);
        self.strategies.push((name, args.to_owned()));
        self
    }

    fn evictor(self, args: &str) -> Self {
        Self { evictor: args.to_owned(), ..self }
    }

    fn top_level(self, keys: &str) -> Self {
        Self { top_level: keys.to_owned(), ..self }
    }

    fn guard(self, text: &str) -> Self {
        Self { guard: Source::from_text("guard.yaml", text).parse().unwrap(), ..self }
    }

    fn unreadable(self, kinds: &[Kind]) -> Self {
        Self { unreadable: kinds.to_vec(), ..self }
    }

    fn steered(self) -> Self {
        Self { presence: GUARDED, steers: true, ..self }.evictor("")
    }

    /// Marks the node as freed, with no stored group.
    fn marked(self, node: &str, expires: Timestamp) -> Self {
        let taint = format!("{}=v1.{}:PreferNoSchedule", marks::CONSOLIDATE, expires.as_second());
        self.edit("Node", node, |it| it.taint(&taint))
    }

    fn packing(mut self) -> Self {
        self.scheduler.profiles[0].fit_scoring = FitScoring::MostAllocated;
        self
    }

    fn cluster(&self) -> Cluster {
        let mut decoder = Decoder::default();
        let readable = self.objects.iter().filter_map(|object| {
            let kind = object["kind"]
                .as_str()
                .unwrap()
                .parse()
                .ok()
                .filter(|kind| !self.unreadable.contains(kind))?;
            Some(decoder.decode(kind, &object.to_string()).unwrap())
        });
        let mut cluster: Cluster = readable.collect();
        self.unreadable.iter().for_each(|kind| cluster.set_readable(*kind, false));
        cluster
    }

    fn with_input<T>(&self, work: impl FnOnce(&mut Simulation, Input) -> T) -> T {
        let enabled = |balances: bool| {
            let names = self.strategies.iter().map(|(name, _)| *name);
            Vec::from_iter(names.filter(|name| {
                let built_in = BUILT_IN.iter().find(|it| it.name == *name);
                built_in.is_some_and(|it| it.point == ExtensionPoint::Balance) == balances
            }))
        };
        let evictor = ("DefaultEvictor", self.evictor.clone());
        let entries = self
            .strategies
            .iter()
            .chain([&evictor])
            .map(|(name, args)| format!("{{name: {name}, args: {{{args}}}}}"));
        let text = format!(
            "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\n{}\nprofiles:\n- name: main\n  pluginConfig: [{}]\n  plugins: {{deschedule: {{enabled: {:?}}}, balance: {{enabled: {:?}}}}}",
            self.top_level,
            Vec::from_iter(entries).join(", "),
            enabled(false),
            enabled(true),
        );
        let loaded = policy::read(&Source::from_text("policy.yaml", &text), &self.plugins);
        let policy = loaded.unwrap_or_else(|invalid| panic!("{invalid}")).policy;
        let Self { guard, scheduler, usage, plugins, presence, .. } = self.clone();
        let mut setup = Setup { guard, scheduler, presence, ..Setup::new(self.now) };
        (setup.descheduler_memory, setup.descheduler_namespaces) =
            (self.memory.clone(), vec!["evictwise".to_owned()]);
        let input = Input {
            usage: &usage,
            plugins: &plugins,
            steers: self.steers,
            starts_slowly: self.starts_slowly,
            handover: &self.handover,
            ..Input::new(&policy)
        };
        work(&mut Simulation::new(self.cluster().what_if(), &setup), input)
    }

    fn plan(&self) -> Plan {
        let planned = self.with_input(|simulation, input| plan(simulation, &input, &mut DryRun));
        println!("{planned}");
        planned
    }

    /// One cycle's moves, as `POD>NODE`.
    fn moves(&self) -> Vec<String> {
        moves_of(&self.plan())
    }

    /// Why the pod stays.
    #[track_caller]
    fn why(&self, pod: &str) -> SkipReason {
        let stay = self.plan().stays.into_iter().find(|stay| stay.pod.name == pod);
        stay.unwrap_or_else(|| panic!("{pod} is not among the pods that stay")).why
    }

    /// Plays cycles until one is quiet. Returns the number of moves, and the nodes that the
    /// application's pods end on.
    #[track_caller]
    fn settle(&self, app: &str) -> (usize, String) {
        self.with_input(|simulation, input| {
            let plans = plan_cycles(simulation, &input, 20);
            plans.iter().for_each(|plan| println!("{plan}"));
            assert!(plans.len() < 20, "the cycles never come to rest");
            let pods = simulation
                .cluster()
                .pods()
                .filter(|pod| pod.meta.labels.get("app").is_some_and(|own| own == app));
            let mut nodes: Vec<Name> =
                pods.map(|pod| pod.node_name.clone().unwrap_or_default()).collect();
            nodes.sort();
            (plans.iter().map(|plan| plan.moves().count()).sum(), nodes.join(" "))
        })
    }
}

fn moves_of(plan: &Plan) -> Vec<String> {
    let moves = plan.moves();
    moves.map(|each| format!("{}>{}", each.pod.name, each.to.as_deref().unwrap_or(""))).collect()
}
