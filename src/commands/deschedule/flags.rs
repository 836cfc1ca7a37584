//! Upstream's flags, as far as they do not concern the policy.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::builder::BoolishValueParser;
use evictwise_client::Connection;
use evictwise_config::GoDuration;
use evictwise_descheduler::{Election, PolicySource, Rate, Serving, Settings};
use tracing::warn;

use super::ignored::IgnoredFlags;
use crate::logging::{self, LogFormat};
use crate::scheduler_args::SchedulerArgs;

/// Go's booleans: `--flag`, `--flag=true` or `--flag=false`.
pub trait GoBool {
    fn go_bool(self) -> Self;
}

impl GoBool for clap::Arg {
    fn go_bool(self) -> Self {
        self.action(clap::ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .required(false)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true)
    }
}

#[derive(clap::Args)]
pub struct RunFlags {
    /// Report the moves, and evict nothing
    #[arg(long, action = clap::ArgAction::Set, go_bool())]
    dry_run: bool,

    /// Time from the start of one cycle to the start of the next; 0 runs once
    #[arg(long, value_name = "DURATION", default_value = "0")]
    descheduling_interval: GoDuration,

    /// The guard's configuration, bare or wrapped like a policy, whose rules the descheduler follows too [default: the running guard's]
    #[arg(long, value_name = "FILE")]
    guard_config: Option<PathBuf>,

    /// Have the guard steer each replacement to the node that the plan chose
    #[arg(long, action = clap::ArgAction::Set, go_bool())]
    steer: bool,

    /// Where the guard keeps its state, if that is not found
    #[arg(long, value_name = "NAME")]
    guard_namespace: Option<String>,

    #[command(flatten)]
    scheduler: SchedulerArgs,

    /// The only gate is EvictionsInBackground
    #[arg(long, value_name = "NAME=BOOL", value_delimiter = ',')]
    feature_gates: Vec<String>,

    #[command(flatten)]
    client: ClientFlags,
    #[command(flatten)]
    election: ElectionFlags,
    #[command(flatten)]
    serving: ServingFlags,
    #[command(flatten)]
    log: LogFlags,
    #[command(flatten)]
    ignored: IgnoredFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
struct ClientFlags {
    /// By default $KUBECONFIG, ~/.kube/config or the pod's service account
    #[arg(long, value_name = "FILE", visible_alias = "client-connection-kubeconfig")]
    kubeconfig: Option<String>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Most evictions a second; unlimited by default
    #[arg(long, value_name = "RATE", allow_negative_numbers = true)]
    client_connection_qps: Option<f64>,

    /// Evictions that may go at once before that rate applies
    #[arg(long, value_name = "COUNT", default_value = "10")]
    client_connection_burst: u16,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Leader election")]
struct ElectionFlags {
    /// Act only while holding a Lease; needs an interval, and is off in a dry run
    #[arg(long = "leader-elect", action = clap::ArgAction::Set, go_bool())]
    elect: bool,

    /// How long other replicas wait for a silent leader
    #[arg(long = "leader-elect-lease-duration", value_name = "DURATION", default_value = "137s")]
    lease_duration: GoDuration,

    /// How long the leader acts without having renewed the Lease
    #[arg(long = "leader-elect-renew-deadline", value_name = "DURATION", default_value = "107s")]
    renew_deadline: GoDuration,

    /// Time between attempts to take or renew the Lease
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION", default_value = "26s")]
    retry_period: GoDuration,

    /// The Lease's name
    #[arg(long = "leader-elect-resource-name", value_name = "NAME", default_value = "descheduler")]
    lease_name: String,

    /// The Lease's namespace
    #[arg(
        long = "leader-elect-resource-namespace",
        value_name = "NAME",
        default_value = "kube-system"
    )]
    lease_namespace: String,

    #[arg(long = "leader-elect-resource-lock", hide = true, value_parser = ["leases"])]
    _lock: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Serving /healthz and /metrics")]
struct ServingFlags {
    /// Address to listen on
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    bind_address: IpAddr,

    /// HTTPS port; 0 serves nothing
    #[arg(long, value_name = "PORT", default_value = "10258")]
    secure_port: u16,

    /// Serve only /healthz
    #[arg(long, action = clap::ArgAction::Set, go_bool())]
    disable_metrics: bool,

