//! `evictwise explain`.

use std::process::ExitCode;

use evictwise_inspect::{explain::explain, lookup::PodQuery};
use evictwise_model::Selector;
use evictwise_rules::Caller;

use super::{SetupArgs, output::OutputArgs, read_ledger, source::SourceArgs};

const EXAMPLES: &str = "\
Examples:
  evictwise explain web-5d4f8-x2x9k -n shop
  evictwise explain deployment/web -n shop --as system:serviceaccount:kube-system:vpa-updater
  evictwise explain -A -f cluster.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("pods").required(true).multiple(true))]
pub struct Args {
    /// POD, NAMESPACE/POD, or a workload such as deployment/NAME or statefulset/NAME
    #[arg(value_name = "POD", group = "pods")]
    target: Option<String>,

    /// Namespace; alone, all its pods [default: the context's]
    #[arg(short, long, value_name = "NAME", group = "pods")]
    namespace: Option<String>,

    /// Look in every namespace; alone, all pods
    #[arg(short = 'A', long, group = "pods")]
    all_namespaces: bool,

    /// Only pods with these labels, as in "app=web,tier!=cache"
    #[arg(short = 'l', long, value_name = "LABELS", group = "pods")]
    selector: Option<Selector>,

    /// Show the verdict that this user would get; the cluster is still read as yourself
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,

    /// A group of that user; repeatable
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    setup: SetupArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (mut setup, mut source) = self.setup.load_with(&self.source).await?;
        if let Some(server) = &source.server
            && let Err(error) = read_ledger(server, &mut setup).await
        {
            source.observed.warnings.push(format!("{error}, so holds are unknown"));
        }
        let of_context =
            source.server.as_ref().map_or("default", |server| server.default_namespace());
        let query = PodQuery {
            target: self.target.as_deref(),
            namespace: (!self.all_namespaces)
                .then(|| self.namespace.as_deref().unwrap_or(of_context)),
            selector: self.selector.as_ref(),
        };
        let pods = query.find(&source.observed.cluster)?;
        let user = self.user.as_deref().unwrap_or_default();
        let caller = Caller { user, groups: &self.groups, ..Caller::default() }.kind(&setup.guard);
        let explanation = explain(&mut source.observed.cluster, &setup, caller, &pods);
        self.output.print(&explanation, &source.observed.warnings, ExitCode::SUCCESS)
    }
}
