//! What launchers and shells print: the command before a job, and the death of a process after it.

use crate::formats::ending::Death;

/// Open MPI, Hydra, Slurm, PALS, torchrun, UCX and the shell each have their own words.
pub fn death(words: &[&str]) -> Option<Death> {
    let reports = (0..words.len()).filter_map(|at| match words[at..] {
        ["exited", "on", "signal", ..]
        | ["Process", "received", "signal", ..]
        | ["Caught", "signal", ..]
        | ["KILLED", "BY", "SIGNAL:", "4" | "6" | "7" | "8" | "11", ..]
        | ["Segmentation", "fault" | "fault:", ..]
        | ["Bus", "error", ..]
        | ["(core", "dumped)", ..]
        | ["Out", "Of", "Memory", ..]
        | ["oom-kill" | "oom_kill", "event" | "events" | "event(s)", ..] => Some(Death::Crash),
        ["exited", "with", "non-zero", "status" | "status,", ..]
        | ["terminated", "normally,", "but", ..]
        | ["has", "exited", "due", "to", "process", ..]
        | ["MPI_ABORT", "was", "invoked", ..]
        | ["BAD", "TERMINATION", ..]
        | ["APPLICATION", "TERMINATED", "WITH", ..]
        | ["srun:", "error:", _, "task" | "tasks", ..]
        | ["STEP" | "JOB", _, "ON", _, "CANCELLED", ..]
        | ["died", "from", "signal", ..]
        | ["rank", _, "exited", "with", "code", "1" | "2" | "3" | "4" | "5" | "6" | "7", ..]
        | ["failed", "(exitcode:", ..]
        | ["line", _, _, "Killed" | "Aborted" | "Terminated", ..]
        | ["Killed" | "Aborted"] => Some(Death::Exit),
        _ => None,
    });
    reports.max()
}

/// The program in an echoed command line, which is all that names an old log's collective.
/// Without a flag after it, only its place tells a command from a file that is built or listed.
pub fn command<'a>(words: &[&'a str], follows_prompt: bool) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(at, word)| {
        let is_program = word.ends_with("_perf") || word.ends_with("_perf_mpi");
        let program = if is_program { word.rsplit('/').next()? } else { return None };
        let has_flag = words.get(at + 1).is_some_and(|next| next.starts_with('-'));
        let is_run = has_flag || is_command_position(&words[..at], follows_prompt);
        (is_run && collectives::by_name(program).is_some()).then_some(program)
    })
}

fn is_command_position(before: &[&str], follows_prompt: bool) -> bool {
    let is_launcher = |word: &&str| {
        matches!(word.rsplit('/').next(), Some("mpirun" | "mpiexec" | "srun" | "torchrun"))
    };
    let is_prompt = |word: &&str| word.ends_with(['$', '%']) || word.bytes().all(|it| it == b'+');
    let last = before.iter().rfind(|word| !word.contains('='));
    before.iter().any(is_launcher) || last.map_or(follows_prompt, is_prompt)
}
