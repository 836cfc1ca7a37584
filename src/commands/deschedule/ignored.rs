//! Upstream's flags that mean nothing here. They are accepted, so that a swap needs no edit.

use clap::{Arg, ArgMatches, Command, Error};

struct Group {
    why: &'static str,
    with_value: &'static [&'static str],
    switches: &'static [&'static str],
}

const GROUPS: &[Group] = &[
    Group {
        why: "the self-signed certificate is kept in memory",
        with_value: &["cert-dir"],
        switches: &[],
    },
    Group {
        why: "one certificate is served, over TLS 1.2 or 1.3 with modern ciphers",
        with_value: &[
            "tls-cipher-suites",
            "tls-curve-preferences",
            "tls-min-version",
            "tls-sni-cert-key",
        ],
        switches: &[],
    },
    Group {
        why: "only HTTP/1.1 is served",
        with_value: &["http2-max-streams-per-connection"],
        switches: &["enable-http2", "disable-http2-serving"],
    },
    Group {
        why: "the port is not shared",
        with_value: &[],
        switches: &["permit-address-sharing", "permit-port-sharing"],
    },
    Group {
        why: "logs go unbuffered to standard error, at one level",
        with_value: &[
            "vmodule",
            "log-flush-frequency",
            "log-json-info-buffer-size",
            "log-text-info-buffer-size",
            "stderrthreshold",
        ],
        switches: &[
            "log-json-split-stream",
            "log-text-split-stream",
            "logtostderr",
            "alsologtostderr",
        ],
    },
    Group {
        why: "no traces are exported",
        with_value: &[
            "otel-collector-endpoint",
            "otel-transport-ca-cert",
            "otel-service-name",
            "otel-trace-namespace",
            "otel-sample-rate",
        ],
        switches: &["otel-fallback-no-op-on-error"],
    },
];

pub struct IgnoredFlags(Vec<(&'static str, &'static str)>);

impl IgnoredFlags {
    /// Each flag that was given, and why it does nothing.
    pub fn given(&self) -> &[(&'static str, &'static str)] {
        &self.0
    }
}

impl clap::Args for IgnoredFlags {
    fn augment_args(command: Command) -> Command {
        let flag = |name: &&'static str| Arg::new(*name).long(*name).hide(true);
        GROUPS.iter().fold(command, |command, group| {
            let switches =
                group.switches.iter().map(|name| flag(name).num_args(0..=1).require_equals(true));
            command.args(group.with_value.iter().map(flag)).args(switches)
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for IgnoredFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let all = GROUPS.iter().flat_map(|group| {
            group.with_value.iter().chain(group.switches).map(|&name| (name, group.why))
        });
        Ok(Self(all.filter(|(name, _)| matches.contains_id(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
