fn main() -> std::process::ExitCode {
    evictwise::descheduler(evictwise::Plugins::default())
}
