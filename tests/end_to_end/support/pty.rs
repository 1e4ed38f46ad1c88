//! `towerctl` on a real pseudo-terminal, by default of 80×24, with the screen that a user would see.

use std::{
    io::{Read, Write},
    sync::{Arc, Mutex, Weak},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Sandbox, TOWERCTL, wait_for};

/// Queries, and what every terminal answers: its attributes and its status.
const PLAIN_ANSWERS: &Answers = &[("\x1b[c", "\x1b[?62c"), ("\x1b[5n", "\x1b[0n")];

type Answers = [(&'static str, &'static str)];

pub struct Pty {
    child: Box<dyn Child + Send + Sync>,
    /// The reader holds it weakly, so that dropping it hangs up.
    far_end: Arc<Mutex<FarEnd>>,
    first_modes: String,
}

struct FarEnd {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    parser: vt100::Parser,
    received: Vec<u8>,
}

impl Pty {
    pub const UP: &str = "\x1b[A";
    pub const RIGHT: &str = "\x1b[C";
    pub const ENTER: &str = "\r";
    pub const ESCAPE: &str = "\x1b";
    pub const BACKSPACE: &str = "\x7f";

    pub fn start(sandbox: &Sandbox, line: &str) -> Self {
        Self::answering(sandbox, line, &[])
    }

    /// On a terminal with more features, which also gives these answers.
    pub fn answering(sandbox: &Sandbox, line: &str, answers: &'static Answers) -> Self {
        Self::open(sandbox, TOWERCTL, line, PtySize::default(), answers)
    }

    /// The console of any build of `towerctl`, on a terminal of any size.
    pub fn console(sandbox: &Sandbox, program: &str, cols: u16, rows: u16) -> Self {
        Self::open(sandbox, program, "", PtySize { rows, cols, ..PtySize::default() }, &[])
    }

    fn open(
        sandbox: &Sandbox,
        program: &str,
        line: &str,
        size: PtySize,
        answers: &'static Answers,
    ) -> Self {
        let pair = native_pty_system().openpty(size).unwrap();
        let first_modes = modes(&*pair.master);
        let [rows, columns] = [size.rows, size.cols].map(|count| count.try_into().unwrap());
        let mut command = CommandBuilder::new(program);
        command.args(line.split_whitespace());
        command.cwd(sandbox.path());
        command.env_clear();
        command.env("TERM", "xterm-256color");
        for (name, value) in sandbox.variables() {
            command.env(name, value);
        }
        let child = pair.slave.spawn_command(command).unwrap();
        let output = pair.master.try_clone_reader().unwrap();
        let far_end = Arc::new(Mutex::new(FarEnd {
            keyboard: pair.master.take_writer().unwrap(),
            master: pair.master,
            parser: vt100::Parser::new(rows, columns, 0),
            received: Vec::new(),
        }));
        let weak = Arc::downgrade(&far_end);
        std::thread::spawn(move || drain(output, &weak, answers));
        Self { child, far_end, first_modes }
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn press(&self, keys: &str) {
        self.far_end.lock().unwrap().keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn screen(&self) -> String {
        self.far_end.lock().unwrap().parser.screen().contents()
    }

    /// The colours of the cells that a frame takes in 80×24.
    pub fn picture(&self) -> String {
        let far_end = self.far_end.lock().unwrap();
        let screen = far_end.parser.screen();
        let cells = (0..23).flat_map(|row| (0..46).map(move |column| screen.cell(row, column)));
        cells.flatten().map(|cell| format!("{:?}{:?}", cell.fgcolor(), cell.bgcolor())).collect()
    }

    /// Every byte so far, escape sequences included.
    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.far_end.lock().unwrap().received).into_owned()
    }

    /// Whether a shell would find the terminal as it was before the program started.
    pub fn is_restored(&self) -> bool {
        let far_end = self.far_end.lock().unwrap();
        let screen = far_end.parser.screen();
        !(screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste())
            && modes(&*far_end.master) == self.first_modes
    }

    /// Returns the screen that shows `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        wait_for(&format!("{text:?} on the screen"), || {
            Some(self.screen()).filter(|screen| screen.contains(text))
        })
    }

    /// Waits for the program to end, and returns its exit status.
    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        wait_for("the program to end", || self.child.try_wait().unwrap()).exit_code()
    }
}

impl Drop for Pty {
    /// Hangs up, as a lost SSH connection does, once the program next draws.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
    }
}

fn modes(master: &dyn MasterPty) -> String {
    format!("{:?}", master.get_termios().unwrap())
}

fn drain(mut output: impl Read, far_end: &Weak<Mutex<FarEnd>>, answers: &Answers) {
    let mut buffer = [0; 1 << 16];
    while let Ok(length @ 1..) = output.read(&mut buffer)
        && let Some(far_end) = far_end.upgrade()
    {
        let mut far_end = far_end.lock().unwrap();
        far_end.parser.process(&buffer[..length]);
        for &byte in &buffer[..length] {
            far_end.received.push(byte);
            let mut known = answers.iter().chain(PLAIN_ANSWERS);
            if let Some((_, answer)) =
                known.find(|(query, _)| far_end.received.ends_with(query.as_bytes()))
            {
                far_end.keyboard.write_all(answer.as_bytes()).unwrap();
            }
        }
    }
}
