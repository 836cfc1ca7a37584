fn main() -> std::process::ExitCode {
    evictwise::main()
}
