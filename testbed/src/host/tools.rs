//! Finding the real programs, or installing them once.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A minor version of Kubernetes 1.x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32);

impl Default for Version {
    fn default() -> Self {
        Self(34)
    }
}

/// A program that tests run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer(Version),
    Scheduler(Version),
    ControllerManager(Version),
    Kubectl(Version),
    Helm,
    Prometheus,
    Promtool,
}

impl Tool {
    /// Where the program is: in `K8S_BIN` (`K8S_BIN_1_30` and so on for other versions), else in the
    /// cache, into which micromamba installs it on first use.
    pub fn path(self) -> PathBuf {
        let (program, package, version) = self.origin();
        let variable = match version {
            Some(version) if version != Version::default() => format!("K8S_BIN_1_{}", version.0),
            _ => "K8S_BIN".to_owned(),
        };
        if let Some(given) = env::var_os(&variable).map(|folder| Path::new(&folder).join(program))
            && given.is_file()
        {
            return given;
        }
        if self == Self::Promtool {
            return promtool().unwrap_or_else(|cause| {
                panic!("the testbed needs promtool. Put it on PATH or in {variable} ({cause})")
            });
        }
        let package =
            version.map_or(package.to_owned(), |Version(minor)| format!("{package}=1.{minor}"));
        match install(&package, |prefix| from_conda_forge(&package, prefix)) {
            Ok(prefix) => prefix.join("bin").join(program),
            Err(cause) => panic!(
                "the testbed needs {program}. Set {variable} to a folder that holds it, or put micromamba on PATH \
                 so that it can install {package} from conda-forge ({cause})"
            ),
        }
    }

    pub fn command(self) -> Command {
        Command::new(self.path())
    }

    fn origin(self) -> (&'static str, &'static str, Option<Version>) {
        match self {
            Self::Etcd => ("etcd", "etcd", None),
            Self::ApiServer(version) => ("kube-apiserver", "kubernetes-server", Some(version)),
            Self::Scheduler(version) => ("kube-scheduler", "kubernetes-server", Some(version)),
            Self::ControllerManager(version) => {
                ("kube-controller-manager", "kubernetes-server", Some(version))
            }
            Self::Kubectl(version) => ("kubectl", "kubernetes-client", Some(version)),
            Self::Helm => ("helm", "kubernetes-helm", None),
            Self::Prometheus => ("prometheus", "prometheus", None),
            Self::Promtool => ("promtool", "prometheus", None),
        }
    }
}

pub(super) fn cache() -> PathBuf {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    base.unwrap_or_else(env::temp_dir).join("evictwise-testbed")
}

fn install(
    package: &str,
    fetch: impl FnOnce(&Path) -> Result<(), String>,
) -> Result<PathBuf, String> {
    let prefix = cache().join(package.replace('=', "-"));
    let complete = prefix.join(".complete");
    if complete.exists() {
        return Ok(prefix);
    }
    let in_cache = |error| format!("{}: {error}", cache().display());
    fs::create_dir_all(cache()).map_err(in_cache)?;
    let lock = File::create(cache().join("install.lock")).map_err(in_cache)?;
    lock.lock().map_err(in_cache)?;
    if !complete.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix).map_err(in_cache)?;
        }
        eprintln!("installing {package} into {}", prefix.display());
        fetch(&prefix)?;
        fs::write(&complete, "").map_err(in_cache)?;
    }
    Ok(prefix)
}

fn from_conda_forge(package: &str, prefix: &Path) -> Result<(), String> {
    let mut create = Command::new("micromamba");
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    succeed(create.arg("--prefix").arg(prefix).arg(package))
}

/// conda-forge has no promtool. Debian's package is only unpacked, so that it starts no service.
fn promtool() -> Result<PathBuf, String> {
    const UNPACK: &str = r#"mkdir -p "$1/lists/partial" && cd "$1"
        apt() { apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"; }
        apt update && { apt download promtool || apt download prometheus; } && dpkg-deb -x ./*.deb ."#;
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path =
        env::split_paths(&path).map(|folder| folder.join("promtool")).find(|it| it.is_file());
    let unpack = |prefix: &Path| succeed(Command::new("sh").args(["-c", UNPACK, "sh"]).arg(prefix));
    on_path.map_or_else(|| Ok(install("promtool", unpack)?.join("usr/bin/promtool")), Ok)
}

fn succeed(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("{program}: {error}"))?;
    let failure = || format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    output.status.success().then_some(()).ok_or_else(failure)
}
