//! The time and the memory that a command takes.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use crate::shell::Result;

pub struct Usage {
    pub seconds: f64,
    /// In the program and in the system, over all threads.
    pub processor_seconds: f64,
    /// Resident, mapped files included.
    pub peak_mb: f64,
    pub stdout: Vec<u8>,
}

/// Runs a command to its end. It must succeed or, if a `refusal` is given, fail with those words.
pub fn measure(command: &mut Command, refusal: Option<&str>) -> Result<Usage> {
    let (printed, log) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let started = Instant::now();
    let child = command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(log.try_clone()?).spawn()?;
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, both pointers are to live values, and nothing else reaps the child.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child.id() as libc::pid_t, &raw mut status, 0, &raw mut usage), usage)
    };
    if reaped < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    let seconds = started.elapsed().as_secs_f64();
    let status = ExitStatus::from_raw(status);
    let said = String::from_utf8(contents(log)?)?;
    if !refusal.map_or(status.success(), |words| status.code() == Some(2) && said.contains(words)) {
        return Err(format!("{command:?} ended with {status}:\n{said}").into());
    }
    let in_seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    Ok(Usage {
        seconds,
        processor_seconds: in_seconds(usage.ru_utime) + in_seconds(usage.ru_stime),
        peak_mb: usage.ru_maxrss as f64 * unit / 1e6,
        stdout: contents(printed)?,
    })
}

fn contents(mut file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Runs a command to its end, and gives the seconds until its first byte of output.
pub fn seconds_to_output(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let first = child.stdout.as_mut().ok_or("the output is not piped")?.read_exact(&mut [0]);
    let seconds = started.elapsed().as_secs_f64();
    let rest = child.wait_with_output()?;
    if first.is_err() || !rest.status.success() {
        return Err(format!(
            "{command:?} failed or printed nothing:\n{}",
            String::from_utf8_lossy(&rest.stderr)
        )
        .into());
    }
    Ok(seconds)
}

/// Runs a command, and prints a row of a table with its seconds and its peak megabytes.
pub fn print_row(what: &str, command: &mut Command) -> Result {
    let Usage { seconds, peak_mb, .. } = measure(command, None)?;
    println!("| {what} | {seconds:.2} | {peak_mb:.0} |");
    Ok(())
}