    /// Certificate chain; self-signed by default
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    tls_cert_file: Option<PathBuf>,

    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_private_key_file: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
struct LogFlags {
    /// Verbosity: from 4, each pod that stays and why; from 8, requests
    #[arg(short = 'v', long = "v", value_name = "LEVEL", default_value = "0")]
    verbosity: u32,

    /// Form of the log lines on standard error
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    logging_format: LogFormat,
}

impl RunFlags {
    /// Starts logging, and gives notice of flags that do nothing.
    pub fn start_logging(&self) -> anyhow::Result<()> {
        let filter = match self.log.verbosity {
            0..4 => "info",
            4..8 => "info,evictwise=debug",
            8.. => "debug,evictwise=trace",
        };
        logging::init(self.log.logging_format, filter)?;
        for (flag, why) in self.ignored.given() {
            warn!("--{flag} has no effect: {why}");
        }
        Ok(())
    }

    pub fn settings(self, policy: PolicySource) -> anyhow::Result<Settings> {
        let interval = Some(self.descheduling_interval.0).filter(|interval| !interval.is_zero());
        ensure!(
            interval.is_some() || !self.election.elect,
            "--leader-elect needs --descheduling-interval"
        );
        if self.election.elect && self.dry_run {
            warn!("--leader-elect has no effect: a dry run takes no Lease");
        }
        Ok(Settings {
            policy,
            interval,
            dry_run: self.dry_run,
            guard_config: self.guard_config,
            guard_namespace: self.guard_namespace.clone(),
            steer: self.steer,
            scheduler_config: self.scheduler.load()?,
            evictions_in_background: evictions_in_background(&self.feature_gates)?,
            election: self.election.election()?.filter(|_| !self.dry_run),
            serving: self.serving.serving(),
            eviction_rate: self.client.rate()?,
            connection: Connection {
                kubeconfig: self
                    .client
                    .kubeconfig
                    .filter(|path| !path.is_empty())
                    .map(PathBuf::from),
                context: self.client.context,
            },
        })
    }
}

fn evictions_in_background(gates: &[String]) -> anyhow::Result<bool> {
    let (mut named, mut all_alpha) = (None, false);
    for gate in gates.iter().filter(|gate| !gate.is_empty()) {
        let parsed = gate
            .split_once('=')
            .and_then(|(name, on)| Some((name.trim(), on.trim().to_lowercase().parse().ok()?)));
        match parsed.with_context(|| {
            format!("--feature-gates: expected NAME=true or NAME=false, found {gate:?}")
        })? {
            ("EvictionsInBackground", on) => named = Some(on),
            ("AllAlpha", on) => all_alpha = on,
            (name, _) => warn!(
                "the feature gate {name:?} has no effect: the only one is EvictionsInBackground"
            ),
        }
    }
    Ok(named.unwrap_or(all_alpha))
}

impl ClientFlags {
    fn rate(&self) -> anyhow::Result<Option<Rate>> {
        match self.client_connection_qps {
            None | Some(..=0.0) => Ok(None),
            Some(rate @ 0.01..) => Ok(Some(Rate {
                spacing: Duration::from_secs_f64(1.0 / rate),
                burst: self.client_connection_burst.into(),
            })),
            Some(_) => bail!("--client-connection-qps must be at least 0.01, or 0 for no limit"),
        }
    }
}

impl ElectionFlags {
    fn election(self) -> anyhow::Result<Option<Election>> {
        if !self.elect {
            return Ok(None);
        }
        let (lease_duration, renew_deadline, retry_period) =
            (self.lease_duration.0, self.renew_deadline.0, self.retry_period.0);
        ensure!(
            lease_duration > renew_deadline
                && renew_deadline > retry_period
                && !retry_period.is_zero(),
            "leader election needs lease duration > renew deadline > retry period > 0"
        );
        ensure!(
            !self.lease_name.is_empty() && !self.lease_namespace.is_empty(),
            "leader election needs a name and a namespace"
        );
        Ok(Some(Election {
            namespace: self.lease_namespace,
            name: self.lease_name,
            lease_duration,
            renew_deadline,
            retry_period,
        }))
    }
}

impl ServingFlags {
    fn serving(self) -> Option<Serving> {
        (self.secure_port != 0).then(|| Serving {
            address: SocketAddr::new(self.bind_address, self.secure_port),
            certificate: self.tls_cert_file.zip(self.tls_private_key_file),
            metrics: !self.disable_metrics,
        })
    }
}
