//! A child process that cannot outlive us.

use std::{
    ffi::OsStr,
    io,
    os::unix::process::CommandExt,
    process::{Child, ChildStdout, Command, Stdio},
};

/// The shell waits on a pipe that only we hold. However we end, `kill -9` included, the pipe
/// closes and the shell stops the program.
const TETHER: &str = r#""$@" </dev/null & exec >&-; read -r _; kill $! 2>/dev/null; wait"#;

pub struct Tethered(Child);

impl Tethered {
    /// Gives the program's output, which ends when it exits, and at once if it does not exist.
    pub fn spawn(
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> io::Result<(Self, ChildStdout)> {
        let mut shell = Command::new("/bin/sh")
            .args(["-c", TETHER, "sh"])
            .arg(program)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of reach of Ctrl-C, which would stop the shell and leave the program.
            .process_group(0)
            .spawn()?;
        let output = shell.stdout.take().expect("the output is piped");
        Ok((Self(shell), output))
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // `wait` first closes the pipe.
        self.0.wait().ok();
    }
}
